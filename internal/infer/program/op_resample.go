package program

import (
	"cmp"
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
)

type resample struct {
	maximum bool
	tables  []*vector.Table
}

// Table builds the table of an axis with so many places, each of at most so many
// taps. For each place in turn, fill adds those.
func (b *Builder) Table(axis, places, taps int, fill func(t *vector.Table, place int)) *vector.Table {
	const floatsPerTap = 4
	b.Reserve(places, taps+1, floatsPerTap)
	t := &vector.Table{Axis: axis}
	for place := range places {
		t.Next()
		fill(t, place)
	}
	return t
}

// Resample returns weighted sums of x, or maxima, along the tables' axes. Their taps must lie inside x.
func (b *Builder) Resample(x *Value, maximum bool, tables ...*vector.Table) *Value {
	for pair := range slices.Chunk(tables, 2) {
		dims := slices.Clone(x.Dims)
		for _, t := range pair {
			dims[t.Axis] = t.Len()
		}
		b.require(x.Size() > 0 || vector.Size(dims) == 0, "the input is empty")
		x = b.add(&resample{maximum, pair}, dims, x)
	}
	return x
}

// Pick returns count places of x along an axis.
func (b *Builder) Pick(x *Value, axis, count int, index func(i int) int) *Value {
	return b.Resample(x, false, b.Table(axis, count, 1, func(t *vector.Table, i int) { t.Add(index(i), 1) }))
}

func (r *resample) resamples(axis int) bool {
	return slices.ContainsFunc(r.tables, func(t *vector.Table) bool { return t.Axis == axis })
}

func (r *resample) lower(p *planner, v *Value, in []vector.View) vector.View {
	// Vectors run along an axis that is not resampled.
	src, order := in[0], in[0].Order()
	if others := slices.DeleteFunc(slices.Clone(order), r.resamples); len(others) > 0 && (src.Adjacent() < 0 || r.resamples(src.Adjacent())) {
		longest := slices.MaxFunc(others, func(a, b int) int { return cmp.Compare(src.Dims[a], src.Dims[b]) })
		if src.Dims[longest] > 1 {
			order = withInnermost(order, longest)
			src = p.dense(src, order)
		}
	}
	// Where the result is wanted in another order, a small input is cheaper to reorder.
	place := p.place(v, order)
	if axis := place.Adjacent(); axis >= 0 && axis != src.Adjacent() && !r.resamples(axis) && v.Size() >= 2*vector.Size(src.Dims) {
		order = place.Order()
		src = p.dense(src, order)
	}
	dst := p.vectorDestination(v, order)
	p.loop(vector.Resample(p.set, dst, src, r.maximum, r.tables...), dst, src)
	return dst
}
