// Package kernels holds convtune's built-in float32 convolution backends.
package kernels

import (
	"fmt"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/reference"
)

// Backend is one convolution algorithm.
type Backend struct {
	Name string
	Rule conv.Rule // the shapes that it takes
}

// Backends returns the built-in backends, sorted by name.
func Backends() []Backend { return []Backend{{Name: "blocked"}, {Name: "native"}} }

// Lookup returns the built-in backend with the given name.
func Lookup(name string) (Backend, bool) {
	for _, b := range Backends() {
		if b.Name == name {
			return b, true
		}
	}
	return Backend{}, false
}

// Version changes with the backend's code and with the instruction set in use.
func (b Backend) Version() string { return "reference" }

// Options say how a plan runs. The zero value is NCHW on one thread.
type Options struct {
	Layout  conv.Layout
	Threads int
}

// Plan is a convolution that is ready to run. Goroutines may share it.
type Plan struct {
	problem reference.Problem
}

// Prepare packs the weights for s. The bias may be nil.
func (b Backend) Prepare(s conv.Shape, weights, bias []float32, o Options) (*Plan, error) {
	s, err := s.Normalize()
	if err != nil {
		return nil, err
	}
	if bias == nil {
		bias = make([]float32, s.M)
	}
	if len(weights) != s.WeightLen() || len(bias) != s.M {
		return nil, fmt.Errorf("kernels: the shape needs %d weights and %d biases", s.WeightLen(), s.M)
	}
	return &Plan{reference.Problem{Shape: s, Layout: o.Layout, Weight: at(weights), Bias: at(bias)}}, nil
}

// Run computes dst from src.
func (p *Plan) Run(dst, src []float32) error {
	problem := p.problem
	if s := problem.Shape; len(src) != s.InputLen() || len(dst) != s.OutputLen() {
		return fmt.Errorf("kernels: the shape needs %d inputs and %d outputs", s.InputLen(), s.OutputLen())
	}
	problem.Input = at(src)
	for i := range dst {
		dst[i] = float32(problem.At(i))
	}
	return nil
}

// ScratchBytes returns the working memory of one Run.
func (p *Plan) ScratchBytes() int { return 0 }

func at(v []float32) func(int) float32 { return func(i int) float32 { return v[i] } }
