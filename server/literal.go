package server

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/profile"
)

// literal is a shape as a body gives it: text, a list of numbers or an object. It is
// parsed later, so that an error can give its index, or stand in its place.
type literal []byte

func (l *literal) UnmarshalJSON(data []byte) error {
	*l = slices.Clone(data)
	return nil
}

// String returns the text of a string, and the JSON of any other value.
func (l literal) String() (text string) {
	if l[0] != '"' || json.Unmarshal(l, &text) != nil {
		return string(l)
	}
	return text
}

// parse reads an object as a keyed shape. The worker protocol adds a convolution's output size.
func (l literal) parse(op operator.Operator) (profile.Shape, error) {
	var fields map[string]json.RawMessage
	if l[0] != '{' || json.Unmarshal(l, &fields) != nil {
		return op.Parse(l.String())
	}
	var keyed []string
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if strings.ContainsAny(name+string(fields[name]), ",=") {
			return nil, fmt.Errorf("%w: %.20q must be one field with one number", conv.ErrShape, name)
		}
		if op != operator.Conv || name != "oh" && name != "ow" {
			keyed = append(keyed, name+"="+string(fields[name]))
		}
	}
	shape, err := op.Parse(strings.Join(keyed, ","))
	s, isConv := shape.(conv.Shape)
	if !isConv {
		return shape, err
	}
	for i, size := range []int{s.OutH(), s.OutW()} {
		name := []string{"oh", "ow"}[i]
		if given, ok := fields[name]; ok && string(given) != strconv.Itoa(size) {
			return s, fmt.Errorf("%w: %s is %.20s, but the other fields make it %d", conv.ErrShape, name, given, size)
		}
	}
	return s, nil
}
