package program

import (
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/infer/memory"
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
	sparse   bool // much of the input is zeros
	spaced   bool // the output has the backends' spacing between its pixels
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
	if c.spaced && v.plan.whole == nil && !v.plan.hasPlace {
		wider := p.temporary(v.Type, vector.With(v.Dims, c.channels, kernels.Spacing(c.shape.M)), order)
		v.plan.place, v.plan.hasPlace = wider.Slice(c.channels, 0, c.shape.M, 1), true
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

var nhwc = conv.NHWC

// longTask is a third of a second on one core, in multiply-adds.
const longTask = 1 << 34

// task is a convolution with its operands.
type task struct {
	plan    *kernels.Plan
	to      pixels
	from    [2]pixels // the second is a residual, if it has a length
	inParts bool      // between which it can be cancelled

	// A 3-D convolution runs on a few slices at a time, and then on the rest.
	slices *slicing
	rest   *kernels.Plan
}

// newTask also returns the shape and the options for the backend.
func (c *convolution) newTask(p *planner, v *Value, in []vector.View) (t *task, dst vector.View, s conv.Shape, o resolve.ConvOptions) {
	t, s, o = new(task), c.shape, p.ConvOptions
	dst, t.to, t.from = c.layOut(p, v, in)
	o.Layout = &nhwc
	o.Fused = kernels.Options{Activation: c.activation, Input: t.from[0].Channels, Output: t.to.Channels, Residual: t.from[1].Channels}
	if c.depth != nil {
		t.slices = c.newSlicing(p, t.from[0].Channels)
		s, o.Fused.Input = t.slices.shape, kernels.Channels{}
	}
	if t.inParts = s.MACs() > longTask; t.inParts {
		o.Threads = max(o.Threads, 2) // a plan for one has no parts
	}
	return t, dst, s, o
}

// prepare gives the task its plans, and returns their backend.
func (t *task) prepare(s conv.Shape, prepare func(conv.Shape) (string, *kernels.Plan, error)) (backend string, err error) {
	if backend, t.plan, err = prepare(s); err == nil && t.slices != nil && t.slices.all%s.N > 0 {
		s.N = t.slices.all % s.N
		_, t.rest, err = prepare(s)
	}
	return backend, err
}

func (t *task) adds() bool { return t.from[1].length > 0 }

func (t *task) residual(w *Workspace) []float32 {
	if !t.adds() {
		return nil
	}
	return t.from[1].in(w)
}

func (t *task) run(w *Workspace) error {
	if t.slices != nil {
		return t.runSlices(w, t.to.in(w), t.from[0].in(w), t.residual(w))
	}
	return t.runPlan(w, t.plan, t.to.in(w), t.from[0].in(w), t.residual(w))
}

func (t *task) runPlan(w *Workspace, plan *kernels.Plan, dst, src, residual []float32) error {
	switch {
	case t.inParts:
		w.longTasks = true
		defer func() { w.longTasks = false }()
		return w.runLoop(&parts{plan, dst, src, residual})
	case residual == nil:
		return plan.Run(dst, src)
	}
	return plan.RunAdd(dst, src, residual)
}

// parts runs a plan as a loop.
type parts struct {
	plan               *kernels.Plan
	dst, src, residual []float32
}

func (l *parts) Tasks() int { return l.plan.Parts() }

func (l *parts) Run(_ *vector.Thread, part int) {
	if err := l.plan.RunPart(part, l.dst, l.src, l.residual); err != nil {
		vector.Fail("%w", err)
	}
}

func (c *convolution) lower(p *planner, v *Value, in []vector.View) vector.View {
	t, dst, shape, o := c.newTask(p, v, in)
	l := c.layer(p)
	o.Fused.Packed, o.Fused.Sparse = l.packed, c.sparse && l.isFinite()
	backend, err := t.prepare(shape, func(s conv.Shape) (string, *kernels.Plan, error) { return l.prepare(o, s, c.bias) })
	p.check(err)
	p.countPacked(l)
	if len(in) == 2 {
		p.allowInPlace(dst, []vector.View{in[1], in[0]}, 1)
	}
	p.offerToChain(t, backend, kernels.Layer{Shape: shape, Weights: l.weights, Bias: c.bias, Options: o.Fused})
	step := p.step(t.run, dst, in...)
	step.Shape, step.Backend, step.MACs = shape, backend, c.work(v)
	return dst
}

// variableConvolution has its weights as a second input, and packs them in each run.
type variableConvolution struct{ *convolution }

func (c variableConvolution) lower(p *planner, v *Value, in []vector.View) vector.View {
	weights := p.rowMajor(in[1])
	shared, dst, shape, o := c.newTask(p, v, in[:1])
	p.count(4, vector.Size(weights.Dims))
	p.step(func(w *Workspace) error {
		t, elements := *shared, vector.Elements[float32](w.threads[0], weights)
		if err := memory.Check(mostPacked * 4 * len(elements)); err != nil {
			return err
		}
		if _, err := t.prepare(shape, func(s conv.Shape) (string, *kernels.Plan, error) { return o.Prepare(s, elements, nil) }); err != nil {
			return err
		}
		return t.run(w)
	}, dst, in[0], weights).MACs = c.work(v)
	return dst
}
