package program

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/simd"
	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/kernels"
)

// fuseConvolutions moves into each convolution the zero padding before it, and
// what follows it in this order: a scale and a shift for each channel, as in
// BatchNorm; a residual sum; an activation.
func fuseConvolutions(g *dag) {
	for _, v := range g.values {
		if c, ok := v.op.(*convolution); ok {
			c.fusePadding(v)
		}
		if _, ok := v.op.(reshape); ok {
			reshapeFirst(v)
		}
		if v.function() == nil {
			continue
		}
		for i, x := range v.inputs {
			c, ok := x.op.(*convolution)
			if ok && x.uses == 1 && slices.Equal(x.Dims, v.Dims) && c.activation == (kernels.Activation{}) && c.fuse(x, v, i) {
				v.op, v.inputs, v.origin = c, x.inputs, x.origin
				break
			}
		}
	}
}

// reshapeFirst swaps a linear layer with a reshaping of its rows, so that what follows can be fused too.
func reshapeFirst(v *Value) {
	x, last := v.inputs[0], v.Rank()-1
	c, ok := x.op.(*convolution)
	if ok && x.uses == 1 && len(x.inputs) == 1 && c.channels == x.Rank()-1 && last >= 0 && v.Dims[last] == c.shape.M {
		c.channels, x.Dims = last, vector.With(v.Dims, last, c.shape.C)
		x.op, v.op, v.origin = v.op, c, x.origin
	}
}

func (c *convolution) fusePadding(v *Value) {
	padded := v.inputs[0]
	p, ok := padded.op.(*pad)
	if !ok || c.channels != 1 || v.Rank() < 3 || c.shape.Transposed || c.depth != nil ||
		!slices.Equal(padded.inputs[1].Words, []float32{0}) || !slices.Equal(padded.inputs[0].Dims[:2], padded.Dims[:2]) {
		return
	}
	s, x := c.shape, v.Rank()-1
	s.W, s.PW, s.ExtraR = s.W-p.before[x]-p.after[x], s.PW+p.before[x], s.ExtraR+p.after[x]-p.before[x]
	if y := x - 1; y > 1 {
		s.H, s.PH, s.ExtraB = s.H-p.before[y]-p.after[y], s.PH+p.before[y], s.ExtraB+p.after[y]-p.before[y]
	}
	if s, err := s.Normalize(); err == nil {
		c.shape, v.inputs = s, padded.inputs[:1:1]
	}
}

// fuse makes the convolution of x compute v instead, whose input i is x, if it can.
func (c *convolution) fuse(x, v *Value, i int) bool {
	if len(v.inputs) == 1 {
		c.activation = activationOf(v.function())
		return c.activation != kernels.Activation{}
	}
	if len(x.inputs) > 1 {
		return false
	}
	if _, constant, apply := v.withConstant(); constant != nil && c.isPerChannel(constant, v) {
		return c.rescale(constant.Words, apply)
	}
	if v.function() == vector.Add && slices.Equal(v.inputs[1-i].Dims, v.Dims) {
		x.inputs = []*Value{x.inputs[0], v.inputs[1-i]}
		return true
	}
	return false
}

func (c *convolution) isPerChannel(constant, v *Value) bool {
	axis := c.channels - v.Rank() + constant.Rank()
	return len(constant.Words) == 1 || axis >= 0 && constant.Dims[axis] == len(constant.Words)
}

// rescale refuses a scale that is not finite, which would turn the products with zeros into NaNs.
func (c *convolution) rescale(constants []float32, apply func(float64) (scale, shift float64)) bool {
	scales, biases := c.scale, make([]float32, c.shape.M)
	copy(biases, c.bias)
	for m := range biases {
		scale, shift := apply(float64(constants[min(m, len(constants)-1)]))
		biases[m] = float32(float64(biases[m])*scale + shift)
		if scale == 1 {
			continue
		} else if scale-scale != 0 {
			return false
		}
		if scales == nil {
			scales = slices.Repeat([]float32{1}, len(biases))
		} else if c.scale != nil && &scales[0] == &c.scale[0] {
			scales = slices.Clone(scales)
		}
		scales[m] = float32(float64(scales[m]) * scale)
	}
	c.scale, c.bias = scales, biases
	return true
}

// activationOf returns the backends' form of a function, or none.
func activationOf(f *vector.Function) kernels.Activation {
	switch {
	case f == vector.ReLU:
		return kernels.ReLU()
	case f == vector.HardSwish:
		return kernels.HardSwish()
	case f == vector.SiLU:
		return kernels.SiLU()
	case f == vector.GELU:
		return kernels.GELU()
	case f.Is(simd.Clamp) && f.P <= f.Q:
		return kernels.Clamp(f.P, f.Q)
	case f.Is(simd.LeakyReLU) && f.P-f.P == 0: // it is finite
		return kernels.LeakyReLU(f.P)
	}
	return kernels.Activation{}
}

// spacePixels lays out the tensors that only a convolution reads as the backends like best.
func spacePixels(g *dag) {
	for _, v := range g.values {
		if c, ok := v.op.(*convolution); ok && c.depth == nil {
			x := v.inputs[0]
			if before, ok := x.op.(*convolution); ok && x.uses == 1 && len(x.inputs) == 1 {
				before.spaced = kernels.Spacing(before.shape.M) > before.shape.M && before.channels == c.channels && before.depth == nil
			}
		}
	}
}
