// Package convtune runs float32 convolutions, each on the backend that a model
// trained on measurements expects to be fastest for its shape.
//
// [NewConv] needs nothing but a shape and weights: a model is embedded. To use
// one tuned for your machine, give it a model, a model file or a [Client] of a
// server.
package convtune

import (
	"cmp"
	"fmt"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/kernels"
	"github.com/convtune/convtune/model"
)

// Conv is a convolution that is ready to run. Goroutines may share it, and it
// needs no closing.
type Conv struct {
	backend string
	plan    *kernels.Plan
}

// NewConv picks the first built-in backend that is ranked for s, and packs the
// weights for it. It keeps neither slice, and bias may be nil.
//
// In either layout the weights are [M, C/Groups, KH, KW], or [C, M/Groups, KH, KW]
// when s is transposed, as in PyTorch and ONNX.
func NewConv(s conv.Shape, weights, bias []float32, options ...Option) (*Conv, error) {
	c, err := newConv(s, weights, bias, options)
	if err != nil {
		return nil, fmt.Errorf("convtune: %w", err)
	}
	return c, nil
}

func newConv(s conv.Shape, weights, bias []float32, options []Option) (*Conv, error) {
	s, errShape := s.Normalize()
	o, errOptions := newSettings(append([]Option{WithLayout(conv.NCHW), WithThreads(1)}, options...))
	if err := cmp.Or(errShape, errOptions); err != nil {
		return nil, err
	}
	ranking, err := o.rank(s, o)
	if err != nil {
		return nil, err
	}
	backend, err := firstBuiltIn(ranking, s)
	if err != nil {
		return nil, err
	}
	plan, err := backend.Prepare(s, weights, bias, kernels.Options{Layout: *o.layout, Threads: o.threads})
	if err != nil {
		return nil, err
	}
	return &Conv{backend.Name, plan}, nil
}

func firstBuiltIn(ranking []model.Choice, s conv.Shape) (kernels.Backend, error) {
	var ranked, able []string
	for _, c := range ranking {
		if b, ok := kernels.Lookup(c.Backend); ok && b.Rule.Allows(s) {
			return b, nil
		}
		ranked = append(ranked, c.Backend)
	}
	for _, b := range kernels.Backends() {
		if b.Rule.Allows(s) {
			able = append(able, b.Name)
		}
	}
	return kernels.Backend{}, fmt.Errorf("%q holds no built-in backend that supports %v; these do: %q", ranked, s, able)
}

// Run computes dst from src. They must have the shape's OutputLen and InputLen,
// and must not overlap. In steady state Run does not allocate.
func (c *Conv) Run(dst, src []float32) error { return c.plan.Run(dst, src) }

// Backend returns the name of the backend that runs the convolution.
func (c *Conv) Backend() string { return c.backend }
