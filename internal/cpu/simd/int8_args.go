package simd

// The generator reads this file too, so it imports nothing. Steps and offsets count bytes,
// unless they say otherwise. A word is four bytes.

// Slack is how many bytes a kernel may read beyond the bytes that it needs.
const Slack = 64

// Int8Tile is the argument of the integer microkernels. Each is built for a [Product], and
// for a number of rows and of vectors. With width = vectors*Lanes, it computes for every row r
// of Tiles tiles, every block q and every column x:
//
//	Start[q*BlockColumns + x] + sum over i in Taps of term
//
//	a = r.A + q*BlockA + 4*i
//
//	dense:     term = sum over k < Depth of the word at A[a + 4*k] times column x of the next row of B
//	depthwise: term = the word at A[a + 4*x] times column x of the next row of B
//
// Each tile reads B from its start. The sums go to C[r.C + q*BlockC], of which Size bytes are written.
//
// Winograd's output transform takes the same argument. Its tiles are the four pixels of a
// square, from the last to the first, and A has the 16 rows of products for each.
type Int8Tile struct {
	A, B, C []byte
	Rows    []Row
	Tiles   int

	Blocks, BlockA, BlockC, BlockColumns int

	Taps  []int // in words
	Depth int

	// These are read for the full width.
	Start         []int32
	Scale, Offset []float32
	Form, Size    int

	// The dense kernel prefetches from Ahead, moves it on by AheadStep bytes, and leaves it there.
	Ahead     uintptr
	AheadStep int

	// Only for [Int8Set.Pairs]. Each tile has a list of a word of A and a row of B at the address Fixes, up to a word
	// of -1. It also multiplies those rows by what lies Excess words beyond those words. It leaves Fixes at the next list.
	Fixes  uintptr
	Excess int

	Rounding Rounding
	Spill    [256]byte
	last     [8]Row
}

// The dense kernel prefetches once for so many rows of B, or for so many bytes if that is sooner.
const AheadRows, AheadBytes = 4, 256

// The forms of a tile's output.
const (
	AsBytes  = iota // AsFloats, rounded
	AsFloats        // sum*Scale + Offset
	AsSums
)

// Rounding makes a byte of x: max(round(min(x, High)) + Zero, Low), where ties go to the even number.
// The integers are repeated to fill a word.
type Rounding struct {
	High float32
	Zero [2]int16
	Low  [4]byte
	_    [4]byte
	// Unbounded may be 1 if the bounds are those of a byte, and x fits an int32. A tile then takes fewer instructions.
	Unbounded int
}

// ByteMatrix is rows that start Stride apart.
type ByteMatrix struct {
	Data   []byte
	Stride int
}

// ByteMap is the argument of the elementwise kernels that read or write bytes. [Int8Set] says what
// each computes from the elements a and b. Dst may be A or B, if its elements are as large.
type ByteMap struct {
	Dst, A, B     ByteMatrix
	Rows, Columns int
	Step          int
	Table         *ByteTable
	P, Q, R       float32
	Flip          [4]byte // the same, four times
	Rounding      Rounding
	Spill         [256]byte
}

// ByteTable is a function of a byte. NewByteTable makes one.
type ByteTable struct {
	Values [256]byte
	// Differences has each value XOR the one that is 16 before it in the same half.
	Differences [256]byte
}

// BytePool is [Resample] for a source of bytes. The maxima are bytes, and the sums are float32s:
//
//	Scale * sum of r.Weight * t.Weight * (Src[r.Offset + t.Offset + x] - Zero)
type BytePool struct {
	Dst, Src         []byte
	Rows, Taps       []Tap
	Counts           []int
	DstStep, Columns int
	Zero             int32
	Scale            float32
	Spill            [256]byte
}

// Int8Transform is the argument of Winograd's input transform for F(2×2, 3×3). For each of Rows, it
// reads 4×4 pixels of int16s from Src[r.A], and writes 16 to Dst[r.C]. A pixel has so many Vectors.
type Int8Transform struct {
	Dst, Src                []byte
	Rows                    []Row
	SrcPixel, SrcRow, Plane int // in words; Plane is from one pixel of Dst to the next
	Vectors                 int
}
