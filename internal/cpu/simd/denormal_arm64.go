//go:build !purego

package simd

// flushBits is flush-to-zero, in FPCR. It covers operands too.
const flushBits = 1 << 24

func floatState() FloatState
func setFloatState(s FloatState)
