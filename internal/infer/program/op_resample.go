package program

import (
	"cmp"
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
)

// Table describes a [vector.Table], which is built only if a program needs it.
type Table struct {
	Axis, Places int
	Taps         int                              // the most that a place has
	Fill         func(t *vector.Table, place int) // adds those, which must lie inside the input
}

type resample struct {
	maximum bool
	tables  []Table
	bytes   *vector.Bytes // what the input stands for, if it is bytes
}

// Resample returns weighted sums of x, or maxima, along the tables' axes.
func (b *Builder) Resample(x *Value, maximum bool, tables ...Table) *Value {
	for pair := range slices.Chunk(tables, 2) {
		dims := slices.Clone(x.Dims)
		for _, t := range pair {
			dims[t.Axis] = t.Places
		}
		if x.Size() == 0 && vector.Size(dims) > 0 {
			b.fail("the input is empty")
		}
		x = b.add(&resample{maximum, pair, nil}, vector.Float32, dims, b.floats(x))
	}
	return x
}

func (r *resample) resamples(axis int) bool {
	return slices.ContainsFunc(r.tables, func(t Table) bool { return t.Axis == axis })
}

func (r *resample) work(v *Value) float64 { return float64(v.Size()) * float64(r.tables[0].Taps) }

func (r *resample) build(p *planner) (tables []*vector.Table) {
	const bytesPerTap = 16
	for _, t := range r.tables {
		p.Reserve(t.Places, t.Taps+1, bytesPerTap)
		table := vector.NewTable(t.Axis, t.Places, t.Places*t.Taps)
		for place := range t.Places {
			table.Next()
			t.Fill(table, place)
		}
		tables = append(tables, table)
	}
	return tables
}

// readsMost reports whether enough of the input is read to repay reordering it.
func (r *resample) readsMost(v *Value) bool { return 8*v.Size()*r.tables[0].Taps > v.inputs[0].Size() }

// takesLines reports whether src suits [vector.ResampleLines].
func (r *resample) takesLines(v *Value, src vector.View) bool {
	const longest = 1 << 13 // of a line and its result, for the cache
	t := r.tables[0]
	width, places := src.Strides[t.Axis], src.Dims[t.Axis]
	return len(r.tables) == 1 && r.bytes == nil && places > 1 && width < narrow && src.IsDense(src.Order()) && r.readsMost(v) &&
		width*(places+t.Places) <= longest && 2*vector.Size(src.Dims) >= vector.LinesTogether*width*places
}

func (r *resample) lower(p *planner, v *Value, in []vector.View) vector.View {
	// Vectors run along an axis that is not resampled.
	src, order := in[0], in[0].Order()
	if others := slices.DeleteFunc(slices.Clone(order), r.resamples); len(others) > 0 && (src.Adjacent() < 0 || r.resamples(src.Adjacent())) {
		longest := slices.MaxFunc(others, func(a, b int) int { return cmp.Compare(src.Dims[a], src.Dims[b]) })
		if src.Dims[longest] > 1 && r.readsMost(v) && !r.takesLines(v, src) {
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
	if r.takesLines(v, src) {
		dst := p.denseDestination(v, order)
		p.loop(vector.ResampleLines(p.set, dst, src, r.maximum, r.build(p)[0]), dst, src)
		return dst
	}
	dst := p.vectorDestination(v, order)
	if r.bytes != nil {
		p.loop(vector.ResampleBytes(p.set, dst, src, r.bytes, r.maximum, r.build(p)...), dst, src)
	} else {
		p.loop(vector.Resample(p.set, dst, src, r.maximum, r.build(p)...), dst, src)
	}
	return dst
}
