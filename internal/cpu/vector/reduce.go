package vector

import (
	"math"

	"github.com/convtune/convtune/internal/cpu/simd"
)

// runLength is the most that one float32 adds up. Longer sums go on in float64, so their error does not grow.
const runLength = 128

// reduceLoop has an element of its grid for each line of the input.
type reduceLoop struct {
	grid
	length, step int // of a line
	run          int // its elements that one call of the kernel takes
	maximum      bool
	kernel       reducer
}

// reducer sets the first element of so many rows of dst, from the first elements of their lines.
type reducer func(t *Thread, dst Matrix, src, centres []float32, lines, elements int)

// Reduce sets dst, which has one place along an axis, to the sum or the maximum of src along it.
func Reduce(set *simd.Set, dst, src View, along int, maximum bool) Loop {
	l := &reduceLoop{length: src.Dims[along], step: src.Strides[along], maximum: maximum}
	axes, views := nest(dst, src.Slice(along, 0, 1, 1)), []View{dst, src}
	size := min(max(taskSize/l.length, 1), scratchSize)
	if l.step == 1 {
		kernel, neutral := set.Loops().ReduceSum, float32(0)
		if maximum {
			kernel, neutral = set.Loops().ReduceMax, float32(math.Inf(-1))
		}
		l.grid, l.run, l.kernel = newGrid(axes, views, size, size), runLength*set.Lanes, l.alongVectors(set, kernel, 0, neutral)
		return l
	}
	outer, col := splitLast(axes, func(steps *offsets) bool { return steps[0] == 1 && steps[1] == 1 })
	size = max(size, 256)
	l.grid, l.run, l.kernel = newGrid(append(outer, col), views, size, size), runLength, l.acrossVectors(set)
	return l
}

// Deviations is [Reduce] for the sums of src less the centres, which have dst's sizes, to the power of 1 or 2.
// The elements along the axis must be adjacent.
func Deviations(set *simd.Set, dst, src, centres View, along, power int) Loop {
	l := &reduceLoop{length: src.Dims[along], step: 1, run: runLength * set.Lanes}
	size := min(max(taskSize/l.length, 1), scratchSize)
	l.grid = newGrid(nest(dst, src.Slice(along, 0, 1, 1), centres), []View{dst, src, centres}, size, size)
	l.kernel = l.alongVectors(set, set.Loops().Deviations[power-1], 1, 0)
	return l
}

// alongVectors takes the kernel's filler for the tail, and for the other lanes.
func (l *reduceLoop) alongVectors(set *simd.Set, kernel func(*simd.Reduce), tail, beyond float32) reducer {
	return func(t *Thread, dst Matrix, src, centres []float32, lines, elements int) {
		r := &t.reduce
		r.Dst, r.Src, r.Centres = dst, Matrix{Data: src, Stride: l.col.steps[1]}, Matrix{Data: centres, Stride: l.col.steps[2]}
		r.Rows, r.Columns = lines, set.Columns(elements)
		for lane := range set.Lanes {
			if r.Filler[lane] = tail; lane >= r.Columns.Tail {
				r.Filler[lane] = beyond
			}
		}
		kernel(r)
	}
}

func (l *reduceLoop) acrossVectors(set *simd.Set) reducer {
	kernel, start := set.Loops().ResampleSum, float32(0)
	if l.maximum {
		kernel, start = set.Loops().ResampleMax, float32(math.Inf(-1))
	}
	taps := make([]simd.Tap, min(l.length, runLength))
	for i := range taps {
		taps[i] = simd.Tap{Offset: i * l.step, Weight: 1}
	}
	return func(t *Thread, dst Matrix, src, _ []float32, lines, elements int) {
		t.table.counts = append(t.table.counts[:0], elements)
		t.resample = simd.Resample{Dst: dst.Data, Src: src, Rows: oneRow.all, Taps: taps, Counts: t.table.counts, Columns: set.Columns(lines), Start: start}
		kernel(&t.resample)
	}
}

func (l *reduceLoop) Run(t *Thread, task int) {
	b := l.block(task)
	for range b.planes {
		for i := range b.rows {
			row := func(view int) []float32 { return l.data(t, view, &b.at)[i*l.row.steps[view]:] }
			dst, src, centres := row(0), row(1), row(2) // without centres, that is the start of any buffer
			if l.length <= l.run {
				l.kernel(t, Matrix{Data: dst, Stride: l.col.steps[0]}, src, centres, b.cols, l.length)
			} else {
				l.inRuns(t, dst, src, centres, b.cols)
			}
		}
		b.at.add(&l.plane.steps, 1)
	}
}

func (l *reduceLoop) inRuns(t *Thread, dst, src, centres []float32, lines int) {
	totals := Scratch[float64](t, lines)
	for first := 0; first < l.length; first += l.run {
		l.kernel(t, Matrix{Data: t.scratch, Stride: 1}, src[first*l.step:], centres, lines, min(l.run, l.length-first))
		for x, part := range t.scratch[:lines] {
			switch {
			case first == 0:
				totals[x] = float64(part)
			case l.maximum:
				totals[x] = max(totals[x], float64(part))
			default:
				totals[x] += float64(part)
			}
		}
	}
	for x, total := range totals {
		dst[x*l.col.steps[0]] = float32(total)
	}
}
