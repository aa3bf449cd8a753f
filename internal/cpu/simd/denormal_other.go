//go:build purego || !(amd64 || arm64)

package simd

// Without assembly there is no way to reach the control register.
const flushBits = 0

func floatState() FloatState   { return 0 }
func setFloatState(FloatState) {}
