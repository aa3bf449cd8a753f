// Package expr holds the integer expressions of support rules, terms and workspaces.
//
// They have Go's syntax and precedence for + - * / %, comparisons, && || !, brackets,
// min and max. A condition is 1 or 0 where a number is wanted, and a number is true
// unless it is 0. Division truncates, x/0 is 0 and x%0 is x. A result beyond
// ±(2^63-1) stops there, so a workspace that overflows is still too large.
package expr

import (
	"encoding/binary"
	"iter"
)

// Expr is an expression. It never changes, and equal ones compare equal.
// The zero value is no expression, and has the value 0.
type Expr struct {
	// code is an Op and its operands: a number's bytes, a name's text, or the
	// length of one expression's code followed by that and the other's.
	code string
}

// Op is the outermost operation of an expression.
type Op uint8

// The operations. Those from Not on give conditions.
const (
	Number Op = iota
	Name
	field // a name that a [Scope] has bound
	Neg
	Min
	Max
	Mul
	Quo
	Rem
	Add
	Sub
	Not
	Eq
	Ne
	Lt
	Le
	Gt
	Ge
	And
	Or
)

const (
	comparison = 3 // a precedence
	unary      = 6
	atom       = 7
)

var ops = [...]struct {
	text       string
	precedence int
}{
	Number: {"", atom}, Name: {"", atom}, Min: {"min", atom}, Max: {"max", atom}, Neg: {"-", unary}, Not: {"!", unary},
	Mul: {"*", 5}, Quo: {"/", 5}, Rem: {"%", 5}, Add: {"+", 4}, Sub: {"-", 4},
	Eq: {"==", comparison}, Ne: {"!=", comparison}, Lt: {"<", comparison}, Le: {"<=", comparison}, Gt: {">", comparison}, Ge: {">=", comparison},
	And: {"&&", 2}, Or: {"||", 1},
}

// String returns the operator as it is written.
func (op Op) String() string { return ops[op].text }

// IsComparison reports whether op is one of == != < <= > >=.
func (op Op) IsComparison() bool { return ops[op].precedence == comparison }

// Int returns a number as an expression.
func Int(v int64) Expr {
	return Expr{string(binary.LittleEndian.AppendUint64([]byte{byte(Number)}, uint64(v)))}
}

// Var returns a name as an expression.
func Var(name string) Expr { return Expr{string([]byte{byte(Name)}) + name} }

// Of applies op to x and y. For [Neg] and [Not], y is the zero Expr.
func (op Op) Of(x, y Expr) Expr {
	return Expr{string(binary.LittleEndian.AppendUint32([]byte{byte(op)}, uint32(len(x.code)))) + x.code + y.code}
}

// Op returns the outermost operation.
func (e Expr) Op() Op {
	if e.code == "" {
		return Number
	}
	return Op(e.code[0])
}

// Args returns the operands of an operation.
func (e Expr) Args() (x, y Expr) {
	end := 5 + binary.LittleEndian.Uint32([]byte(e.code[1:5]))
	return Expr{e.code[5:end]}, Expr{e.code[end:]}
}

// Int returns the value of a [Number].
func (e Expr) Int() int64 {
	if e.code == "" {
		return 0
	}
	return int64(binary.LittleEndian.Uint64([]byte(e.code[1:9])))
}

// Name returns the text of a [Name].
func (e Expr) Name() string { return e.code[1:] }

// IsCondition reports whether e is true or false, rather than a number.
func (e Expr) IsCondition() bool { return e.Op() >= Not }

// Names yields each name in e, as often as it occurs.
func (e Expr) Names() iter.Seq[string] {
	return func(yield func(string) bool) { e.eachName(yield) }
}

func (e Expr) eachName(yield func(string) bool) bool {
	switch e.Op() {
	case Number, field:
		return true
	case Name:
		return yield(e.Name())
	}
	x, y := e.Args()
	return x.eachName(yield) && y.eachName(yield)
}

// Replace puts value(name) in place of each name, and works out whatever that makes constant.
func (e Expr) Replace(value func(name string) Expr) Expr {
	op := e.Op()
	switch op {
	case Number, field:
		return e
	case Name:
		return value(e.Name())
	}
	x, y := e.Args()
	return op.fold(x.Replace(value), y.Replace(value))
}

// fold is [Op.Of], but works out what constant operands decide.
func (op Op) fold(x, y Expr) Expr {
	if x.Op() == Number && y.Op() == Number {
		return Int(op.Apply(x.Int(), y.Int()))
	}
	if op == And || op == Or {
		for _, pair := range [...][2]Expr{{x, y}, {y, x}} {
			switch constant, other := pair[0], pair[1]; {
			case constant.Op() != Number:
			case (constant.Int() != 0) == (op == Or):
				return Int(bit(op == Or))
			case other.IsCondition():
				return other
			}
		}
	}
	return op.Of(x, y)
}
