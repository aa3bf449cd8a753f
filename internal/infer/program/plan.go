package program

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/parallel"
	"github.com/convtune/convtune/internal/cpu/vector"
)

// planner lowers a graph to steps.
type planner struct {
	*Builder
	program *Program
	views   map[*Value]vector.View

	// parts and places are where values should be written, to save copying them there.
	parts  map[*Value]part
	places map[*Value]vector.View
	copies map[int][]reordered // by the buffer that they are of
	scaled []float32           // scratch for weights
}

// part is a value's place in a concatenation.
type part struct {
	whole       *Value
	axis, first int
}

// reordered is a view, and a copy of it in another order.
type reordered struct{ view, copy vector.View }

func (b *Builder) plan(inputs []*Value, g *graph) *Program {
	p := &planner{
		Builder: b, program: &Program{threads: parallel.Limit(max(b.Threads, 1))},
		views: map[*Value]vector.View{}, parts: partsOf(g), places: map[*Value]vector.View{}, copies: map[int][]reordered{},
	}
	for _, v := range inputs {
		p.views[v] = p.external(v.Dims)
	}
	var outputs []vector.View
	for i, v := range g.outputs {
		b.Reserve(v.Dims...)
		if outputs = append(outputs, p.external(v.Dims)); p.parts[v].whole == nil {
			p.places[v] = outputs[i]
		}
	}
	for _, v := range g.values {
		b.Origin = v.origin
		var in []vector.View
		for _, input := range v.inputs {
			in = append(in, p.view(input))
		}
		p.views[v] = v.op.lower(p, v, in)
	}
	for i, v := range g.outputs {
		b.Origin = v.origin
		p.copyAs(reorder, outputs[i], p.view(v))
	}
	p.program.arena = packArena(p.program.buffers)
	b.Reserve(p.program.arena)
	return p.program
}

func (p *planner) view(v *Value) vector.View {
	if _, ok := p.views[v]; !ok {
		p.views[v] = p.addBuffer(buffer{constant: v.data}, v.Dims, vector.RowMajor(len(v.Dims)))
	}
	return p.views[v]
}

func (p *planner) buffer(v vector.View) *buffer { return p.program.buffers[v.Buffer] }

func (p *planner) addBuffer(b buffer, dims, order []int) vector.View {
	b.size, b.first = vector.Size(dims), unused
	p.program.buffers = append(p.program.buffers, &b)
	return vector.Dense(len(p.program.buffers)-1, dims, order)
}

func (p *planner) external(dims []int) vector.View {
	return p.addBuffer(buffer{external: true}, dims, vector.RowMajor(len(dims)))
}

func (p *planner) temporary(dims, order []int) vector.View { return p.addBuffer(buffer{}, dims, order) }

// place returns where v is wanted: in an output, in a concatenation, or else in a
// buffer of its own. The first to ask for a new buffer chooses its order.
func (p *planner) place(v *Value, order []int) vector.View {
	if _, ok := p.places[v]; !ok {
		if part := p.parts[v]; part.whole != nil {
			p.places[v] = p.place(part.whole, order).Slice(part.axis, part.first, v.Dims[part.axis], 1)
		} else {
			p.places[v] = p.temporary(v.Dims, order)
		}
	}
	return p.places[v]
}

// destination returns v's place if that suits its operation, and otherwise a buffer in the given order.
func (p *planner) destination(v *Value, order []int, suits func(vector.View) bool) vector.View {
	if place := p.place(v, order); suits(place) {
		return place
	}
	return p.temporary(v.Dims, order)
}

// vectorDestination is for an operation whose vectors run along the innermost axis of the order.
func (p *planner) vectorDestination(v *Value, order []int) vector.View {
	adjacent := vector.Dense(0, v.Dims, order).Adjacent()
	return p.destination(v, order, func(place vector.View) bool { return place.Adjacent() == adjacent })
}

// reorder is the operator of the copies that only a change of layout needs.
const reorder = "(reorder)"

// dense returns a view of the same elements that has no gaps, and the given order.
func (p *planner) dense(v vector.View, order []int) vector.View {
	want := vector.Dense(v.Buffer, v.Dims, order)
	if moved := (vector.View{Dims: v.Dims, Strides: v.Strides}); moved.SameLayout(want) {
		return v
	}
	for _, r := range p.copies[v.Buffer] {
		if r.view.SameLayout(v) && r.copy.SameLayout(want) {
			return r.copy
		}
	}
	copied := p.temporary(v.Dims, order)
	if source := p.buffer(v).constant; source != nil {
		p.Reserve(v.Dims...)
		p.buffer(copied).constant = make([]float32, vector.Size(v.Dims))
		to, from := copied, v
		to.Buffer, from.Buffer = 0, 1
		loop, thread := vector.Copy(p.set, to, from), vector.NewThread([][]float32{p.buffer(copied).constant, source})
		for task := range loop.Tasks() {
			loop.Run(thread, task)
		}
	} else {
		p.copyAs(reorder, copied, v)
	}
	p.copies[v.Buffer] = append(p.copies[v.Buffer], reordered{v, copied})
	return copied
}

func (p *planner) rowMajor(v vector.View) vector.View {
	return p.dense(v, vector.RowMajor(len(v.Dims)))
}

func (p *planner) copy(dst, src vector.View) { p.copyAs(p.Origin.Operator, dst, src) }

func (p *planner) copyAs(operator string, dst, src vector.View) {
	if vector.Size(dst.Dims) > 0 && (dst.Buffer != src.Buffer || !dst.SameLayout(src)) {
		p.loop(vector.Copy(p.set, dst, src), dst, src).Operator = operator
	}
}

// loop adds a step that runs a loop, which writes dst and reads the others.
func (p *planner) loop(l vector.Loop, dst vector.View, others ...vector.View) *Step {
	threads := min(p.program.threads, l.Tasks())
	return p.step(func(s *state) error { return s.runLoop(l, threads) }, dst, others...)
}

func (p *planner) step(run func(*state) error, dst vector.View, others ...vector.View) *Step {
	now := len(p.program.Steps)
	for _, v := range append(others, dst) {
		b := p.buffer(v)
		p.require(v.Offset >= 0 && v.End() <= b.size, "a view lies outside its buffer") // the kernels check no bounds
		b.first, b.last = min(b.first, now), now
	}
	step := &Step{Origin: p.Origin, Dims: dst.Dims, run: run}
	p.program.Steps = append(p.program.Steps, step)
	return step
}

// allowInPlace lets dst take over the memory of one of the first n inputs of its
// step, which reads each of their elements only before it writes that of dst.
func (p *planner) allowInPlace(dst vector.View, inputs []vector.View, n int) {
	for _, in := range inputs[:n] {
		if p.buffer(dst).size == vector.Size(dst.Dims) && p.buffer(in).size == p.buffer(dst).size && in.SameLayout(dst) &&
			!slices.ContainsFunc(inputs[:n], func(other vector.View) bool { return other.Buffer == in.Buffer && !other.SameLayout(in) }) &&
			!slices.ContainsFunc(inputs[n:], func(other vector.View) bool { return other.Buffer == in.Buffer }) {
			p.buffer(dst).mayReuse = append(p.buffer(dst).mayReuse, p.buffer(in))
		}
	}
}

// withInnermost returns an order with one axis moved to its end.
func withInnermost(order []int, axis int) []int {
	return append(slices.DeleteFunc(slices.Clone(order), func(a int) bool { return a == axis }), axis)
}
