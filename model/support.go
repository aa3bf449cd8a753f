package model

import (
	"math"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/text/expr"
	"github.com/convtune/convtune/profile"
)

// support is a backend's conditions in a form that is quick to test.
type support struct{ declared, guessed []condition }

// condition holds if fields[left]-fields[right] is from low to high, as most can be
// put. Any other has a bound expression.
type condition struct {
	left, right uint8
	low, high   int64
	bound       expr.Expr
}

// fields is those of a shape, followed by zeros.
type fields [33]int64

const zero = uint8(len(fields{}) - 1)

func (f *fields) set(values []int) {
	for i, v := range values {
		f[i] = int64(v)
	}
}

func newSupports(scope *expr.Scope, backends []profile.Backend) []support {
	supports := make([]support, len(backends))
	for i, b := range backends {
		declared, guessed := b.Conditions()
		supports[i] = support{newConditions(scope, declared), newConditions(scope, guessed)}
	}
	return supports
}

func newConditions(scope *expr.Scope, rule conv.Rule) (conditions []condition) {
	for _, c := range rule {
		conditions = append(conditions, newCondition(scope, expr.Expr(c)))
	}
	return conditions
}

func newCondition(scope *expr.Scope, e expr.Expr) condition {
	general := condition{bound: scope.Bind(e)}
	if !e.Op().IsComparison() || e.Op() == expr.Ne {
		return general
	}
	x, y := e.Args()
	left, a, okLeft := operand(scope, x)
	right, b, okRight := operand(scope, y)
	if !okLeft || !okRight {
		return general
	}
	c := condition{left: left, right: right, low: math.MinInt64, high: math.MaxInt64}
	switch gap := b - a; e.Op() {
	case expr.Lt:
		c.high = gap - 1
	case expr.Le:
		c.high = gap
	case expr.Gt:
		c.low = gap + 1
	case expr.Ge:
		c.low = gap
	default:
		c.low, c.high = gap, gap
	}
	return c
}

// operand returns e as a field plus a number, if it is either, and too small to overflow.
func operand(scope *expr.Scope, e expr.Expr) (field uint8, number int64, ok bool) {
	for i, v := range scope.Variables {
		if v.Formula == (expr.Expr{}) && e == expr.Var(v.Name) {
			return uint8(i), 0, true
		}
	}
	if e.Op() != expr.Number {
		return 0, 0, false
	}
	return zero, e.Int(), e.Int() == int64(int32(e.Int()))
}

func (f *fields) meet(conditions []condition) bool {
	for i := range conditions {
		if c := &conditions[i]; c.bound != (expr.Expr{}) {
			if expr.Conv.Eval(c.bound, f[:]) == 0 { // once it is bound, any scope will do
				return false
			}
		} else if gap := f[c.left] - f[c.right]; gap < c.low || gap > c.high {
			return false
		}
	}
	return true
}
