package program

import (
	"cmp"
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
)

// resultOrder returns that of the leader, unless the result is much larger, as in an outer product.
func (p *planner) resultOrder(dims []int, in []vector.View) []int {
	const long = 16
	leader := p.leader(in).Expand(dims)
	if last := len(dims) - 1; last >= 0 && leader.Strides[last] == 0 && dims[last] >= long {
		return rowMajor(len(dims))
	}
	return leader.Order()
}

// leader returns the input whose order a result should have: the largest, and of
// those one that a step has written.
func (p *planner) leader(in []vector.View) vector.View {
	weight := func(v vector.View) int {
		size := 2
		for axis, d := range v.Dims {
			if v.Strides[axis] != 0 {
				size *= d
			}
		}
		if p.buffer(v).inArena() {
			size++
		}
		return size
	}
	return slices.MaxFunc(in, func(a, b vector.View) int { return cmp.Compare(weight(a), weight(b)) })
}

// innermost returns the axis that vectors run along in an order, or -1.
func innermost(dims, order []int) int {
	for _, axis := range slices.Backward(order) {
		if dims[axis] > 1 {
			return axis
		}
	}
	return -1
}

// narrow is the shortest row that is worth a vector.
const narrow = 8

// lengthenRows repeats the constants that have a number for each of a few channels, so that a row can take in many pixels.
func (p *planner) lengthenRows(dims, order []int, in []vector.View) {
	const large, longest = 1 << 12, 1 << 13
	channels := innermost(dims, order)
	if channels < 0 || dims[channels] >= 2*narrow || vector.Size(dims) < large {
		return
	}
	pixels := innermost(vector.With(dims, channels, 1), order)
	for i, x := range in {
		if p.buffer(x).constant != nil && vector.Size(x.Dims) == dims[channels] && x.Expand(dims).Adjacent() == channels && dims[pixels]*dims[channels] <= longest {
			row := slices.Repeat([]int{1}, len(dims))
			row[pixels], row[channels] = dims[pixels], dims[channels]
			in[i] = p.dense(x.Expand(row), order)
		}
	}
}

// isNarrow reports whether a loop over the views would leave its vectors mostly empty, as on
// colours, coordinates or a few classes. Then it pays to reorder them with [alongLongest].
func (p *planner) isNarrow(dims, order []int, in ...vector.View) bool {
	const long, large = 16, 256
	axis := innermost(dims, order)
	if axis < 0 || dims[axis] >= narrow || slices.Max(dims) < long || vector.Size(dims) < large {
		return false
	}
	views := []vector.View{vector.Dense(0, dims, order)}
	for _, x := range in {
		if vector.Size(x.Dims) > p.buffer(x).size && !slices.Contains(x.Strides, 0) { // overlapping windows would grow
			return false
		}
		if x = x.Expand(dims); x.Strides[axis] <= 1 { // or it is reordered anyway
			views = append(views, x)
		}
	}
	return vector.RowLength(views...) < narrow
}

func alongLongest(dims, order []int) []int {
	return withInnermost(order, slices.MaxFunc(order, func(a, b int) int { return cmp.Compare(dims[a], dims[b]) }))
}

// conform broadcasts the views, and reorders those on which vectors cannot run along the innermost axis.
func (p *planner) conform(dims, order []int, in []vector.View) {
	axis := innermost(dims, order)
	for i, x := range in {
		if in[i] = x.Expand(dims); axis >= 0 && in[i].Strides[axis] > 1 {
			own := in[i]
			for a, stride := range own.Strides {
				if stride == 0 {
					own = own.Slice(a, 0, 1, 1)
				}
			}
			in[i] = p.dense(own, order).Expand(dims)
		}
	}
}

// markReaders tells each value of a convolution that reads it.
func markReaders(g *dag) {
	for _, v := range slices.Backward(g.values) {
		c, _ := v.op.(*convolution)
		if _, maps := v.op.(*expression); maps {
			c = v.plan.readBy
		}
		for i, in := range v.inputs {
			if c != nil && in.op != nil && (i == 0 && c == v.op || slices.Equal(in.Dims, v.Dims)) {
				in.plan.readBy = c
			}
		}
	}
}
