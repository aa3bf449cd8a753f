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
		for _, inner := range affineForms(argument, make([]affine, 0, longestForm)) {
			if inner.x != linear.x || linear.shift != 0 {
				continue
			}
			// The whole is x * (a*f(c*x + d) + b).
			a, b, c, d := scale*linear.scale*outer.scale, scale*linear.scale*outer.shift, inner.scale, inner.shift
			switch {
			case f == vector.Sigmoid && near(a, 1, b, 0, c, 1, d, 0):
				return vector.SiLU, inner.x
			case f == vector.Softplus && argument != outer.x.inputs[0] && near(a, 1, b, 0, c, 1, d, 0):
				return vector.Mish, inner.x
			case f == vector.Erf && near(a, 0.5, b, 0.5, c, 1/math.Sqrt2, d, 0):
				return vector.GELU, inner.x
			case f.Is(simd.Clamp) && a > 0 && near(a*float64(f.P)+b, 0, a*float64(f.Q)+b, 1, a*c, 1.0/6, a*d+b, 0.5):
				return vector.HardSwish, inner.x
			}
		}
	}
	return nil, nil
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
