package kernels

import (
	"fmt"
	"math"

	"github.com/convtune/convtune/internal/cpu/simd"
)

// Activation is a function that a convolution applies to each output as it
// stores it. The zero value applies none. Every activation keeps a NaN.
type Activation struct {
	set  bool
	kind int
	p, q float32
}

// ReLU returns max(x, 0).
func ReLU() Activation { return Activation{set: true, kind: simd.ReLU} }

// Clamp returns min(max(x, low), high). ReLU6 is Clamp(0, 6).
func Clamp(low, high float32) Activation { return Activation{true, simd.Clamp, low, high} }

// LeakyReLU returns x where that is positive, and slope*x elsewhere.
func LeakyReLU(slope float32) Activation {
	return Activation{set: true, kind: simd.LeakyReLU, p: slope}
}

// HardSwish returns x * min(max(x/6 + 1/2, 0), 1).
func HardSwish() Activation { return Activation{set: true, kind: simd.HardSwish} }

// SiLU returns x / (1 + exp(-x)), which is also called swish.
func SiLU() Activation { return Activation{set: true, kind: simd.SiLU} }

// GELU returns x * (1 + erf(x/√2)) / 2.
func GELU() Activation { return Activation{set: true, kind: simd.GELU} }

func (a Activation) check() error {
	switch {
	case a.kind == simd.Clamp && !(a.p <= a.q):
		return fmt.Errorf("the clamp is from %v to %v, but needs two numbers in rising order", a.p, a.q)
	case a.kind == simd.LeakyReLU && !(math.Abs(float64(a.p)) <= math.MaxFloat32):
		return fmt.Errorf("the slope of the leaky ReLU is %v, but must be finite", a.p)
	}
	return nil
}

func (a Activation) kernel() *simd.Activation {
	if !a.set {
		return nil
	}
	return simd.NewActivation(a.kind, a.p, a.q)
}
