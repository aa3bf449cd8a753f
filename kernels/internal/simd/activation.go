package simd

import "math"

// NewActivation returns the activation of the given kind and parameters.
func NewActivation(kind int, p, q float32) *Activation {
	return &Activation{
		Kind: kind, P: p, Q: q,
		One: 1, Half: 0.5, Sixth: 1.0 / 6,
		// Below the lower bound exp(-x) overflows, as it must for SiLU to reach 0.
		ExpLow: -88.7, ExpHigh: 87,
		// Adding this leaves a rounded integer, plus the exponent's bias, in the low bits.
		Rounder: 3<<22 + 127, MinusLog2E: -math.Log2E, Ln2: math.Ln2,
		// A least-squares fit of exp(-r) for |r| <= ln(2)/2, within 2e-7.
		Exp1: -0.9999995, Exp2: 0.49999142, Exp3: -0.16668116, Exp4: 0.04189878, Exp5: -0.008261518,
	}
}
