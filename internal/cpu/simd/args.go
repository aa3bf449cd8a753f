package simd

// The generator reads this file for field offsets and constants, so it imports
// nothing. All steps and offsets count float32s.

// Output says where a kernel's sums go, and what happens to them on the way: for
// element x of row i,
//
//	C.Data[i*C.Stride + x] = activation(sum + Residual.Data[i*Residual.Stride + x])
//
// Residual.Data and Activation may be nil. The residual may be C itself.
type Output struct {
	C, Residual Matrix
	Activation  *Activation
}

// Matrix is rows that start Stride apart.
type Matrix struct {
	Data   []float32
	Stride int
}

// Activation is a function of each output element. NewActivation makes one.
type Activation struct {
	// The coefficients of exp(-x), and of Sigmoidal's P and Q, the highest power first.
	Exp, Numerator [6]Splat
	Denominator    [5]Splat
	// Each is the least and the greatest: of the argument of exp, and of the argument and the value of Sigmoidal.
	ExpRange, Domain, Range  [2]Splat
	Rounder, MinusLog2E, Ln2 Splat

	Kind int
	P, Q float32 // the parameters of its kind

	// The assembly reads its constants from here.
	Zero, One, MinusOne float32
	Half, Sixth         float32
	Sigmoidal           Rational
}

// Splat repeats a constant, so that AVX2 needs no instruction to broadcast it.
type Splat [8]float32

// Rational is the odd function x*P(x²)/Q(x²), where Q0 is 1. It reaches -1 and 1 at
// Low and High, and stays there.
type Rational struct {
	Low, High              float32
	P0, P1, P2, P3, P4, P5 float32
	Q1, Q2, Q3, Q4         float32
}

// The kinds of activation. All keep a NaN.
const (
	ReLU      = iota // max(x, 0)
	Clamp            // min(max(x, P), Q)
	LeakyReLU        // max(x, 0) + P*min(x, 0)
	HardSwish        // x * min(max(x/6 + 1/2, 0), 1)
	SiLU             // x / (1 + exp(-x))
	GELU             // x * (1 + Sigmoidal(x)) / 2
)

// Tile is the argument of the microkernels. Each is built
// for a number of rows and of vectors, which it keeps in registers. With width =
// vectors*Lanes, it computes for every row r of Tiles tiles, every block q and
// every column x, element q*BlockC + x of the output's row r.C:
//
//	start + sum over i in Outer, j in Inner of term
//
//	a = r.A + q*Blocks.A + i*Outer.A + j*Inner.A
//	b =       q*Blocks.B + i*Outer.B + j*Inner.B
//
//	dense:     term = sum over k < Depth of A[a+k] * B[b + k*width + x]
//	strided:   term = sum over k < Depth of A[a+k] * B[b + k*DepthStep + x]
//	depthwise: term = sum over k < group of A[a + x^k] * B[b + k*width + x^k]
//
// A depthwise kernel is also built for a group size, a power of two.
// Only the first Tail lanes of the last vector are touched in A, Bias and the
// output; B is padded to the full width. Outer.Count may be 0; other counts may not.
type Tile struct {
	A, B  []float32
	Rows  []Row
	Tiles int

	Blocks, Outer, Inner Loop
	BlockC               int
	Depth, DepthStep     int
	Tail                 int

	Start int
	Bias  []float32
	Output

	// The dense kernel prefetches from the address Ahead as it works, and
	// leaves there how far it got. It moves on by AheadStep bytes at a time,
	// once for every four vectors that it reads from B.
	Ahead     uintptr
	AheadStep int
	Streams   *Streams // may be nil
}

// Streams are memory that a kernel prefetches, a few lines for each block of each tile.
type Streams struct{ Input, Output, Residual Stream }

// Stream fetches Step bytes at a time from At on, and a Step of 0 is no stream. Once it has
// taken the steps that are Left of a row, it moves on by Skip bytes, to a row of Steps more.
type Stream struct {
	At                      uintptr
	Step, Left, Steps, Skip int
}

// What a tile's sums start from.
const (
	FromColumnBias = iota // Bias[q*BlockC + x]
	FromOutput            // what the output holds
	FromRowBias           // Bias[r.C]; for dense kernels only
)

// Row is one row of a tile: where it starts in A, and its number in the output.
type Row struct{ A, C int }

// Loop repeats Count times, stepping through A and B.
type Loop struct{ Count, A, B int }

// SparseDepth is the most terms of a sparse kernel's sum: the bits of a word.
const SparseDepth = 64

// Sparse is the argument of the kernels that skip the zeros of A. Each is built for a
// width. For the ith of the Rows, r, and every column x, it computes
//
//	Start.Data[i*Start.Stride + x] + sum over the bits k of Nonzero[i] of A[r.A+k] * B[k*width + x]
//
// That goes to Sums[i*width + x]. If Sums is nil it goes to the output's row r.C, where
// only the first Tail lanes of the last vector are touched.
type Sparse struct {
	A, B    []float32
	Rows    []Row
	Nonzero []uint64
	Start   Matrix
	Sums    []float32
	Tail    int
	Output

	// For each row it prefetches so many lines, at least one, from the address Ahead on.
	Ahead      uintptr
	AheadLines int
}

// Nonzeros is the argument of the kernel that marks the elements of some rows of A that
// are not zero. Element k of the ith row has bit k%64 of Dst[k/64*len(Rows) + i].
type Nonzeros struct {
	Dst     []uint64
	A       []float32
	Rows    []Row
	Columns Columns
}

// Window is the argument of the sliding-window depthwise kernels, each built for
// a kernel width and a stride. They compute Pixels rows of the output, one for
// each pixel i of a row of the image, and in each the channels
//
//	c = min(q*Lanes, Channels-Lanes) + x, for q < ceil(Channels/Lanes), x < Lanes
//
//	Bias[c] + sum over y < Taps, k < width, where 0 <= j < Columns, of
//		Src[y*SrcRow + j*SrcPixel + c] * Weights[q*WeightBlock + (y*width + k)*Lanes + x]
//
//	j = i*stride + k - Pad
//
// The last two blocks may overlap, and then the residual must not be the output.
type Window struct {
	Src, Weights, Bias []float32
	SrcRow, SrcPixel   int
	WeightBlock        int

	Taps, Columns, Pad int
	Pixels, Channels   int
	Output
	Streams *Streams // may be nil
}

// WindowPixels is the outputs that a sliding-window kernel computes together. With
// the widest row of taps and one input, they fill 16 registers.
const WindowPixels, WindowWidth = 8, 7

// Unfold is the argument of the im2col kernels, which copy whole vectors:
//
//	for i, from := range Rows
//		for _, p := range Pieces
//			Dst[i*DstRow + p.Dst + x] = Src[from + p.Src + x*stride], x < Lanes
//
// The order is fixed, so a later piece may overwrite the excess of an earlier
// one. A piece reads stride*Lanes elements.
type Unfold struct {
	Dst, Src []float32
	Rows     []int
	Pieces   []Piece
	DstRow   int
	Ahead    int // how far beyond each piece to prefetch
}

// Piece is the source and destination of one vector.
type Piece struct{ Src, Dst int }

// Transpose is the argument of the kernels that transpose Count blocks of Rows
// by 4 elements, where Rows is the kernel's own.
type Transpose struct {
	Dst, Src         []float32
	DstRow, SrcRow   int
	DstStep, SrcStep int // from one block to the next
	Count            int
}

// Peaks is the argument of the kernel that finds the largest magnitude in each row of Src.
// It gives a float32's bits, shifted left by one, so that NaN is the largest of all.
type Peaks struct {
	Dst     []uint32
	Src     Matrix
	Rows    int
	Columns Columns
}

// Transform is the argument of the Winograd kernels, which multiply Outer×Inner
// lines by Matrix. An element of a line is Vectors adjacent vectors of channels.
//
// On the image's side only the elements from First up to End exist, and the data
// starts at the first of them. Going in, the others count as zeros. Coming out,
// First is 0, and the residual and the activation apply as in [Output].
type Transform struct {
	Dst, Src, Residual    Lines
	Activation            *Activation
	Matrix                []float32
	Outer, Inner, Vectors int
	First, End            int
}

// Lines is a grid of lines in memory.
type Lines struct {
	Data               []float32
	Outer, Inner, Step int // to the next line in each loop, and to a line's next element
}
