package vector

import "github.com/convtune/convtune/internal/cpu/simd"

// Function is a function of up to three numbers. Each is made once, so pointers tell them apart.
type Function struct {
	*simd.Activation                               // names the kernel, and holds its constants
	scalar           func(a, b, c float32) float32 // if there is no kernel
	Bytes            Bytes                         // is set if it reads or writes those
}

// The functions that have kernels; package simd defines them.
var (
	Add, Sub, Mul, Div      = kernel(simd.Add), kernel(simd.Sub), kernel(simd.Mul), kernel(simd.Div)
	Max, Min, MulAdd        = kernel(simd.Max), kernel(simd.Min), kernel(simd.MulAdd)
	Identity, Sqrt, Exp     = kernel(simd.Copy), kernel(simd.Sqrt), kernel(simd.Exp)
	ReLU, PReLU, Mish       = kernel(simd.ReLU), kernel(simd.PReLU), kernel(simd.Mish)
	Sigmoid, SiLU           = kernel(simd.Sigmoid), kernel(simd.SiLU)
	HardSwish, GELU         = kernel(simd.HardSwish), kernel(simd.GELU)
	Tanh, Erf               = rational(simd.Sigmoidal, simd.Tanh), rational(simd.Sigmoidal, simd.Erf)
	QuarterSine, UnitAtan   = rational(simd.Sigmoidal, simd.Sine), rational(simd.Sigmoidal, simd.Atan)
	TanhGELU                = rational(simd.GELU, simd.TanhOfCubic)
	Round, Floor, Ceil      = kernel(simd.Round), kernel(simd.Floor), kernel(simd.Ceil)
	Truncate, Binade        = kernel(simd.Truncate), kernel(simd.Binade)
	Equal, Less             = kernel(simd.Equal), kernel(simd.Less)
	LessOrEqual, Where      = kernel(simd.LessOrEqual), kernel(simd.Where)
	Dequantize              = kernel(simd.Dequantize)
	RectifiedMulAdd         = kernel(simd.RectifiedMulAdd)
	Log, Softplus           = kernel(simd.Log), kernel(simd.Softplus)
	Softmax, rowSum, rowMax = kernel(simd.Softmax), kernel(simd.RowSum), kernel(simd.RowMax)
)

func kernel(kind int) *Function { return &Function{Activation: simd.NewActivation(kind, 0, 0)} }

func rational(kind int, r simd.Rational) *Function {
	return &Function{Activation: simd.NewActivation(kind, 0, 0).With(r)}
}

// Clamp returns min(max(x, low), high). Neither bound may be NaN.
func Clamp(low, high float32) *Function {
	return &Function{Activation: simd.NewActivation(simd.Clamp, low, high)}
}

// LeakyReLU returns max(x, 0) + slope*min(x, 0).
func LeakyReLU(slope float32) *Function {
	return &Function{Activation: simd.NewActivation(simd.LeakyReLU, slope, 0)}
}

// Quantize returns round(a/b) + c, clamped to the range of an integer type.
func Quantize(low, high float32) *Function {
	return &Function{Activation: simd.NewActivation(simd.Quantize, low, high)}
}

// Normalize returns a, with a mean of 0 and a variance of 1 in each row of the given length, times b plus c.
func Normalize(length int, epsilon float32) *Function {
	return &Function{Activation: simd.NewActivation(simd.Normalize, epsilon, 1/float32(length))}
}

// OfRows reports whether each result depends on all of a row, which is the last axis.
func (f *Function) OfRows() bool { return f == Softmax || f.Is(simd.Normalize) }

// Scalar returns a function that is applied to one element at a time.
func Scalar(f func(a, b, c float32) float32) *Function { return &Function{scalar: f} }

// Takes reports whether the function can be given so many operands.
func (f *Function) Takes(operands int) bool {
	switch {
	case f.scalar != nil:
		return operands >= 1 && operands <= 3
	case f.Kind >= simd.MulAdd:
		return operands == 3
	case f.Kind >= simd.Add:
		return operands == 2
	}
	return operands == 1
}

// Is reports whether the function has the given kernel of package simd.
func (f *Function) Is(kind int) bool { return f.scalar == nil && f.Kind == kind }
