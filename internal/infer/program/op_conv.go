package program

import (
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/kernels"
)

// convolution has constant weights. Its inputs are x, and perhaps a residual.
type convolution struct {
	shape    conv.Shape
	channels int // the axis
	weights  []float32
	// The sums of each output channel are scaled, and then the bias is added. Either may be nil.
	scale, bias []float32
	activation  kernels.Activation
}

// Conv convolves x, whose axes are the batch, the channels and one or two more. Its
// result has the given sizes. The bias may be nil.
func (b *Builder) Conv(s conv.Shape, dims []int, x, weights, bias *Value) *Value {
	b.require(x.Size() == s.InputLen() && vector.Size(dims) == s.OutputLen() && weights.Size() == s.WeightLen(), "the sizes are not those of %v", s)
	b.require(bias == nil || bias.Size() == s.M, "the bias is not one number for each of %d channels", s.M)
	c := &convolution{shape: s, channels: 1, weights: weights.data}
	var y *Value
	switch {
	case weights.data == nil:
		y = b.add(&variableConvolution{c}, dims, x, weights)
	case bias != nil && bias.data != nil:
		c.bias, bias = bias.data, nil
		fallthrough
	default:
		y = b.add(c, dims, x)
	}
	if bias == nil {
		return y
	}
	return b.Map(vector.Add, y, b.Reshape(bias, vector.With(slices.Repeat([]int{1}, len(dims)), 1, s.M)...))
}

// linear multiplies x's last axis by constant weights, which have a row for each output.
func (b *Builder) linear(x, weights *Value) *Value {
	last := len(x.Dims) - 1
	s, err := conv.Shape{C: x.Dims[last], H: 1, W: x.Size() / x.Dims[last], M: weights.Dims[0], KH: 1, KW: 1}.Normalize()
	b.check(err)
	return b.add(&convolution{shape: s, channels: last, weights: weights.data}, vector.With(x.Dims, last, s.M), x)
}

// pixels is a channels-last tensor as the backends take it.
type pixels struct {
	kernels.Channels
	buffer, start, length int
}

func (t pixels) in(s *state) []float32 { return s.buffers[t.buffer][t.start:][:t.length] }

// pixelsOf reports whether the channels of a view are adjacent, and its pixels evenly spaced.
func (c *convolution) pixelsOf(p *planner, v vector.View) (pixels, bool) {
	channels := v.Dims[c.channels]
	count := vector.Size(v.Dims) / channels
	matrix, ok := v.Transpose(c.order(v)).Reshape([]int{count, channels})
	t := pixels{kernels.Channels{Total: channels}, v.Buffer, v.Offset, channels}
	if total := matrix.Strides[0]; count > 1 && total > 0 {
		t = pixels{kernels.Channels{First: v.Offset % total, Total: total}, v.Buffer, v.Offset / total * total, count * total}
	}
	return t, ok && (channels == 1 || matrix.Strides[1] == 1) && t.length == count*t.Total &&
		t.First+channels <= t.Total && t.start+t.length <= p.buffer(v).size
}

func (c *convolution) order(v vector.View) []int {
	return withInnermost(vector.RowMajor(len(v.Dims)), c.channels)
}

// layOut makes the inputs channels-last, and returns where the backend writes and reads.
func (c *convolution) layOut(p *planner, v *Value, in []vector.View) (dst vector.View, to pixels, from [2]pixels) {
	for i := range in {
		var ok bool
		if from[i], ok = c.pixelsOf(p, in[i]); !ok {
			in[i] = p.dense(in[i], c.order(in[i]))
			from[i], _ = c.pixelsOf(p, in[i])
		}
	}
	dst = p.destination(v, c.order(in[0]), func(place vector.View) bool {
		// In one buffer, a backend can tell only the channels of the same pixels apart.
		t, ok := c.pixelsOf(p, place)
		return ok && !slices.ContainsFunc(from[:len(in)], func(f pixels) bool {
			return f.buffer == t.buffer && (f.start != t.start || f.Total != t.Total)
		})
	})
	to, _ = c.pixelsOf(p, dst)
	return dst, to, from
}

func (c *convolution) lower(p *planner, v *Value, in []vector.View) vector.View {
	dst, to, from := c.layOut(p, v, in)
	o := p.ConvOptions
	o.Layout, o.Fused = new(conv.NHWC), kernels.Options{Activation: c.activation, Input: from[0].Channels, Output: to.Channels, Residual: from[1].Channels}
	p.Reserve(len(c.weights))
	backend, plan, err := o.Prepare(c.shape, c.scaledWeights(p), c.bias)
	p.check(err)
	run := func(s *state) error { return plan.Run(to.in(s), from[0].in(s)) }
	if len(in) == 2 {
		run = func(s *state) error { return plan.RunAdd(to.in(s), from[0].in(s), from[1].in(s)) }
		p.allowInPlace(dst, []vector.View{in[1], in[0]}, 1)
	}
	step := p.step(run, dst, in...)
	step.Shape, step.Backend = c.shape, backend
	return dst
}

// scaledWeights returns weights that hold only until the next call.
func (c *convolution) scaledWeights(p *planner) []float32 {
	if c.scale == nil {
		return c.weights
	}
	s := c.shape
	p.scaled = slices.Grow(p.scaled[:0], len(c.weights))[:len(c.weights)]
	run, perGroup := len(c.weights)/s.M, s.M/s.Groups // adjacent weights of one output channel
	if s.Transposed {
		run = s.KH * s.KW
	}
	for i := range len(c.weights) / run {
		m := i
		if s.Transposed {
			m = i/(s.C/s.Groups*perGroup)*perGroup + i%perGroup
		}
		scaled, scale := p.scaled[i*run:][:run], c.scale[m]
		for j, w := range c.weights[i*run:][:run] {
			scaled[j] = w * scale
		}
	}
	return p.scaled
}

// variableConvolution has its weights as a second input, and packs them in each run.
type variableConvolution struct{ *convolution }

func (c *variableConvolution) lower(p *planner, v *Value, in []vector.View) vector.View {
	dst, to, from := c.layOut(p, v, in[:1])
	o, weights := p.ConvOptions, p.rowMajor(in[1])
	o.Layout, o.Fused = new(conv.NHWC), kernels.Options{Input: from[0].Channels, Output: to.Channels}
	p.step(func(s *state) error {
		_, plan, err := o.Prepare(c.shape, s.threads[0].Elements(weights), nil)
		if err != nil {
			return err
		}
		return plan.Run(to.in(s), from[0].in(s))
	}, dst, in[0], weights)
	return dst
}
