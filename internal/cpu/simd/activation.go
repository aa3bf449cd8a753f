package simd

import "math"

// NewActivation returns the activation of the given kind and parameters.
func NewActivation(kind int, p, q float32) *Activation {
	a := &Activation{
		Kind: kind, P: p, Q: q,
		One: 1, MinusOne: -1, Half: 0.5, Sixth: 1.0 / 6,
	}
	// At these bounds exp(-x) becomes infinite, as it must for SiLU to reach 0, and becomes 0.
	splat(a.ExpRange[:], -88.7, 88)
	// Adding the rounder leaves a rounded integer, plus the exponent's bias, in the low bits.
	a.Rounder, a.MinusLog2E, a.Ln2 = splatOf(3<<22+127), splatOf(-math.Log2E), splatOf(math.Ln2)
	// A least-squares fit of exp(-r) for |r| <= ln(2)/2, within 2e-7.
	splat(a.Exp[:], -0.008261518, 0.04189878, -0.16668116, 0.49999142, -0.9999995, 1)
	// A minimax fit of erf(x/√2), within 7e-7 of its value.
	return a.With(Rational{
		-5.21, 5.21,
		0.79788464, 0.13554357, 0.013259144, 0.0009774637, 1.2369814e-05, -3.507674e-08,
		0.33654195, 0.04771972, 0.0037283658, 0.00016303269,
	})
}

// With sets the activation's rational function, and returns the activation.
func (a *Activation) With(r Rational) *Activation {
	a.Sigmoidal = r
	splat(a.Numerator[:], r.P5, r.P4, r.P3, r.P2, r.P1, r.P0)
	splat(a.Denominator[:], r.Q4, r.Q3, r.Q2, r.Q1, 1)
	splat(a.Domain[:], r.Low, r.High)
	splat(a.Range[:], -1, 1)
	return a
}

func splatOf(c float32) Splat { return Splat{c, c, c, c, c, c, c, c} }

func splat(dst []Splat, constants ...float32) {
	for i, c := range constants {
		dst[i] = splatOf(c)
	}
}
