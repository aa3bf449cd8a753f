package network

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
)

// segment is the plan for a stretch of the code: as far as sizes and jumps are known
// when a run gets to its start. It serves every run whose frame has its imports.
type segment struct {
	imports []imported
	exports []exported
	program *program.Program // nil for one instruction that is evaluated in each run
	outputs []vector.Array   // the program's, without Words
	end     int
	bytes   int // that it holds, with one run of it
}

// imported is what a segment assumes of a slot. It has Words if the plan depends on them.
type imported struct {
	vector.Array
	slot    int
	dtype   graph.DType
	isInput bool // of the program
}

// exported is what a segment leaves in a slot: a constant, an output of its program, or a sequence of those.
type exported struct {
	slot     int
	dtype    graph.DType
	constant value
	output   int
	items    []exported
}

func (s *segment) fits(f frame) bool {
	for i := range s.imports {
		want, got := &s.imports[i], f[s.imports[i].slot]
		if got.items != nil || got.dtype != want.dtype || got.Type != want.Type || !slices.Equal(got.Dims, want.Dims) ||
			want.Words != nil && !sameBits(got.Words, want.Words) {
			return false
		}
	}
	return true
}

func sameBits(a, b []float32) bool {
	return len(a) == 0 || &a[0] == &b[0] || slices.EqualFunc(a, b, func(x, y float32) bool { return math.Float32bits(x) == math.Float32bits(y) })
}

// tracer follows the code to plan a segment.
type tracer struct {
	walker
	segment
	network *Network
	frame   frame
	*slotValues
	imported map[value]int // the inputs of the program, with their places among the imports
}

// slotValues is what a tracer knows of each slot.
type slotValues struct {
	values  []tensor
	written []bool
}

// maxUnrolled is how many instructions a segment may repeat. Beyond that, the run takes the loop's jumps itself.
const maxUnrolled = 2000

// plan returns the segment that starts at an instruction, while the run holds so many bytes.
func (n *Network) plan(ctx context.Context, start int, f frame, held int) (*segment, error) {
	b, err := program.NewBuilder(ctx, n.options)
	if err != nil {
		return nil, err
	}
	b.Bytes = n.bytes + held
	t := &tracer{walker: walker{code: n.code, b: b}, network: n, frame: f, imported: map[value]int{}}
	t.slotValues, t.specialize = n.slotValues.Get(), t.elements
	defer n.slotValues.Put(t.slotValues)
	t.values, t.written = append(t.values[:0], make([]tensor, len(t.slots))...), append(t.written[:0], make([]bool, len(t.slots))...)
	defer clear(t.values)
	steps, err := t.follow(start)
	if errors.Is(err, errStartAgain) {
		return n.plan(ctx, start, f, held)
	} else if err != nil {
		return nil, err
	} else if steps == 0 && t.end < len(t.instructions) {
		return &segment{end: t.end + 1}, nil
	}
	var outputs []value
	for slot, written := range t.written {
		if written && t.slots[slot].isLive(t.end) {
			t.exports = append(t.exports, t.export(slot, t.values[slot], &outputs))
		}
	}
	if t.program, err = b.Compile(outputs...); err != nil {
		return nil, err
	}
	t.bytes = b.Bytes - n.bytes - held
	return new(t.segment), nil
}

// follow sets the segment's end, and returns how many instructions it has.
func (t *tracer) follow(start int) (steps int, err error) {
	var args []tensor
	for t.end = start; t.end < len(t.instructions); steps++ {
		in := t.instructions[t.end]
		switch {
		case in == nil:
			t.end, steps = t.end+1, steps-1
			continue
		case in.op == jump:
			back := in.target < t.end
			if t.end = in.target; back && steps > maxUnrolled {
				return steps, nil
			}
			continue
		}
		args = args[:0]
		for _, slot := range in.inputs {
			if !t.read(slot) {
				return steps, nil
			}
			args = append(args, t.values[slot])
		}
		results, err := t.apply(in, args)
		if _, ok := errors.AsType[*dataError](err); ok {
			return steps, nil
		} else if err != nil {
			return 0, err
		}
		if t.end++; in.op == jumpUnless {
			if holds, err := in.condition(results[0]); err != nil {
				return 0, err
			} else if !holds {
				t.end = in.target
			}
			continue
		}
		for i, slot := range in.outputs {
			t.values[slot], t.written[slot] = results[i], true
		}
	}
	return steps, nil
}

func (in *instruction) condition(t tensor) (bool, error) {
	if t.Size() != 1 {
		return false, in.errorf("has a condition of %d elements", t.Size())
	}
	return numbers[float64](t.Value)[0] != 0, nil
}

// read gives a slot its value. It refuses a sequence of an earlier segment, as each length would need a plan.
func (t *tracer) read(slot int) bool {
	if slot == absent || t.values[slot].exists() {
		return true
	} else if t.values[slot] = t.network.constants[slot]; t.values[slot].exists() {
		return true
	}
	e := t.frame[slot]
	if e.items != nil {
		return false
	}
	v, in := e.constant, imported{Array: vector.Array{Type: e.Type, Dims: slices.Clone(e.Dims)}, slot: slot, dtype: e.dtype}
	switch {
	case v != nil:
		in.Words = v.Words
	case t.givesSizes(slot) && e.Size() <= graph.MaxValues:
		v = in.assume(e)
	default:
		v, in.isInput = t.b.Input(in.Type, in.Dims), true
		t.imported[v] = len(t.imports)
	}
	t.values[slot], t.imports = tensor{Value: v, dtype: e.dtype}, append(t.imports, in)
	return true
}

func (t *tracer) givesSizes(slot int) bool {
	i := slices.Index(t.inputs, slot)
	return i >= 0 && t.network.givesSizes[i].Load()
}

// assume makes the segment depend on the elements of an import.
func (in *imported) assume(e entry) value {
	in.Words = vector.NewArray(in.Type, in.Dims).Words
	copy(in.Words, e.Words)
	return program.Constant(in.Array)
}

// These end an attempt to plan.
var (
	errNeedsInputs = errors.New("the plan depends on the elements of an input")
	errStartAgain  = errors.New("an input has turned out to give sizes")
)

// elements returns those of an import. If a value is computed from a few integers among
// the model's inputs, it has those count as constants, so that no segment need end for them.
func (t *tracer) elements(v value) value {
	sources, ok := v.Sources()
	for _, source := range sources {
		in := &t.imports[t.imported[source]]
		ok = ok && slices.Contains(t.inputs, in.slot) && in.Size() <= graph.MaxValues && (in.dtype.IsInteger() || in.dtype == graph.Bool)
	}
	i, isImport := t.imported[v]
	switch ok = ok && sources != nil; {
	case !ok && !isImport:
		return nil
	case t.frame[t.imports[t.imported[sources[0]]].slot].Words == nil:
		program.Abort(errNeedsInputs)
	case ok:
		for _, source := range sources {
			t.network.givesSizes[slices.Index(t.inputs, t.imports[t.imported[source]].slot)].Store(true)
		}
		program.Abort(errStartAgain)
	}
	t.b.Reserve(v.Bytes())
	return t.imports[i].assume(t.frame[t.imports[i].slot])
}

func (t *tracer) export(slot int, from tensor, outputs *[]value) exported {
	e := exported{slot: slot, dtype: from.dtype}
	switch {
	case from.items != nil:
		e.items = make([]exported, len(from.items))
		for i, item := range from.items {
			e.items[i] = t.export(slot, item, outputs)
		}
	case from.IsConstant():
		e.constant = from.Value
	default:
		e.output, *outputs = len(*outputs), append(*outputs, from.Value)
		t.outputs = append(t.outputs, vector.Array{Type: from.Type, Dims: from.Dims})
	}
	return e
}
