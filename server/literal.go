package server

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/convtune/convtune/conv"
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

// parse reads an object as a keyed shape. The worker protocol adds the output's size.
func (l literal) parse() (conv.Shape, error) {
	var fields map[string]json.RawMessage
	if l[0] != '{' || json.Unmarshal(l, &fields) != nil {
		return conv.Parse(l.String())
	}
	var keyed []string
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if strings.ContainsAny(name+string(fields[name]), ",=") {
			return conv.Shape{}, fmt.Errorf("%w: %.20q must be one field with one number", conv.ErrShape, name)
		}
		if name != "oh" && name != "ow" {
			keyed = append(keyed, name+"="+string(fields[name]))
		}
	}
	s, err := conv.Parse(strings.Join(keyed, ","))
	if err != nil {
		return s, err
	}
	for i, size := range []int{s.OutH(), s.OutW()} {
		name := []string{"oh", "ow"}[i]
		if given, ok := fields[name]; ok && string(given) != strconv.Itoa(size) {
			return s, fmt.Errorf("%w: %s is %.20s, but the other fields make it %d", conv.ErrShape, name, given, size)
		}
	}
	return s, nil
}
