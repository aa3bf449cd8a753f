package program

import (
	"math"
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
)

// reduction takes sums or maxima.
type reduction struct {
	axes    []int
	maximum bool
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
	return b.add(r, x.Type, dims, x)
}

// lower takes a step for each axis. The first reads memory in order, and the axis
// that vectors run along is left for the last.
func (r *reduction) lower(p *planner, v *Value, in []vector.View) vector.View {
	src, order := in[0], in[0].Order()
	axes := slices.DeleteFunc(slices.Clone(order), func(axis int) bool { return !slices.Contains(r.axes, axis) })
	slices.Reverse(axes)
	if axes[0] == src.Adjacent() {
		axes = withInnermost(axes, axes[0])
	}
	for i, axis := range axes {
		var dst vector.View
		if i == len(axes)-1 {
			dst = p.vectorDestination(v, order)
		} else {
			dst = p.temporary(v.Type, vector.With(src.Dims, axis, 1), order)
		}
		p.loop(vector.Reduce(p.set, dst, src, axis, r.maximum), dst, src)
		src = dst
	}
	return src
}

type deviations struct{ power int }

// Deviations sums x less the centres along its last axis, to the power of 1 or 2, without storing the differences.
// The centres have the result's sizes.
func (b *Builder) Deviations(x, centres *Value, power int) *Value {
	dims := vector.With(x.Dims, x.Rank()-1, 1)
	if x.Size() == 0 {
		return b.Expand(Scalar[float32](0), dims)
	}
	return b.add(deviations{power}, vector.Float32, dims, b.floats(x), b.Expand(b.floats(centres), dims))
}

func (d deviations) lower(p *planner, v *Value, in []vector.View) vector.View {
	last := v.Rank() - 1
	order := withInnermost(in[0].Order(), last)
	if in[0].Strides[last] != 1 {
		in[0] = p.dense(in[0], order)
	}
	dst := p.vectorDestination(v, order)
	p.loop(vector.Deviations(p.set, dst, in[0], in[1], last, d.power), dst, in...)
	return dst
}
