// Package program compiles and runs a graph of tensor operations whose sizes are known.
//
// A [Builder] folds constants as the graph is built. The graph is then rewritten
// to fuse what it can, lowered to steps on views of buffers, and given one arena.
// There are few operations, and a caller composes its own from them.
//
// Reshaping, transposing and slicing only change a view. Convolutions write
// channels-last, and all else keeps the order of its input, so data is reordered
// only where a graph begins and ends.
package program

import (
	"fmt"
	"slices"

	"github.com/convtune/convtune/internal/cpu/simd"
	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/text"
)

// Options say how to compile.
type Options struct {
	resolve.ConvOptions
	MaxBytes   int  // for all that the program and one run of it hold
	NoRewrites bool // is for tests
}

// Origin names the part of the caller's graph that a value or a step comes from.
type Origin struct{ Name, Operator string }

// Value is a tensor of float32s: an input, a constant, or the result of an operation.
type Value struct {
	Dims []int

	data   []float32 // a constant's, in row-major order
	op     operation
	inputs []*Value
	origin Origin
}

// operation computes a value.
type operation interface {
	// lower plans the steps that make v from the views of its inputs, and returns v's view.
	lower(p *planner, v *Value, inputs []vector.View) vector.View
}

// Constant returns the elements of a value that does not depend on the inputs, or nil.
func (v *Value) Constant() []float32 { return v.data }

// Size returns the number of elements.
func (v *Value) Size() int { return vector.Size(v.Dims) }

// Builder makes values. Its methods give up, with an error from [Build], on sizes
// that do not fit together or pass the limit on memory.
type Builder struct {
	Origin Origin // of the values that are made next

	Options
	set    *simd.Set
	inputs []*Value
	values []*Value // that have an operation, each after its inputs
	bytes  int      // reserved so far
}

// failure is what a builder panics with.
type failure struct{ error }

// Build compiles the graph whose outputs build returns.
func Build(o Options, build func(*Builder) ([]*Value, error)) (p *Program, err error) {
	defer func() {
		if r := recover(); r != nil {
			f, ok := r.(failure)
			if !ok {
				panic(r)
			}
			p, err = nil, f.error
		}
	}()
	b := &Builder{Options: o}
	if b.set, err = simd.Active(); err != nil {
		return nil, err
	}
	outputs, err := build(b)
	if err != nil {
		return nil, err
	}
	g := newGraph(b.values, outputs)
	if !o.NoRewrites {
		g.rewrite()
	}
	return b.plan(b.inputs, g), nil
}

func (o Origin) wrap(err error) error {
	if o == (Origin{}) {
		return err
	}
	return fmt.Errorf("operator %.100s (node %.100q): %w", o.Operator, o.Name, err)
}

func (b *Builder) check(err error) {
	if err != nil {
		panic(failure{b.Origin.wrap(err)})
	}
}

func (b *Builder) require(ok bool, format string, args ...any) {
	if !ok {
		b.check(fmt.Errorf(format, args...))
	}
}

// Reserve counts so many float32s against the limit, before they are allocated.
func (b *Builder) Reserve(dims ...int) { b.bytes += b.fit(dims) }

// fit returns the bytes of a tensor for which there must be room.
func (b *Builder) fit(dims []int) int {
	bytes := 4.0
	for _, d := range dims {
		bytes *= float64(d)
	}
	if bytes > float64(b.MaxBytes-b.bytes) {
		b.check(fmt.Errorf("the tensors would take more than the limit of %s", text.Bytes(b.MaxBytes)))
	}
	return int(bytes)
}

// Input adds an input of the program.
func (b *Builder) Input(dims []int) *Value {
	v := &Value{Dims: dims}
	if b.fit(dims) == 0 {
		v.data = []float32{}
	}
	b.inputs = append(b.inputs, v)
	return v
}

// Constant returns a value that keeps the given elements.
func (b *Builder) Constant(dims []int, data []float32) *Value {
	b.require(len(data) == vector.Size(dims), "a tensor of %v has %d elements", dims, len(data))
	if data == nil {
		data = []float32{}
	}
	return &Value{Dims: dims, data: data}
}

// Scalar returns a constant with no axes.
func (b *Builder) Scalar(x float32) *Value { return b.Constant(nil, []float32{x}) }

// add returns the result of an operation, which it computes at once if it can.
func (b *Builder) add(op operation, dims []int, inputs ...*Value) *Value {
	if b.fit(dims) == 0 {
		return b.Constant(dims, nil)
	}
	v := &Value{Dims: dims, op: op, inputs: inputs, origin: b.Origin}
	if slices.ContainsFunc(inputs, func(in *Value) bool { return in.data == nil }) {
		b.values = append(b.values, v)
		return v
	}
	p := b.plan(nil, newGraph([]*Value{v}, []*Value{v}))
	data := make([]float32, v.Size())
	if err := p.run(new(state), [][]float32{data}, nil, nil); err != nil {
		panic(failure{err})
	}
	return b.Constant(dims, data)
}
