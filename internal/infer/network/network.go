// Package network runs ONNX models. It checks that a model is supported, translates
// its operators into a program for each size of input, and keeps those programs.
package network

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
	"github.com/convtune/convtune/kernels"
)

const (
	// MaxBytes is the default limit on a network's memory.
	MaxBytes = 4 << 30
	// maxPlans bounds memory, since each plan has its own packed weights.
	maxPlans = 8
)

// Network is a model that is ready to run. Goroutines may share it.
type Network struct {
	Inputs, Outputs []graph.Declaration
	Metadata        map[string]string

	model   *graph.Model // nil once no other plan can be needed
	options program.Options

	mu    sync.Mutex
	plans []*Plan // the last used is first
}

// Load reads the model in a file, and any weights that it keeps beside that.
func Load(path string, settings resolve.ConvOptions) (*Network, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a plain file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	n, err := Read(io.NewSectionReader(file, 0, info.Size()), filepath.Dir(path), settings)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return n, nil
}

// Read reads a model whose external weights are in the folder, or that has none if
// that is "". If the model fixes the sizes of its inputs, Read plans for them.
func Read(file *io.SectionReader, folder string, settings resolve.ConvOptions) (*Network, error) {
	o := program.Options{ConvOptions: settings}
	if o.Fused != (kernels.Options{}) {
		return nil, errors.New("a network takes no activation or channels as an option: its file gives those")
	}
	m, err := graph.Open(file)
	if err != nil {
		return nil, err
	}
	if err := check(m); err != nil {
		return nil, err
	}
	if err := m.ReadWeights(file, folder, MaxBytes); err != nil {
		return nil, err
	}
	o.MaxBytes = MaxBytes
	n := &Network{Inputs: m.Graph.Inputs, Outputs: m.Graph.Outputs, Metadata: m.Metadata, model: m, options: o}
	if err := n.planFixedSizes(); err != nil {
		return nil, err
	}
	return n, nil
}

func (n *Network) planFixedSizes() error {
	inputs := make([]Tensor, len(n.Inputs))
	for i, in := range n.Inputs {
		if inputs[i].Shape = Sizes(in); !in.HasShape || slices.Contains(inputs[i].Shape, Open) {
			return nil
		}
	}
	p := newPlan(inputs)
	p.once.Do(func() { p.err = p.build(n.model, n.options) })
	if p.needs(inputs) != nil { // it can only be planned in a run
		return nil
	}
	n.plans, n.model = []*Plan{p}, nil
	return p.err
}

// Plan checks the inputs, which are in the model's order, and returns the plan that runs them.
func (n *Network) Plan(inputs []Tensor) (*Plan, error) {
	for i, in := range n.Inputs {
		if err := inputs[i].check(in); err != nil {
			return nil, err
		}
	}
	p := n.lookup(inputs)
	p.once.Do(func() { p.err = p.buildFor(n.model, n.options, inputs) })
	if n.keep(p); !p.hasShapeInputs(inputs) { // another goroutine has just planned for its own
		return n.Plan(inputs)
	}
	return p, p.err
}

// lookup returns the plan for the inputs, which may have yet to be built. Other sizes don't wait for that.
func (n *Network) lookup(inputs []Tensor) *Plan {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, p := range n.plans {
		if p.hasSizes(inputs) && (!p.ready || p.hasShapeInputs(inputs)) {
			return p
		}
	}
	p := newPlan(inputs)
	n.plans = append(n.plans, p)
	return p
}

// keep makes a plan the last used, unless it has failed.
func (n *Network) keep(p *Plan) {
	n.mu.Lock()
	defer n.mu.Unlock()
	p.ready = true
	n.plans = slices.DeleteFunc(n.plans, func(other *Plan) bool { return other == p })
	if p.err == nil {
		n.plans = slices.Insert(n.plans, 0, p)
		n.plans = slices.Delete(n.plans, min(maxPlans, len(n.plans)), len(n.plans))
	}
}

// Trace is what one run did. Which steps it takes can depend on its inputs.
type Trace struct {
	Steps      []*program.Step
	Times      []time.Duration // of each step
	Planning   time.Duration
	ArenaBytes int // the most that the intermediate tensors took
}

// Run sets the outputs to new tensors. Both lists are in the model's order. The trace may be nil.
func (n *Network) Run(_ context.Context, outputs, inputs []Tensor, trace *Trace) error {
	start := time.Now()
	p, err := n.Plan(inputs)
	if err != nil {
		return WrongInput(err)
	}
	if trace == nil {
		return p.Run(outputs, inputs, nil)
	}
	*trace = Trace{p.Program.Steps, make([]time.Duration, len(p.Program.Steps)), time.Since(start), p.Program.ArenaBytes()}
	return p.Run(outputs, inputs, trace.Times)
}
