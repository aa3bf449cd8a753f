package network

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/memory"
	"github.com/convtune/convtune/internal/infer/program"
)

// frame is what a run holds between its segments, by slot.
type frame map[int]entry

// entry is a tensor with its elements, which never change, or else a sequence of constants.
type entry struct {
	vector.Array
	dtype    graph.DType
	items    []tensor
	constant value // if the tensor depends only on sizes
	owned    bool  // by the run alone, so the caller can have it
}

// overhead is about what a tensor takes beside its elements.
const overhead = 256

func (f frame) bytes() (total int) {
	for _, e := range f {
		total += 4 * len(e.Words)
		for _, item := range e.items {
			total += item.Bytes() + overhead
		}
	}
	return total
}

// Trace is what one run did. Which steps it takes can depend on its inputs.
type Trace struct {
	Steps      []*program.Step
	Times      []time.Duration // of each step
	Planning   time.Duration
	ArenaBytes int // the most that the intermediate tensors took
}

// runner is the state of one run, which later runs use again.
type runner struct {
	program.Workspace
	frame           frame
	inputs, outputs [][]float32 // of a program
	converted       [][]float32 // the model's inputs, where they are not held as they are given
	held            int         // at least the frame's bytes
	trace           *Trace

	lent  *program.Workspace // these two are the caller's memory, if it gives that
	given []Tensor
}

// Run sets the outputs to new tensors. Both lists are in the model's order. The trace may be nil.
func (n *Network) Run(ctx context.Context, outputs, inputs []Tensor, trace *Trace) error {
	return n.RunIn(ctx, nil, outputs, inputs, trace)
}

// RunIn is Run in the caller's memory, if it gives a workspace. Networks that take turns may share
// that. A float32 output may then be written into the elements that it has, if they are as many.
func (n *Network) RunIn(ctx context.Context, w *program.Workspace, outputs, inputs []Tensor, trace *Trace) error {
	r := n.runners.Get()
	defer n.runners.Put(r)
	if r.frame == nil {
		r.frame, r.converted = frame{}, make([][]float32, len(n.Inputs))
	}
	if r.trace = trace; trace != nil {
		*trace = Trace{}
	}
	if w != nil {
		r.lent, r.given = w, append(r.given, outputs...)
	}
	err := n.run(ctx, r, outputs, inputs)
	clear(r.frame)
	clear(r.given)
	r.trace, r.lent, r.given = nil, nil, r.given[:0]
	if err == nil || slices.ContainsFunc([]error{ErrUnsupported, ErrMemory, program.ErrInternal, ctx.Err()}, func(kind error) bool { return errors.Is(err, kind) }) {
		return err
	}
	return WrongInput(err)
}

func (n *Network) run(ctx context.Context, r *runner, outputs, inputs []Tensor) (err error) {
	for i, in := range n.Inputs {
		a, err := inputs[i].array(in, &r.converted[i])
		if err != nil {
			return err
		}
		r.frame[n.code.inputs[i]] = entry{Array: a, dtype: in.DType}
	}
	r.held = r.frame.bytes()
	for pc := 0; pc < len(n.code.instructions); {
		if err := ctx.Err(); err != nil {
			return err
		}
		s, err := n.segment(ctx, r, pc)
		if err != nil {
			return err
		}
		if pc = s.end; s.program == nil {
			err = n.evaluate(ctx, r, pc-1)
		} else {
			err = n.execute(ctx, r, s)
		}
		if err != nil {
			return err
		}
		for slot := range r.frame {
			if !n.code.slots[slot].isLive(pc) {
				delete(r.frame, slot)
			}
		}
	}
	for i, slot := range n.code.outputs {
		if outputs[i], err = r.frame[slot].output(n.Outputs[i].Name); err != nil {
			return err
		}
	}
	return nil
}

// The plans that are kept for each start of a segment.
const (
	maxPlans     = 8
	maxPlanBytes = 64 << 20 // of what they do not share, beside the latest
)

// segment returns the plan that goes on from an instruction. Runs do not wait for each other's planning.
func (n *Network) segment(ctx context.Context, r *runner, pc int) (*segment, error) {
	if s := n.recall(pc, r.frame); s != nil {
		return s, nil
	}
	start := time.Now()
	r.held = r.frame.bytes()
	s, err := n.plan(ctx, pc, r.frame, r.held)
	if err != nil {
		return nil, err
	}
	if r.trace != nil {
		r.trace.Planning += time.Since(start)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	plans, kept, room := slices.Insert(n.plans[pc], 0, s), 1, min(maxPlanBytes, n.options.MaxBytes-n.bytes-s.bytes)
	for ; kept < min(len(plans), maxPlans) && plans[kept].program != nil; kept++ {
		if room -= plans[kept].program.OwnBytes; room < 0 {
			break
		}
	}
	n.plans[pc] = slices.Delete(plans, kept, len(plans))
	return s, nil
}

// recall also makes the plan the last used.
func (n *Network) recall(pc int, f frame) *segment {
	n.mu.Lock()
	defer n.mu.Unlock()
	plans := n.plans[pc]
	for i, s := range plans {
		if s.fits(f) {
			copy(plans[1:], plans[:i])
			plans[0] = s
			return s
		}
	}
	return nil
}

// makeRoom fails unless the run can take so many more bytes.
func (n *Network) makeRoom(r *runner, bytes int) error {
	if n.bytes+r.held+bytes > n.options.MaxBytes {
		if r.held = r.frame.bytes(); n.bytes+r.held+bytes > n.options.MaxBytes {
			return memory.Exceeded("the tensors", n.options.MaxBytes)
		}
	}
	return nil
}

func (n *Network) execute(ctx context.Context, r *runner, s *segment) (err error) {
	defer func() {
		r.inputs, r.outputs = slices.Delete(r.inputs, 0, len(r.inputs)), slices.Delete(r.outputs, 0, len(r.outputs))
	}()
	if err := n.makeRoom(r, s.bytes); err != nil {
		return err
	}
	for i := range s.imports {
		if in := &s.imports[i]; in.isInput {
			r.inputs = append(r.inputs, r.frame[in.slot].Words)
		}
	}
	r.outputs = slices.Grow(r.outputs, len(s.outputs))[:len(s.outputs)]
	for i, t := range r.given {
		for _, e := range s.exports {
			if e.slot == n.code.outputs[i] && e.constant == nil && e.items == nil && 4*len(t.Float32) == s.outputs[e.output].Bytes() {
				r.outputs[e.output] = t.Float32
			}
		}
	}
	for i, out := range s.outputs {
		if r.held += out.Bytes() + overhead; r.outputs[i] == nil {
			if r.outputs[i], err = memory.Words(out.Type.Words(out.Size())); err != nil {
				return err
			}
		}
	}
	var times []time.Duration
	if t := r.trace; t != nil {
		t.Steps, t.Times = append(t.Steps, s.program.Steps...), append(t.Times, make([]time.Duration, len(s.program.Steps))...)
		times, t.ArenaBytes = t.Times[len(t.Times)-len(s.program.Steps):], max(t.ArenaBytes, s.program.ArenaBytes())
	}
	if err := s.program.Run(ctx, cmp.Or(r.lent, &r.Workspace), r.outputs, r.inputs, times); err != nil {
		return err
	}
	for i := range s.exports {
		e := r.exported(s, &s.exports[i])
		if n.code.slots[s.exports[i].slot].carried { // or each iteration would need a plan
			e.constant = nil
		}
		r.frame[s.exports[i].slot] = e
	}
	return nil
}

func (r *runner) exported(s *segment, from *exported) entry {
	e := entry{dtype: from.dtype, constant: from.constant}
	switch {
	case from.items != nil:
		e.items = make([]tensor, len(from.items))
		for i := range e.items {
			e.items[i] = r.exported(s, &from.items[i]).tensor()
		}
	case from.constant != nil:
		e.Array = from.constant.Array
	default:
		e.Array, e.owned = s.outputs[from.output], true
		e.Words = r.outputs[from.output]
	}
	return e
}

func (e entry) tensor() tensor {
	if e.items != nil {
		return tensor{dtype: e.dtype, items: e.items}
	}
	return tensor{Value: program.Constant(e.Array), dtype: e.dtype}
}

// evaluate runs one instruction as if its inputs were constants.
func (n *Network) evaluate(ctx context.Context, r *runner, pc int) error {
	start, in, o := time.Now(), n.code.instructions[pc], n.options
	o.Folding = program.FoldAll
	b, err := program.NewBuilder(ctx, o)
	if err != nil {
		return err
	}
	args := make([]tensor, len(in.inputs))
	for i, slot := range in.inputs {
		if args[i] = n.constants[slot]; slot != absent && !args[i].exists() {
			args[i] = r.frame[slot].tensor()
		}
	}
	if r.held > n.options.MaxBytes/2 { // then it matters that it counts what has been let go
		r.held = r.frame.bytes()
	}
	b.Bytes = n.bytes + r.held
	results, err := (&walker{code: n.code, b: b}).apply(in, args)
	if err != nil {
		return err
	}
	r.held = b.Bytes - n.bytes + overhead
	step := &program.Step{Origin: in.Origin}
	for i, t := range slices.Backward(results) {
		e := entry{dtype: t.dtype, items: t.items}
		if t.Value != nil {
			e.Array, step.Dims = t.Array, t.Dims
		}
		r.frame[in.outputs[i]] = e
	}
	if t := r.trace; t != nil {
		t.Steps, t.Times = append(t.Steps, step), append(t.Times, time.Since(start))
	}
	return nil
}
