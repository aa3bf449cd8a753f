package program

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
)

type reshape struct{}

// Reshape gives x other sizes, and keeps the row-major order of its elements.
func (b *Builder) Reshape(x *Value, dims ...int) *Value {
	switch {
	case slices.Equal(dims, x.Dims):
		return x
	case !graph.ValidDims(dims) || vector.Size(dims) != x.Size():
		b.fail("cannot turn %s into %s", graph.FormatDims(x.Dims), graph.FormatDims(dims))
	case x.IsConstant():
		return &Value{Array: vector.Array{Type: x.Type, Dims: dims, Words: x.Words}, derived: x.derived}
	case x != x.BeforeReshape():
		return b.Reshape(x.BeforeReshape(), dims...)
	}
	return b.add(reshape{}, x.Type, dims, x)
}

// BeforeReshape returns the value that v is a reshaping of, or else v.
func (v *Value) BeforeReshape() *Value {
	if _, ok := v.op.(reshape); ok {
		return v.inputs[0]
	}
	return v
}

func (reshape) lower(p *planner, v *Value, in []vector.View) vector.View {
	view, ok := in[0].Reshape(v.Dims)
	if ok {
		return view
	}
	for _, r := range p.copies[in[0].Buffer] {
		if r.view.SameLayout(in[0]) && r.copy.IsDense(rowMajor(len(r.copy.Dims))) {
			view, _ = r.copy.Reshape(v.Dims)
			return view
		}
	}
	// The copy is written through a view that has the input's sizes.
	var back vector.View
	suits := func(dst vector.View) (ok bool) {
		back, ok = dst.Reshape(in[0].Dims)
		return ok
	}
	dst := p.destination(v, view.Order(), suits)
	if !suits(dst) {
		dst = p.temporary(v.Type, v.Dims, rowMajor(v.Rank()))
		suits(dst)
	}
	p.copy(back, in[0])
	p.remember(in[0], back)
	return dst
}

func (reshape) placeOf(p *planner, part *Value, order []int) (vector.View, bool) {
	closest, _ := vector.Dense(0, part.Dims, order).Reshape(part.plan.whole.Dims)
	place, ok := p.place(part.plan.whole, closest.Order()).Reshape(part.Dims)
	return place, ok && place.Adjacent() == innermost(part.Dims, order)
}

type transpose struct{ order []int }

// Transpose returns the value whose axis i is x's order[i].
func (b *Builder) Transpose(x *Value, order ...int) *Value {
	if slices.IsSorted(order) {
		return x
	}
	switch op := x.op.(type) {
	case *transpose:
		return b.Transpose(x.inputs[0], permuted(op.order, order)...)
	case *pad: // goes last, where a convolution can fuse it
		return b.Pad(b.Transpose(x.inputs[0], order...), permuted(op.before, order), permuted(op.after, order), x.inputs[1])
	}
	if dims := permuted(x.Dims, order); x.IsConstant() && x.Size() == slices.Max(dims) {
		return b.Reshape(x, dims...)
	}
	return transposeScales(b.add(&transpose{order}, x.Type, permuted(x.Dims, order), x), x, order)
}

func permuted(list, order []int) []int {
	result := make([]int, len(order))
	for i, axis := range order {
		result[i] = list[axis]
	}
	return result
}

func (t *transpose) inverse() []int {
	back := make([]int, len(t.order))
	for i, axis := range t.order {
		back[axis] = i
	}
	return back
}

func (t *transpose) lower(_ *planner, _ *Value, in []vector.View) vector.View {
	return in[0].Transpose(t.order)
}

func (t *transpose) placeOf(p *planner, part *Value, order []int) (vector.View, bool) {
	back := t.inverse()
	place := p.place(part.plan.whole, permuted(back, order)).Transpose(back)
	return place, place.Adjacent() == innermost(part.Dims, order)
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
	// A channel shuffle copies. Where it is split, each part is copied straight to where it is wanted.
	if y := x.BeforeReshape(); y != x && step == 1 && axis < y.Rank() && slices.Equal(x.Dims[:axis], y.Dims[:axis]) {
		_, shuffled := y.op.(*transpose)
		if n := x.Dims[axis] / y.Dims[axis]; shuffled && n > 1 && n*y.Dims[axis] == x.Dims[axis] && first%n == 0 && count%n == 0 {
			return b.Reshape(b.Slice(y, axis, first/n, count/n, 1), vector.With(x.Dims, axis, count)...)
		}
	}
	return b.add(slice{axis, first, step}, x.Type, vector.With(x.Dims, axis, count), x)
}

func (s slice) lower(_ *planner, v *Value, in []vector.View) vector.View {
	return in[0].Slice(s.axis, s.first, v.Dims[s.axis], s.step)
}

type unfold struct{ axis, step, dilation int }

// Unfold returns count windows of x; see [vector.View.Unfold].
func (b *Builder) Unfold(x *Value, axis, count, step, window, dilation int) *Value {
	return b.add(unfold{axis, step, dilation}, x.Type, append(vector.With(x.Dims, axis, count), window), x)
}

func (u unfold) lower(_ *planner, v *Value, in []vector.View) vector.View {
	return in[0].Unfold(u.axis, v.Dims[u.axis], u.step, v.Dims[v.Rank()-1], u.dilation)
}

type expand struct{}

// Expand broadcasts x to the given sizes.
func (b *Builder) Expand(x *Value, dims []int) *Value {
	if slices.Equal(dims, x.Dims) {
		return x
	}
	if !slices.Equal(b.Broadcast(dims, x.Dims), dims) {
		b.fail("cannot broadcast %s to %s", graph.FormatDims(x.Dims), graph.FormatDims(dims))
	}
	return b.add(expand{}, x.Type, dims, x)
}

func (expand) lower(_ *planner, v *Value, in []vector.View) vector.View { return in[0].Expand(v.Dims) }

// Broadcast returns the sizes that both x and y stretch to, which may be one of them.
func (b *Builder) Broadcast(x, y []int) []int {
	dims, ok := vector.Broadcast(x, y)
	if !ok {
		b.fail("cannot broadcast %s with %s", graph.FormatDims(x), graph.FormatDims(y))
	}
	return dims
}
