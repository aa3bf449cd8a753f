package network

import (
	"math"
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
)

var logic = map[string]*operator{
	"Equal": comparison(equality, 0, 1),
	"Less":  comparison(below, 0, 1), "LessOrEqual": comparison(atMost, 0, 1),
	"Greater": comparison(below, 1, 0), "GreaterOrEqual": comparison(atMost, 1, 0),
	"IsNaN": {build: func(n node) value { return n.give(0, graph.Bool, n.not(n.apply(vector.Equal, n.in(0), n.in(0)))) }},
	"IsInf": {attributes: "detect_negative detect_positive", build: func(n node) value {
		detect := func(name string, x float32) value {
			return n.times(n.apply(vector.Equal, n.in(0), scalar(x)), truth(n.int(name, 1) != 0))
		}
		return n.give(0, graph.Bool, n.add(detect("detect_negative", -infinity), detect("detect_positive", infinity)))
	}},

	"Not": {build: func(n node) value { return n.not(n.in(0)) }},
	"And": elementwise(vector.Min), "Or": elementwise(vector.Max),
	"Xor":   {build: func(n node) value { return n.not(n.apply(vector.Equal, n.in(0), n.in(1))) }},
	"Where": {build: func(n node) value { return n.give(0, n.dtype(1), n.where(n.in(0), n.in(1), n.in(2))) }},

	"BitwiseAnd": bitwise(func(a, b int64) int64 { return a & b }),
	"BitwiseOr":  bitwise(func(a, b int64) int64 { return a | b }),
	"BitwiseXor": bitwise(exclusiveOr),
	"BitwiseNot": {build: numeric(func(n node) value { return each(n, n.in(0), func(a int64) int64 { return ^a }) })},
	"BitShift": {attributes: "direction=LEFT|RIGHT", build: func(n node) value {
		if n.text("direction", "") == "LEFT" {
			return bitwise(func(a, b int64) int64 { return a << uint64(b) }).build(n)
		}
		return bitwise(func(a, b int64) int64 { return int64(uint64(a) >> uint64(b)) }).build(n)
	}},
}

func exclusiveOr(a, b int64) int64 { return a ^ b }

func bitwise(f func(a, b int64) int64) *operator {
	return &operator{build: numeric(func(n node) value { return program.Each(n.b, f, n.in(0), n.in(1)) })}
}

// relation compares two numbers.
type relation struct {
	floats   *vector.Function
	integers func(a, b int64) float32
}

var (
	equality = relation{vector.Equal, func(a, b int64) float32 { return truth(a == b) }}
	below    = relation{vector.Less, func(a, b int64) float32 { return truth(a < b) }}
	atMost   = relation{vector.LessOrEqual, func(a, b int64) float32 { return truth(a <= b) }}
)

// comparison takes its inputs in the given order.
func comparison(r relation, first, second int) *operator {
	return &operator{build: func(n node) value { return n.give(0, graph.Bool, n.compare(r, n.tensor(first), n.tensor(second))) }}
}

func (n node) compare(r relation, x, y tensor) value {
	// Rounding to float32 keeps every integer on its side of a small one, and has vector kernels.
	small := func(t tensor) bool {
		return t.Type == vector.Int64 && t.IsConstant() && !slices.ContainsFunc(vector.As[int64](t.Words), func(i int64) bool { return i <= -1<<24 || i >= 1<<24 })
	}
	switch {
	case x.dtype == graph.Uint64:
		return program.Each(n.b, r.integers, n.signed(x.Value), n.signed(y.Value))
	case x.Type == vector.Int64 && (x.IsConstant() == y.IsConstant() || !small(x) && !small(y)):
		return program.Each(n.b, r.integers, x.Value, y.Value)
	}
	return n.apply(r.floats, n.toFloats(x), n.toFloats(y))
}

// signed returns int64s in the order of the given uint64s.
func (n node) signed(x value) value {
	return program.Each(n.b, exclusiveOr, x, program.Scalar[int64](math.MinInt64))
}

func (n node) not(x value) value { return n.apply(vector.Equal, x, scalar(0)) }

func (n node) where(test, yes, no value) value {
	if yes.Type != vector.Int64 {
		return n.apply(vector.Where, test, yes, no)
	}
	return program.Each(n.b, plus[int64], no, program.Each(n.b, times[int64], test, program.Each(n.b, minus[int64], yes, no)))
}
