package program

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
)

// Pick returns count places of x along an axis.
func (b *Builder) Pick(x *Value, axis, count int, index func(i int) int) *Value {
	if x.Type == vector.Float32 {
		return b.Resample(x, false, Table{axis, count, 1, func(t *vector.Table, i int) { t.Add(index(i), 1) }})
	}
	return b.Gather(x, b.Custom(vector.Int64, []int{count}, Loop{Items: count, Cost: 1, Run: func(t vector.Task) {
		for i := range t.Items() {
			vector.Out[int64](t)[i] = int64(index(i))
		}
	}}), axis)
}

// Index checks a place among n, which counts from the end if negative. It is for loops.
func Index(i int64, n int) int {
	if i < -int64(n) || i >= int64(n) {
		vector.Fail("got the index %d, but has only %d to choose from", i, n)
	}
	if i < 0 {
		return int(i) + n
	}
	return int(i)
}

// Gather replaces an axis of x with the indices' axes.
func (b *Builder) Gather(x, indices *Value, axis int) *Value {
	dims, indices := slices.Concat(x.Dims[:axis], indices.Dims, x.Dims[axis+1:]), b.Convert(indices, vector.Int64)
	n, count, inner := x.Dims[axis], indices.Size(), vector.Size(x.Dims[axis+1:])
	if indices.IsConstant() && !x.IsConstant() { // no reordering is needed
		picks := vector.As[int64](indices.Words)
		if i := slices.IndexFunc(picks, func(i int64) bool { return i < -int64(n) || i >= int64(n) }); i >= 0 {
			b.fail("got the index %d, but has only %d to choose from", picks[i], n)
		} else if count == 1 {
			return b.Reshape(b.Slice(x, axis, Index(picks[0], n), 1, 1), dims...)
		} else if x.Type == vector.Float32 {
			return b.Reshape(b.Pick(x, axis, count, func(i int) int { return Index(picks[i], n) }), dims...)
		}
	}
	l := Loop{Items: vector.Size(x.Dims[:axis]) * count, Cost: inner, Run: gatherRuns[float32](n, count, inner)}
	if x.Type != vector.Float32 {
		l.Run = gatherRuns[int64](n, count, inner)
	}
	return b.Custom(x.Type, dims, l, x, indices)
}

func gatherRuns[T vector.Element](n, count, inner int) func(vector.Task) {
	return func(t vector.Task) {
		dst, src, picks := vector.Out[T](t), vector.In[T](t, 0), vector.In[int64](t, 1)
		outer, at := t.First/count*n, t.First%count
		for i := t.First; i < t.End; i++ {
			if from := outer + Index(picks[at], n); inner == 1 {
				dst[i] = src[from]
			} else {
				copy(dst[i*inner:][:inner], src[from*inner:])
			}
			if at++; at == count {
				outer, at = outer+n, 0
			}
		}
	}
}
