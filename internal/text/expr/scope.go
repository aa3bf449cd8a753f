package expr

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"
)

// Variable is a field of a shape, or a term that is computed from the fields.
type Variable struct {
	Name, Doc string
	Formula   Expr  // of a term, on fields and earlier terms
	Min, Max  int64 // on valid shapes
}

// Scope gives names their values. It never changes.
type Scope struct {
	Variables []Variable // the fields come first
	index     map[string]int
	bound     []Expr // each variable in terms of the fields alone
}

// NewScope returns the scope of at most 256 fields, followed by any terms.
func NewScope(variables []Variable) *Scope {
	s := &Scope{Variables: variables, index: map[string]int{}}
	for i, v := range variables {
		bound := Expr{string([]byte{byte(field), byte(i)})}
		if v.Formula != (Expr{}) {
			bound = s.Bind(v.Formula)
		}
		s.index[v.Name], s.bound = i, append(s.bound, bound)
	}
	return s
}

// Lookup returns the variable of the given name, if there is one.
func (s *Scope) Lookup(name string) (Variable, bool) {
	if i, ok := s.index[name]; ok {
		return s.Variables[i], true
	}
	return Variable{}, false
}

// Checker returns a check for [Parse] that accepts the scope's names and some others.
func (s *Scope) Checker(others ...string) func(name string) error {
	return func(name string) error {
		if _, ok := s.index[name]; ok || slices.Contains(others, name) {
			return nil
		}
		known := slices.Clone(others)
		for _, v := range s.Variables {
			known = append(known, v.Name)
		}
		return fmt.Errorf("%.40q is unknown; the names are %s", name, strings.Join(known, ", "))
	}
}

// Bind looks e's names up once, so that [Scope.Eval] need not. The result is good for nothing else.
func (s *Scope) Bind(e Expr) Expr { return e.Replace(s.bind) }

func (s *Scope) bind(name string) Expr {
	if i, ok := s.index[name]; ok {
		return s.bound[i]
	}
	return Int(0)
}

// Value returns that of a name, given those of the fields.
func (s *Scope) Value(name string, fields []int64) int64 { return s.Eval(s.bind(name), fields) }

// Eval returns the value of e, given those of the fields. An unknown name is 0.
func (s *Scope) Eval(e Expr, fields []int64) int64 {
	op := e.Op()
	switch op {
	case field:
		return fields[e.code[1]]
	case Number:
		return e.Int()
	case Name:
		return s.Eval(s.bind(e.Name()), fields)
	}
	left, right := e.Args()
	x := s.Eval(left, fields)
	if op == And && x == 0 || op == Or && x != 0 {
		return bit(x != 0)
	}
	return op.Apply(x, s.Eval(right, fields))
}

// Apply computes an operation on values.
func (op Op) Apply(x, y int64) int64 {
	switch op {
	case Neg:
		return -x
	case Min:
		return min(x, y)
	case Max:
		return max(x, y)
	case Mul:
		return multiply(x, y)
	case Quo:
		if y == 0 {
			return 0
		}
		return x / y
	case Rem:
		if y == 0 {
			return x
		}
		return x % y
	case Add:
		return add(x, y)
	case Sub:
		return add(x, -y)
	case Not:
		return bit(x == 0)
	case Eq:
		return bit(x == y)
	case Ne:
		return bit(x != y)
	case Lt:
		return bit(x < y)
	case Le:
		return bit(x <= y)
	case Gt:
		return bit(x > y)
	case Ge:
		return bit(x >= y)
	case And:
		return bit(x != 0 && y != 0)
	}
	return bit(x != 0 || y != 0)
}

// Limit is the largest size of a value.
const Limit = math.MaxInt64

func add(x, y int64) int64 {
	if y > 0 {
		return min(x, Limit-y) + y
	}
	return max(x, -Limit-y) + y
}

func multiply(x, y int64) int64 {
	high, size := bits.Mul64(uint64(max(x, -x)), uint64(max(y, -y)))
	if high > 0 || size > Limit {
		size = Limit
	}
	if (x < 0) != (y < 0) {
		return -int64(size)
	}
	return int64(size)
}

func bit(b bool) int64 {
	if b {
		return 1
	}
	return 0
}
