package operator

import (
	"fmt"
	"math"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/internal/text/expr"
	"github.com/convtune/convtune/profile"
)

// declared is an operator of which nothing is known but its declaration.
type declared struct {
	declaration *profile.Operator
	names       []string
	scope       *expr.Scope
	terms       *features.Vocabulary
	work        expr.Expr
}

func newDeclared(o *profile.Operator) *declared {
	d := &declared{o, o.FieldNames(), o.Scope(), features.NewVocabulary(o), expr.Expr(o.Work)}
	if d.work == (expr.Expr{}) {
		d.work = expr.Int(1)
		for _, field := range d.scope.Variables {
			if field.Min > 0 {
				d.work = expr.Mul.Of(d.work, expr.Var(field.Name))
			}
		}
	}
	return d
}

func (d *declared) Terms() *features.Vocabulary { return d.terms }
func (d *declared) Bytes(profile.Shape) int64   { return 0 }

func (d *declared) Work(s profile.Shape) float64 { return float64(d.workOf(s.Values())) }
func (d *declared) Cost(s profile.Shape) float64 { return d.Work(s) }

func (d *declared) workOf(values []int) int64 { return max(d.eval(d.work, values), 1) }

func (d *declared) eval(e expr.Expr, values []int) int64 {
	fields := make([]int64, 0, 32)
	for _, v := range values {
		fields = append(fields, int64(v))
	}
	return d.scope.Eval(e, fields)
}

func (d *declared) Coordinates(s profile.Shape) (at []float32) {
	for i, v := range s.Values() {
		at = append(at, float32(math.Log2(float64(v+1-min(d.declaration.Fields[i].Min, 1)))))
	}
	return at
}

func (d *declared) Parse(text string) (profile.Shape, error) {
	s, err := profile.ParseFields(text)
	if err != nil {
		return nil, d.explain(err)
	}
	return d.Normalize(s)
}

func (d *declared) Normalize(s profile.Shape) (profile.Shape, error) {
	given, ok := s.(profile.Fields)
	if !ok {
		return nil, d.invalid("%v is a convolution", s)
	}
	names, numbers := given.Names(), given.Values()
	for _, name := range names {
		if !slices.Contains(d.names, name) {
			return nil, d.invalid("unknown field %.40q", name)
		}
	}
	values := make([]int, len(d.names))
	for i, name := range d.names {
		at := slices.Index(names, name)
		if at < 0 {
			return nil, d.invalid("%s is missing", name)
		}
		values[i] = numbers[at]
	}
	for i, f := range d.declaration.Fields {
		if values[i] < f.Min || values[i] > f.Max {
			return nil, d.invalid("%s is %d, which is out of range", f.Name, values[i])
		}
	}
	if c, broken := d.broken(values); broken {
		return nil, d.invalid("a valid shape has %v", c)
	}
	return profile.NewFields(d.names, values), nil
}

// broken returns a condition of the operator's rule that the values don't meet, if there is one.
func (d *declared) broken(values []int) (expr.Expr, bool) {
	for _, c := range d.declaration.Rule {
		if d.eval(expr.Expr(c), values) == 0 {
			return expr.Expr(c), true
		}
	}
	return expr.Expr{}, false
}

func (d *declared) invalid(format string, args ...any) error {
	return d.explain(fmt.Errorf("%w: %s", conv.ErrShape, fmt.Sprintf(format, args...)))
}

func (d *declared) explain(err error) error {
	return fmt.Errorf("%w; the fields of %s are %s", err, d.declaration.Name, FormatRanges(d.declaration.Fields))
}
