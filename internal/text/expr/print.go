package expr

import (
	"cmp"
	"strconv"
)

// Syntax is how a programming language writes expressions on 64-bit integers. It must
// have C's precedence, except that its Not may bind less tightly than a comparison.
type Syntax struct {
	Operators map[Op]string // those that it spells differently
	Floors    bool          // its division rounds down, and not towards 0

	Name func(name string) string      // a variable's value
	Bit  func(condition string) string // a condition as 1 or 0
	// Call is a function that does as [Op.Apply]. It serves for Min and Max, and for Add,
	// Mul, Quo and Rem where the language's own operator might give something else.
	Call func(op Op, x, y string) string
}

// String returns e as [Parse] reads it.
func (e Expr) String() string { return printer{}.operand(e, false, 0) }

// Number returns code that gives what [Scope.Eval] gives, on every valid shape.
func (s *Scope) Number(e Expr, syntax Syntax) string {
	e, _ = s.simplify(e)
	return printer{Syntax: syntax, scope: s}.operand(e, false, 0)
}

// Condition is [Scope.Number] for whether e is true.
func (s *Scope) Condition(e Expr, syntax Syntax) string {
	e, _ = s.simplify(e)
	return printer{Syntax: syntax, scope: s}.operand(e, true, 0)
}

// Formula is [Scope.Number] for a term's formula, whose result is known to be in the term's range.
func (s *Scope) Formula(term Variable, syntax Syntax) string {
	e, _ := s.simplify(term.Formula)
	p := printer{Syntax: syntax, scope: s}
	if -Limit < term.Min && term.Max < Limit {
		p.bounded = e
	}
	return p.operand(e, false, 0)
}

// printer writes code if it has a scope, and otherwise the syntax of [Parse].
type printer struct {
	Syntax
	scope   *Scope
	bounded Expr // is known not to reach the limit
}

// operand writes e as a condition or a number, in brackets unless it binds at least so tightly.
func (p printer) operand(e Expr, condition bool, precedence int) string {
	if p.scope != nil && e.IsCondition() != condition {
		if !condition {
			return p.Bit(p.operand(e, true, 0))
		}
		e = Ne.Of(e, Int(0))
	}
	text, own := p.print(e)
	if own < precedence {
		return "(" + text + ")"
	}
	return text
}

func (p printer) print(e Expr) (text string, precedence int) {
	op, code := e.Op(), p.scope != nil
	switch {
	case op == Number:
		return strconv.FormatInt(e.Int(), 10), atom
	case op == Name && code:
		return p.Name(e.Name()), atom
	case op == Name:
		return e.Name(), atom
	}
	x, y := e.Args()
	text, precedence = cmp.Or(p.Operators[op], op.String()), ops[op].precedence
	switch {
	case code && p.needsCall(e):
		if op == Sub {
			op, y = Add, Neg.fold(y, Expr{})
		}
		return p.Call(op, p.operand(x, false, 0), p.operand(y, false, 0)), atom
	case op == Min || op == Max:
		return text + "(" + x.String() + "," + y.String() + ")", atom
	case code && op == Not && !x.IsCondition():
		return p.print(Eq.Of(x, Int(0)))
	case code && op == Neg: // since --x is a decrement
		return text + p.operand(x, false, atom), unary
	case op == Neg || op == Not:
		return text + p.operand(x, true, unary), unary
	case code || op >= And:
		text = " " + text + " "
	}
	left, right := precedence, precedence+1
	if op.IsComparison() {
		left++
	} else if code && op == Or { // C compilers want brackets around && here
		if right = comparison; x.Op() != Or {
			left = comparison
		}
	}
	return p.operand(x, op >= And, left) + text + p.operand(y, op >= And, right), precedence
}

// needsCall reports whether the language's operator might not give e's value.
func (p printer) needsCall(e Expr) bool {
	switch e.Op() {
	case Min, Max:
		return true
	case Add, Sub, Mul:
		_, i := p.scope.simplify(e)
		return e != p.bounded && (i.has(-Limit) || i.has(Limit))
	case Quo, Rem:
		x, y := e.Args()
		_, xs := p.scope.simplify(x)
		_, ys := p.scope.simplify(y)
		return ys.has(0) || p.Floors && (xs.lo < 0 || ys.lo < 0)
	}
	return false
}
