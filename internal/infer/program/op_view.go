package program

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
)

type reshape struct{}

// Reshape gives x other sizes, and keeps the row-major order of its elements.
func (b *Builder) Reshape(x *Value, dims ...int) *Value {
	b.require(vector.Size(dims) == x.Size(), "cannot turn %v into %v", x.Dims, dims)
	switch {
	case slices.Equal(dims, x.Dims):
		return x
	case x.data != nil:
		return b.Constant(dims, x.data)
	case x != x.BeforeReshape():
		return b.Reshape(x.BeforeReshape(), dims...)
	}
	return b.add(reshape{}, dims, x)
}

// BeforeReshape returns the value that v is a reshaping of, or else v.
func (v *Value) BeforeReshape() *Value {
	if v.op == (reshape{}) {
		return v.inputs[0]
	}
	return v
}

func (reshape) lower(p *planner, v *Value, in []vector.View) vector.View {
	view, ok := in[0].Reshape(v.Dims)
	if ok {
		return view
	}
	// The copy is written through a view that has the input's sizes.
	var back vector.View
	suits := func(dst vector.View) (ok bool) {
		back, ok = dst.Reshape(in[0].Dims)
		return ok
	}
	dst := p.destination(v, view.Order(), suits)
	if !suits(dst) {
		dst = p.temporary(v.Dims, vector.RowMajor(len(v.Dims)))
		suits(dst)
	}
	p.copy(back, in[0])
	return dst
}

type transpose struct{ order []int }

// Transpose returns the value whose axis i is x's order[i].
func (b *Builder) Transpose(x *Value, order ...int) *Value {
	dims := make([]int, len(order))
	for i, axis := range order {
		dims[i] = x.Dims[axis]
	}
	return b.add(&transpose{order}, dims, x)
}

func (t *transpose) lower(_ *planner, _ *Value, in []vector.View) vector.View {
	return in[0].Transpose(t.order)
}

type slice struct{ axis, first, step int }

// Slice keeps count places along an axis, a step apart.
func (b *Builder) Slice(x *Value, axis, first, count, step int) *Value {
	switch {
	case count == x.Dims[axis] && step == 1:
		return x
	case step < 0:
		return b.Pick(x, axis, count, func(i int) int { return first + i*step })
	}
	return b.add(slice{axis, first, step}, vector.With(x.Dims, axis, count), x)
}

func (s slice) lower(_ *planner, v *Value, in []vector.View) vector.View {
	return in[0].Slice(s.axis, s.first, v.Dims[s.axis], s.step)
}

type expand struct{}

// Expand broadcasts x to the given sizes.
func (b *Builder) Expand(x *Value, dims []int) *Value {
	if slices.Equal(dims, x.Dims) {
		return x
	}
	b.require(slices.Equal(b.broadcast(dims, x.Dims), dims), "cannot broadcast %v to %v", x.Dims, dims)
	return b.add(expand{}, dims, x)
}

func (expand) lower(_ *planner, v *Value, in []vector.View) vector.View { return in[0].Expand(v.Dims) }

func (b *Builder) broadcast(x, y []int) []int {
	dims, ok := vector.Broadcast(x, y)
	b.require(ok, "cannot broadcast %v with %v", x, y)
	return dims
}
