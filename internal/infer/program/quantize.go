package program

import (
	"math"
	"slices"

	"github.com/convtune/convtune/internal/cpu/simd"
	"github.com/convtune/convtune/internal/cpu/vector"
)

// A quantised graph is built in float32s, as its file defines it. The rewriting here holds what is quantised
// to 8 bits, with one scale, as bytes. A value that such bytes stand for becomes a [vector.FromBytes] of them.
// What reads it then reads the bytes if it can, and the floats are computed only for the rest.

// Dequantized notes that a constant is integers from -255 to 255 times scales, which lie along one axis, so
// that it can be the weights of an integer convolution. It returns the constant.
func Dequantized(v, scales *Value) *Value {
	if v.IsConstant() && scales.IsConstant() && v.Size() > 0 {
		v.derived.scales, v.derived.run = scales.Words, vector.Size(v.Dims[min(v.Rank()-scales.Rank()+1, v.Rank()):])
	}
	return v
}

// transposeScales makes y [Dequantized] if x is, of which it is a transpose. It returns y.
func transposeScales(y, x *Value, order []int) *Value {
	if !x.IsConstant() || !y.IsConstant() || x.derived.scales == nil {
		return y
	}
	for i, axis := range order {
		if d := x.derived; len(d.scales) == 1 || len(d.scales) == x.Dims[axis] && d.run == vector.Size(x.Dims[axis+1:]) {
			y.derived.scales, y.derived.run = d.scales, vector.Size(y.Dims[i+1:])
		}
	}
	return y
}

func (b *Builder) onBytes(f *vector.Function, x *Value) *Value {
	if f.Bytes.Writes {
		return b.add(mapping{f}, vector.Uint8, x.Dims, x)
	}
	return b.add(mapping{f}, vector.Float32, x.Dims, x)
}

// coding returns what v does, if it is a function that reads or writes bytes.
func (v *Value) coding() (c vector.Bytes) {
	if f := v.function(); f != nil {
		return f.Bytes
	}
	return c
}

// isCoded reports whether v is what the bytes of its input stand for.
func (v *Value) isCoded() bool { return v.coding().Reads && !v.coding().Writes }

func (v *Value) setCoded(bytes *Value, scale float32, zero int) {
	v.op, v.inputs = mapping{vector.FromBytes(scale, zero)}, []*Value{bytes}
}

// parameters returns the scale and the zero point of a Quantize or a Dequantize, if each is one sensible constant.
func (v *Value) parameters() (scale float32, zero int, ok bool) {
	s, z := v.inputs[1].Words, v.inputs[2].Words
	if len(s) != 1 || len(z) != 1 || !slices.Equal(v.Dims, v.inputs[0].Dims) {
		return 0, 0, false
	}
	return s[0], int(z[0]), s[0] > 0 && s[0] <= math.MaxFloat32 && float32(int16(z[0])) == z[0]
}

// keepInBytes does that rewriting.
func (b *Builder) keepInBytes(g *dag) {
	b.values = make([]*Value, 0, len(g.values))
	for _, v := range g.values {
		b.Origin = v.origin
		b.readBytes(v)
		b.values = append(b.values, v)
	}
	g.values = b.values
	g.prune()
	fuseIntegerConvolutions(g)
	g.prune()
}

func (b *Builder) readBytes(v *Value) {
	if len(v.inputs) == 0 {
		return
	}
	x := v.inputs[0]
	switch op := v.op.(type) {
	case mapping:
		if b.requantize(v) {
			return
		}
	case *integerConv:
		if c := x.coding(); c.Writes && x.inputs[0].coding() == (vector.Bytes{Reads: true, Scale: c.Scale, Zero: c.Zero}) {
			v.inputs[0] = x.inputs[0].inputs[0]
		}
	case *convolution:
		if op.fusePadding(v); v.inputs[0].isCoded() {
			op.inIntegers(v)
		}
	case *resample:
		if x.isCoded() {
			if pool := (&resample{op.maximum, op.tables, new(x.coding())}); op.maximum {
				b.moveBytes(v, pool)
			} else {
				v.op, v.inputs = pool, x.inputs
			}
		}
	case reshape, *transpose, slice, concat, *pad:
		if x.isCoded() {
			b.moveBytes(v, op)
		}
	}
	// An expression or a reduction that has its own copy keeps the floats in the cache.
	if _, reduces := v.op.(*reduction); reduces || v.instruction() != nil {
		for i, x := range v.inputs {
			if x.isCoded() && !slices.Contains(v.inputs[:i], x) && x.uses > 1 {
				v.inputs[i] = b.onBytes(x.function(), x.inputs[0])
			}
		}
	}
}

// moveBytes applies an operation that only chooses among its inputs' elements to their bytes, if those stand for the same numbers.
func (b *Builder) moveBytes(v *Value, op operation) {
	c, inputs := v.inputs[0].coding(), make([]*Value, len(v.inputs))
	for i, x := range v.inputs {
		if x.coding() == c {
			inputs[i] = x.inputs[0]
		} else if len(x.Words) == 1 && x.Words[0] == 0 && c.Zero >= 0 && c.Zero <= math.MaxUint8 {
			inputs[i] = b.onBytes(vector.ToBytes(1, c.Zero), x)
		} else {
			return
		}
	}
	v.setCoded(b.add(op, vector.Uint8, v.Dims, inputs...), c.Scale, c.Zero)
}

// requantize reports whether it has replaced a Quantize or a Dequantize.
func (b *Builder) requantize(v *Value) bool {
	f, x := v.function(), v.inputs[0]
	if f != vector.Dequantize && !(f.Is(simd.Quantize) && f.Q-f.P == math.MaxUint8) {
		return false
	}
	switch scale, zero, ok := v.parameters(); {
	case ok && f != vector.Dequantize && uint(zero-int(f.P)) <= math.MaxUint8:
		v.setCoded(b.quantized(x, scale, zero-int(f.P)), 1, -int(f.P))
	case ok && f == vector.Dequantize && x.isCoded() && x.coding().Scale == 1:
		v.setCoded(x.inputs[0], scale, x.coding().Zero+zero)
	default:
		return false
	}
	return true
}

// quantized returns [vector.ToBytes] of x, from bytes as far as it can.
func (b *Builder) quantized(x *Value, scale float32, zero int) *Value {
	if x.coding() == (vector.Bytes{Reads: true, Scale: scale, Zero: zero}) {
		return x.inputs[0]
	}
	quantize := func(x *Value) *Value { return b.onBytes(vector.ToBytes(scale, zero), x) }
	if x.op != nil && !x.isCoded() {
		defer func(origin *Origin) { b.Origin = origin }(b.Origin)
		b.Origin = x.origin
	}
	if bytes, values := b.tabulate(x, new(int)); bytes != nil && slices.Equal(bytes.Dims, x.Dims) {
		return b.lookUp(bytes, [256]byte(vector.AsBytes(quantize(values).Words)))
	}
	if op, ok := x.op.(concat); ok {
		parts := make([]*Value, len(x.inputs))
		for i, part := range x.inputs {
			parts[i] = b.quantized(part, scale, zero)
		}
		return b.add(op, vector.Uint8, x.Dims, parts...)
	}
	if g := x.function(); g != nil && (g == vector.ReLU || g.Is(simd.Clamp)) { // which can as well follow
		if _, ok := x.inputs[0].op.(*integerConv); ok || x.inputs[0].function() == vector.Add {
			infinity := float32(math.Inf(1))
			bounds, table := vector.AsBytes(quantize(b.Map(g, Constant(vector.ArrayOf([]float32{-infinity, infinity}, 2)))).Words), everyByte
			for i := range table {
				table[i] = min(max(byte(i), bounds[0]), bounds[1])
			}
			return b.lookUp(b.quantized(x.inputs[0], scale, zero), table)
		}
	}
	return quantize(x)
}

var everyByte = func() (bytes [256]byte) {
	for i := range bytes {
		bytes[i] = byte(i)
	}
	return bytes
}()

func (b *Builder) lookUp(bytes *Value, table [256]byte) *Value {
	if table == everyByte {
		return bytes
	}
	return b.onBytes(vector.Lookup(&table), bytes)
}

// tabulate returns the bytes that v is a function of, if there are any, and its value for each. It counts the functions that it visits.
func (b *Builder) tabulate(v *Value, visited *int) (bytes, values *Value) {
	const most = 64
	if *visited++; v.function() == nil || *visited > most {
		return nil, nil
	} else if c := v.coding(); c.Reads {
		table, floats := &everyByte, make([]float32, len(everyByte))
		if bytes = v.inputs[0]; bytes.coding().Table != nil {
			table, bytes = &bytes.coding().Table.Values, bytes.inputs[0]
		}
		for i, x := range table {
			floats[i] = float32(int(x)-c.Zero) * c.Scale
		}
		return bytes, Constant(vector.ArrayOf(floats, len(floats)))
	}
	operands := make([]*Value, len(v.inputs))
	for i, x := range v.inputs {
		if len(x.Words) == 1 {
			operands[i] = b.Reshape(x)
		} else if source, values := b.tabulate(x, visited); source == nil || bytes != nil && source != bytes {
			return nil, nil
		} else {
			bytes, operands[i] = source, values
		}
	}
	return bytes, b.Map(v.function(), operands...)
}

// inIntegers makes v, a convolution of coded bytes, one of those bytes, if its weights have a scale for each output or one for all.
func (c *convolution) inIntegers(v *Value) {
	const deepest = 1 << 15 // with more terms, a sum could overflow where the file's floats do not
	s, d, x := c.shape, c.weights.derived, v.inputs[0].coding()
	run := c.weights.Size() / s.M
	if run > deepest || c.depth != nil || s.Transposed || x.Zero < 0 || x.Zero > math.MaxUint8 {
		return
	} else if c.byInput {
		run = 1
	}
	if len(d.scales) != 1 && (len(d.scales) != s.M || d.run != run) {
		return
	}
	op := &integerConv{convolution: *c, zero: x.Zero, scales: slices.Repeat([]float32{1}, s.M), biases: make([]float64, s.M)}
	if op.rescale(d.scales, func(w float64) (float64, float64) { return w * float64(x.Scale), 0 }) &&
		(c.bias == nil || op.rescale(c.bias, func(bias float64) (float64, float64) { return 1, bias })) {
		v.op, v.inputs = op, v.inputs[0].inputs
	}
}
