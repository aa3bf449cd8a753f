//go:build !purego

package simd

// flushBits are flush-to-zero and denormals-are-zero, in MXCSR.
const flushBits = 1<<15 | 1<<6

func floatState() FloatState
func setFloatState(s FloatState)
