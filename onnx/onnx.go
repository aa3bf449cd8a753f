// Package onnx runs vision and audio networks from ONNX files, without cgo.
//
//	m, err := onnx.Load("model.onnx", convtune.WithThreads(2))
//	out, err := m.Run(map[string]onnx.Tensor{"x": {Shape: []int{1, 3, 224, 224}, Float32: pixels}})
//	scores := out["y"].Float32
//
// Each convolution gets its backend as in [convtune.NewConv], for the layout NHWC.
package onnx

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/convtune/convtune"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/network"
)

// An error wraps one of these if it is of that kind. A damaged file is of none.
var (
	// ErrInput is for inputs that the model cannot take. Other inputs may still run.
	ErrInput = network.ErrInput
	// ErrUnsupported is for a model that uses what this package lacks.
	ErrUnsupported = network.ErrUnsupported
	// ErrMemory is for a model or a run that would pass [convtune.WithMaxMemory], or
	// need more memory than the process can get.
	ErrMemory = network.ErrMemory
)

// Model is a network that is ready to run. Goroutines may share it, and it needs no closing.
type Model struct{ network *network.Network }

// Tensor is an input or an output, with the axes that the model's file gives it. The
// field of its dtype holds its elements, in row-major order.
type Tensor struct {
	Shape   []int
	Float32 []float32 // for float16 and float64 too, which are computed in float32
	Int64   []int64   // for every integer dtype but uint8
	Bool    []bool
	Uint8   []uint8
}

// Info is what a model's file says of an input or an output.
type Info struct {
	Name  string
	Shape []int  // has -1 for a size that is left open, and is nil for a scalar or an unstated shape
	DType string // such as float32, float16, uint8, int64 or bool, if the file states it
}

// Load reads a model, and any weights that it keeps in other files of its folder.
// If the model uses what is not supported, the error names all of that.
//
// The options are those that set the threads or the memory limit, or say who picks the backends.
func Load(path string, options ...convtune.Option) (*Model, error) {
	return open(options, func(s resolve.ConvOptions) (*network.Network, error) { return network.Load(path, s) })
}

// Parse is [Load] for a model in memory, which must hold all its weights. It does not keep the slice.
func Parse(file []byte, options ...convtune.Option) (*Model, error) {
	return open(options, func(s resolve.ConvOptions) (*network.Network, error) {
		return network.Read(io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file))), "", s)
	})
}

func open(options []convtune.Option, read func(resolve.ConvOptions) (*network.Network, error)) (*Model, error) {
	settings, err := resolve.Apply(options)
	var m Model
	if err == nil {
		m.network, err = read(settings)
	}
	if err != nil {
		return nil, fmt.Errorf("onnx: %w", err)
	}
	return &m, nil
}

// Inputs describes what [Model.Run] needs.
func (m *Model) Inputs() []Info { return describe(m.network.Inputs) }

// Outputs describes what [Model.Run] returns.
func (m *Model) Outputs() []Info { return describe(m.network.Outputs) }

// Metadata returns the model's metadata_props, where exporters keep such things as class labels.
func (m *Model) Metadata() map[string]string { return maps.Clone(m.network.Metadata) }

func describe(declarations []graph.Declaration) (all []Info) {
	for _, d := range declarations {
		all = append(all, Info{d.Name, network.Sizes(d), d.DType.String()})
	}
	return all
}

// Run computes the outputs from the inputs, both by name. It neither changes nor
// keeps the inputs, and the outputs are the caller's.
//
// The first run at each size plans for that size. Later ones allocate little but their outputs.
func (m *Model) Run(inputs map[string]Tensor) (map[string]Tensor, error) {
	return m.RunContext(context.Background(), inputs)
}

// RunContext is [Model.Run] that stops soon after ctx ends, with an error that wraps ctx.Err().
func (m *Model) RunContext(ctx context.Context, inputs map[string]Tensor) (map[string]Tensor, error) {
	outputs, err := m.run(ctx, inputs)
	if err != nil {
		return nil, fmt.Errorf("onnx: %w", err)
	}
	return outputs, nil
}

func (m *Model) run(ctx context.Context, inputs map[string]Tensor) (map[string]Tensor, error) {
	if err := m.checkNames(inputs); err != nil {
		return nil, network.WrongInput(err)
	}
	n := m.network
	tensors := make([]network.Tensor, 0, 16) // usually on the stack
	for _, in := range n.Inputs {
		tensors = append(tensors, network.Tensor(inputs[in.Name]))
	}
	for range n.Outputs {
		tensors = append(tensors, network.Tensor{})
	}
	in, out := tensors[:len(n.Inputs)], tensors[len(n.Inputs):]
	if err := n.Run(ctx, out, in, nil); err != nil {
		return nil, err
	}
	outputs := make(map[string]Tensor, len(out))
	for i, t := range out {
		outputs[n.Outputs[i].Name] = Tensor(t)
	}
	return outputs, nil
}

func (m *Model) checkNames(inputs map[string]Tensor) error {
	for _, in := range m.network.Inputs {
		if _, ok := inputs[in.Name]; !ok {
			return fmt.Errorf("input %s is missing, and must be %s; got only %.100q", graph.Quote(in.Name), network.Describe(in), slices.Sorted(maps.Keys(inputs)))
		}
	}
	for name := range inputs {
		if !slices.ContainsFunc(m.network.Inputs, func(in graph.Declaration) bool { return in.Name == name }) {
			return fmt.Errorf("the model has no input %s; it takes %v", graph.Quote(name), m.Inputs())
		}
	}
	return nil
}
