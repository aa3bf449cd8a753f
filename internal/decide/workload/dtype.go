package workload

import "math"

// precision returns the bits of a dtype's significand, and the exponent of its
// smallest normal number as [math.Frexp] gives it.
func (w Workload) precision() (bits, minExponent int) {
	switch w.DType {
	case BFloat16:
		return 8, -125
	case Float16:
		return 11, -13
	case TF32:
		return 11, -125
	}
	return 24, -125
}

// Roundoff returns the largest relative error of rounding to w's dtype.
func (w Workload) Roundoff() float64 {
	bits, _ := w.precision()
	return math.Ldexp(1, -bits)
}

// Round returns the nearest value of w's dtype, and of two the even one. It does not overflow.
func (w Workload) Round(x float32) float32 {
	if w.DType != BFloat16 && w.DType != Float16 {
		return x
	}
	bits, minExponent := w.precision()
	_, exponent := math.Frexp(float64(x))
	step := math.Ldexp(1, max(exponent, minExponent)-bits)
	return float32(math.RoundToEven(float64(x)/step) * step)
}
