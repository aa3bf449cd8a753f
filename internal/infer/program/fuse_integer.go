package program

import (
	"math"
	"slices"

	"github.com/convtune/convtune/internal/cpu/simd"
	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/kernels"
)

// fuseIntegerConvolutions moves into each what follows it in this order: a scale and a shift for each
// channel; the rounding to bytes; a function of those; a residual sum; a function of that.
func fuseIntegerConvolutions(g *dag) {
	for _, v := range g.values {
		if v.function() == nil {
			continue
		}
		var x *Value
		if _, constant, _ := v.withConstant(); constant != nil {
			x = fuseScale(v)
		} else if c := v.coding(); c.Table != nil {
			x = fuseLookup(v.inputs[0], c.Table)
		} else if c.Writes {
			x = fuseRounding(v.inputs[0], c.Scale, c.Zero)
		}
		if x != nil {
			v.op, v.inputs, v.origin = x.op, x.inputs, x.origin
		}
	}
}

// scaledConv returns the convolution that gives v, if nothing else reads that and it is not the bare sums.
func (v *Value) scaledConv() *integerConv {
	if c, ok := v.op.(*integerConv); ok && v.uses == 1 && c.scales != nil {
		return c
	}
	return nil
}

// Each of these returns the convolution that it has changed, or nil.

func fuseScale(v *Value) *Value {
	x, constant, apply := v.withConstant()
	if c := x.scaledConv(); c != nil && slices.Equal(x.Dims, v.Dims) && c.isPerChannel(constant, v) && c.rescale(constant.Words, apply) {
		return x
	}
	return nil
}

func fuseLookup(x *Value, table *simd.ByteTable) *Value {
	c := x.scaledConv()
	if c == nil {
		return nil
	}
	f := &c.requantize.Activation
	if c.requantize.Sum != nil {
		f = &c.requantize.Sum.Activation
	}
	if *f != nil {
		return nil
	}
	*f = func(i int) int { return int(table.Values[i]) }
	return x
}

func fuseRounding(x *Value, scale float32, zero int) *Value {
	if c := x.scaledConv(); c != nil && c.rescale([]float32{scale}, func(s float64) (float64, float64) { return 1 / s, 0 }) {
		c.requantize = &kernels.Requantization{Zero: zero}
		return x
	}
	if x.function() != vector.Add || x.uses > 1 || !x.inputs[0].isCoded() || !x.inputs[1].isCoded() || !slices.Equal(x.inputs[0].Dims, x.inputs[1].Dims) {
		return nil
	}
	for i, term := range x.inputs {
		y, other := term.inputs[0], x.inputs[1-i]
		a, r := term.coding(), other.coding()
		sum := &kernels.Int8Sum{Scale: a.Scale / scale, ResidualScale: r.Scale / scale, Zero: zero}
		sum.Offset = -(float32(sum.Scale*float32(a.Zero)) + float32(sum.ResidualScale*float32(r.Zero)))
		// Larger steps would leave too few of a float32's bits for the fraction.
		if c := y.scaledConv(); c != nil && term.uses == 1 && len(y.inputs) == 1 && max(sum.Scale, sum.ResidualScale) <= 256 {
			c.requantize.Sum, y.inputs = sum, []*Value{y.inputs[0], other.inputs[0]}
			return y
		}
	}
	return nil
}

// rescale is that of a [convolution]. It rounds each scale to a float32, as a file's own arithmetic does.
func (c *integerConv) rescale(constants []float32, apply func(float64) (scale, shift float64)) bool {
	scales, biases := slices.Clone(c.scales), slices.Clone(c.biases)
	for m := range scales {
		scale, shift := apply(float64(constants[min(m, len(constants)-1)]))
		scales[m] = float32(float64(scales[m]) * scale)
		biases[m] += shift / float64(scales[m])
		if size := math.Abs(float64(scales[m])); !(size >= 0x1p-126 && size*(1+math.Abs(biases[m])) <= math.MaxFloat32) {
			return false
		}
	}
	c.scales, c.biases = scales, biases
	return true
}
