package conv

import (
	"fmt"

	"github.com/convtune/convtune/internal/text/expr"
)

// Rule says which shapes a backend supports: those that meet every condition.
// The empty rule takes them all. In JSON it is a list such as ["groups==1", "cout%8==0 || kh==1"].
type Rule []Condition

// Condition is an [Expression] that is true or false.
type Condition expr.Expr

// Expression is a whole number that depends on a shape, such as 4*cin*taps.
//
// It has Go's syntax for + - * / %, comparisons, && || !, brackets, min and max.
// A name is one of [Columns], or a term of package features, such as cin, cout,
// oh or pixels. A condition counts as 1 or 0. Division truncates, x/0 is 0, x%0 is x,
// and a result beyond ±(2^63-1) stops there. The zero Expression is 0.
type Expression expr.Expr

// ParseRule reads conditions. An error gives the column of the fault.
func ParseRule(conditions ...string) (Rule, error) {
	rule := make(Rule, len(conditions))
	for i, text := range conditions {
		if err := rule[i].parse(text, expr.Conv.Checker()); err != nil {
			return nil, err
		}
	}
	return rule, nil
}

// Allows reports whether s meets every condition.
func (r Rule) Allows(s Shape) bool {
	if len(r) == 0 {
		return true
	}
	fields := s.fields()
	for _, c := range r {
		if expr.Conv.Eval(expr.Expr(c), fields[:]) == 0 {
			return false
		}
	}
	return true
}

func (s *Shape) fields() (fields [len(columns)]int64) {
	s.setDefaults()
	for i, v := range s.values() {
		fields[i] = int64(v)
	}
	return fields
}

// Parts returns the two sides of a comparison, and its operator. Any other
// condition is compared with 0.
func (c Condition) Parts() (left, op, right string) {
	e := expr.Expr(c)
	if !e.Op().IsComparison() {
		return "(" + e.String() + ")", "!=", "0"
	}
	x, y := e.Args()
	return x.String(), e.Op().String(), y.String()
}

// String returns the condition as [ParseRule] reads it.
func (c Condition) String() string { return expr.Expr(c).String() }

// MarshalText returns the condition as [ParseRule] reads it.
func (c Condition) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads one condition. It takes any name, since that may be a backend's parameter.
func (c *Condition) UnmarshalText(text []byte) error { return c.parse(string(text), nil) }

func (c *Condition) parse(text string, check func(name string) error) error {
	e, err := expr.Parse(text, check)
	if err != nil {
		return fmt.Errorf("support condition %w", err)
	}
	if !e.IsCondition() {
		return fmt.Errorf("support condition %.200q is a number; compare it with something, as in kh==3", text)
	}
	*c = Condition(e)
	return nil
}

// Value returns the expression's value on a valid shape.
func (e Expression) Value(s Shape) int64 {
	fields := s.fields()
	return expr.Conv.Eval(expr.Expr(e), fields[:])
}

// String returns the expression as [Expression.UnmarshalText] reads it.
func (e Expression) String() string { return expr.Expr(e).String() }

// MarshalText returns the same text as [Expression.String].
func (e Expression) MarshalText() ([]byte, error) { return []byte(e.String()), nil }

// UnmarshalText reads an expression. It takes any name, since that may be a backend's parameter.
func (e *Expression) UnmarshalText(text []byte) error {
	parsed, err := expr.Parse(string(text), nil)
	*e = Expression(parsed)
	return err
}
