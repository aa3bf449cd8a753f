package vector

import (
	"fmt"
	"slices"

	"github.com/convtune/convtune/internal/cpu/simd"
)

const (
	// maxViews is the most that one loop walks together, with one that only counts places.
	maxViews = 9
	// taskSize is about how many elements a task reads: enough to repay starting it.
	taskSize = 1 << 14
	// scratchSize stays in L1.
	scratchSize = 1 << 13
)

// Loop is an operator divided into tasks that write disjoint elements.
type Loop interface {
	Tasks() int
	Run(t *Thread, task int)
}

// Fault is what a loop panics with if the data allows no result.
type Fault struct{ error }

// Fail gives up on a loop.
func Fail(format string, args ...any) { panic(Fault{fmt.Errorf(format, args...)}) }

// Thread is what one thread needs to run loops.
type Thread struct {
	Buffers [][]float32
	// Cancelled reports whether the result is no longer wanted. A long task should ask.
	Cancelled func() bool

	set     *simd.Set
	kernels *simd.Loops
	scratch []float32
	spare   []int64 // see [Scratch]
	table   Table
	rows    []simd.Row
	// The kernels' arguments are passed through function values, and would escape from the stack.
	mapping    simd.Map
	resample   simd.Resample
	product    simd.RowProduct
	move       simd.Move
	transpose  simd.Transpose
	interleave simd.Interleave
	tile       simd.Tile
	byteMap    simd.ByteMap
	bytePool   simd.BytePool
}

// NewThread returns a thread that works on the given buffers.
func NewThread(set *simd.Set, buffers [][]float32) *Thread {
	return &Thread{Buffers: buffers, set: set, kernels: set.Loops(), scratch: simd.Aligned(scratchSize)}
}

// room returns the scratch, with at least n elements.
func (t *Thread) room(n int) []float32 {
	if len(t.scratch) < n {
		t.scratch = simd.Aligned(n)
	}
	return t.scratch
}

// Release lets go of the buffers that the last loops read and wrote.
func (t *Thread) Release() {
	*t = Thread{Cancelled: t.Cancelled, set: t.set, kernels: t.kernels, scratch: t.scratch, spare: t.spare, table: t.table, rows: t.rows}
}

// offsets has a number for each view of a loop.
type offsets [maxViews]int

func (o *offsets) add(steps *offsets, times int) {
	for i := range o {
		o[i] += steps[i] * times
	}
}

// axis is one level of a loop nest.
type axis struct {
	size  int
	steps offsets
}

var unitAxis = axis{size: 1}

// nest returns the fewest loops that walk views of the same sizes, in the order of the first.
func nest(views ...View) []axis {
	axes := make([]axis, 0, 3) // as many as a grid has at least
	for _, i := range views[0].Order() {
		a := axis{size: views[0].Dims[i]}
		for j, v := range views {
			a.steps[j] = v.Strides[i]
		}
		var span offsets
		span.add(&a.steps, a.size)
		switch last := len(axes) - 1; {
		case a.size == 1:
		case last >= 0 && axes[last].steps == span:
			axes[last] = axis{axes[last].size * a.size, a.steps}
		default:
			axes = append(axes, a)
		}
	}
	return axes
}

// RowLength returns how many elements of views of the same sizes a kernel can take at once.
func RowLength(views ...View) int {
	_, col := splitLast(nest(views...), func(*offsets) bool { return true })
	return col.size
}

// splitLast returns the innermost axis and the others, if it suits a kernel. If
// not, the kernel must take one element at a time.
func splitLast(axes []axis, suits func(steps *offsets) bool) ([]axis, axis) {
	if last := len(axes) - 1; last >= 0 && suits(&axes[last].steps) {
		return axes[:last], axes[last]
	}
	return axes, unitAxis
}

// grid divides a loop nest into blocks of its three innermost axes.
type grid struct {
	axes            []axis
	length, pieces  []int // of a block, and how many there are, along each axis
	plane, row, col *axis
	buffers, origin offsets
}

// newGrid keeps the axes, and makes blocks of about size elements, with at most maxCols in a row.
func newGrid(axes []axis, views []View, size, maxCols int) grid {
	for len(axes) < 3 {
		axes = slices.Insert(axes, 0, unitAxis)
	}
	g, n := grid{axes: axes}, len(axes)
	const small = 256 // for a block, as in SpaceToDepth. Then an outer axis that is longer takes the planes' place.
	for i := n - 4; i >= 0 && axes[n-3].size*axes[n-2].size*axes[n-1].size < small; i-- {
		if axes[i].size > axes[n-3].size {
			axes[i], axes[n-3] = axes[n-3], axes[i]
		}
	}
	g.plane, g.row, g.col = &g.axes[n-3], &g.axes[n-2], &g.axes[n-1]
	both := make([]int, 2*n)
	g.length, g.pieces = both[:n], both[n:]
	for i, a := range slices.Backward(g.axes) {
		switch {
		case i == n-1:
			const line = 16
			g.length[i] = min(CeilDiv(CeilDiv(a.size, CeilDiv(a.size, min(size, maxCols))), line)*line, a.size)
		case i >= n-3:
			g.length[i] = CeilDiv(a.size, CeilDiv(a.size, max(size, 1)))
		default:
			g.length[i] = 1
		}
		g.pieces[i], size = CeilDiv(a.size, g.length[i]), size/g.length[i]
	}
	for i, v := range views {
		g.buffers[i], g.origin[i] = v.Buffer, v.Offset
	}
	return g
}

func (g *grid) Tasks() int { return Size(g.pieces) }

// block is the elements of one task.
type block struct {
	at                 offsets // of its first
	planes, rows, cols int
}

func (g *grid) block(task int) block {
	b := block{at: g.origin}
	for i := len(g.axes) - 1; i >= 0; i-- {
		first := 0
		if pieces := g.pieces[i]; pieces > 1 {
			first, task = task%pieces*g.length[i], task/pieces
			b.at.add(&g.axes[i].steps, first)
		}
		if i >= len(g.axes)-3 {
			b.planes, b.rows, b.cols = min(g.length[i], g.axes[i].size-first), b.planes, b.rows
		}
	}
	return b
}

// data returns the elements of the loop's view i, from a place on.
func (g *grid) data(t *Thread, i int, at *offsets) []float32 { return t.Buffers[g.buffers[i]][at[i]:] }

// CeilDiv divides sizes, rounding up.
func CeilDiv(a, b int) int { return (a + b - 1) / b }
