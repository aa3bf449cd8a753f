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
	// kernel sets so many elements of dst, a step apart, from the first elements of their lines.
	kernel func(t *Thread, dst []float32, dstStep int, src []float32, lines, elements int)
}

// Reduce sets dst, which has one place along an axis, to the sum or the maximum of src along it.
func Reduce(set *simd.Set, dst, src View, along int, maximum bool) Loop {
	l := &reduceLoop{length: src.Dims[along], step: src.Strides[along], maximum: maximum}
	axes, views := nest(dst, src.Slice(along, 0, 1, 1)), []View{dst, src}
	size := min(max(taskSize/l.length, 1), scratchSize)
	if l.step == 1 {
		l.grid, l.run, l.kernel = newGrid(axes, views, size, size), runLength*set.Lanes, l.alongVectors(set)
		return l
	}
	outer, col := splitLast(axes, func(steps *offsets) bool { return steps[0] == 1 && steps[1] == 1 })
	size = max(size, 256)
	l.grid, l.run, l.kernel = newGrid(append(outer, col), views, size, size), runLength, l.acrossVectors(set)
	return l
}

func (l *reduceLoop) alongVectors(set *simd.Set) func(*Thread, []float32, int, []float32, int, int) {
	kernel := set.Loops().ReduceSum
	if l.maximum {
		kernel = set.Loops().ReduceMax
	}
	return func(t *Thread, dst []float32, dstStep int, src []float32, lines, elements int) {
		t.reduce = simd.Reduce{Dst: Matrix{Data: dst, Stride: dstStep}, Src: Matrix{Data: src, Stride: l.col.steps[1]}, Rows: lines, Columns: set.Columns(elements)}
		for lane := t.reduce.Columns.Tail; l.maximum && lane < set.Lanes; lane++ {
			t.reduce.Filler[lane] = float32(math.Inf(-1))
		}
		kernel(&t.reduce)
	}
}

func (l *reduceLoop) acrossVectors(set *simd.Set) func(*Thread, []float32, int, []float32, int, int) {
	kernel, start := set.Loops().ResampleSum, float32(0)
	if l.maximum {
		kernel, start = set.Loops().ResampleMax, float32(math.Inf(-1))
	}
	taps := make([]simd.Tap, min(l.length, runLength))
	for i := range taps {
		taps[i] = simd.Tap{Offset: i * l.step, Weight: 1}
	}
	return func(t *Thread, dst []float32, _ int, src []float32, lines, elements int) {
		t.table.counts = append(t.table.counts[:0], elements)
		t.resample = simd.Resample{Dst: dst, Src: src, Rows: oneRow.all, Taps: taps, Counts: t.table.counts, Columns: set.Columns(lines), Start: start}
		kernel(&t.resample)
	}
}

func (l *reduceLoop) Run(t *Thread, task int) {
	b := l.block(task)
	for range b.planes {
		for i := range b.rows {
			dst, src := l.data(t, 0, &b.at)[i*l.row.steps[0]:], l.data(t, 1, &b.at)[i*l.row.steps[1]:]
			if l.length <= l.run {
				l.kernel(t, dst, l.col.steps[0], src, b.cols, l.length)
			} else {
				l.inRuns(t, dst, src, b.cols)
			}
		}
		b.at.add(&l.plane.steps, 1)
	}
}

func (l *reduceLoop) inRuns(t *Thread, dst, src []float32, lines int) {
	totals := Scratch[float64](t, lines)
	for first := 0; first < l.length; first += l.run {
		l.kernel(t, t.scratch, 1, src[first*l.step:], lines, min(l.run, l.length-first))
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
