package vector

import (
	"math"

	"github.com/convtune/convtune/internal/cpu/simd"
)

// Table says which places along an axis of an input make each place of an output.
// Pools, Resize, mirrored padding and constant indices are all such tables.
type Table struct {
	Axis   int
	counts []int
	taps   []simd.Tap
}

// NewTable returns an empty table with room for so many places and taps.
func NewTable(axis, places, taps int) *Table {
	return &Table{axis, make([]int, 0, places), make([]simd.Tap, 0, taps)}
}

// Next starts the next place of the output.
func (t *Table) Next() { t.counts = append(t.counts, 0) }

// Add adds a place of the input to the latest one of the output.
func (t *Table) Add(index int, weight float32) {
	t.taps = append(t.taps, simd.Tap{Offset: index, Weight: weight})
	t.counts[len(t.counts)-1]++
}

// Len returns the size of the output along the axis.
func (t *Table) Len() int { return len(t.counts) }

// taps is a table for one view.
type taps struct {
	counts, starts []int
	all            []simd.Tap
}

func (t *Table) over(src View) taps {
	r := taps{t.counts, make([]int, 1, len(t.counts)+1), t.taps}
	for i, count := range t.counts {
		r.starts = append(r.starts, r.starts[i]+count)
	}
	for i := range r.all {
		r.all[i].Offset *= src.Strides[t.Axis]
	}
	return r
}

func (t *taps) of(first, count int) []simd.Tap { return t.all[t.starts[first]:t.starts[first+count]] }

var oneRow = taps{starts: []int{0, 1}, all: []simd.Tap{{Weight: 1}}}

// The offsets of a resampleLoop are those of dst and src, and then its places in the tables.
const placeY, placeX = 2, 3

type resampleLoop struct {
	grid
	set    *simd.Set
	kernel func(*simd.Resample)
	start  float32
	y, x   taps
}

// resampler returns the kernel, and its result for no taps.
func resampler(kernels *simd.Loops, maximum bool) (func(*simd.Resample), float32) {
	if maximum {
		return kernels.ResampleMax, float32(math.Inf(-1))
	}
	return kernels.ResampleSum, 0
}

// Resample sets dst to weighted sums of src, or to maxima, by one or two tables, which it uses up.
func Resample(set *simd.Set, dst, src View, maximum bool, tables ...*Table) Loop {
	l := &resampleLoop{set: set}
	l.kernel, l.start = resampler(set.Loops(), maximum)
	otherDst, otherSrc, size := dst, src, taskSize
	for _, t := range tables {
		otherDst, otherSrc = otherDst.Slice(t.Axis, 0, 1, 1), otherSrc.Slice(t.Axis, 0, 1, 1)
		size /= max(len(t.taps)/t.Len(), 1)
	}
	outer, col := splitLast(nest(otherDst, otherSrc), func(steps *offsets) bool { return steps[0] == 1 && steps[1] == 1 })
	if y := tables[0]; len(tables) == 2 {
		l.y, outer = y.over(src), append(outer, axis{y.Len(), offsets{0: dst.Strides[y.Axis], placeY: 1}})
	} else {
		l.y = oneRow
	}
	x := tables[len(tables)-1]
	l.x, size = x.over(src), max(size, 256)
	l.grid = newGrid(append(outer, axis{x.Len(), offsets{0: dst.Strides[x.Axis], placeX: 1}}, col), []View{dst, src}, size, size)
	return l
}

func (l *resampleLoop) Run(t *Thread, task int) {
	b, r := l.block(task), &t.resample
	r.Taps, r.Counts = l.x.of(b.at[placeX], b.rows), l.x.counts[b.at[placeX]:][:b.rows]
	r.DstStep, r.Columns, r.Start = l.row.steps[0], l.set.Columns(b.cols), l.start
	for range b.planes {
		r.Dst, r.Src, r.Rows = l.data(t, 0, &b.at), l.data(t, 1, &b.at), l.y.of(b.at[placeY], 1)
		l.kernel(r)
		b.at.add(&l.plane.steps, 1)
	}
}

// LinesTogether is how many lines [ResampleLines] takes at a time.
const LinesTogether = 32

// ResampleLines is [Resample] for an axis whose places are too few elements to fill a vector. It transposes some
// lines in the cache, and runs vectors across them. The views must be dense, and in the same order.
func ResampleLines(set *simd.Set, dst, src View, maximum bool, table *Table) Loop {
	kernel, start := resampler(set.Loops(), maximum)
	width := src.Strides[table.Axis]
	in, out := width*src.Dims[table.Axis], width*table.Len()
	for i := range table.taps {
		table.taps[i].Offset *= width * LinesTogether
	}
	lines := Size(src.Dims) / in
	return Custom(dst, []View{src}, CeilDiv(lines, LinesTogether), LinesTogether*(in+out), func(t Task) {
		scratch := t.room(LinesTogether * (in + out))
		t.resample = simd.Resample{
			Dst: scratch[LinesTogether*in:], Src: scratch, Rows: oneRow.all, Taps: table.taps, Counts: table.counts,
			DstStep: width * LinesTogether, Columns: set.Columns(width * LinesTogether), Start: start,
		}
		for first := t.First * LinesTogether; first < t.End*LinesTogether; first += LinesTogether {
			n := min(lines-first, LinesTogether)
			set.Transpose(&t.transpose, scratch, In[float32](t, 0)[first*in:], LinesTogether, in, n, in, false)
			kernel(&t.resample)
			set.Transpose(&t.transpose, Out[float32](t)[first*out:], t.resample.Dst, out, LinesTogether, out, n, true)
		}
	})
}
