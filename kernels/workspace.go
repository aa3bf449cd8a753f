package kernels

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/convtune/convtune/kernels/internal/simd"
)

const (
	floatSize  = 4
	lineFloats = 16 // in a cache line
)

// scratchSize is the working memory of one thread, in elements.
type scratchSize struct {
	set                                      *simd.Set
	in, out, a, b                            int
	rows, regions, segments, offsets, pieces int
}

func (n *scratchSize) bytes() int {
	return (n.in+n.out+n.a+n.b)*floatSize + n.rows*int(unsafe.Sizeof(simd.Row{})) + n.regions*int(unsafe.Sizeof(region{})) +
		n.segments*int(unsafe.Sizeof(segment{})) + n.offsets*int(unsafe.Sizeof(0)) + n.pieces*int(unsafe.Sizeof(simd.Piece{}))
}

// workspace is one thread's working memory. It grows to fit the plans that use it.
type workspace struct {
	set      *simd.Set
	floats   []float32
	in, out  []float32 // copies of a window of the input and of the output
	a, b     []float32 // for the algorithm's own use
	rows     []simd.Row
	regions  []region
	segments []segment
	offsets  []int
	pieces   []simd.Piece
	args

	prepared box // the input that the last task left reordered or transformed

	next atomic.Int64 // the slot's share of a job's tasks
	end  int
}

// args are passed through function values, and would escape from the stack.
type args struct {
	tile          simd.Tile
	unfoldArgs    simd.Unfold
	transposeArgs simd.Transpose
	transform     simd.Transform
}

func (w *workspace) reserve(n *scratchSize) {
	w.set = n.set
	if total := n.in + n.out + n.a + n.b + 4*lineFloats; len(w.floats) < total {
		w.floats = aligned(total)
	}
	rest := w.floats
	take := func(size int) []float32 {
		taken := rest[:size]
		rest = rest[roundUp(size, lineFloats):]
		return taken
	}
	w.in, w.out, w.a, w.b = take(n.in), take(n.out), take(n.a), take(n.b)
	w.rows, w.regions, w.segments = slices.Grow(w.rows[:0], n.rows), slices.Grow(w.regions[:0], n.regions), slices.Grow(w.segments[:0], n.segments)
	w.offsets, w.pieces = slices.Grow(w.offsets[:0], n.offsets), slices.Grow(w.pieces[:0], n.pieces)
}

// aligned returns n zeros that start on a cache line.
func aligned(n int) []float32 {
	v := make([]float32, n+lineFloats-1)
	return v[-address(v)/floatSize%lineFloats:][:n]
}
