package text

import (
	"encoding/json"
	"fmt"
	"slices"
)

// A record with a shape holds a convolution in one Go field, and a shape of any other
// operator in another. Its JSON has either under "shape". The text alone does not say
// which it is, so the second is under "fields" too.

// MarshalWithShape encodes such a record, which must have no MarshalJSON of its own.
func MarshalWithShape(record any, fields fmt.Stringer) ([]byte, error) {
	data, err := json.Marshal(record)
	if err != nil || fields.String() == "" {
		return data, err
	}
	shape, err := json.Marshal(fields.String())
	return slices.Concat([]byte(`{"shape":`), shape, []byte(","), data[1:]), err
}

// UnmarshalWithShape is the inverse of [MarshalWithShape].
func UnmarshalWithShape(data []byte, record any) (err error) {
	var members map[string]json.RawMessage
	if json.Unmarshal(data, &members) == nil && members["fields"] != nil {
		delete(members, "shape")
		if data, err = json.Marshal(members); err != nil {
			return err
		}
	}
	return json.Unmarshal(data, record)
}
