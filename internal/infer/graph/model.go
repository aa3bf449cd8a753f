// Package graph decodes an ONNX file. It knows no operator.
package graph

import (
	"bufio"
	"errors"
	"fmt"
	"io"
)

const (
	MaxSteps = 2_000_000
	MaxDepth = 64 // of functions within each other
)

var errTooManySteps = fmt.Errorf("the model has more than %d nodes and connections, with its functions expanded", MaxSteps)

// Model is a model's structure. Only [Model.ReadWeights] reads its large tensors.
type Model struct {
	Graph     *Graph
	Opset     int // of the standard operators
	Metadata  map[string]string
	functions map[functionID]*Function
	tensors   []*storedTensor
}

// Detect reports whether a file that begins with start is a model. A model
// begins with its IR version, whose tag is a byte that begins no text.
func Detect(start []byte) bool { return len(start) > 1 && start[0] == 0x08 }

// Read decodes the model in r, which is a buffer over source. If source can
// seek, the weights are not even read.
func Read(r *bufio.Reader, source io.Reader) (*Model, error) {
	return read(&decoder{in: r, source: source})
}

func read(d *decoder) (*Model, error) {
	m := d.model()
	if m.Graph == nil {
		d.fail(errors.New("it has no graph"))
	} else if d.err == nil && m.stepsLeft(m.Graph, 1, MaxSteps) < 0 {
		d.fail(errTooManySteps)
	}
	if d.err != nil {
		return nil, fmt.Errorf("cannot read the ONNX model: %w", d.err)
	}
	m.Graph.sort()
	for _, f := range m.functions {
		f.sort()
		sortGraphs(f.Defaults)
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
		if f := m.functions[n.functionID()]; f != nil && depth < MaxDepth {
			left = m.stepsLeft(&f.Graph, depth+1, left-len(f.Inputs)-len(f.Defaults))
		}
	}
	return left
}
