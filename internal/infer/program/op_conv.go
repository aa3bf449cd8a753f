package program

import (
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/kernels"
)

// Geometry is the sizes of a convolution. A 3-D one has a Depth, and a Shape that leaves that axis out.
type Geometry struct {
	conv.Shape
	Depth *Depth
}

// convolution has constant weights. Its inputs are x, and perhaps a residual.
type convolution struct {
	shape    conv.Shape
	depth    *Depth
	channels int // the axis
	weights  *Value
	byInput  bool // the weights are a matrix with a row for each input channel
	exact    bool // the sums are of whole numbers, and nothing may round them
	// The sums of each output channel are scaled, and then the bias is added. Either may be nil.
	scale, bias []float32
	activation  kernels.Activation
}

// Conv convolves x, whose axes are the batch, the channels and up to three more. Its
// result has the given sizes. The bias may be nil.
func (b *Builder) Conv(g Geometry, dims []int, x, weights, bias *Value) *Value {
	c := b.convolution(g, dims, x, b.floats(weights))
	if bias != nil {
		if bias = b.floats(bias); bias.Size() != g.M {
			b.fail("the bias is not one number for each of %d channels", g.M)
		}
		if bias.IsConstant() && c.weights.IsConstant() {
			c.bias, bias = bias.Words, nil
		}
	}
	y := b.convolve(c, dims, b.floats(x))
	if bias == nil {
		return y
	}
	return b.Map(vector.Add, y, b.Reshape(bias, vector.With(slices.Repeat([]int{1}, len(dims)), 1, g.M)...))
}

func (b *Builder) convolution(g Geometry, dims []int, x, weights *Value) *convolution {
	s, in, out, taps := g.Shape, 1, 1, 1
	if d := g.Depth; d != nil {
		in, out, taps = d.In, d.Out, d.Kernel
	}
	if x.Size() != in*s.InputLen() || vector.Size(dims) != out*s.OutputLen() || weights.Size() != taps*s.WeightLen() {
		b.fail("the sizes are not those of %v", s)
	}
	if g.Depth != nil {
		s, weights = b.stackTaps(g, weights)
	}
	return &convolution{shape: s, depth: g.Depth, channels: 1, weights: weights}
}

func (b *Builder) convolve(c *convolution, dims []int, x *Value) *Value {
	if !c.weights.IsConstant() {
		return b.add(variableConvolution{c}, vector.Float32, dims, x, c.weights)
	}
	return b.add(c, vector.Float32, dims, x)
}

// linear returns the product of x's last axis and a constant matrix, as a pointwise convolution.
func (b *Builder) linear(x, weights *Value, byInput bool) (*convolution, []int) {
	last, outputs := x.Rank()-1, weights.Dims[0]
	if byInput {
		outputs = weights.Dims[1]
	}
	s, err := conv.Shape{C: x.Dims[last], H: 1, W: x.Size() / x.Dims[last], M: outputs, KH: 1, KW: 1}.Normalize()
	b.check(err)
	return &convolution{shape: s, channels: last, weights: weights, byInput: byInput}, vector.With(x.Dims, last, outputs)
}

func (c *convolution) work(*Value) float64 { return c.shape.MACs() }

// pixels is a channels-last tensor as the backends take it.
type pixels struct {
	kernels.Channels
	buffer, start, length int
}

func (t pixels) in(w *Workspace) []float32 { return w.buffers[t.buffer][t.start:][:t.length] }

// pixelsOf reports whether the channels of a view are adjacent, and its pixels evenly spaced.
func (c *convolution) pixelsOf(p *planner, v vector.View) (pixels, bool) {
	channels, count, total := v.Dims[c.channels], 1, 0
	ok := channels == 1 || v.Strides[c.channels] == 1
	for axis, d := range slices.Backward(v.Dims) {
		if axis != c.channels && d > 1 {
			if count == 1 {
				total = v.Strides[axis]
			}
			ok, count = ok && v.Strides[axis] == count*total, count*d
		}
	}
	t := pixels{kernels.Channels{Total: channels}, v.Buffer, v.Offset, channels}
	if total > 0 {
		t = pixels{kernels.Channels{First: v.Offset % total, Total: total}, v.Buffer, v.Offset / total * total, count * total}
	}
	return t, ok && t.length == count*t.Total && t.First+channels <= t.Total && t.start+t.length <= p.buffer(v).size
}

// layOut makes the inputs channels-last, and returns where the backend writes and reads.
func (c *convolution) layOut(p *planner, v *Value, in []vector.View) (dst vector.View, to pixels, from [2]pixels) {
	order := withInnermost(rowMajor(v.Rank()), c.channels)
	for i := range in {
		var ok bool
		if from[i], ok = c.pixelsOf(p, in[i]); !ok {
			in[i] = p.dense(in[i], order)
			from[i], _ = c.pixelsOf(p, in[i])
		}
	}
	dst = p.destination(v, order, func(place vector.View) bool {
		// In one buffer, a backend can tell only the channels of the same pixels apart.
		t, ok := c.pixelsOf(p, place)
		return ok && !slices.ContainsFunc(from[:len(in)], func(f pixels) bool {
			return f.buffer == t.buffer && (f.start != t.start || f.Total != t.Total)
		})
	})
	to, _ = c.pixelsOf(p, dst)
	return dst, to, from
}

// convolver runs a convolution on all its images. The residual may be nil.
type convolver func(w *Workspace, dst, src, residual []float32) error

// preparer packs weights for a shape, and returns what runs them.
type preparer func(s conv.Shape, weights []float32) (backend string, plan *kernels.Plan, err error)

var nhwc = conv.NHWC

func (c *convolution) preparer(p *planner, fused kernels.Options) preparer {
	o, bias := p.ConvOptions, c.bias
	o.Layout, o.Fused, o.DirectOnly = &nhwc, fused, o.DirectOnly || c.exact
	o.Fused.Activation = c.activation
	return func(s conv.Shape, weights []float32) (string, *kernels.Plan, error) {
		return o.Prepare(s, weights, bias)
	}
}

func runPlan(plan *kernels.Plan, dst, src, residual []float32) error {
	if residual == nil {
		return plan.Run(dst, src)
	}
	return plan.RunAdd(dst, src, residual)
}

// schedule returns the shape that the backend is given, and a function that packs weights for it.
func (c *convolution) schedule(p *planner, to pixels, from [2]pixels, packed *kernels.Packed) (conv.Shape, func(weights []float32) (string, convolver, error)) {
	fused := kernels.Options{Input: from[0].Channels, Output: to.Channels, Residual: from[1].Channels, Packed: packed}
	if c.depth != nil {
		return c.scheduleSlices(p, fused)
	}
	s, prepare := c.shape, c.preparer(p, fused)
	return s, func(weights []float32) (string, convolver, error) {
		backend, plan, err := prepare(s, weights)
		return backend, func(_ *Workspace, dst, src, residual []float32) error { return runPlan(plan, dst, src, residual) }, err
	}
}

func (c *convolution) lower(p *planner, v *Value, in []vector.View) vector.View {
	dst, to, from := c.layOut(p, v, in)
	l, hasResidual := c.layer(p), len(in) == 2
	shape, prepare := c.schedule(p, to, from, l.packed)
	backend, run, err := prepare(l.weights)
	p.check(err)
	p.countPacked(l)
	if hasResidual {
		p.allowInPlace(dst, []vector.View{in[1], in[0]}, 1)
	}
	step := p.step(func(w *Workspace) error {
		if hasResidual {
			return run(w, to.in(w), from[0].in(w), from[1].in(w))
		}
		return run(w, to.in(w), from[0].in(w), nil)
	}, dst, in...)
	step.Shape, step.Backend = shape, backend
	return dst
}

// variableConvolution has its weights as a second input, and packs them in each run.
type variableConvolution struct{ *convolution }

func (c variableConvolution) lower(p *planner, v *Value, in []vector.View) vector.View {
	dst, to, from := c.layOut(p, v, in[:1])
	weights := p.rowMajor(in[1])
	p.count(4, vector.Size(weights.Dims))
	_, prepare := c.schedule(p, to, from, nil)
	p.step(func(w *Workspace) error {
		_, run, err := prepare(vector.Elements[float32](w.threads[0], weights))
		if err != nil {
			return err
		}
		return run(w, to.in(w), from[0].in(w), nil)
	}, dst, in[0], weights)
	return dst
}
