package network

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
)

// code is a model as one list of instructions: functions are expanded, branches and
// loops are jumps, and names are the numbers of slots.
type code struct {
	instructions    []*instruction // nil for one that has been folded
	slots           []slot
	inputs, outputs []int
	opset           int
}

// absent is the slot of an optional input or output that is left out.
const absent = 0

type slot struct {
	stored *graph.Tensor
	// It is first written, and last read, by these instructions. A slot that a loop
	// reads counts as read at the loop's end. Either is -1 if there is none.
	first, last int
	rewritten   bool // it is written by several instructions, or read by the caller
	carried     bool // from one iteration of a loop to the next
}

// isLive reports whether a run that goes on at an instruction may need what the slot holds.
func (s *slot) isLive(pc int) bool { return s.first < pc && pc <= s.last }

// instruction is one use of an operator.
type instruction struct {
	program.Origin
	operator        string    // with its domain
	op              *operator // nil if it is unknown
	attributes      map[string]*graph.Attribute
	inputs, outputs []int
	target          int   // of a jump
	err             error // if the file makes no sense here

	// These are for listings.
	stated []graph.Declaration // of the outputs
	within *instruction        // the outermost loop, or unknown operator, in whose graph it is
}

// flattener builds code.
type flattener struct {
	*code
	model  *graph.Model
	within *instruction
	depth  int
}

// scope holds the names of one graph. A branch also sees those around it.
type scope struct {
	slots      map[string]int
	outer      *scope
	prefix     string                      // of nodes' names: the calls that led here
	attributes map[string]*graph.Attribute // of the enclosing function
}

func (s *scope) inner() *scope { return &scope{map[string]int{}, s, s.prefix, s.attributes} }

func flatten(m *graph.Model) *code {
	f := flattener{code: &code{opset: m.Opset}, model: m}
	f.newSlots(1)
	f.inputs = f.newSlots(len(m.Graph.Inputs))
	results := f.graph(m.Graph, &scope{slots: map[string]int{}}, f.inputs)
	f.outputs = f.newSlots(len(results))
	f.emit(&instruction{op: move, inputs: results, outputs: f.outputs})
	for _, out := range f.outputs {
		f.slots[out].last, f.slots[out].rewritten = math.MaxInt, true
	}
	return f.code
}

func (f *flattener) newSlots(n int) []int {
	slots := make([]int, n)
	for i := range slots {
		slots[i], f.slots = len(f.slots), append(f.slots, slot{first: -1, last: -1})
	}
	return slots
}

func (f *flattener) store(t *graph.Tensor) int {
	s := f.newSlots(1)[0]
	f.slots[s].stored = t
	return s
}

func (f *flattener) emit(in *instruction) *instruction {
	pc := len(f.instructions)
	for _, s := range in.inputs {
		f.slots[s].last = pc
	}
	for _, s := range in.outputs {
		if f.slots[s].rewritten = f.slots[s].first >= 0; !f.slots[s].rewritten {
			f.slots[s].first = pc
		}
	}
	in.within, f.instructions = f.within, append(f.instructions, in)
	return in
}

// graph emits a graph with the given inputs, and returns its outputs.
func (f *flattener) graph(g *graph.Graph, s *scope, inputs []int) (outputs []int) {
	for i, in := range g.Inputs {
		if s.slots[in.Name] = absent; i < len(inputs) {
			s.slots[in.Name] = inputs[i]
		}
	}
	for _, name := range slices.Sorted(maps.Keys(g.Constants)) {
		s.slots[name] = f.store(g.Constants[name])
	}
	for _, n := range g.Nodes {
		f.node(g, n, s)
	}
	for _, out := range g.Outputs {
		outputs = append(outputs, f.lookup(s, out.Name))
	}
	return outputs
}

func (f *flattener) lookup(s *scope, name string) int {
	for ; s != nil; s = s.outer {
		if slot, ok := s.slots[name]; ok {
			return slot
		}
	}
	err := errors.New("the value " + graph.Quote(name) + " is used before any node makes it")
	return f.emit(&instruction{op: move, outputs: f.newSlots(1), err: err}).outputs[0]
}

func (f *flattener) node(g *graph.Graph, n *graph.Node, s *scope) {
	in := &instruction{
		Origin:   program.Origin{Name: s.prefix + cmp.Or(n.Name, n.Op), Operator: n.Op},
		operator: n.Operator(), op: operators[n.Operator()], attributes: s.resolve(n.Attributes),
		inputs: make([]int, len(n.Inputs)), outputs: f.newSlots(len(n.Outputs)),
	}
	for i, name := range n.Inputs {
		if name != "" {
			in.inputs[i] = f.lookup(s, name)
		}
	}
	for i, name := range n.Outputs {
		if stated, ok := g.Declared[name]; ok {
			in.stated = append(append(in.stated, make([]graph.Declaration, i-len(in.stated))...), stated)
		}
	}
	f.depth++
	switch body := f.model.Function(n); {
	case f.depth > graph.MaxDepth:
		in.op, in.err = move, in.errorf("nests more than %d deep", graph.MaxDepth)
		f.emit(in)
	case body != nil:
		f.call(in, body)
	case in.op != nil && in.op.flatten != nil:
		in.op.flatten(f, in, s)
	default:
		f.opaque(in, s)
	}
	f.depth--
	for i, name := range n.Outputs {
		s.slots[name] = in.outputs[i]
	}
}

// resolve replaces references to the attributes of the enclosing function.
func (s *scope) resolve(attributes map[string]*graph.Attribute) map[string]*graph.Attribute {
	resolved := maps.Clone(attributes)
	for name, a := range attributes {
		if a.Reference == "" {
			continue
		}
		if resolved[name] = s.attributes[a.Reference]; resolved[name] == nil {
			delete(resolved, name)
		}
	}
	return resolved
}

// call expands one of the model's own functions.
func (f *flattener) call(in *instruction, body *graph.Function) {
	s := &scope{slots: map[string]int{}, prefix: fmt.Sprintf("%.200s/", in.Name), attributes: map[string]*graph.Attribute{}}
	maps.Copy(s.attributes, body.Defaults)
	maps.Copy(s.attributes, in.attributes)
	f.finish(in, f.graph(&body.Graph, s, in.inputs))
}

// finish turns a node whose work has been emitted into the move of its results.
func (f *flattener) finish(in *instruction, results []int) {
	in.op, in.attributes, in.inputs = move, nil, results
	f.emit(in)
}

// opaque emits a node after any graphs that it has, so that a listing can name their layers.
func (f *flattener) opaque(in *instruction, s *scope) {
	for body := range (&graph.Node{Attributes: in.attributes}).Graphs() {
		outer := f.within
		f.within = cmp.Or(outer, in)
		f.graph(body, s.inner(), nil)
		f.within = outer
	}
	f.emit(in)
}

func (in *instruction) named() *program.Origin {
	return &program.Origin{Name: in.Name, Operator: in.operator}
}

func (in *instruction) errorf(format string, args ...any) error {
	return fmt.Errorf("%v %w", in.named(), fmt.Errorf(format, args...))
}
