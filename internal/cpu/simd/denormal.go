package simd

import "runtime"

// FloatState is a thread's floating-point control and status.
type FloatState uint64

// FlushDenormals makes the processor take denormal operands and results for
// zero, as they can cost a hundred times more. That is a state of the thread,
// so the goroutine keeps its thread until [FloatState.Restore].
func FlushDenormals() FloatState {
	runtime.LockOSThread()
	before := floatState()
	setFloatState(before | flushBits)
	return before
}

// Restore undoes the [FlushDenormals] that returned s.
func (s FloatState) Restore() {
	setFloatState(s)
	runtime.UnlockOSThread()
}
