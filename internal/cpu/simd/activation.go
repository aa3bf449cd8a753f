package simd

import "math"

// NewActivation returns the activation of the given kind and parameters.
func NewActivation(kind int, p, q float32) *Activation {
	return &Activation{
		Kind: kind, P: p, Q: q,
		One: 1, MinusOne: -1, Half: 0.5, Sixth: 1.0 / 6,
		// At these bounds exp(-x) becomes infinite, as it must for SiLU to reach 0, and becomes 0.
		ExpLow: -88.7, ExpHigh: 88,
		// Adding this leaves a rounded integer, plus the exponent's bias, in the low bits.
		Rounder: 3<<22 + 127, MinusLog2E: -math.Log2E, Ln2: math.Ln2,
		// A least-squares fit of exp(-r) for |r| <= ln(2)/2, within 2e-7.
		Exp1: -0.9999995, Exp2: 0.49999142, Exp3: -0.16668116, Exp4: 0.04189878, Exp5: -0.008261518,
		// A minimax fit of erf(x/√2), within 7e-7 of its value.
		Sigmoidal: Rational{
			-5.21, 5.21,
			0.79788464, 0.13554357, 0.013259144, 0.0009774637, 1.2369814e-05, -3.507674e-08,
			0.33654195, 0.04771972, 0.0037283658, 0.00016303269,
		},
	}
}
