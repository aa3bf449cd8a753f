package profile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/text/expr"
)

// Shape is the sizes of one call of an operator: a list of named whole numbers. It is
// a [conv.Shape] for a convolution, and [Fields] for any other operator. Canonical
// shapes compare with ==, and serve as map keys.
type Shape interface {
	// String returns the canonical text.
	String() string
	// Values returns the numbers, in the order of the operator's fields.
	Values() []int
}

// Fields is a shape that names each of its numbers, as in M=64,N=64,K=8.
type Fields struct{ text string }

// NewFields returns the shape that gives each name the value in its place. A name may have no comma or equals sign.
func NewFields(names []string, values []int) Fields {
	var text []byte
	for i, name := range names {
		text = strconv.AppendInt(append(append(append(text, ','), name...), '='), int64(values[i]), 10)
	}
	return Fields{string(text[min(len(text), 1):])}
}

// ParseFields reads what [Fields.String] writes. It allows spaces, and true and false for 1 and 0.
func ParseFields(text string) (Fields, error) {
	const maxText = 4096
	if len(text) > maxText {
		return Fields{}, fmt.Errorf("%w: the text has %d bytes, but may have at most %d", conv.ErrShape, len(text), maxText)
	}
	var names []string
	var values []int
	for item := range strings.SplitSeq(strings.TrimSuffix(strings.TrimSpace(text), ","), ",") {
		name, number, keyed := strings.Cut(item, "=")
		name, number = strings.TrimSpace(name), strings.TrimSpace(number)
		v, err := strconv.Atoi(number)
		if i := slices.Index([]string{"false", "true"}, strings.ToLower(number)); i >= 0 {
			v, err = i, nil
		}
		switch {
		case !keyed || name == "":
			return Fields{}, fmt.Errorf("%w: %.40q is not name=value", conv.ErrShape, item)
		case err != nil:
			return Fields{}, fmt.Errorf("%w: %.40s is %.30q, but must be a whole number", conv.ErrShape, name, number)
		case slices.Contains(names, name):
			return Fields{}, fmt.Errorf("%w: %.40s is given twice", conv.ErrShape, name)
		}
		names, values = append(names, name), append(values, v)
	}
	return NewFields(names, values), nil
}

// String returns text such as M=64,N=64,K=8.
func (f Fields) String() string { return f.text }

// Names returns the fields' names, in order.
func (f Fields) Names() (names []string) {
	for item := range strings.FieldsFuncSeq(f.text, isComma) {
		name, _, _ := strings.Cut(item, "=")
		names = append(names, name)
	}
	return names
}

// Values returns the fields' numbers, in order.
func (f Fields) Values() []int {
	values := make([]int, 0, strings.Count(f.text, ",")+1)
	for item := range strings.FieldsFuncSeq(f.text, isComma) {
		_, number, _ := strings.Cut(item, "=")
		v, _ := strconv.Atoi(number) // the constructors wrote it
		values = append(values, v)
	}
	return values
}

func isComma(r rune) bool { return r == ',' }

// MarshalText returns the same text as [Fields.String].
func (f Fields) MarshalText() ([]byte, error) { return []byte(f.text), nil }

// UnmarshalText is [ParseFields].
func (f *Fields) UnmarshalText(text []byte) (err error) {
	*f, err = ParseFields(string(text))
	return err
}

// Split returns a shape as the two fields that hold one in a [Sample] or a [Layer].
func Split(s Shape) (convolution conv.Shape, other Fields) {
	convolution, _ = s.(conv.Shape)
	other, _ = s.(Fields)
	return convolution, other
}

// Join is the inverse of [Split].
func Join(convolution conv.Shape, other Fields) Shape {
	if other != (Fields{}) {
		return other
	}
	return convolution
}

// Allows is [conv.Rule.Allows] for a shape of any operator.
func Allows(rule conv.Rule, s Shape) bool {
	if c, ok := s.(conv.Shape); ok || len(rule) == 0 {
		return rule.Allows(c)
	}
	scope, fields := s.(Fields).scope()
	return !slices.ContainsFunc(rule, func(c conv.Condition) bool { return scope.Eval(expr.Expr(c), fields) == 0 })
}

// Value is [conv.Expression.Value] for a shape of any operator.
func Value(e conv.Expression, s Shape) int64 {
	if c, ok := s.(conv.Shape); ok {
		return e.Value(c)
	}
	scope, fields := s.(Fields).scope()
	return scope.Eval(expr.Expr(e), fields)
}

// scopes has one for each list of names that a rule has been asked about, and so one for each operator.
var scopes sync.Map

func (f Fields) scope() (*expr.Scope, []int64) {
	names := f.Names()
	key := strings.Join(names, ",")
	scope, known := scopes.Load(key)
	if !known {
		var o Operator
		for _, name := range names {
			o.Fields = append(o.Fields, Field{Name: name})
		}
		scope, _ = scopes.LoadOrStore(key, o.Scope())
	}
	fields := make([]int64, len(names))
	for i, v := range f.Values() {
		fields[i] = int64(v)
	}
	return scope.(*expr.Scope), fields
}
