package network

import (
	"cmp"
	"math"
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
)

var (
	quantizeLinear   = &operator{attributes: "axis block_size output_dtype precision saturate", build: quantize}
	dequantizeLinear = &operator{attributes: "axis block_size output_dtype", build: func(n node) value {
		x := n.in(0)
		n.checkOperands(0)
		y := n.dequantize(0, n.perAxis(1, x), n.perAxis(2, x))
		return n.give(0, cmp.Or(graph.DType(n.int("output_dtype", 0)), n.dtype(1)), y)
	}}
	linearConv = &operator{attributes: convAttributes + " channels_last", build: requantized(7, channelsLast(func(n node) value {
		n.checkOperands(0, 3)
		n.checkCount(1, 1)
		n.checkCount(4, n.ranked(3, 3).Dims[0])
		n.checkCount(6, 1)
		sums := n.b.Convert(n.integerConv(0, 2, 3, 5), vector.Float32)
		if n.has(8) {
			sums = n.add(sums, n.along(n.real(8), 1, sums.Rank()))
		}
		return n.mul(sums, n.along(n.div(n.mul(n.b.Reshape(n.in(1)), n.in(4)), n.b.Reshape(n.in(6))), 1, sums.Rank()))
	}))}
)

// An integer operator takes each tensor with its scale and zero point, in that order.
var quantization = withMicrosoft(map[string]*operator{
	"QuantizeLinear": quantizeLinear, "DequantizeLinear": dequantizeLinear, "QLinearConv": linearConv,
	"DynamicQuantizeLinear": {outputs: 3, build: func(n node) value {
		x, scale, zero := n.quantizeDynamically(n.in(0))
		n.give(1, graph.Float32, scale)
		n.give(2, graph.Uint8, zero)
		return n.give(0, graph.Uint8, x)
	}},
	"ConvInteger":   {attributes: convAttributes, build: func(n node) value { return n.give(0, graph.Int32, n.integerConv(0, 2, 1, 3)) }},
	"MatMulInteger": {build: func(n node) value { return n.give(0, graph.Int32, n.integerMatMul(n.integers8(0, 2, n.perRow), 1, 3)) }},
	"QLinearMatMul": {build: requantized(7, func(n node) value {
		n.checkOperands(0, 3)
		sums := n.b.Convert(n.integerMatMul(n.integers8(0, 2, n.perRow), 3, 5), vector.Float32)
		return n.mul(sums, n.div(n.mul(n.perRow(1), n.perColumn(4)), n.perColumn(6)))
	})},
}, map[string]*operator{
	"QuantizeLinear": quantizeLinear, "DequantizeLinear": dequantizeLinear, "QLinearConv": linearConv,
	"QGemm": {attributes: "alpha transA transB", build: quantizedGemm},
	"MatMulIntegerToFloat": {build: func(n node) value {
		n.checkScale(2, isPositive)
		n.checkScale(3, isPositive)
		return n.give(0, n.dtype(2), n.scaledSums(n.integerMatMul(n.integers8(0, 4, n.perRow), 1, 5), n.mul(n.perRow(2), n.perColumn(3)), 6))
	}},
	"MatMulNBits": {attributes: "K N accuracy_level bits=2|4|8 block_size", build: matMulBits},
	"DynamicQuantizeMatMul": {build: func(n node) value {
		n.checkScale(2, isPositive)
		x, scale, zero := n.quantizeDynamically(n.in(0))
		return n.scaledSums(n.integerMatMul(program.Integers{Value: x, Zero: zero}, 1, 3), n.mul(scale, n.perColumn(2)), 4)
	}},

	"QLinearAdd":       inFloats("", 6, addition.chain, 0, 3),
	"QLinearMul":       inFloats("", 6, multiplication.chain, 0, 3),
	"QLinearSigmoid":   inFloats("", 3, elementwise(vector.Sigmoid).build, 0),
	"QLinearLeakyRelu": inFloats("alpha", 3, leakyRelu, 0),
	"QLinearSoftmax":   inFloats("axis opset", 3, func(n node) value { return n.softmax(n.in(0), n.softmaxAxes(n.int("opset", 13))...) }, 0),

	"QLinearAveragePool":       inFloats(poolAttributes+" count_include_pad channels_last", 3, channelsLast(averagePool), 0),
	"QLinearGlobalAveragePool": inFloats("channels_last", 3, channelsLast(globalAveragePool), 0),
	"QLinearWhere": {build: func(n node) value {
		n.checkQuantization(n.dtype(1), 7)
		return n.give(0, n.dtype(1), n.quantized(n.where(n.in(0), n.dequantized(1), n.dequantized(4)), n.perColumn(7), n.perColumn(8), n.dtype(1)))
	}},
	"QLinearConcat": {attributes: "axis", build: func(n node) value {
		n.checkQuantization(n.dtype(2), 0)
		parts := []value{n.dequantized(2)}
		for i := 5; i < len(n.args); i += 3 {
			parts = append(parts, n.dequantized(i))
		}
		return n.give(0, n.dtype(2), n.quantized(n.concat(parts), n.perColumn(0), n.perColumn(1), n.dtype(2)))
	}},
})

// perColumn returns a scale or a zero point, which is 0 if it is left out.
func (n node) perColumn(i int) value {
	switch {
	case !n.filled(i):
		return scalar(0)
	case n.in(i).Size() == 1:
		return n.b.Reshape(n.real(i))
	}
	return n.real(i)
}

func (n node) perRow(i int) value {
	if v := n.perColumn(i); v.Rank() == 1 {
		return n.insertAxis(v, 1)
	}
	return n.perColumn(i)
}

// perAxis lays a scale or a zero point along the attribute's axis of x, in blocks if another says so.
func (n node) perAxis(i int, x value) value {
	v, block := n.perColumn(i), n.int("block_size", 0)
	if v.Rank() == 0 {
		return v
	}
	axis := n.axis(1, x.Rank())
	if block > 0 {
		n.shaped(i, vector.With(x.Dims, axis, vector.CeilDiv(x.Dims[axis], block))...)
		return n.b.Pick(v, axis, x.Dims[axis], func(i int) int { return i / block })
	}
	n.shaped(i, x.Dims[axis])
	return n.along(v, axis, x.Rank())
}

func (n node) dequantized(i int) value {
	n.checkOperands(i)
	return n.dequantize(i, n.perColumn(i+1), n.perColumn(i+2))
}

// dequantize tells the builder what it cannot see in float32s: that input i has integers of 8 bits or fewer.
func (n node) dequantize(i int, scale, zero value) value {
	x, dtype := n.real(i), n.dtype(i)
	if dtype.Bits() == 8 && dtype.IsInteger() && !x.IsConstant() && scale.Size() == 1 {
		x = n.quantized(x, scalar(1), scalar(0), dtype)
	}
	y := n.apply(vector.Dequantize, x, scale, zero)
	if dtype.Bits() <= 8 && dtype.IsInteger() && n.int("block_size", 0) == 0 {
		return program.Dequantized(y, scale)
	}
	return y
}

// isListing reports whether only sizes are wanted. Weights and dtypes may then be unknown.
func (n node) isListing() bool { return n.b.Folding == program.FoldSizes }

func (n node) quantized(x, scale, zero value, dtype graph.DType) value {
	if dtype.Bits() == 0 { // only a listing meets one, and it needs no values
		return x
	} else if !dtype.IsInteger() || dtype.Bits() > 16 {
		n.unsupported("quantises to " + dtype.String())
	}
	low, high := dtype.Range()
	return n.apply(vector.Quantize(float32(low), float32(high)), x, scale, zero)
}

func quantize(n node) value {
	x, dtype := n.real(0), cmp.Or(graph.DType(n.int("output_dtype", 0)), graph.Uint8)
	if n.has(2) {
		dtype = n.dtype(2)
	}
	n.checkQuantization(dtype, 1)
	if n.hasSignedScales(dtype) {
		n.checkScale(1, func(divisor float32) bool { return divisor != 0 })
	}
	return n.give(0, dtype, n.quantized(x, n.perAxis(1, x), n.perAxis(2, x), dtype))
}

// inFloats returns an operator that computes on the given inputs dequantised. Its output's scale is another input.
func inFloats(attributes string, scale int, build func(node) value, inputs ...int) *operator {
	return &operator{attributes: attributes, build: func(n node) value {
		var floats []value
		for _, i := range inputs {
			floats = append(floats, n.dequantized(i))
		}
		n.checkQuantization(n.dtype(0), scale)
		return n.quantized(build(n.with(floats...)), n.perColumn(scale), n.perColumn(scale+1), n.dtype(0))
	}}
}

// requantized rounds what build has scaled, and adds the zero point that is the given input.
func requantized(zero int, build func(node) value) func(node) value {
	return func(n node) value {
		n.checkQuantization(n.dtype(zero), zero-1)
		return n.give(0, n.dtype(zero), n.quantized(build(n), scalar(1), n.perColumn(zero), n.dtype(zero)))
	}
}

// quantizeDynamically spreads the range of x, with 0, over a uint8.
func (n node) quantizeDynamically(x value) (quantized, scale, zero value) {
	axes := axesFrom(x, 0)
	high, depth := n.apply(vector.ReLU, n.b.Max(x, axes...)), n.apply(vector.ReLU, n.b.Max(n.times(x, -1), axes...))
	span := n.b.Reshape(n.add(high, depth))
	scale = n.where(span, n.div(span, scalar(math.MaxUint8)), scalar(1))
	zero = n.quantized(n.b.Reshape(depth), scale, scalar(0), graph.Uint8)
	return n.quantized(x, scale, zero, graph.Uint8), scale, zero
}

// roundTo8Bits is quantizeDynamically and back, inside a loop.
func roundTo8Bits(dst, src []float32) {
	low, high := min(slices.Min(src), 0), max(slices.Max(src), 0)
	scale := cmp.Or((high-low)/math.MaxUint8, 1)
	steps := func(x float32) float32 { return float32(math.RoundToEven(float64(x / scale))) }
	zero := steps(-low)
	for i, x := range src {
		dst[i] = (min(max(steps(x)+zero, 0), math.MaxUint8) - zero) * scale
	}
}

// integers8 returns an input of 8 bits with its zero point, which place lays out.
func (n node) integers8(i, zero int, place func(i int) value) program.Integers {
	dtype, least := n.dtype(i), 0
	if dtype == graph.Int8 {
		least = math.MinInt8
	} else if dtype != graph.Uint8 && !n.isListing() {
		n.fail("needs integers of 8 bits as input %d", i)
	}
	n.checkZero(dtype, zero)
	return program.Integers{Value: n.real(i), Zero: place(zero), Least: least}
}

func (n node) lessZero(i, zero int, place func(i int) value) value {
	return n.b.Once("less zero", func() []value {
		x := n.integers8(i, zero, place)
		if !x.Zero.IsConstant() || slices.ContainsFunc(x.Zero.Words, func(x float32) bool { return x != 0 }) {
			return []value{n.b.Expand(n.sub(x.Value, x.Zero), x.Dims)}
		}
		return []value{x.Value}
	}, n.in(i), n.optional(zero))[0]
}

func (n node) integerConv(input, inputZero, weights, weightsZero int) value {
	for _, i := range []int{weights, weightsZero} {
		if n.has(i) && !n.isListing() { // they are packed when the run is planned
			n.args[i].Value = n.known(i)
		}
	}
	rank := n.ranked(weights, 3).Rank()
	n.checkCount(inputZero, 1)
	n.checkCount(weightsZero, n.in(weights).Dims[0])
	w := n.lessZero(weights, weightsZero, func(i int) value { return n.along(n.perColumn(i), 0, rank) })
	n.ranked(input, 3)
	x := n.integers8(input, inputZero, func(i int) value { return n.b.Reshape(n.perColumn(i)) })
	return n.convolve(x.Value, w, func(g program.Geometry, dims []int, cropped value) value {
		x.Value = cropped
		return n.b.IntegerConv(g, dims, x, w)
	})
}

func (n node) integerMatMul(x program.Integers, weights, zero int) value {
	return n.product(x.Value, n.lessZero(weights, zero, n.perColumn), func(matrix, y value, _ bool) value {
		x.Value = matrix
		return n.b.IntegerMatMul(x, y)
	})
}

// scaledSums adds the bias that is the given input, if there is one.
func (n node) scaledSums(sums, scale value, bias int) value {
	y := n.mul(n.b.Convert(sums, vector.Float32), scale)
	if n.has(bias) {
		return n.add(y, n.in(bias))
	}
	return y
}

func quantizedGemm(n node) value {
	x, weights := n.flipped(0, "transA"), n.flipped(3, "transB")
	n.args[0].Value, n.args[3].Value = x, weights
	n.checkOperands(0, 3)
	sums := n.b.Convert(n.integerMatMul(n.integers8(0, 2, n.perRow), 3, 5), vector.Float32)
	if n.has(6) {
		sums = n.add(sums, n.real(6))
	}
	scale := n.times(n.mul(n.perRow(1), n.perColumn(4)), n.float("alpha", 1))
	if !n.has(7) {
		return n.give(0, graph.Float32, n.mul(sums, scale))
	}
	return requantized(8, func(n node) value { return n.mul(sums, n.div(scale, n.perColumn(7))) })(n)
}

// matMulBits multiplies by weights of a few bits, which are packed into bytes and have a scale for each block of a column.
func matMulBits(n node) value {
	depth, cols, bits, block := n.int("K", 0), n.int("N", 0), n.int("bits", 4), n.int("block_size", 0)
	n.inRange("the sizes", []int{depth, cols, bits, block}, 1)
	if n.has(4) {
		n.unsupported("has indices of groups")
	}
	n.checkScale(2, anyScale)
	blocks := vector.CeilDiv(depth, block)
	unpack := func(bytes value, count int) value {
		numbers := program.Each(n.b, func(b, i int64) float32 { return float32(b >> (int(i) * bits) & (1<<bits - 1)) },
			n.b.Reshape(bytes, cols, bytes.Size()/cols, 1), n.counting(8/bits))
		n.require(numbers.Size() >= graph.MulSizes(cols, count), "has too few weights or zero points")
		return n.b.Slice(n.b.Reshape(numbers, cols, numbers.Size()/cols), 1, 0, count, 1)
	}
	weights := n.b.Once("dequantized", func() []value {
		zeros := scalar(float32(int(1) << (bits - 1)))
		if n.has(3) {
			if zeros = n.in(3); n.dtype(3) == graph.Uint8 {
				zeros = unpack(zeros, blocks)
			}
			zeros = n.b.Reshape(zeros, cols, blocks, 1)
		}
		all := n.apply(vector.Dequantize, n.b.Reshape(unpack(n.in(1), blocks*block), cols, blocks, block), n.b.Reshape(n.in(2), cols, blocks, 1), zeros)
		return []value{n.b.Slice(n.b.Reshape(all, cols, blocks*block), 1, 0, depth, 1)}
	}, n.in(1), n.in(2), n.optional(3))[0]
	y := n.product(n.in(0), weights, func(x, y value, _ bool) value { return n.b.MatMul(x, y, true) })
	if n.has(5) {
		return n.add(y, n.in(5))
	}
	return y
}
