package program

import (
	"math"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/memory"
	"github.com/convtune/convtune/kernels"
)

// Integers is a tensor of 8-bit integers, which float32s hold, with its zero point.
type Integers struct {
	*Value
	Zero  *Value
	Least int // of its dtype
}

// integerConv is a convolution of bytes. Its inputs are those, and perhaps their zero point or else a residual.
type integerConv struct {
	convolution      // of which only the sizes and the weights count
	zero        int  // if it is no input
	variable    bool // the zero point is one

	// Without scales, the result is the bits of the sums, as int32s. With them, it is (sum + bias) * scale.
	scales     []float32
	biases     []float64
	requantize *kernels.Requantization
}

// IntegerConv is [Builder.Conv] for x less its zero point, which is a scalar. The weights must be constant, and
// from -255 to 255. The sums are exact, and of the type Int64.
func (b *Builder) IntegerConv(g Geometry, dims []int, x Integers, weights *Value) *Value {
	d := g.Depth
	if d == nil {
		return b.integers(b.integerSums(b.convolution(g, dims, x.Value, weights), dims, x))
	}
	// The slices that an output reads become channels, and those of the output a batch.
	s, none := g.Shape, make([]int, x.Rank())
	padded := b.Pad(x.Value, vector.With(none, 2, d.Before), vector.With(none, 2, max((d.Out-1)*d.Stride+(d.Kernel-1)*d.Dilation+1-d.Before-d.In, 0)), x.Zero)
	s.N, s.C = s.N*d.Out, s.C*d.Kernel
	x.Value = b.Reshape(b.Transpose(b.Unfold(padded, 2, d.Out, d.Stride, d.Kernel, d.Dilation), 0, 2, 1, 5, 3, 4), s.N, s.C, s.H, s.W)
	sums := b.IntegerConv(Geometry{Shape: s}, []int{s.N, s.M, dims[3], dims[4]}, x, weights)
	return b.Transpose(b.Reshape(sums, dims[0], d.Out, s.M, dims[3], dims[4]), 0, 2, 1, 3, 4)
}

// IntegerMatMul is [Builder.MatMul] as [Builder.IntegerConv] is Conv, but any operand may vary, and each row have its own zero point.
func (b *Builder) IntegerMatMul(x Integers, y *Value) *Value {
	dims, depth := b.productDims(x.Value, y, false), x.Dims[x.Rank()-1]
	if y.IsConstant() && y.Size() == depth*y.Dims[y.Rank()-1] && x.Zero.Size() == 1 && min(x.Size(), y.Size()) > 0 {
		c, own := b.linear(x.Value, b.Reshape(y, y.Dims[y.Rank()-2:]...), true)
		sums, floats := b.integerSums(c, own, x)
		return b.integers(b.Reshape(sums, dims...), b.Reshape(floats, dims...))
	}
	// The backends pack one matrix of weights. A float32 holds so many terms of any other product exactly.
	const terms = 1 << 24 / (255 * 255)
	left, sum := b.Expand(b.Map(vector.Sub, x.Value, x.Zero), x.Dims), (*Value)(nil)
	for first := 0; sum == nil || first < depth; first += terms {
		n := min(depth-first, terms)
		floats := b.MatMul(b.Slice(left, x.Rank()-1, first, n, 1), b.Slice(y, y.Rank()-2, first, n, 1), false)
		if part := b.add(integers{func(x, _ float32) int64 { return int64(x) }, floats}, vector.Int64, dims, floats, floats); sum == nil {
			sum = part
		} else {
			sum = Each(b, func(x, y int64) int64 { return x + y }, sum, part)
		}
	}
	return sum
}

// integerSums returns them as the bits of int32s, and rounded to float32s.
func (b *Builder) integerSums(c *convolution, dims []int, x Integers) (bits, floats *Value) {
	op, inputs := integerConv{convolution: *c, variable: !x.Zero.IsConstant()}, []*Value{b.onBytes(vector.ToBytes(1, -x.Least), x.Value)}
	if zero := b.Map(vector.Sub, x.Zero, Scalar(float32(x.Least))); op.variable {
		inputs = append(inputs, zero)
	} else {
		op.zero = int(zero.Words[0])
	}
	scaled := op
	scaled.scales, scaled.biases = slices.Repeat([]float32{1}, c.shape.M), make([]float64, c.shape.M)
	return b.add(&op, vector.Float32, dims, inputs...), b.add(&scaled, vector.Float32, dims, inputs...)
}

// integers is sums as int64s. Converting those to float32s takes no step.
type integers struct {
	each[float32, int64]
	floats *Value
}

func (b *Builder) integers(bits, floats *Value) *Value {
	return b.add(integers{func(x, _ float32) int64 { return int64(int32(math.Float32bits(x))) }, floats}, vector.Int64, bits.Dims, bits, bits)
}

// integerLayer is [layer] for an integerConv.
type integerLayer struct {
	form    conv.Shape
	byInput bool
	weights []int16
	packed  *kernels.Packed
}

func (c *integerConv) layer(p *planner) *integerLayer {
	s, d := c.shape, c.weights.derived
	form := conv.Shape{C: s.C, M: s.M, KH: s.KH, KW: s.KW, Groups: s.Groups}
	d.mu.Lock()
	defer d.mu.Unlock()
	if l := d.integers; l != nil && l.form == form && l.byInput == c.byInput {
		return l
	}
	p.check(memory.Check(2 * c.weights.Bytes()))
	d.integers = &integerLayer{form, c.byInput, make([]int16, c.weights.Size()), new(kernels.Packed)}
	run := c.weights.Size() / s.M
	outer, inner := run, 1
	if c.byInput {
		outer, inner = 1, s.M
	}
	for m := range s.M {
		filter, from, scale := d.integers.weights[m*run:][:run], c.weights.Words[m*outer:], 1.0
		if d.scales != nil {
			scale /= float64(d.scales[m%len(d.scales)])
		}
		for i := range filter {
			filter[i] = int16(int32(float64(from[i*inner])*scale+1024.5) - 1024)
		}
	}
	return d.integers
}

// options keep a bias with the sums as far as it is whole, which a quantiser's is but for the rounding of a float32.
func (c *integerConv) options() kernels.Int8Options {
	const largest, rounding = 1 << 23, 0x1p-22 // a larger bias could overflow the deepest sum
	const lowZero = 32                         // that of ReLU, SiLU and HardSwish is less
	o := kernels.Int8Options{Scale: c.scales, Requantize: c.requantize, Rectified: !c.variable && c.zero <= lowZero}
	for m, bias := range c.biases {
		whole := min(max(math.Round(bias), -largest), largest)
		if math.Abs(bias-whole) <= rounding*math.Abs(bias) {
			bias = whole
		}
		o.Bias, o.Offset = append(o.Bias, int32(whole)), append(o.Offset, float32((bias-whole)*float64(c.scales[m])))
	}
	return o
}

func (c *integerConv) lower(p *planner, v *Value, in []vector.View) vector.View {
	tensors, zero, given := in, c.zero, in[len(in)-1]
	if c.variable {
		tensors = in[:1]
	}
	dst, to, from := c.layOut(p, v, tensors)
	l, o, variable, bytes := c.layer(p), c.options(), c.variable, v.Type == vector.Uint8
	o.Input, o.Output, o.Residual, o.Packed = from[0].Channels, to.Channels, from[1].Channels, l.packed
	backend, plan, err := p.PrepareInt8(c.shape, l.weights, o)
	p.check(err)
	p.count(l.packed.Bytes())
	step := p.step(func(w *Workspace) error {
		t := kernels.Int8Tensors{Input: from[0].bytes(w), Residual: from[1].bytes(w), Zero: zero, Cancelled: w.threads[0].Cancelled}
		if variable {
			t.Zero = int(w.buffers[given.Buffer][given.Offset])
		}
		if bytes {
			t.Bytes = to.bytes(w)
		} else {
			t.Floats, t.Sums = to.in(w), vector.AsInt32s(to.in(w))
		}
		return plan.Run(t)
	}, dst, in...)
	step.Shape, step.Backend, step.MACs = c.shape, backend, c.work(v)
	return dst
}

func (t pixels) bytes(w *Workspace) []byte {
	return vector.AsBytes(w.buffers[t.buffer])[t.start:][:t.length]
}
