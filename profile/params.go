package profile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/convtune/convtune/internal/text/expr"
)

const (
	maxConfigurations = 100_000 // of one backend
	maxParams         = 16
	maxParamName      = 32 // bytes
)

// Params are a backend's parameters. As text they are written mr=2|4|6|8,kc=64|256.
// JSON has that text, or an object such as {"mr": [2, 4, 6, 8], "kc": [64, 256]}.
type Params []Param

// Param is a name and the values that it may take.
type Param struct {
	Name   string
	Values []int64
}

// Count returns the number of configurations: the ways to give each parameter a value.
func (p Params) Count() int {
	count := 1
	for _, param := range p {
		count = min(count*len(param.Values), maxConfigurations+1)
	}
	return count
}

// String returns the text that [Params.UnmarshalText] reads.
func (p Params) String() string {
	texts := make([]string, len(p))
	for i, param := range p {
		texts[i] = param.Name + "=" + strings.ReplaceAll(strings.Trim(fmt.Sprint(param.Values), "[]"), " ", "|")
	}
	return strings.Join(texts, ",")
}

// MarshalText returns the same text as [Params.String].
func (p Params) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads parameters, of which the empty text has none.
func (p *Params) UnmarshalText(text []byte) error {
	*p = nil
	for item := range strings.FieldsFuncSeq(strings.TrimSpace(string(text)), func(r rune) bool { return r == ',' }) {
		name, values, _ := strings.Cut(item, "=")
		param := Param{Name: strings.TrimSpace(name)}
		for value := range strings.SplitSeq(values, "|") {
			v, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
			if err != nil {
				return fmt.Errorf("parameter %.60q is not a name and whole numbers, as in mr=2|4|8", item)
			}
			param.Values = append(param.Values, v)
		}
		*p = append(*p, param)
	}
	return p.check()
}

// UnmarshalJSON reads either form. An object's order is kept, since it is that of a configuration's name.
func (p *Params) UnmarshalJSON(data []byte) error {
	in := json.NewDecoder(bytes.NewReader(data))
	first, err := in.Token()
	if text, isText := first.(string); isText || first == nil && err == nil {
		return p.UnmarshalText([]byte(text))
	}
	for *p = nil; first == json.Delim('{') && err == nil && in.More(); {
		name, _ := in.Token() // the document has been validated
		*p = append(*p, Param{Name: fmt.Sprint(name)})
		err = in.Decode(&(*p)[len(*p)-1].Values)
	}
	if first != json.Delim('{') || err != nil {
		return fmt.Errorf(`params %.60s must be like "mr=2|4,kc=64" or {"mr": [2, 4], "kc": [64]}`, data)
	}
	return p.check()
}

func (p Params) check() error {
	for i, param := range p {
		sorted := slices.Sorted(slices.Values(param.Values))
		switch {
		case !expr.IsName(param.Name) || len(param.Name) > maxParamName:
			return fmt.Errorf("parameter %.40q must be named by up to %d letters, digits and underscores, and not begin with a digit", param.Name, maxParamName)
		case p.index(param.Name) < i:
			return fmt.Errorf("parameter %s is declared twice", param.Name)
		case len(sorted) == 0 || sorted[0] < -expr.Limit || len(slices.Compact(sorted)) < len(param.Values):
			return fmt.Errorf("parameter %s needs one or more distinct values", param.Name)
		}
	}
	if len(p) > maxParams || p.Count() > maxConfigurations {
		return fmt.Errorf("a backend may have at most %d parameters and %d configurations", maxParams, maxConfigurations)
	}
	return nil
}

func (p Params) index(name string) int {
	return slices.IndexFunc(p, func(param Param) bool { return param.Name == name })
}
