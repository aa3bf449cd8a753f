package network

import (
	"math"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
)

var arithmetic = map[string]operator{
	"Add": chain(vector.Add, addition), "Sum": chain(vector.Add, addition),
	"Sub": chain(vector.Sub, func(a, b float64) float64 { return a - b }),
	"Mul": chain(vector.Mul, func(a, b float64) float64 { return a * b }),
	"Div": chain(vector.Div, func(a, b float64) float64 { return a / b }),
	"Max": chain(vector.Max, math.Max), "Min": chain(vector.Min, math.Min),
	"Mean": {translate: func(n node) value { return n.div(n.chain(vector.Add), n.b.Scalar(float32(len(n.Args)))) }},
	"Mod":  {attributes: "fmod", translate: modulo},
	"Pow": {translate: func(n node) value {
		if isInteger(n.In(0).DType) {
			return n.chain(onIntegers(math.Pow))
		}
		return n.power(n.in(0), n.in(1))
	}},

	"Neg":        {translate: func(n node) value { return n.times(n.in(0), -1) }},
	"Abs":        {translate: func(n node) value { return n.abs(n.in(0)) }},
	"Reciprocal": {translate: func(n node) value { return n.reciprocal(n.in(0)) }},
	"Sqrt":       elementwise(vector.Sqrt), "Exp": elementwise(vector.Exp), "Erf": elementwise(vector.Erf),
	"Log": elementwise(logarithm), "Sin": elementwise(unary(math.Sin)), "Cos": elementwise(unary(math.Cos)),
	"Floor": elementwise(unary(math.Floor)), "Ceil": elementwise(unary(math.Ceil)), "Round": elementwise(unary(math.RoundToEven)),
	"Sign": elementwise(vector.Scalar(func(x, _, _ float32) float32 { return truth(x > 0) - truth(x < 0) })),

	"Greater":        elementwise(greater),
	"GreaterOrEqual": elementwise(predicate(func(a, b float32) bool { return a >= b })),
	"Less":           elementwise(predicate(func(a, b float32) bool { return a < b })),
	"LessOrEqual":    elementwise(predicate(func(a, b float32) bool { return a <= b })),
	"Equal":          elementwise(predicate(func(a, b float32) bool { return a == b })),
	"IsNaN":          elementwise(predicate(func(a, _ float32) bool { return math.IsNaN(float64(a)) })),
	"Not":            elementwise(predicate(func(a, _ float32) bool { return a == 0 })),
	"Xor":            elementwise(differs), "And": elementwise(vector.Min), "Or": elementwise(vector.Max),
	"Where": elementwise(choose),

	"Cast":     {attributes: "to saturate round_mode", translate: cast},
	"CastLike": {attributes: "saturate round_mode", translate: cast},
}

var (
	logarithm = unary(math.Log)
	toInteger = onIntegers(func(x, _ float64) float64 { return x })
	greater   = predicate(func(a, b float32) bool { return a > b })
	differs   = predicate(func(a, b float32) bool { return a != b })
	choose    = vector.Scalar(func(test, yes, no float32) float32 {
		if test != 0 {
			return yes
		}
		return no
	})
)

func addition(a, b float64) float64 { return a + b }

func unary(f func(float64) float64) *vector.Function {
	return vector.Scalar(func(x, _, _ float32) float32 { return float32(f(float64(x))) })
}

func binary(f func(a, b float64) float64) *vector.Function {
	return vector.Scalar(func(a, b, _ float32) float32 { return float32(f(float64(a), float64(b))) })
}

func onIntegers(f func(a, b float64) float64) *vector.Function {
	return vector.Scalar(func(a, b, _ float32) float32 { return exactInteger(math.Trunc(f(float64(a), float64(b)))) })
}

func predicate(holds func(a, b float32) bool) *vector.Function {
	return vector.Scalar(func(a, b, _ float32) float32 { return truth(holds(a, b)) })
}

// elementwise applies a function to all of a node's inputs.
func elementwise(f *vector.Function) operator {
	return operator{translate: func(n node) value {
		var operands []value
		for i := range n.Args {
			operands = append(operands, n.in(i))
		}
		return n.apply(f, operands...)
	}}
}

// chain combines any number of inputs from the left.
func chain(floats *vector.Function, integers func(a, b float64) float64) operator {
	return operator{translate: func(n node) value {
		if isInteger(n.In(0).DType) {
			return n.chain(onIntegers(integers))
		}
		return n.chain(floats)
	}}
}

func (n node) chain(f *vector.Function) value {
	x := n.in(0)
	for i := 1; i < len(n.Args); i++ {
		x = n.apply(f, x, n.in(i))
	}
	return x
}

func modulo(n node) value { return n.chain(binary(n.Remainder())) }

func (n node) abs(x value) value { return n.apply(vector.PReLU, x, n.b.Scalar(-1)) }

// power takes the usual exponents, which are a few quarters, by roots and products.
func (n node) power(x, exponent value) value {
	quarters := math.NaN()
	if e := exponent.Constant(); len(e) == 1 && len(exponent.Dims) <= len(x.Dims) {
		quarters = 4 * math.Abs(float64(e[0]))
	}
	if quarters != math.Trunc(quarters) || quarters == 0 || quarters > 16 {
		return n.apply(binary(math.Pow), x, exponent)
	}
	root, y := n.apply(vector.Sqrt, x), value(nil)
	for i, factor := range []value{n.apply(vector.Sqrt, root), root, x, n.mul(x, x), n.mul(n.mul(x, x), n.mul(x, x))} {
		switch {
		case int(quarters)>>i&1 == 0:
		case y == nil:
			y = factor
		default:
			y = n.mul(y, factor)
		}
	}
	if exponent.Constant()[0] < 0 {
		return n.reciprocal(y)
	}
	return y
}

func cast(n node) value {
	switch x, from, to := n.in(0), n.In(0).DType, n.results[0].DType; {
	case to == graph.Bool && from != to:
		return n.apply(differs, x, n.b.Scalar(0))
	case isInteger(to) && !isInteger(from):
		return n.apply(toInteger, x)
	default:
		return x
	}
}
