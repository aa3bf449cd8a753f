package program

import (
	"math"
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
)

// reduction takes sums or maxima.
type reduction struct {
	axes       []int
	maximum    bool
	dims       []int             // of what it reduces
	expression vector.Expression // that gives that, if it is not the only input
}

// Sum adds x up along some axes, and leaves one place on each.
func (b *Builder) Sum(x *Value, axes ...int) *Value { return b.reduce(x, &reduction{axes: axes}, 0) }

// Max is [Builder.Sum] for the maximum.
func (b *Builder) Max(x *Value, axes ...int) *Value {
	return b.reduce(x, &reduction{axes: axes, maximum: true}, float32(math.Inf(-1)))
}

func (b *Builder) reduce(x *Value, r *reduction, empty float32) *Value {
	x = b.floats(x)
	r.axes = slices.DeleteFunc(slices.Clone(r.axes), func(axis int) bool { return x.Dims[axis] == 1 })
	dims := slices.Clone(x.Dims)
	for _, axis := range r.axes {
		dims[axis] = 1
	}
	switch {
	case len(r.axes) == 0:
		return x
	case x.Size() == 0:
		return b.Expand(Scalar(empty), dims)
	}
	r.dims = x.Dims
	return b.add(r, x.Type, dims, x)
}

// mergeAxes moves each of the axes, outermost first, into the next if all the views run on from one to the other.
func mergeAxes(dims, axes []int, in []vector.View) (merged, rest []int) {
	merged = slices.Clone(dims)
	for i, outer := range axes[:len(axes)-1] {
		inner := axes[i+1]
		if slices.ContainsFunc(in, func(x vector.View) bool { return x.Strides[outer] != x.Strides[inner]*dims[inner] }) {
			rest = append(rest, outer)
		} else {
			merged[outer], merged[inner] = 1, merged[outer]*dims[inner]
		}
	}
	for i := range in {
		in[i].Dims = merged
	}
	return merged, append(rest, axes[len(axes)-1])
}

// lower takes a step for each axis, and more for a long one: threads can share its runs, and no error
// grows with its length. The first step reads memory in order, and the axis that vectors run along is left for the last.
func (r *reduction) lower(p *planner, v *Value, in []vector.View) vector.View {
	dims, e, order := r.dims, r.expression, p.resultOrder(r.dims, in)
	result := in[0]
	result.Dims, result.Strides = v.Dims, vector.Dense(0, v.Dims, order).Strides
	reorders := p.isNarrow(dims, order, append(slices.Clip(in), result)...)
	if reorders {
		order = alongLongest(dims, order)
	}
	if reorders || e != nil {
		p.conform(dims, order, in)
	}
	axes, adjacent := slices.DeleteFunc(slices.Clone(order), func(axis int) bool { return !slices.Contains(r.axes, axis) }), innermost(dims, order)
	dims, axes = mergeAxes(dims, axes, in)
	if slices.Reverse(axes); axes[0] == adjacent && dims[adjacent] < 64 {
		axes = withInnermost(axes, adjacent)
	}
	for _, axis := range axes {
		for dims[axis] > 1 {
			run := 256
			if axis == adjacent {
				run *= 8
			} else if e != nil { // its results must stay in the cache
				run /= 4
			}
			if dims = vector.With(dims, axis, vector.CeilDiv(dims[axis], run)); slices.Equal(dims, v.Dims) {
				result = p.vectorDestination(v, order)
			} else {
				result = p.temporary(v.Type, dims, order)
			}
			p.loop(vector.Reduce(result, in, axis, r.maximum, e...), result, in...)
			in, e = []vector.View{result}, nil
		}
	}
	return result
}
