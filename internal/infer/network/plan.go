package network

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/convtune/convtune/internal/cpu/parallel"
	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
)

// Plan runs a network on inputs of one size.
type Plan struct {
	Program *program.Program
	Outputs []graph.Declaration // with the dtypes that they turn out to have

	sizes [][]int
	// shapeInputs are the elements of the inputs on which a size depends, such as a
	// Reshape's. They are nil for the other inputs.
	shapeInputs [][]float64
	inputs      []graph.Declaration
	results     [][]int // the outputs' sizes
	buffers     parallel.Pool[buffers]

	once  sync.Once
	err   error
	ready bool // is guarded by the network
}

// buffers is a run's tensors as the program takes them, and room for those of other dtypes.
type buffers struct{ floats, converted [][]float32 }

func newPlan(inputs []Tensor) *Plan {
	p := &Plan{shapeInputs: make([][]float64, len(inputs))}
	for _, t := range inputs {
		p.sizes = append(p.sizes, slices.Clone(t.Shape))
	}
	return p
}

func (p *Plan) hasSizes(inputs []Tensor) bool {
	return slices.EqualFunc(p.sizes, inputs, func(dims []int, t Tensor) bool { return slices.Equal(dims, t.Shape) })
}

func (p *Plan) hasShapeInputs(inputs []Tensor) bool {
	for i, elements := range p.shapeInputs {
		for j, x := range elements {
			if y := inputs[i].Element(j); math.Float64bits(x) != math.Float64bits(y) {
				return false
			}
		}
	}
	return true
}

// needs returns the inputs for want of whose elements the plan has failed, if they are few.
func (p *Plan) needs(inputs []Tensor) (needed []int) {
	for i, t := range inputs {
		if p.shapeInputs[i] == nil && graph.Needs(p.err, i) {
			if vector.Size(t.Shape) > graph.MaxValues {
				return nil
			}
			needed = append(needed, i)
		}
	}
	return needed
}

// buildFor takes the elements of as few inputs as it can.
func (p *Plan) buildFor(m *graph.Model, o program.Options, inputs []Tensor) error {
	for {
		p.err = p.build(m, o)
		needed := p.needs(inputs)
		if needed == nil {
			return p.err
		}
		for _, i := range needed {
			p.shapeInputs[i] = make([]float64, vector.Size(p.sizes[i]))
			for j := range p.shapeInputs[i] {
				p.shapeInputs[i][j] = inputs[i].Element(j)
			}
		}
	}
}

func (p *Plan) build(m *graph.Model, o program.Options) (err error) {
	p.inputs, p.Outputs = m.Graph.Inputs, slices.Clone(m.Graph.Outputs)
	p.Program, err = program.Build(o, func(b *program.Builder) ([]*program.Value, error) {
		t := translator{b, map[*graph.Tensor]*program.Value{}}
		inputs := make([]*graph.Tensor, len(p.inputs))
		for i, in := range p.inputs {
			inputs[i] = &graph.Tensor{Dims: p.sizes[i], DType: in.DType, Values: p.shapeInputs[i]}
			if input := b.Input(p.sizes[i]); p.shapeInputs[i] == nil {
				t.values[inputs[i]] = input
			}
		}
		results, err := m.Walk(inputs, t.translate)
		if err != nil {
			return nil, err
		}
		var outputs []*program.Value
		for i, result := range results {
			v := t.value(result)
			if v == nil || !isSupported(result.DType) {
				return nil, fmt.Errorf("output %s is not a tensor that can be computed", graph.Quote(p.Outputs[i].Name))
			}
			outputs, p.results, p.Outputs[i].DType = append(outputs, v), append(p.results, v.Dims), result.DType
		}
		return outputs, nil
	})
	return err
}

// Run sets the outputs to new tensors. If times is not nil, it gets that of each of the program's steps.
func (p *Plan) Run(outputs, inputs []Tensor, times []time.Duration) error {
	b, first := p.buffers.Get(), len(inputs)
	if b.floats == nil {
		b.floats, b.converted = make([][]float32, first+len(outputs)), make([][]float32, first+len(outputs))
	}
	defer p.buffers.Put(b)
	defer clear(b.floats)
	for i, in := range p.inputs {
		b.floats[i] = inputs[i].toFloats(in.DType, &b.converted[i])
	}
	for i, out := range p.Outputs {
		if b.floats[first+i] = b.converted[first+i]; b.floats[first+i] == nil {
			b.floats[first+i] = make([]float32, vector.Size(p.results[i]))
		}
		if out.DType != graph.Float32 {
			b.converted[first+i] = b.floats[first+i]
		}
	}
	if err := p.Program.Run(b.floats[first:], b.floats[:first], times); err != nil {
		return err
	}
	for i, out := range p.Outputs {
		if outputs[i] = (Tensor{Shape: slices.Clone(p.results[i])}); !outputs[i].fromFloats(out.DType, b.floats[first+i]) {
			return fmt.Errorf("output %s has an integer beyond the limit of ±%d", graph.Quote(out.Name), maxInteger)
		}
	}
	return nil
}
