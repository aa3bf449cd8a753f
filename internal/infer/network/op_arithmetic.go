package network

import (
	"cmp"
	"math"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
)

var arithmetic = map[string]*operator{
	"Add": {build: numeric(addition.chain)}, "Sum": {build: numeric(addition.chain)}, "Sub": {build: numeric(subtraction.chain)},
	"Mul": {build: numeric(multiplication.chain)}, "Div": {build: numeric(division.chain)},
	"Max": {build: maximum.chain}, "Min": {build: minimum.chain},
	"Mean": {build: func(n node) value { return n.div(addition.chain(n), scalar(float32(len(n.args)))) }},
	"Mod":  {attributes: "fmod", build: numeric(modulo)},
	"Pow":  {build: numeric(pow)},

	"Neg":        {build: numeric(func(n node) value { return n.times(n.in(0), -1) })},
	"Abs":        {build: numeric(func(n node) value { return n.abs(n.in(0)) })},
	"Sign":       {build: sign},
	"Reciprocal": {build: func(n node) value { return n.reciprocal(n.in(0)) }},
	"Sqrt":       rounding(vector.Sqrt, math.Sqrt), "Round": rounding(vector.Round, math.RoundToEven),
	"Floor": rounding(vector.Floor, math.Floor), "Ceil": rounding(vector.Ceil, math.Ceil),
	"Exp": elementwise(vector.Exp), "Erf": elementwise(vector.Erf), "Log": elementwise(vector.Log),
	"Sin": {build: sine}, "Cos": {build: cosine}, "Tan": elementwise(unary(math.Tan)),
	"Asin": {build: arcsine}, "Acos": {build: arccosine}, "Atan": {build: func(n node) value { return n.arctangent(n.real(0)) }},
	"Sinh": elementwise(unary(math.Sinh)), "Cosh": elementwise(unary(math.Cosh)),
	"Asinh": elementwise(unary(math.Asinh)), "Acosh": elementwise(unary(math.Acosh)), "Atanh": elementwise(unary(math.Atanh)),

	"Cast":     {attributes: "to saturate round_mode", build: func(n node) value { return n.cast(n.tensor(0), graph.DType(n.int("to", 0))) }},
	"CastLike": {attributes: "saturate round_mode", build: func(n node) value { return n.cast(n.tensor(0), n.dtype(1)) }},
}

// binary is a function of two numbers, for each type. Only floats and integers are needed.
type binary struct {
	floats   *vector.Function
	doubles  func(a, b float64) float64
	integers func(a, b int64) int64
	unsigned func(a, b uint64) uint64
}

func plus[T vector.Element](a, b T) T  { return a + b }
func minus[T vector.Element](a, b T) T { return a - b }
func times[T vector.Element](a, b T) T { return a * b }
func greater[T cmp.Ordered](a, b T) T  { return max(a, b) }
func lesser[T cmp.Ordered](a, b T) T   { return min(a, b) }

func divisor[T int64 | uint64](b T) T {
	if b == 0 {
		vector.Fail("divides an integer by zero")
	}
	return b
}

func quotient[T int64 | uint64](a, b T) T  { return a / divisor(b) }
func remainder[T int64 | uint64](a, b T) T { return a % divisor(b) }

var (
	addition       = &binary{vector.Add, plus[float64], plus[int64], nil}
	subtraction    = &binary{vector.Sub, minus[float64], minus[int64], nil}
	multiplication = &binary{vector.Mul, times[float64], times[int64], nil}
	division       = &binary{vector.Div, func(a, b float64) float64 { return a / b }, quotient[int64], quotient[uint64]}
	maximum        = &binary{vector.Max, math.Max, greater[int64], greater[uint64]}
	minimum        = &binary{vector.Min, math.Min, lesser[int64], lesser[uint64]}

	anyPower = vector.Scalar(func(a, b, _ float32) float32 { return float32(math.Pow(float64(a), float64(b))) })
)

// onIntegers returns the function for those of a dtype.
func (f *binary) onIntegers(dtype graph.DType) func(a, b int64) int64 {
	if dtype == graph.Uint64 && f.unsigned != nil {
		return func(a, b int64) int64 { return int64(f.unsigned(uint64(a), uint64(b))) }
	}
	return f.integers
}

func (n node) combine(f *binary, x, y value) value {
	switch {
	case x.Type == vector.Int64:
		return program.Each(n.b, f.onIntegers(n.dtype(0)), x, y)
	case x.Type == vector.Float64 && y.Type == vector.Float64 && f.doubles != nil:
		return program.Each(n.b, f.doubles, x, y)
	}
	return n.apply(f.floats, x, y)
}

// chain combines any number of inputs from the left.
func (f *binary) chain(n node) value {
	x := n.in(0)
	for i := 1; i < len(n.args); i++ {
		x = n.combine(f, x, n.in(i))
	}
	return x
}

// numeric has an operator compute integers in int64, and wraps its result to their own width.
func numeric(build func(node) value) func(node) value {
	return func(n node) value {
		dtype := n.dtype(0)
		if !dtype.IsInteger() {
			return build(n)
		}
		for i, t := range n.args {
			if t.Value != nil && t.dtype.IsInteger() {
				n.args[i].Value = n.b.Convert(t.Value, vector.Int64)
			}
		}
		return n.wrap(build(n), dtype)
	}
}

func (n node) wrap(x value, dtype graph.DType) value {
	if dtype.Bits() == 64 {
		return x
	}
	return each(n, x, dtype.Wrap)
}

// each applies a function to one element at a time.
func each[A, R vector.Element](n node, x value, f func(A) R) value {
	return program.Each(n.b, func(a, _ A) R { return f(a) }, x, x)
}

func (n node) apply(f *vector.Function, operands ...value) value { return n.b.Map(f, operands...) }

func (n node) add(x, y value) value { return n.combine(addition, x, y) }
func (n node) sub(x, y value) value { return n.combine(subtraction, x, y) }
func (n node) mul(x, y value) value { return n.combine(multiplication, x, y) }
func (n node) div(x, y value) value { return n.combine(division, x, y) }

func (n node) plus(x value, c float32) value { return n.add(x, scalar(c)) }
func (n node) reciprocal(x value) value      { return n.div(scalar(1), x) }

func (n node) times(x value, c float32) value {
	if c == 1 {
		return x
	}
	return n.mul(x, scalar(c))
}

func unary(f func(float64) float64) *vector.Function {
	return vector.Scalar(func(x, _, _ float32) float32 { return float32(f(float64(x))) })
}

// elementwise applies a function to all of a node's inputs.
func elementwise(f *vector.Function) *operator {
	return &operator{build: func(n node) value { return n.apply(f, n.all()...) }}
}

// rounding is elementwise for a function that sizes are computed with.
func rounding(floats *vector.Function, doubles func(float64) float64) *operator {
	return &operator{build: func(n node) value {
		if x := n.in(0); x.Type == vector.Float64 {
			return each(n, x, doubles)
		}
		return n.apply(floats, n.real(0))
	}}
}

// angle returns the input less whole turns. A turn takes two floats, and a second round mends the rounding of a large count.
func (n node) angle() value {
	const turn = float32(2 * math.Pi)
	x, inverse, parts := n.real(0), scalar(1/turn), []value{scalar(-turn), scalar(float32(float64(turn) - 2*math.Pi))}
	for range 2 {
		turns := n.apply(vector.Round, n.mul(x, inverse))
		x = n.apply(vector.MulAdd, turns, parts[1], n.apply(vector.MulAdd, turns, parts[0], x))
	}
	return x
}

func sine(n node) value {
	x := n.angle()
	return n.apply(vector.QuarterSine, n.apply(vector.Max, n.apply(vector.Min, x, n.sub(scalar(math.Pi), x)), n.sub(scalar(-math.Pi), x)))
}

func cosine(n node) value {
	return n.apply(vector.QuarterSine, n.sub(scalar(math.Pi/2), n.abs(n.angle())))
}

// arctangent uses that those of x and of 1/x add up to a quarter turn.
func (n node) arctangent(x value) value {
	bounded := n.apply(signedUnitClamp, x)
	inside := n.apply(vector.Equal, bounded, x)
	y := n.apply(vector.UnitAtan, n.where(inside, x, n.reciprocal(x)))
	return n.where(inside, y, n.sub(n.times(bounded, math.Pi/2), y))
}

var signedUnitClamp = vector.Clamp(-1, 1)

func arcsine(n node) value {
	x := n.real(0)
	return n.arctangent(n.div(x, n.apply(vector.Sqrt, n.mul(n.sub(scalar(1), x), n.plus(x, 1)))))
}

func arccosine(n node) value {
	x := n.real(0)
	return n.times(n.arctangent(n.apply(vector.Sqrt, n.div(n.sub(scalar(1), x), n.plus(x, 1)))), 2)
}

func modulo(n node) value {
	if n.flag("fmod") {
		return (&binary{vector.Scalar(func(a, b, _ float32) float32 { return float32(math.Mod(float64(a), float64(b))) }), math.Mod, remainder[int64], remainder[uint64]}).chain(n)
	}
	floats := vector.Scalar(func(a, b, _ float32) float32 { return followDivisor(float32(math.Mod(float64(a), float64(b))), b) })
	return (&binary{floats, nil, func(a, b int64) int64 { return followDivisor(remainder(a, b), b) }, remainder[uint64]}).chain(n)
}

// followDivisor gives a remainder its divisor's sign.
func followDivisor[T vector.Element](r, b T) T {
	if bit(r != 0)&(bit(r < 0)^bit(b < 0)) != 0 {
		r += b
	}
	return r
}

func (n node) abs(x value) value {
	switch {
	case n.dtype(0).IsUnsigned():
		return x
	case x.Type == vector.Int64:
		return each(n, x, func(a int64) int64 { return max(a, -a) })
	}
	return n.apply(vector.Max, x, n.times(x, -1))
}

func sign(n node) value {
	x, zero := n.toFloats(n.tensor(0)), scalar(0)
	return n.apply(vector.Where, n.apply(vector.Equal, x, x), n.sub(n.apply(vector.Less, zero, x), n.apply(vector.Less, x, zero)), x)
}

func pow(n node) value {
	switch x, exponent := n.in(0), n.in(1); {
	case x.Type == vector.Int64 && exponent.Type == vector.Int64:
		return program.Each(n.b, integerPower, x, exponent)
	case x.Type != vector.Float32:
		return program.Each(n.b, math.Pow, x, exponent)
	}
	return n.power(n.in(0), n.real(1))
}

func integerPower(x, exponent int64) int64 {
	if exponent < 0 {
		return int64(math.Pow(float64(x), float64(exponent)))
	}
	y := int64(1)
	for ; exponent > 0; x, exponent = x*x, exponent/2 {
		if exponent%2 == 1 {
			y *= x
		}
	}
	return y
}

// power takes the usual exponents, which are a few quarters, by roots and products.
func (n node) power(x, exponent value) value {
	quarters := math.NaN()
	if len(exponent.Words) == 1 && exponent.Rank() <= x.Rank() {
		quarters = 4 * math.Abs(float64(exponent.Words[0]))
	}
	if quarters != math.Trunc(quarters) && quarters < 16 { // no negative number has such a power
		return n.apply(vector.Exp, n.mul(n.apply(vector.Log, x), exponent))
	} else if quarters != math.Trunc(quarters) || quarters == 0 || quarters > 16 {
		return n.apply(anyPower, x, exponent)
	}
	var y value
	include := func(factor value) {
		if y != nil {
			factor = n.mul(y, factor)
		}
		y = factor
	}
	for root, fraction := x, int(quarters)%4; fraction > 0; fraction = fraction * 2 % 4 {
		if root = n.apply(vector.Sqrt, root); fraction >= 2 {
			include(root)
		}
	}
	for range int(quarters) / 4 {
		include(x)
	}
	if exponent.Words[0] < 0 {
		return n.reciprocal(y)
	}
	return y
}

func (n node) toFloats(t tensor) value {
	if t.dtype == graph.Uint64 {
		return each(n, t.Value, func(x int64) float32 { return float32(uint64(x)) })
	}
	return n.b.Convert(t.Value, vector.Float32)
}

func (n node) cast(t tensor, to graph.DType) value {
	x := t.Value
	switch {
	case to == t.dtype:
	case to == graph.Bool:
		x = n.not(n.compare(equality, t, tensor{Value: n.b.Convert(scalar(0), x.Type)}))
	case to.IsInteger() && t.dtype == graph.Bool:
	case to == graph.Uint64 && x.Type != vector.Int64 && !t.dtype.IsInteger():
		x = each(n, x, func(a float64) int64 { return int64(uint64(a)) })
	case to.IsInteger() && x.Type == vector.Float32 && to.Type() == vector.Float32:
		x = n.truncate(x, to)
	case to.IsInteger():
		x = n.wrap(n.b.Convert(x, vector.Int64), to)
	case to == graph.Float64 && x.IsConstant() && x.Size() <= graph.MaxValues && t.dtype != graph.Uint64:
		x = n.b.Convert(x, vector.Float64)
	case to == graph.Float16:
		x = n.times(n.times(n.keepBits(n.toFloats(t), 10, 0x1p-14), 0x1p112), 0x1p-112) // which overflows where float16 does
	case to == graph.BFloat16:
		x = n.keepBits(n.toFloats(t), 7, 0x1p-126)
	default:
		x = n.toFloats(t)
	}
	return n.give(0, to, x)
}

// truncate makes floats into the integers of a dtype that they hold exactly. A NaN becomes 0.
func (n node) truncate(x value, to graph.DType) value {
	low, high := to.Range()
	span := float32(high - low + 1)
	x = n.apply(vector.Truncate, x)
	x = n.apply(vector.MulAdd, n.apply(vector.Floor, n.plus(n.times(x, 1/span), float32(-low)/span)), scalar(-span), x)
	return n.apply(vector.Quantize(float32(low), float32(high)), x, scalar(1), scalar(0))
}

// keepBits rounds to so many bits of fraction, and fewer below the least normal number.
// Only a cast does that. All else is computed in float32.
func (n node) keepBits(x value, bits int, least float32) value {
	unit, steps := n.apply(vector.Clamp(least, 0x1p127), n.apply(vector.Binade, x)), float32(int(1)<<bits)
	return n.mul(n.times(n.apply(vector.Round, n.times(n.div(x, unit), steps)), 1/steps), unit)
}
