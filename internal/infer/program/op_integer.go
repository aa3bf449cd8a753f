package program

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
)

// The operations here multiply integers of 8 bits, less their zero points, which float32s
// hold. Their sums are exact, and of the type Int64. The direct float32 kernels compute
// them, in as many parts as keep every partial sum within the 24 bits of a float32.

// IntegerConv is [Builder.Conv] for such integers.
func (b *Builder) IntegerConv(g Geometry, dims []int, x, weights *Value) *Value {
	return b.inExactParts(weights, 0, weights.Size()/g.M, func(part *Value) *Value {
		c := b.convolution(g, dims, x, part)
		c.exact = true
		return b.convolve(c, dims, x)
	})
}

// IntegerMatMul is [Builder.MatMul] for such integers.
func (b *Builder) IntegerMatMul(x, y *Value, transposed bool) *Value {
	outputs := y.Rank() - 1
	if transposed {
		outputs--
	}
	return b.inExactParts(y, outputs, x.Dims[x.Rank()-1], func(part *Value) *Value { return b.matMul(x, part, transposed, true) })
}

// inExactParts adds up the products by parts of the weights, which have an axis of
// outputs and so many terms for each. A part has some of the terms, and zeros for the rest.
func (b *Builder) inExactParts(weights *Value, outputs, terms int, multiply func(*Value) *Value) (sum *Value) {
	parts := b.Once("exact parts", func() []*Value { return b.exactParts(weights, outputs, terms) }, weights)
	for _, part := range parts {
		if y := b.integers(multiply(part)); sum == nil {
			sum = y
		} else {
			sum = Each(b, func(x, y int64) int64 { return x + y }, sum, y)
		}
	}
	return sum
}

func (b *Builder) exactParts(weights *Value, outputs, terms int) []*Value {
	// The inputs span 255, so no partial sum passes that times the positive weights, or the negative ones.
	const span, exact = 255, 1 << 24
	if terms <= exact/span/span || weights.Size() == 0 || b.Folding == FoldSizes {
		return []*Value{weights}
	}
	others := slices.Delete(vector.RowMajor(weights.Rank()), outputs, outputs+1)
	fits := func(part *Value) bool {
		return part.IsConstant() && !slices.ContainsFunc([]float32{1, -1}, func(sign float32) bool {
			bytes := b.Bytes
			defer func() { b.Bytes = bytes }()
			sums := b.Sum(b.Map(vector.Max, b.Map(vector.Mul, part, Scalar(sign)), Scalar[float32](0)), others...)
			return !sums.IsConstant() || slices.Max(sums.Words) > exact/span
		})
	}
	dims := vector.With(weights.Dims, outputs, 1)
	var split func(first, end int) []*Value
	split = func(first, end int) []*Value {
		part := weights
		if end-first < vector.Size(dims) {
			part = b.Map(vector.Mul, weights, b.Custom(vector.Float32, dims, Loop{Items: 1, Run: func(t vector.Task) {
				mask := vector.Out[float32](t)
				clear(mask)
				for i := first; i < end; i++ {
					mask[i] = 1
				}
			}}))
		}
		if end-first <= exact/span/span || fits(part) {
			return []*Value{part}
		}
		return append(split(first, (first+end)/2), split((first+end)/2, end)...)
	}
	return split(0, vector.Size(dims))
}
