package program

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
)

type matMul struct{}

// MatMul multiplies stacks of matrices, which are the last two axes. The other axes
// are broadcast. With transposed, y's matrices are given by their columns.
func (b *Builder) MatMul(x, y *Value, transposed bool) *Value {
	rowX, rowY := len(x.Dims)-2, len(y.Dims)-2
	k, n := y.Dims[rowY], y.Dims[rowY+1]
	if transposed {
		k, n = n, k
	}
	b.require(x.Dims[rowX+1] == k, "cannot multiply %v by %v", x.Dims, y.Dims)
	dims := append(b.broadcast(x.Dims[:rowX], y.Dims[:rowY]), x.Dims[rowX], n)
	if k == 0 || vector.Size(dims) == 0 {
		return b.Expand(b.Scalar(0), dims)
	}
	constant := y.data != nil && x.data == nil && rowY == 0
	if constant != transposed {
		y = b.Transpose(y, withInnermost(vector.RowMajor(len(y.Dims)), rowY)...)
	}
	if constant { // a pointwise convolution, which the backends can fuse
		return b.linear(x, y)
	}
	return b.add(matMul{}, dims, x, y)
}

func (matMul) lower(p *planner, v *Value, in []vector.View) vector.View {
	row, col := len(v.Dims)-2, len(v.Dims)-1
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
	dst := p.destination(v, vector.RowMajor(col+1), func(place vector.View) bool { return adjacent(place, 1) })
	p.loop(vector.MatMul(p.set, dst, in[0], in[1]), dst, in...)
	return dst
}
