package simd

// The generator reads this file too, so it imports nothing.

// The functions of a [Map] are the kinds of activation, and these, by their number of
// operands. All keep a NaN, but for the comparisons, Binade and Quantize. True is 1, and false 0.
const (
	Copy            = GELU + 1 + iota // a
	Sqrt                              // √a
	Exp                               // exp(a)
	Sigmoid                           // 1 / (1 + exp(-a))
	Mish                              // a * tanh(log(1 + exp(a)))
	Sigmoidal                         // the constants' rational function of a
	Round                             // to the nearest integer, or the even one of two
	Floor                             // ⌊a⌋
	Ceil                              // ⌈a⌉
	Truncate                          // towards zero
	Binade                            // the greatest power of two up to |a|, or 0; that of a NaN is infinite
	Log                               // log(a)
	Softplus                          // log(1 + exp(a))
	RowSum                            // of the row, which sets only its first element
	RowMax                            // likewise
	Softmax                           // exp(a) over the row's sum of those
	Add                               // a + b
	Sub                               // a - b
	Mul                               // a * b
	Div                               // a / b
	Max                               // max(a, b)
	Min                               // min(a, b)
	PReLU                             // max(a, 0) + b*min(a, 0)
	Equal                             // a == b
	Less                              // a < b
	LessOrEqual                       // a <= b
	MulAdd                            // a*b + c
	RectifiedMulAdd                   // max(a*b + c, 0)
	Where                             // b where a is not 0, and else c
	Quantize                          // round(a/b) + c, clamped to the constants P and Q; a NaN rounds to 0
	Dequantize                        // (a - c) * b
	Normalize                         // (a - mean) / √(variance + P) * b + c, by the row's moments; Q is 1 over its length
	functions
)

// Columns is the length of a row: so many whole vectors, and then Tail lanes, from 1 to all.
type Columns struct{ Vectors, Tail int }

// Map is the argument of the elementwise kernels. For each column x of each row i:
//
//	Dst.Data[i*Dst.Stride + x] = function(A.Data[i*A.Stride + x*A.Step], ...)
//
// An operand may be Dst itself.
type Map struct {
	Dst       Matrix
	A, B, C   Operand
	Rows      int
	Columns   Columns
	Constants *Activation
	Common    *Common
}

// Common is the constants that are the same in every [Map].
type Common struct {
	Series          [7]Splat // of 2*atanh(x)/x in x², the highest power first
	Ones            [16]float32
	Infinity, Sqrt2 float32
	Ulp, Bias       float32 // of 1, and of an exponent
}

// Operand is a matrix whose Step from column to column is 1, or 0 to repeat a row's first element.
type Operand struct {
	Data         []float32
	Stride, Step int
}

// Resample is the argument of the kernels that pool and interpolate. Pixel i has
// the next Counts[i] of Taps, and each of its columns x is
//
//	Dst[i*DstStep + x] = Start + sum over r in Rows, t in its taps of
//		r.Weight * t.Weight * Src[r.Offset + t.Offset + x]
//
// The other kernel takes the maximum for the sum, and no weights.
type Resample struct {
	Dst, Src   []float32
	Rows, Taps []Tap
	Counts     []int
	DstStep    int
	Columns    Columns
	Start      float32
}

// Tap is an input of a pixel, and its weight.
type Tap struct {
	Offset int
	Weight float32
}

// RowProduct is the argument of the kernel that multiplies one row by a panel of [RowVectors] vectors:
//
//	Dst[x] = sum over k < Depth of A[k] * B[k*width + x]
type RowProduct struct {
	Dst, A, B []float32
	Depth     int
}

// RowVectors is enough sums that none waits for its last term.
const RowVectors = 8

// Move is the argument of the kernel that copies rows whose elements are any Step apart.
type Move struct {
	Dst, Src     Operand
	Rows, Length int
}

// Interleave is the argument of the kernels that merge n lines, too few to
// transpose in blocks. For each line j of each row i, and x below Length:
//
//	Dst.Data[i*Dst.Stride + x*n + j] = Src.Data[i*Src.Stride + j*Distance + x]
type Interleave struct {
	Dst, Src       Matrix
	Rows, Distance int
	Length         int // at least 4
}
