// Package vector runs a network's operators other than its convolutions, on
// tensors of any strides.
//
// Each function that returns a [Loop] works out once how to walk its views. Any
// strides give the right result, but only adjacent elements give vector speed.
package vector

import (
	"cmp"
	"math"
	"slices"
)

// View is a tensor in one of a run's buffers. It counts in elements of the buffer's
// [Type]. Its strides are never negative, and a stride of 0 repeats an element.
type View struct {
	Buffer, Offset int
	Dims, Strides  []int
}

// Dense returns a view without gaps. The order lists its axes, outermost first.
func Dense(buffer int, dims, order []int) View {
	v, stride := View{Buffer: buffer, Dims: dims, Strides: make([]int, len(dims))}, 1
	for _, axis := range slices.Backward(order) {
		v.Strides[axis] = stride
		stride *= dims[axis]
	}
	return v
}

// RowMajor returns the order 0, 1, 2, ... of so many axes.
func RowMajor(rank int) []int {
	order := make([]int, rank)
	for axis := range order {
		order[axis] = axis
	}
	return order
}

// Size returns the number of elements in a tensor.
func Size(dims []int) int {
	size := 1
	for _, d := range dims {
		size *= d
	}
	return size
}

// With returns dims with one of them replaced.
func With(dims []int, axis, size int) []int {
	dims = slices.Clone(dims)
	dims[axis] = size
	return dims
}

// Broadcast returns the sizes that both x and y stretch to, if there are any. They may be x or y itself.
func Broadcast(x, y []int) (dims []int, ok bool) {
	if len(x) < len(y) {
		x, y = y, x
	}
	dims = x
	for i, d := range y {
		switch axis := len(x) - len(y) + i; {
		case d == 1 || d == x[axis]:
		case x[axis] == 1:
			dims = With(dims, axis, d)
		default:
			return dims, false
		}
	}
	return dims, true
}

// End returns the place in the buffer after the view's last element.
func (v View) End() int {
	end := v.Offset + 1
	for axis, d := range v.Dims {
		end += (d - 1) * v.Strides[axis]
	}
	return end
}

// distance is an axis's stride, or infinite if the view never moves along it.
func (v View) distance(axis int) int {
	if v.Dims[axis] == 1 || v.Strides[axis] == 0 {
		return math.MaxInt
	}
	return v.Strides[axis]
}

// Order returns the axes as they lie in memory, outermost first.
func (v View) Order() []int {
	order := RowMajor(len(v.Dims))
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(v.distance(b), v.distance(a)) })
	return order
}

// Adjacent returns the axis along which elements are adjacent, or -1.
func (v View) Adjacent() int {
	for axis := range v.Dims {
		if v.distance(axis) == 1 {
			return axis
		}
	}
	return -1
}

// IsDense reports whether the view has no gaps, and its axes in the given order.
func (v View) IsDense(order []int) bool {
	stride := 1
	for _, axis := range slices.Backward(order) {
		if v.Dims[axis] > 1 && v.Strides[axis] != stride {
			return false
		}
		stride *= v.Dims[axis]
	}
	return true
}

// SameLayout reports whether two views put each element at the same place of their buffers.
func (v View) SameLayout(other View) bool {
	same := v.Offset == other.Offset && slices.Equal(v.Dims, other.Dims)
	for axis := 0; same && axis < len(v.Dims); axis++ {
		same = v.distance(axis) == other.distance(axis)
	}
	return same
}

// Transpose returns the view whose axis i is v's order[i].
func (v View) Transpose(order []int) View {
	t := View{v.Buffer, v.Offset, make([]int, len(order)), make([]int, len(order))}
	for i, axis := range order {
		t.Dims[i], t.Strides[i] = v.Dims[axis], v.Strides[axis]
	}
	return t
}

// Slice keeps count places along an axis, a positive step apart.
func (v View) Slice(axis, first, count, step int) View {
	rank, both := len(v.Dims), slices.Concat(v.Dims, v.Strides)
	s := View{v.Buffer, v.Offset + first*v.Strides[axis], both[:rank:rank], both[rank:]}
	if s.Dims[axis] = count; count > 1 {
		s.Strides[axis] *= step
	}
	return s
}

// Unfold returns count windows along an axis, a step apart. Each one's places, which
// are a dilation apart, are a new last axis.
func (v View) Unfold(axis, count, step, window, dilation int) View {
	u := v.Slice(axis, 0, count, step)
	u.Dims, u.Strides = append(u.Dims, window), append(u.Strides, dilation*v.Strides[axis])
	return u
}

// Expand broadcasts v to the given sizes.
func (v View) Expand(dims []int) View {
	if slices.Equal(v.Dims, dims) && !slices.Contains(dims, 1) {
		return v
	}
	e, added := View{v.Buffer, v.Offset, dims, make([]int, len(dims))}, len(dims)-len(v.Dims)
	for axis, d := range v.Dims {
		if d != 1 {
			e.Strides[added+axis] = v.Strides[axis]
		}
	}
	return e
}

// Reshape returns a view of the same elements, counted in row-major order, with
// other sizes. If no strides do that, ok is false, and the result has only the order
// that is closest to v's.
func (v View) Reshape(dims []int) (r View, ok bool) {
	r, ok = View{v.Buffer, v.Offset, dims, make([]int, len(dims))}, true
	from, to := len(v.Dims), len(dims)
	for to > 0 { // over the smallest groups of axes that hold the same elements in both
		if dims[to-1] == 1 {
			to--
			continue
		}
		end, have, want := to, 1, 1
		var axes []int // v's, last first
		for have != want || want == 1 {
			if want <= have {
				to--
				want *= dims[to]
			} else if from--; v.Dims[from] > 1 {
				have, axes = have*v.Dims[from], append(axes, from)
			}
		}
		stride, merges := v.merge(axes)
		ok = ok && merges
		for axis := end - 1; axis >= to; axis-- {
			if r.Strides[axis] = stride; merges {
				stride *= dims[axis]
			}
		}
	}
	return r, ok
}

// merge returns the stride of the one axis that the given ones, last first, make
// together. If they make none, it returns the smallest of theirs.
func (v View) merge(axes []int) (stride int, ok bool) {
	for i, axis := range axes[1:] {
		if inner := axes[i]; v.Strides[axis] != v.Strides[inner]*v.Dims[inner] {
			return v.Strides[slices.MinFunc(axes, func(a, b int) int { return cmp.Compare(v.distance(a), v.distance(b)) })], false
		}
	}
	return v.Strides[axes[0]], true
}
