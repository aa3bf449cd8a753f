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
	"os"

	"github.com/convtune/convtune/profile"
)

// Model is a model's structure. Only [Model.ReadWeights] reads its large tensors.
type Model struct {
	Graph     *Graph
	Opset     int // of the standard operators
	functions map[functionID]*function
	tensors   []storedTensor
}

// Detect reports whether a file that begins with start is a model. A model
// begins with its IR version, whose tag is a byte that begins no text.
func Detect(start []byte) bool { return len(start) > 1 && start[0] == 0x08 }

// Read decodes the model in r, which is a buffer over source. If source can
// seek, the weights are not even read. If not, the rest goes through a temporary file.
func Read(r *bufio.Reader, source io.Reader) (*Model, error) {
	if file, ok := source.(io.ReadSeeker); ok {
		if start, err := file.Seek(-int64(r.Buffered()), io.SeekCurrent); err == nil {
			return readTwice(file, file, start)
		}
	}
	file, err := os.CreateTemp("", "convtune-*.onnx")
	if err != nil { // the limits still hold, but are found later
		return read(&decoder{in: r, source: source, maxNumbers: MaxValues})
	}
	if os.Remove(file.Name()) != nil { // Windows removes no open file
		defer os.Remove(file.Name())
	}
	defer file.Close()
	return readTwice(spool{r, file}, file, 0)
}

// readTwice checks the limits on first, and then decodes the same model from second, at start.
func readTwice(first io.Reader, second io.ReadSeeker, start int64) (*Model, error) {
	if err := checkLimits(first); err != nil {
		return nil, err
	}
	if _, err := second.Seek(start, io.SeekStart); err != nil {
		return nil, err
	}
	return read(&decoder{in: bufio.NewReader(second), source: second, maxNumbers: MaxValues})
}

// Open is [Read] for a model whose weights will be read too.
func Open(file *io.SectionReader) (*Model, error) {
	return read(&decoder{in: bufio.NewReader(file), source: file, maxNumbers: math.MaxInt})
}

func read(d *decoder) (*Model, error) {
	m := d.model()
	if m.Graph == nil {
		d.fail(errors.New("it has no graph"))
	}
	if d.err != nil {
		return nil, fmt.Errorf("cannot read the ONNX model: %w", d.err)
	}
	return m, nil
}

// Listing is what a model's graph holds at one size of input.
type Listing struct {
	Layers     []profile.Layer // one for each distinct shape, in the graph's order
	DTypes     map[string]int  // how many convolutions in Layers compute in each dtype, such as float16 or int8
	Volumetric int             // 3-D convolutions, which Layers leaves out
	Hidden     []Hidden
	Warnings   []string
}

// Hidden names the convolutions whose sizes are unknown for one cause.
type Hidden struct {
	Cause  string
	Layers []string
}

// List infers the model's convolutions. Inputs gives sizes by name, where ""
// stands for the only input. Batch fills an open batch size; 0 means that it was
// not asked for, and fills it with 1. An open size that is no batch hides its layers.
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
