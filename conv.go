// Package convtune runs float32 convolutions, each on the backend that a model
// trained on measurements expects to be fastest for its shape.
//
// [NewConv] needs nothing but a shape and weights: a model is embedded. To use
// one tuned for your machine, give it a model, a model file or a [Client] of a
// server.
package convtune

import (
	"fmt"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/kernels"
)

// Conv is a convolution that is ready to run. Goroutines may share it, and it
// needs no closing.
type Conv struct {
	backend string
	plan    *kernels.Plan
}

// NewConv picks the first built-in backend that is ranked for s, and packs the
// weights for it. It passes over one that would take memory out of all proportion.
// It keeps neither slice, and bias may be nil.
//
// In either layout the weights are [M, C/Groups, KH, KW], or [C, M/Groups, KH, KW]
// when s is transposed, as in PyTorch and ONNX.
func NewConv(s conv.Shape, weights, bias []float32, options ...Option) (*Conv, error) {
	o, err := resolve.Apply(options)
	var c Conv
	if err == nil {
		c.backend, c.plan, err = o.Prepare(s, weights, bias)
	}
	if err != nil {
		return nil, fmt.Errorf("convtune: %w", err)
	}
	return &c, nil
}

// Run computes dst from src. They must have the shape's OutputLen and InputLen,
// and must not overlap. In steady state Run does not allocate.
//
// While it runs, denormal inputs, weights and results count as zeros, except in a
// build without assembly. It restores the thread's floating-point state.
func (c *Conv) Run(dst, src []float32) error { return c.plan.Run(dst, src) }

// RunAdd is [Conv.Run] with a residual, which is added before the activation. It
// may be src or dst itself, but must not otherwise overlap dst.
func (c *Conv) RunAdd(dst, src, residual []float32) error { return c.plan.RunAdd(dst, src, residual) }

// Backend returns the name of the backend that runs the convolution.
func (c *Conv) Backend() string { return c.backend }
