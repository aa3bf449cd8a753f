package kernels

import (
	"slices"
	"time"
	"unsafe"

	"github.com/convtune/convtune/internal/cpu/simd"
)

// scratchSize is the working memory of one thread, in elements.
type scratchSize struct {
	in, out, a, b, c, bands                  int
	rows, regions, segments, offsets, pieces int
	peaks, tiles, nonzero                    int
}

func (n *scratchSize) floats() int { return n.in + n.out + n.a + n.b + n.c + n.bands }

// cover grows n to hold o.
func (n *scratchSize) cover(o *scratchSize) {
	*n = scratchSize{
		max(n.in, o.in), max(n.out, o.out), max(n.a, o.a), max(n.b, o.b), max(n.c, o.c), max(n.bands, o.bands),
		max(n.rows, o.rows), max(n.regions, o.regions), max(n.segments, o.segments), max(n.offsets, o.offsets), max(n.pieces, o.pieces),
		max(n.peaks, o.peaks), max(n.tiles, o.tiles), max(n.nonzero, o.nonzero),
	}
}

func (n *scratchSize) bytes() int {
	return n.floats()*floatSize + n.rows*sizeOf[simd.Row]() + n.regions*sizeOf[region]() +
		n.segments*sizeOf[segment]() + n.offsets*sizeOf[int]() + n.pieces*sizeOf[simd.Piece]() +
		n.peaks*sizeOf[uint32]() + n.tiles + n.nonzero*sizeOf[uint64]()
}

func sizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

// product multiplies sizes, and stops growing far beyond any memory, before it would overflow.
func product(sizes ...int) int {
	p := 1.0
	for _, size := range sizes {
		p *= float64(size)
	}
	return int(min(p, 1<<52))
}

// workspace is one thread's working memory. It grows to fit the plans that use it.
type workspace struct {
	set      *simd.Set
	floats   []float32
	in, out  []float32 // a window of the input and of the output, staged or padded
	a, b, c  []float32 // for the algorithm's own use
	bands    []float32 // of the tensors between a chain's layers
	rows     []simd.Row
	regions  []region
	segments []segment
	offsets  []int
	pieces   []simd.Piece
	peaks    []uint32
	nonzero  []uint64
	uneven   []bool // for each tile
	runState
	bandState
}

// bandState is what a chain keeps from one layer to the next, and from one band to the next.
type bandState struct {
	held  [maxChain]box   // the part of each layer's output that is in its buffer
	times []time.Duration // of each layer, if they are wanted
}

// runState holds only for one run of one layer.
type runState struct {
	operands
	// What the last task left, which the next may share: the input in w.in, and
	// the algorithm's own key for the rest.
	staged, listed box

	// The kernels' arguments are passed through function values, and would escape from the stack.
	streams       simd.Streams
	tile          simd.Tile
	window        simd.Window
	unfoldArgs    simd.Unfold
	transposeArgs simd.Transpose
	transform     simd.Transform
	sparseArgs    simd.Sparse
	nonzerosArgs  simd.Nonzeros
	peaksArgs     simd.Peaks
}

func (w *workspace) reserve(set *simd.Set, n *scratchSize) {
	w.set = set
	if total := n.floats() + 6*lineFloats; len(w.floats) < total {
		w.floats = simd.Aligned(total)
	}
	rest := w.floats
	take := func(size int) []float32 {
		taken := rest[:size]
		rest = rest[roundUp(size, lineFloats):]
		return taken
	}
	w.in, w.out, w.a, w.b, w.c, w.bands = take(n.in), take(n.out), take(n.a), take(n.b), take(n.c), take(n.bands)
	w.rows, w.regions, w.segments = slices.Grow(w.rows[:0], n.rows), slices.Grow(w.regions[:0], n.regions), slices.Grow(w.segments[:0], n.segments)
	w.offsets, w.pieces = slices.Grow(w.offsets[:0], n.offsets), slices.Grow(w.pieces[:0], n.pieces)
	w.peaks, w.uneven = slices.Grow(w.peaks[:0], n.peaks), slices.Grow(w.uneven[:0], n.tiles)
	w.nonzero = slices.Grow(w.nonzero[:0], n.nonzero)[:n.nonzero]
}

func address[T any](v []T) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(v))) }
