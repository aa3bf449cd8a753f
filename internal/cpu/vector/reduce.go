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
	l := &reduceLoop{grid: linesOf(dst, src, along), kernel: set.Loops().ReduceSum}
	l.args.Columns, l.args.Dst.Stride, l.args.Src.Stride = set.Columns(length), l.col.steps[0], l.col.steps[1]
	if maximum {
		l.kernel = set.Loops().ReduceMax
		for lane := l.args.Columns.Tail; lane < set.Lanes; lane++ {
			l.args.Filler[lane] = float32(math.Inf(-1))
		}
	}
	return l
}

// linesOf returns a grid with an element for each line of src along an axis.
func linesOf(dst, src View, along int) grid {
	size := max(taskSize/src.Dims[along], 1)
	return newGrid(nest(dst, src.Slice(along, 0, 1, 1)), []View{dst, src}, size, size)
}

type reduceLoop struct {
	grid
	kernel func(*simd.Reduce)
	args   simd.Reduce
}

func (l *reduceLoop) Run(t *Thread, task int) {
	b, r := l.block(task), &t.reduce
	*r = l.args
	r.Rows = b.cols
	for range b.planes {
		for i := range b.rows {
			r.Dst.Data, r.Src.Data = l.data(t, 0, &b.at)[i*l.row.steps[0]:], l.data(t, 1, &b.at)[i*l.row.steps[1]:]
			l.kernel(r)
		}
		b.at.add(&l.plane.steps, 1)
	}
}

// Reducer reduces so many elements, a step apart, to one number.
type Reducer func(line []float32, count, step int) float32

// ReduceFunc is [Reduce] by any function, one line at a time.
func ReduceFunc(dst, src View, along int, f Reducer) Loop {
	return &reducerLoop{linesOf(dst, src, along), f, src.Dims[along], src.Strides[along]}
}

type reducerLoop struct {
	grid
	reducer     Reducer
	count, step int
}

func (l *reducerLoop) Run(t *Thread, task int) {
	b := l.block(task)
	for range b.planes {
		for i := range b.rows {
			dst, src := l.data(t, 0, &b.at)[i*l.row.steps[0]:], l.data(t, 1, &b.at)[i*l.row.steps[1]:]
			for x := range b.cols {
				dst[x*l.col.steps[0]] = l.reducer(src[x*l.col.steps[1]:], l.count, l.step)
			}
		}
		b.at.add(&l.plane.steps, 1)
	}
}
