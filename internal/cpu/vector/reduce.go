package vector

import (
	"math"

	"github.com/convtune/convtune/internal/cpu/simd"
)

// Reduce sets dst, which has one place along an axis, to the sum or the maximum of src along it.
func Reduce(set *simd.Set, dst, src View, along int, maximum bool) Loop {
	length := src.Dims[along]
	if src.Strides[along] != 1 {
		table := &Table{Axis: along}
		table.Next()
		for i := range length {
			table.Add(i, 1)
		}
		return Resample(set, dst, src, maximum, table)
	}
	l, kernel := linesOf(dst, src, along), set.Loops().ReduceSum
	var args simd.Reduce
	args.Columns, args.Dst.Stride, args.Src.Stride = set.Columns(length), l.col.steps[0], l.col.steps[1]
	if maximum {
		kernel = set.Loops().ReduceMax
		for lane := args.Columns.Tail; lane < set.Lanes; lane++ {
			args.Filler[lane] = float32(math.Inf(-1))
		}
	}
	return &reduceLoop{l, func(t *Thread, dst, src []float32, lines int) {
		t.reduce = args
		t.reduce.Dst.Data, t.reduce.Src.Data, t.reduce.Rows = dst, src, lines
		kernel(&t.reduce)
	}}
}

// linesOf returns a grid with an element for each line of src along an axis.
func linesOf(dst, src View, along int) grid {
	size := max(taskSize/src.Dims[along], 1)
	return newGrid(nest(dst, src.Slice(along, 0, 1, 1)), []View{dst, src}, size, size)
}

// reduceLoop reduces a row of its grid at a time.
type reduceLoop struct {
	grid
	reduce func(t *Thread, dst, src []float32, lines int)
}

func (l *reduceLoop) Run(t *Thread, task int) {
	b := l.block(task)
	for range b.planes {
		for i := range b.rows {
			l.reduce(t, l.data(t, 0, &b.at)[i*l.row.steps[0]:], l.data(t, 1, &b.at)[i*l.row.steps[1]:], b.cols)
		}
		b.at.add(&l.plane.steps, 1)
	}
}

// Reducer reduces so many elements, a step apart, to one number.
type Reducer func(line []float32, count, step int) float32

// ReduceFunc is [Reduce] by any function, one line at a time.
func ReduceFunc(dst, src View, along int, f Reducer) Loop {
	l, count, step := linesOf(dst, src, along), src.Dims[along], src.Strides[along]
	return &reduceLoop{l, func(_ *Thread, dst, src []float32, lines int) {
		for x := range lines {
			dst[x*l.col.steps[0]] = f(src[x*l.col.steps[1]:], count, step)
		}
	}}
}
