package program

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
)

type concat struct{ axis int }

// Concat joins values whose other sizes are the same.
func (b *Builder) Concat(axis int, parts ...*Value) *Value {
	dims, t := vector.With(parts[0].Dims, axis, 0), commonType(parts...)
	filled := make([]*Value, 0, len(parts))
	for _, part := range parts {
		if part.Rank() != len(dims) || !slices.Equal(part.Dims[:axis], dims[:axis]) || !slices.Equal(part.Dims[axis+1:], dims[axis+1:]) {
			b.fail("cannot join %s and %s", graph.FormatDims(parts[0].Dims), graph.FormatDims(part.Dims))
		}
		if dims[axis] = min(dims[axis]+part.Dims[axis], 2*graph.MaxElements); part.Size() > 0 {
			filled = append(filled, b.Convert(part, t))
		}
	}
	if len(filled) == 1 {
		return filled[0]
	}
	return b.add(concat{axis}, t, dims, filled...)
}

// commonType is that of the first value, unless float64s meet float32s.
func commonType(values ...*Value) vector.Type {
	if values[0].Type == vector.Float64 && slices.ContainsFunc(values, func(v *Value) bool { return v.Type == vector.Float32 }) {
		return vector.Float32
	}
	return values[0].Type
}

// lower copies only the parts that were not written in place.
func (c concat) lower(p *planner, v *Value, in []vector.View) vector.View {
	dst, first := p.place(v, p.leader(in).Order()), 0
	for _, part := range in {
		p.copy(dst.Slice(c.axis, first, part.Dims[c.axis], 1), part)
		first += part.Dims[c.axis]
	}
	return dst
}

// container is an operation that has nothing to copy if its input is written in the right place.
type container interface {
	// placeOf returns that, unless it is no place for a step that writes in the given order.
	placeOf(p *planner, part *Value, order []int) (vector.View, bool)
}

func (c concat) placeOf(p *planner, part *Value, order []int) (vector.View, bool) {
	return p.place(part.plan.whole, order).Slice(c.axis, part.plan.first, part.Dims[c.axis], 1), true
}

// markParts gives each value its place in the first concatenation that has it, or in another container that is its only use.
func markParts(g *dag) {
	for _, v := range g.values {
		if c, ok := v.op.(concat); ok {
			first := 0
			for _, in := range v.inputs {
				if in.op != nil && in.plan.whole == nil {
					in.plan.whole, in.plan.first = v, first
				}
				first += in.Dims[c.axis]
			}
		} else if _, ok := v.op.(container); ok && v.inputs[0].uses == 1 {
			v.inputs[0].plan.whole = v
		}
	}
}

// simplifyConcats lets more parts be written in place. It puts a value that was
// split back together, as in YOLO's blocks. It also starts a concatenation with
// an earlier one of its first parts, as in DenseNet.
func simplifyConcats(g *dag) {
	type joined struct {
		*Value
		parts []*Value
	}
	latest := map[*Value]joined{} // by its first part
	for _, v := range g.values {
		c, ok := v.op.(concat)
		if !ok {
			continue
		}
		parts := c.rejoin(v.inputs)
		v.inputs = parts
		if e := latest[parts[0]]; e.Value != nil && e.op == c && len(e.parts) <= len(parts) && slices.Equal(e.parts, parts[:len(e.parts)]) {
			v.inputs = append([]*Value{e.Value}, parts[len(e.parts):]...)
		}
		latest[parts[0]] = joined{v, parts}
	}
}

// rejoin replaces adjacent slices with the value that they are all of.
func (c concat) rejoin(parts []*Value) (joined []*Value) {
	for len(parts) > 0 {
		next, n, covered := parts[0], 0, 0
		for ; n < len(parts) && parts[n].op == (slice{c.axis, covered, 1}) && parts[n].inputs[0] == parts[0].inputs[0]; n++ {
			covered += parts[n].Dims[c.axis]
		}
		if n > 0 && covered == next.inputs[0].Dims[c.axis] {
			next, parts = next.inputs[0], parts[n-1:]
		}
		joined, parts = append(joined, next), parts[1:]
	}
	return joined
}

type pad struct{ before, after []int }

// Pad surrounds x with so many places on each axis, which hold a scalar.
func (b *Builder) Pad(x *Value, before, after []int, fill *Value) *Value {
	dims := slices.Clone(x.Dims)
	for axis := range dims {
		dims[axis] += before[axis] + after[axis]
	}
	if slices.Equal(dims, x.Dims) {
		return x
	}
	return b.add(&pad{before, after}, x.Type, dims, x, b.Convert(b.Reshape(fill), x.Type))
}

func (o *pad) placeOf(p *planner, part *Value, order []int) (vector.View, bool) {
	place := p.place(part.plan.whole, order)
	for axis, n := range part.Dims {
		place = place.Slice(axis, o.before[axis], n, 1)
	}
	return place, true
}

func (o *pad) lower(p *planner, v *Value, in []vector.View) vector.View {
	dst := p.vectorDestination(v, in[0].Order())
	inside := dst
	for axis, n := range in[0].Dims {
		for _, edge := range []vector.View{inside.Slice(axis, 0, o.before[axis], 1), inside.Slice(axis, o.before[axis]+n, o.after[axis], 1)} {
			p.copy(edge, in[1].Expand(edge.Dims))
		}
		inside = inside.Slice(axis, o.before[axis], n, 1)
	}
	p.copy(inside, in[0])
	return dst
}
