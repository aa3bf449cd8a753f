package profile

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/text/expr"
)

const (
	maxFields    = 32
	maxFieldName = 64 // bytes
	// FieldLimit bounds the size of a field's values. It is 2^48 where an int has 64 bits.
	FieldLimit = min(1<<48, math.MaxInt-1)
)

// Operator declares what a profile's backends compute, if that is not convolution.
type Operator struct {
	Name   string  `json:"name"`
	Fields []Field `json:"fields"`
	// Work grows as the time of a call does, such as M*N*K. A unit should be about
	// one arithmetic operation. The default is the product of the fields that can't be 0.
	Work conv.Expression `json:"work,omitzero"`
	// Rule says which shapes within the fields' ranges are valid.
	Rule conv.Rule `json:"rule,omitempty"`
}

// Field is one of a shape's numbers, and its range, ends included.
type Field struct {
	Name string `json:"name"`
	Min  int    `json:"min"`
	Max  int    `json:"max"`
}

// String returns text such as M=1..4096. An end at the limit is left open.
func (f Field) String() string {
	end := func(v int) string {
		if max(int64(v), -int64(v)) >= FieldLimit {
			return ""
		}
		return strconv.Itoa(v)
	}
	return strings.TrimSuffix(f.Name+"="+end(f.Min)+".."+end(f.Max), "=..")
}

// FieldNames returns the names of the fields, in order. A nil operator is convolution.
func (o *Operator) FieldNames() []string {
	if o == nil {
		return conv.Columns()
	}
	names := make([]string, len(o.Fields))
	for i, f := range o.Fields {
		names[i] = f.Name
	}
	return names
}

// identifiers returns what expressions call the fields. That is each one's name, with
// an underscore in place of anything that an expression can't hold.
func (o *Operator) identifiers() []string {
	names := o.FieldNames()
	for i, name := range names {
		if expr.IsName(name) {
			continue
		}
		base := notInName.ReplaceAllString(name, "_")
		if !expr.IsName(base) {
			base = "_" + base
		}
		name = base
		for n := 2; slices.Contains(names, name); n++ {
			name = base + strconv.Itoa(n)
		}
		names[i] = name
	}
	return names
}

var notInName = regexp.MustCompile(`[^\pL\pN_]+`)

// Scope has the names that rules and workspaces may use. It is for convtune's own
// packages. A nil operator is convolution.
func (o *Operator) Scope() *expr.Scope {
	if o == nil {
		return expr.Conv
	}
	variables := make([]expr.Variable, len(o.Fields))
	for i, name := range o.identifiers() {
		variables[i] = expr.Variable{Name: name, Doc: "field " + o.Fields[i].Name, Min: int64(o.Fields[i].Min), Max: int64(o.Fields[i].Max)}
	}
	return expr.NewScope(variables)
}

// Check reports a flaw in the declaration, or in that of a backend for it. A nil operator is convolution.
func (o *Operator) Check(backends ...Backend) error {
	if o != nil {
		if err := o.check(); err != nil {
			return fmt.Errorf("operator %.40s: %w", o.Name, err)
		}
	}
	scope := o.Scope()
	for _, b := range backends {
		if err := b.check(scope); err != nil {
			return fmt.Errorf("backend %.70s: %w", b.Name, err)
		}
	}
	return nil
}

func (o *Operator) check() error {
	if len(o.Fields) == 0 || len(o.Fields) > maxFields {
		return fmt.Errorf("it has %d fields, but must have from 1 to %d", len(o.Fields), maxFields)
	}
	for i, f := range o.Fields {
		switch {
		case f.Name == "" || len(f.Name) > maxFieldName || f.Name != strings.TrimSpace(f.Name) || !utf8.ValidString(f.Name) ||
			strings.ContainsFunc(f.Name, func(r rune) bool { return r == ',' || r == '=' || !unicode.IsPrint(r) }):
			return fmt.Errorf("a field can't be called %.70q: a name has up to %d bytes of printable text, and no comma or equals sign", f.Name, maxFieldName)
		case slices.Index(o.FieldNames(), f.Name) < i:
			return fmt.Errorf("it has two fields called %s", f.Name)
		case f.Min > f.Max || f.Min < -FieldLimit || f.Max > FieldLimit:
			return fmt.Errorf("%v is not a range within ±2^48", f)
		}
	}
	return checkNames(o.Scope().Checker(), o.Work, o.Rule)
}

func checkNames(check func(name string) error, e conv.Expression, rule conv.Rule) error {
	_, err := expr.Parse(e.String(), check)
	for _, c := range rule {
		_, unknown := expr.Parse(c.String(), check)
		err = cmp.Or(err, unknown)
	}
	return err
}
