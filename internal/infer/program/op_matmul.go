package program

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
)

type matMul struct{}

// MatMul multiplies stacks of matrices, which are the last two axes. The other axes
// are broadcast. With transposed, y's matrices are given by their columns.
func (b *Builder) MatMul(x, y *Value, transposed bool) *Value {
	x, y = b.floats(x), b.floats(y)
	dims := b.productDims(x, y, transposed)
	rowY, k, n := y.Rank()-2, x.Dims[x.Rank()-1], dims[len(dims)-1]
	if k == 0 || vector.Size(dims) == 0 {
		return b.Expand(Scalar[float32](0), dims)
	}
	const longest = 1 << 17                                                   // of the sums that a backend keeps in one float32
	if y.IsConstant() && !x.IsConstant() && y.Size() == k*n && k <= longest { // a pointwise convolution, which the backends can fuse
		c, own := b.linear(x, b.Reshape(y, y.Dims[rowY:]...), !transposed)
		return b.Reshape(b.convolve(c, own, x), dims...)
	}
	if transposed {
		y = b.Transpose(y, withInnermost(rowMajor(y.Rank()), rowY)...)
	}
	return b.add(matMul{}, vector.Float32, dims, x, y)
}

func (b *Builder) productDims(x, y *Value, transposed bool) []int {
	rowX, rowY := x.Rank()-2, y.Rank()-2
	k, n := y.Dims[rowY], y.Dims[rowY+1]
	if transposed {
		k, n = n, k
	}
	if x.Dims[rowX+1] != k {
		b.fail("cannot multiply %s by %s", graph.FormatDims(x.Dims), graph.FormatDims(y.Dims))
	}
	return append(slices.Clip(b.Broadcast(x.Dims[:rowX], y.Dims[:rowY])), x.Dims[rowX], n)
}

func (matMul) work(v *Value) float64 {
	x := v.inputs[0]
	return float64(v.Size()) * float64(x.Dims[x.Rank()-1])
}

func (op matMul) lower(p *planner, v *Value, in []vector.View) vector.View {
	row, col := v.Rank()-2, v.Rank()-1
	adjacent := func(m vector.View, fromEnd int) bool {
		axis := len(m.Dims) - fromEnd
		return m.Dims[axis] == 1 || m.Strides[axis] == 1
	}
	if !adjacent(in[0], 1) {
		in[0] = p.rowMajor(in[0])
	}
	if !adjacent(in[1], 1) && !adjacent(in[1], 2) {
		in[1] = p.rowMajor(in[1])
	}
	for i, m := range in {
		in[i] = m.Expand(slices.Concat(v.Dims[:row], m.Dims[len(m.Dims)-2:]))
	}
	dst := p.destination(v, rowMajor(col+1), func(place vector.View) bool { return adjacent(place, 1) })
	p.loop(vector.MatMul(p.set, dst, in[0], in[1]), dst, in...).MACs = op.work(v)
	return dst
}
