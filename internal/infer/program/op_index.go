package program

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
)

type gather struct{ axis int }

// Gather replaces an axis of x with the indices' axes. A negative index counts from the end.
func (b *Builder) Gather(x, indices *Value, axis int) *Value {
	dims, n := slices.Concat(x.Dims[:axis], indices.Dims, x.Dims[axis+1:]), x.Dims[axis]
	if indices.data == nil {
		b.require(n > 0, "the input is empty")
		return b.add(gather{axis}, dims, x, indices)
	}
	index := func(i int) int {
		at := float64(indices.data[i])
		if !(at >= float64(-n) && at < float64(n)) {
			b.require(false, "got the index %v, but has only %d to choose from", at, n)
		}
		return (int(at) + n) % n
	}
	if len(indices.data) == 1 {
		return b.Reshape(b.Slice(x, axis, index(0), 1, 1), dims...)
	}
	return b.Reshape(b.Pick(x, axis, len(indices.data), index), dims...)
}

func (g gather) lower(p *planner, v *Value, in []vector.View) vector.View {
	src, indices := p.rowMajor(in[0]), p.rowMajor(in[1])
	dst := p.temporary(v.Dims, vector.RowMajor(len(v.Dims)))
	p.loop(vector.Gather(dst, src, indices, g.axis), dst, src, indices)
	return dst
}

type scatter struct{}

// Scatter returns x with some parts replaced by the updates. Each row of the
// indices names a part, by its place along x's first axes.
func (b *Builder) Scatter(x, indices, updates *Value) *Value {
	last := len(indices.Dims) - 1
	b.require(last >= 0 && indices.Dims[last] >= 1 && indices.Dims[last] <= len(x.Dims) &&
		slices.Equal(updates.Dims, slices.Concat(indices.Dims[:last], x.Dims[indices.Dims[last]:])),
		"cannot put updates of %v into %v, by indices of %v", updates.Dims, x.Dims, indices.Dims)
	if updates.Size() == 0 {
		return x
	}
	return b.add(scatter{}, x.Dims, x, indices, updates)
}

func (scatter) lower(p *planner, v *Value, in []vector.View) vector.View {
	indices, updates := p.rowMajor(in[1]), p.rowMajor(in[2])
	dst := p.temporary(v.Dims, vector.RowMajor(len(v.Dims)))
	p.copy(dst, in[0])
	p.loop(vector.Scatter(dst, indices, updates), dst, indices, updates)
	return dst
}
