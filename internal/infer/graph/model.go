// Package graph decodes an ONNX model and infers the sizes in it, to list its
// convolutions or to run it.
//
// Exports rarely state the sizes inside a graph, so the package infers them from
// the inputs, and evaluates the small tensors that compute shapes. It never
// guesses: a size that it cannot derive stays unknown, and what depends on it is
// reported with the cause.
//
// The tests with the tag "integration" check the inference against PyTorch's own
// runs, the onnx package's inference, and ONNX's conformance cases.
package graph

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/convtune/convtune/profile"
)

// Model is a model's structure. Only [Model.ReadWeights] reads its large tensors.
type Model struct {
	Graph     *Graph
	Opset     int // of the standard operators
	Metadata  map[string]string
	functions map[functionID]*function
	tensors   []*storedTensor
}

// Detect reports whether a file that begins with start is a model. A model
// begins with its IR version, whose tag is a byte that begins no text.
func Detect(start []byte) bool { return len(start) > 1 && start[0] == 0x08 }

// Read decodes the model in r, which is a buffer over source. If source can
// seek, the weights are not even read.
func Read(r *bufio.Reader, source io.Reader) (*Model, error) {
	return read(&decoder{in: r, source: source, maxNumbers: MaxValues})
}

// Open is [Read] for a model whose weights will be read too.
func Open(file *io.SectionReader) (*Model, error) {
	return read(&decoder{in: bufio.NewReader(file), source: file, maxNumbers: math.MaxInt})
}

func read(d *decoder) (*Model, error) {
	m := d.model()
	if m.Graph == nil {
		d.fail(errors.New("it has no graph"))
	} else if d.err == nil && m.stepsLeft(m.Graph, 1, maxSteps) < 0 {
		d.fail(errTooManySteps)
	}
	if d.err != nil {
		return nil, fmt.Errorf("cannot read the ONNX model: %w", d.err)
	}
	m.Graph.sort()
	for _, f := range m.functions {
		f.sort()
		sortGraphs(f.defaults)
	}
	return m, nil
}

// stepsLeft subtracts the steps of evaluating a graph, with every branch taken and
// its functions expanded. It stops once the result is negative.
func (m *Model) stepsLeft(g *Graph, depth, left int) int {
	left -= len(g.Constants) + len(g.Outputs)
	for _, n := range g.Nodes {
		if left -= n.ownSteps(); left < 0 {
			break
		}
		for body := range n.Graphs() {
			left = m.stepsLeft(body, depth, left)
		}
		if f := m.functions[n.functionID()]; f != nil && depth < maxDepth {
			left = m.stepsLeft(&f.Graph, depth+1, left-len(f.Inputs)-len(f.defaults))
		}
	}
	return left
}

// Listing is what a model's graph holds at one size of input.
type Listing struct {
	Layers     []profile.Layer // one for each distinct shape, in the graph's order
	DTypes     map[string]int  // how many convolutions in Layers compute in each dtype, such as float16 or int8
	Volumetric int             // 3-D convolutions, which Layers leaves out
	Unresolved []Unresolved
	Warnings   []string
}

// Unresolved names the convolutions whose sizes are unknown for one cause.
type Unresolved struct {
	Cause  string
	Layers []string
}

// List infers the model's convolutions. Inputs gives sizes by name, where ""
// stands for the only input. Batch fills an open batch size; 0 means that it was
// not asked for, and fills it with 1. An open size that is no batch leaves its layers unresolved.
func (m *Model) List(inputs map[string][]int, batch int) (Listing, error) {
	r := request{inputs, batch}
	e, err := m.infer(r, nil, 1, nil)
	if err != nil {
		return Listing{}, err
	}
	if wrong := e.checkBatches(r); len(wrong) > 0 {
		e, err = m.infer(r, wrong, 0, nil)
	}
	return e.Listing, err
}

// request is the arguments of [Model.List].
type request struct {
	sizes map[string][]int
	batch int
}

// infer evaluates the model once, with the sizes of some batch axes multiplied.
func (m *Model) infer(r request, axes []batchAxis, factor int, p *probe) (*evaluator, error) {
	e, top := newEvaluator(m)
	e.probe = p
	for _, axis := range axes {
		e.factors[axis] = factor
	}
	if err := e.bindInputs(top, r.sizes, r.batch); err != nil {
		return e, err
	}
	e.run(m.Graph, top)
	return e, e.checkSteps()
}
