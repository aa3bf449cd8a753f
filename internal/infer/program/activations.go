package program

import (
	"math"
	"slices"

	"github.com/convtune/convtune/internal/cpu/simd"
	"github.com/convtune/convtune/internal/cpu/vector"
)

// joinActivations finds the activations that exporters write in pieces. Each is x
// times a gate, and their constants may be applied in any order.
func joinActivations(g *dag) {
	for _, v := range g.values {
		if v.function() == nil {
			continue
		}
		simplifyRectifier(v)
		for _, product := range affineForms(v, make([]affine, 0, longestForm)) {
			if product.shift != 0 || product.x.function() != vector.Mul {
				continue
			}
			for i, factor := range product.x.inputs {
				if f, x := gated(product.scale, factor, product.x.inputs[1-i]); f != nil && slices.Equal(x.Dims, v.Dims) {
					v.op, v.inputs = mapping{f}, []*Value{x}
					break
				}
			}
		}
	}
}

// simplifyRectifier gives a form that convolutions fuse to a PReLU with one slope, and to bounds such as TensorFlow's ReLU6.
func simplifyRectifier(v *Value) {
	f, x := v.function(), v.inputs[0]
	if c := v.inputs[len(v.inputs)-1]; len(v.inputs) == 2 && len(c.Words) == 1 && c.Words[0]-c.Words[0] == 0 && slices.Equal(x.Dims, v.Dims) {
		switch f {
		case vector.PReLU:
			f = vector.LeakyReLU(c.Words[0])
		case vector.Max:
			f = vector.Clamp(c.Words[0], float32(math.Inf(1)))
		case vector.Min:
			f = vector.Clamp(float32(math.Inf(-1)), c.Words[0])
		}
	}
	low, high, outer := boundsOf(f)
	if least, most, inner := boundsOf(x.function()); outer && inner {
		f, x = vector.Clamp(min(max(least, low), high), min(max(most, low), high)), x.inputs[0]
	}
	if f != v.function() {
		v.op, v.inputs = mapping{f}, []*Value{x}
	}
}

// boundsOf returns those of a function that only clamps. It may be nil.
func boundsOf(f *vector.Function) (low, high float32, ok bool) {
	if f != nil && f.Is(simd.Clamp) {
		return f.P, f.Q, f.P <= f.Q
	}
	return 0, float32(math.Inf(1)), f == vector.ReLU
}

// gated returns the activation of x, if any, that is scale * factor * gate.
func gated(scale float64, factor, gate *Value) (*vector.Function, *Value) {
	gates := affineForms(gate, make([]affine, 0, longestForm))
	outer := gates[len(gates)-1]
	f := outer.x.function()
	if f == nil {
		return nil, nil
	}
	argument := outer.x.inputs[0]
	if f == vector.Tanh && argument.function() == vector.Softplus {
		f, argument = vector.Softplus, argument.inputs[0]
	}
	for _, linear := range affineForms(factor, make([]affine, 0, longestForm)) {
		inner, ok := cubicOf(linear.x, argument, longestForm+1)
		// The whole is x * (a*f(e*x³ + c*x + d) + b).
		a, b, c, d, e := scale*linear.scale*outer.scale, scale*linear.scale*outer.shift, inner[1], inner[0], inner[3]
		switch {
		case !ok || linear.shift != 0 || inner[2] != 0:
		case f == vector.Tanh && near(a, 0.5, b, 0.5, c, math.Sqrt(2/math.Pi), d, 0, e, 0.044715*c):
			return vector.TanhGELU, linear.x
		case e != 0:
		case f == vector.Sigmoid && near(a, 1, b, 0, c, 1, d, 0):
			return vector.SiLU, linear.x
		case f == vector.Softplus && argument != outer.x.inputs[0] && near(a, 1, b, 0, c, 1, d, 0):
			return vector.Mish, linear.x
		case f == vector.Erf && near(a, 0.5, b, 0.5, c, 1/math.Sqrt2, d, 0):
			return vector.GELU, linear.x
		case f.Is(simd.Clamp) && a > 0 && near(a*float64(f.P)+b, 0, a*float64(f.Q)+b, 1, a*c, 1.0/6, a*d+b, 0.5):
			return vector.HardSwish, linear.x
		}
	}
	return nil, nil
}

// cubicOf returns v as a cubic in x, the constant term first, if at most so many steps lie between them.
func cubicOf(x, v *Value, steps int) (terms [4]float64, ok bool) {
	f := v.function()
	switch {
	case v == x:
		return [4]float64{1: 1}, true
	case len(v.Words) == 1:
		return [4]float64{float64(v.Words[0])}, true
	case steps == 0 || !slices.Contains([]*vector.Function{vector.Add, vector.Sub, vector.Mul, vector.Div}, f):
		return terms, false
	}
	p, ok := cubicOf(x, v.inputs[0], steps-1)
	q, also := cubicOf(x, v.inputs[1], steps-1)
	if f == vector.Div {
		f, q, also = vector.Mul, [4]float64{1 / q[0]}, also && q == [4]float64{q[0]}
	}
	var all [7]float64
	for i := range p {
		switch f {
		case vector.Add:
			all[i] = p[i] + q[i]
		case vector.Sub:
			all[i] = p[i] - q[i]
		default:
			for j := range q {
				all[i+j] += p[i] * q[j]
			}
		}
	}
	return [4]float64(all[:]), ok && also && [3]float64(all[4:]) == [3]float64{}
}

// near reports whether the numbers of each pair are equal, but for rounding.
func near(pairs ...float64) bool {
	for pair := range slices.Chunk(pairs, 2) {
		if !(math.Abs(pair[0]-pair[1]) <= 1e-6*math.Abs(pair[1])) {
			return false
		}
	}
	return true
}

// affine is scale*x + shift.
type affine struct {
	x            *Value
	scale, shift float64
}

const longestForm = 5

// affineForms appends v as a function of itself, and then of the values before it
// for as long as each differs from the next by a scalar constant.
func affineForms(v *Value, forms []affine) []affine {
	forms = append(forms, affine{v, 1, 0})
	for last := forms[0]; len(forms) < longestForm; forms = append(forms, last) {
		x, constant, apply := last.x.withConstant()
		if x == nil || len(constant.Words) != 1 {
			break
		}
		scale, shift := apply(float64(constant.Words[0]))
		last = affine{x, last.scale * scale, last.scale*shift + last.shift}
	}
	return forms
}

// withConstant takes apart a value that is x plus, minus, times or over a constant.
// For an element of that, apply returns what x is scaled and shifted by.
func (v *Value) withConstant() (x, constant *Value, apply func(float64) (scale, shift float64)) {
	f := v.function()
	if f == nil || len(v.inputs) != 2 {
		return nil, nil, nil
	}
	x, constant = v.inputs[0], v.inputs[1]
	if x.Words != nil && (f == vector.Add || f == vector.Mul) {
		x, constant = constant, x
	}
	switch {
	case constant.Words == nil:
	case f == vector.Add:
		return x, constant, func(c float64) (float64, float64) { return 1, c }
	case f == vector.Sub:
		return x, constant, func(c float64) (float64, float64) { return 1, -c }
	case f == vector.Mul:
		return x, constant, func(c float64) (float64, float64) { return c, 0 }
	case f == vector.Div:
		return x, constant, func(c float64) (float64, float64) { return 1 / c, 0 }
	}
	return nil, nil, nil
}
