package simd

// The generator reads this file for field offsets, so it imports nothing and
// its fields are whole words. All steps and offsets count float32s.

// Tile is the argument of the two multiplying kernels. Each is built for a
// number of rows and of vectors, which it keeps in registers. With width =
// vectors*Lanes, it computes for every row r of Tiles tiles, every block q and
// every column x:
//
//	C[r.C + q*BlockC + x] = start + sum over i in Outer, j in Inner of term
//
//	a = r.A + q*Blocks.A + i*Outer.A + j*Inner.A
//	b =       q*Blocks.B + i*Outer.B + j*Inner.B
//
//	dense:    term = sum over k < Depth of A[a+k] * B[b + k*width + x]
//	depthwise: term = sum over k < group of A[a + x^k] * B[b + k*width + x^k]
//
// A depthwise kernel is also built for a group size, a power of two.
// Only the first Tail lanes of the last vector are touched in A, C and Start;
// B is padded to the full width. Outer.Count may be 0; other counts may not.
type Tile struct {
	A, B, C []float32
	Rows    []Row
	Tiles   int

	Blocks, Outer, Inner Loop
	BlockC               int
	Depth                int
	Tail                 int

	// start is Start[r.C&Resume + q*BlockC + x], so Resume is 0 to begin from
	// a bias per column and -1 to add to C. If PerRow is not 0, the dense
	// kernel's start is instead Start[index of r in Rows].
	Start  []float32
	Resume int
	PerRow int

	// The dense kernel prefetches from the address Ahead as it works, and
	// leaves there how far it got. It moves on by AheadStep bytes at a time,
	// once for every four vectors that it reads from B.
	Ahead     uintptr
	AheadStep int
}

// Row locates one row of a tile in A and in C.
type Row struct{ A, C int }

// Loop repeats Count times, stepping through A and B.
type Loop struct{ Count, A, B int }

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

// Transform is the argument of the Winograd kernels, which compute Matrix * X *
// Matrix' for Tiles square tiles X, each on Vectors adjacent vectors of channels.
type Transform struct {
	Dst, Src       Tiles
	Matrix         []float32
	Tiles, Vectors int
}

// Tiles is a row of square tiles whose elements are runs of channels.
type Tiles struct {
	Data           []float32
	Row, Col, Next int // steps within a tile, and to the next tile
}
