package network

import (
	"cmp"
	"math"
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
)

const anyNumber = math.MaxInt

// These become jumps around their graphs.
var control = map[string]*operator{
	"If":   {flatten: (*flattener).branch},
	"Loop": {flatten: (*flattener).loop},
	"Scan": {flatten: (*flattener).scan},
}

// The instructions that only the flattener emits.
var (
	jump       = new(operator)
	jumpUnless = &operator{build: func(n node) value { return n.known(0) }}
	// move copies its inputs to its outputs, all at once.
	move = &operator{outputs: anyNumber, build: func(n node) value {
		for i := range min(len(n.args), len(n.results)) {
			n.results[i] = n.arg(i)
		}
		return nil
	}}
	// collect appends to a sequence that nothing else refers to.
	collect = &operator{build: func(n node) value { return n.giveItems(append(n.items(0), n.tensor(1))) }}
	// stack joins what a loop has collected. Its second input is the result of no iterations.
	stack = &operator{attributes: "axis reverse", build: func(n node) value {
		items := slices.Clone(n.items(0))
		if len(items) == 0 {
			return n.give(0, n.dtype(1), n.in(1))
		}
		if n.flag("reverse") {
			slices.Reverse(items)
		}
		return n.join(items, true)
	}}
)

func (in *instruction) graph(name string) *graph.Graph {
	if a := in.attributes[name]; a != nil {
		return a.Graph
	}
	return nil
}

// part emits a step of a node's work, with new outputs unless some are given.
func (f *flattener) part(of *instruction, op *operator, inputs []int, outputs ...int) *instruction {
	if outputs == nil {
		outputs = f.newSlots(1)
	}
	return f.emit(&instruction{Origin: of.Origin, operator: of.operator, op: op, inputs: inputs, outputs: outputs})
}

// apply is part for a standard operator, whose only attribute may be an axis.
func (f *flattener) apply(of *instruction, name string, axis []int, inputs ...int) int {
	in := f.part(of, operators[name], inputs)
	if axis != nil {
		in.attributes = map[string]*graph.Attribute{"axis": {Ints: axis}}
	}
	return in.outputs[0]
}

func (f *flattener) integer(x int) int {
	return f.store(&graph.Tensor{Array: program.Scalar(int64(x)).Array, DType: graph.Int64})
}

func (f *flattener) malformed(in *instruction, s *scope, fault string) {
	in.op, in.err = move, in.errorf("%s", fault)
	f.opaque(in, s)
}

func (f *flattener) branch(in *instruction, s *scope) {
	merged := f.newSlots(len(in.outputs))
	arm := func(name string) {
		if g := in.graph(name); g != nil {
			f.part(in, move, f.graph(g, s.inner(), nil), merged...)
		} else {
			f.part(in, move, nil, merged...).err = in.errorf("has no %s", name)
		}
	}
	test := f.part(in, jumpUnless, in.inputs)
	arm("then_branch")
	skip := f.part(in, jump, nil)
	test.target = len(f.instructions)
	arm("else_branch")
	skip.target = len(f.instructions)
	f.finish(in, merged)
}

// iteration is what Loop and Scan have in common.
type iteration struct {
	count   int   // may be absent
	initial []int // a condition, and then the other carried values
	// body emits one iteration. It returns the next carried values, and then those to collect.
	body      func(index int, carried []int) []int
	collected []graph.Declaration
	// axes and reversed say how to stack each of those.
	axes, reversed []int
}

func (f *flattener) iterate(in *instruction, it iteration) {
	outer, lists := f.within, make([]int, len(it.collected))
	f.within = cmp.Or(outer, in)
	for i := range lists {
		lists[i] = f.apply(in, "SequenceEmpty", nil)
	}
	state := f.newSlots(1 + len(it.initial))
	f.part(in, move, append([]int{f.integer(0)}, it.initial...), state...)

	top, index, again := len(f.instructions), state[0], state[1]
	if it.count != absent {
		again = f.apply(in, "And", nil, again, f.apply(in, "Less", nil, index, it.count))
	}
	test := f.part(in, jumpUnless, []int{again})
	results := it.body(index, state[1:])
	// The move may overwrite a result.
	collected := f.newSlots(len(lists))
	f.part(in, move, append([]int{f.apply(in, "Add", nil, index, f.integer(1))}, results...), slices.Concat(state, collected)...)
	for i, list := range lists {
		f.part(in, collect, []int{list, collected[i]}, list)
	}
	f.part(in, jump, nil).target = top
	test.target = len(f.instructions)
	for _, inner := range f.instructions[top:] {
		for _, s := range inner.inputs {
			if f.slots[s].first < top {
				f.slots[s].last = test.target - 1
			}
		}
	}

	for _, s := range slices.Concat(state, lists) {
		f.slots[s].carried = true
	}
	outputs := slices.Clone(state[2:])
	for i, list := range lists {
		stacked := f.part(in, stack, []int{list, f.store(noIterations(it.collected[i]))})
		stacked.attributes = map[string]*graph.Attribute{"axis": {Ints: nth(it.axes, i)}, "reverse": {Ints: nth(it.reversed, i)}}
		outputs = append(outputs, stacked.outputs[0])
	}
	f.within = outer
	f.finish(in, outputs)
}

// nth returns a list of one of the numbers, or of 0 if there are too few.
func nth(list []int, i int) []int { return append(slices.Clip(list[min(i, len(list)):]), 0)[:1] }

func noIterations(each graph.Declaration) *graph.Tensor {
	dims, dtype := []int{0}, cmp.Or(each.DType, graph.Float32)
	for _, d := range each.Dims {
		dims = append(dims, d.Size)
	}
	return &graph.Tensor{Array: vector.NewArray(dtype.Type(), dims), DType: dtype}
}

func (f *flattener) truth() int {
	return f.store(&graph.Tensor{Array: program.Scalar[float32](1).Array, DType: graph.Bool})
}

func (f *flattener) loop(in *instruction, s *scope) {
	body := in.graph("body")
	inputs := append(slices.Clone(in.inputs), absent, absent)[:max(len(in.inputs), 2)]
	if body == nil || len(body.Inputs) != len(inputs) || len(body.Outputs) < len(inputs)-1 {
		f.malformed(in, s, "has no body that fits its inputs")
		return
	}
	if inputs[1] == absent {
		inputs[1] = f.truth()
	}
	f.iterate(in, iteration{count: inputs[0], initial: inputs[1:], collected: body.Outputs[len(inputs)-1:], body: func(index int, carried []int) []int {
		return f.graph(body, s.inner(), append([]int{index}, carried...))
	}})
}

func (f *flattener) scan(in *instruction, s *scope) {
	list := func(name string) []int { return cmp.Or(in.attributes[name], new(graph.Attribute)).Ints }
	body, states := in.graph("body"), len(in.inputs)-nth(list("num_scan_inputs"), 0)[0]
	if f.opset < 9 {
		in.operator, in.op = "Scan of opset 8", nil
		f.opaque(in, s)
		return
	}
	if body == nil || states < 0 || states >= len(in.inputs) || len(body.Inputs) != len(in.inputs) || len(body.Outputs) < states {
		f.malformed(in, s, "has no body that fits its inputs")
		return
	}
	scanned, axes := in.inputs[states:], list("scan_input_axes")
	f.iterate(in, iteration{
		count:   f.apply(in, "Gather", nil, f.apply(in, "Shape", nil, scanned[0]), f.integer(nth(axes, 0)[0])),
		initial: append([]int{f.truth()}, in.inputs[:states]...), collected: body.Outputs[states:],
		axes: list("scan_output_axes"), reversed: list("scan_output_directions"),
		body: func(index int, carried []int) []int {
			inputs := slices.Clone(carried[1:])
			for i, x := range scanned {
				at := index
				if nth(list("scan_input_directions"), i)[0] != 0 {
					at = f.apply(in, "Sub", nil, f.integer(-1), index)
				}
				inputs = append(inputs, f.apply(in, "Gather", nth(axes, i), x, at))
			}
			return append([]int{f.truth()}, f.graph(body, s.inner(), inputs)...)
		},
	})
}
