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
	copies  map[int][]reordered // by the buffer that they are of
	layers  []*layer            // that have been counted

	chainable []chainable

	spareSteps slab[Step]
}

// placement is where a value is, and where it should be written to save copying it there.
type placement struct {
	view, place vector.View
	hasPlace    bool
	readBy      *convolution // directly or through mappings, so that a copy should be channels-last

	// The whole holds the value's elements; see [container]. A part of a concatenation starts at first along its axis.
	whole *Value
	first int
}

// reordered is a view, and a copy of it in another order.
type reordered struct{ view, copy vector.View }

func (b *Builder) plan(inputs []*Value, g *dag) *Program {
	p := &planner{Builder: b, program: &Program{set: b.set, threads: parallel.Limit(b.Threads)}}
	p.program.buffers = make([]buffer, 0, len(inputs)+len(g.outputs)+len(g.values)*3/2+1)
	p.program.Steps = make([]*Step, 0, len(g.values)*3/2)
	placements := make([]placement, len(g.values)+len(inputs))
	for i, v := range g.values {
		v.plan = &placements[i]
	}
	for i, v := range inputs {
		v.plan = &placements[len(g.values)+i]
		v.plan.view = p.external(v)
	}
	markParts(g)
	markReaders(g)
	outputs := make([]vector.View, len(g.outputs))
	for i, v := range g.outputs {
		p.blame(v)
		b.count(v.Bytes())
		if outputs[i] = p.external(v); v.op != nil && v.plan.whole == nil {
			v.plan.place, v.plan.hasPlace = outputs[i], true
		}
	}
	in := make([]vector.View, 0, 2)
	for _, v := range g.values {
		p.blame(v)
		in = in[:0]
		for _, input := range v.inputs {
			in = append(in, p.view(input))
		}
		v.plan.view = v.op.lower(p, v, in)
	}
	for i, v := range g.outputs {
		p.blame(v)
		p.copyAs(reorder, outputs[i], p.view(v))
	}
	if !b.NoRewrites {
		p.chainConvolutions()
	}
	p.program.arena = packArena(p.program.buffers)
	b.count(4, p.program.arena)
	p.program.OwnBytes = b.own
	return p.program
}

// blame makes v the origin of the next steps and errors.
func (p *planner) blame(v *Value) {
	if v.origin != nil {
		p.Origin = v.origin
	}
}

func (p *planner) view(v *Value) vector.View {
	if v.IsConstant() {
		return p.addBuffer(buffer{constant: v.Words, elements: v.Type}, v.Dims, rowMajor(v.Rank()))
	}
	return v.plan.view
}

var axes = vector.RowMajor(64)

// rowMajor is vector.RowMajor for an order that is only read.
func rowMajor(rank int) []int { return axes[:rank:rank] }

// buffer returns a pointer that holds until the next buffer is added.
func (p *planner) buffer(v vector.View) *buffer { return &p.program.buffers[v.Buffer] }

func (p *planner) addBuffer(b buffer, dims, order []int) vector.View {
	b.size, b.first = vector.Size(dims), unused
	p.program.buffers = append(p.program.buffers, b)
	return vector.Dense(len(p.program.buffers)-1, dims, order)
}

func (p *planner) external(v *Value) vector.View {
	return p.addBuffer(buffer{external: true, elements: v.Type}, v.Dims, rowMajor(v.Rank()))
}

func (p *planner) temporary(t vector.Type, dims, order []int) vector.View {
	return p.addBuffer(buffer{elements: t}, dims, order)
}

// place returns where v is wanted: in an output, in a container, or else in a
// buffer of its own. The first to ask for a new buffer chooses its order.
func (p *planner) place(v *Value, order []int) vector.View {
	at := v.plan
	if !at.hasPlace && at.whole != nil {
		at.place, at.hasPlace = at.whole.op.(container).placeOf(p, v, order)
	}
	if !at.hasPlace {
		if _, copies := v.op.(container); copies && at.readBy != nil {
			order = withInnermost(rowMajor(v.Rank()), at.readBy.channels)
		}
		at.place, at.hasPlace = p.temporary(v.Type, v.Dims, order), true
	}
	return at.place
}

// destination returns v's place if that suits its operation, and otherwise a buffer in the given order.
func (p *planner) destination(v *Value, order []int, suits func(vector.View) bool) vector.View {
	if place := p.place(v, order); suits(place) {
		return place
	}
	return p.temporary(v.Type, v.Dims, order)
}

// vectorDestination is for an operation whose vectors run along the innermost axis of the order.
func (p *planner) vectorDestination(v *Value, order []int) vector.View {
	adjacent := innermost(v.Dims, order)
	return p.destination(v, order, func(place vector.View) bool { return place.Adjacent() == adjacent })
}

// denseDestination is for an operation that can leave no gaps.
func (p *planner) denseDestination(v *Value, order []int) vector.View {
	return p.destination(v, order, func(place vector.View) bool { return place.IsDense(order) })
}

// reorder is the operator of the copies that only a change of layout needs.
const reorder = "(reorder)"

// dense returns a view of the same elements that has no gaps, and the given order.
func (p *planner) dense(v vector.View, order []int) vector.View {
	if v.IsDense(order) {
		return v
	}
	for _, r := range p.copies[v.Buffer] {
		if r.view.SameLayout(v) && r.copy.IsDense(order) {
			return r.copy
		}
	}
	t := p.buffer(v).elements
	copied := p.temporary(t, v.Dims, order)
	if source := p.buffer(v).constant; source != nil {
		p.Reserve(t.Bytes(), vector.Size(v.Dims))
		p.buffer(copied).constant = vector.NewArray(t, v.Dims).Words
		to, from := copied, v
		to.Buffer, from.Buffer = 0, 1
		p.runNow(p.copyLoop(t, to, from), p.buffer(copied).constant, source)
	} else {
		p.copyAs(reorder, copied, v)
	}
	p.remember(v, copied)
	return copied
}

// remember lets later steps use a copy too.
func (p *planner) remember(v, copied vector.View) {
	if p.copies == nil {
		p.copies = map[int][]reordered{}
	}
	p.copies[v.Buffer] = append(p.copies[v.Buffer], reordered{v, copied})
}

// runNow runs a loop on the given buffers.
func (p *planner) runNow(l vector.Loop, buffers ...[]float32) {
	w, now := folding.Get(), Program{Steps: []*Step{{loop: l}}, set: p.set, threads: p.program.threads}
	defer folding.Put(w)
	p.check(now.Run(p.ctx, w, nil, buffers, nil))
}

func (p *planner) rowMajor(v vector.View) vector.View { return p.dense(v, rowMajor(len(v.Dims))) }

func (p *planner) copy(dst, src vector.View) { p.copyAs(p.Origin.Operator, dst, src) }

func (p *planner) copyAs(operator string, dst, src vector.View) {
	if vector.Size(dst.Dims) > 0 && (dst.Buffer != src.Buffer || !dst.SameLayout(src)) {
		p.loop(p.copyLoop(p.buffer(src).elements, dst, src), dst, src).Operator = operator
	}
}

func (p *planner) copyLoop(t vector.Type, dst, src vector.View) vector.Loop {
	switch t {
	case vector.Float32:
		return vector.Copy(p.set, dst, src)
	case vector.Uint8:
		return vector.CopyBytes(dst, src)
	}
	return vector.Each[int64, int64](dst, src, src, nil)
}

// loop adds a step that runs a loop, which writes dst and reads the others.
func (p *planner) loop(l vector.Loop, dst vector.View, others ...vector.View) *Step {
	step := p.step(nil, dst, others...)
	step.loop = l
	return step
}

func (p *planner) step(run func(*Workspace) error, dst vector.View, others ...vector.View) *Step {
	p.touch(dst)
	bytes := p.buffer(dst).elements == vector.Uint8
	for _, v := range others {
		p.touch(v)
		bytes = bytes || p.buffer(v).elements == vector.Uint8
	}
	step := &p.spareSteps.take(1)[0]
	*step = Step{Origin: *p.Origin, Dims: dst.Dims, Int8: bytes, run: run}
	p.program.Steps = append(p.program.Steps, step)
	return step
}

// touch notes that the next step uses a view.
func (p *planner) touch(v vector.View) {
	b, now := p.buffer(v), len(p.program.Steps)
	if vector.Size(v.Dims) > 0 && (v.Offset < 0 || v.End() > b.size) { // the kernels check no bounds
		p.fail("%w: a view lies outside its buffer", ErrInternal)
	}
	if b.first == unused && b.constant == nil && !b.external {
		bytes := p.count(4, b.words()) // this names the operator, which the whole arena cannot
		p.Bytes -= bytes
	}
	b.first, b.last = min(b.first, now), now
}

// allowInPlace lets dst take over the memory of one of the first n inputs of its
// step, which reads each of their elements only before it writes that of dst.
func (p *planner) allowInPlace(dst vector.View, inputs []vector.View, n int) {
	b := p.buffer(dst)
	for _, in := range inputs[:n] {
		if b.size == vector.Size(dst.Dims) && p.buffer(in).size == b.size && p.buffer(in).elements == b.elements && in.SameLayout(dst) &&
			!slices.ContainsFunc(inputs[:n], func(other vector.View) bool { return other.Buffer == in.Buffer && !other.SameLayout(in) }) &&
			!slices.ContainsFunc(inputs[n:], func(other vector.View) bool { return other.Buffer == in.Buffer }) {
			b.mayReuse = append(b.mayReuse, in.Buffer)
		}
	}
}

// withInnermost returns an order with one axis moved to its end.
func withInnermost(order []int, axis int) []int {
	return append(slices.DeleteFunc(slices.Clone(order), func(a int) bool { return a == axis }), axis)
}
