package graph

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
)

func reshape(c *Call) *Tensor {
	x, dims := c.In(0), c.Ints("shape", 1)
	for axis, d := range dims {
		if d == 0 && c.Int("allowzero", 0) == 0 {
			dims[axis] = x.Dims[c.index(axis, x.Rank())]
		}
	}
	wanted := FormatDims(dims)
	if free := slices.Index(dims, -1); free >= 0 {
		if rest := vector.With(dims, free, 1); ValidDims(rest) && vector.Size(rest) > 0 {
			dims[free] = x.Size() / vector.Size(rest)
		}
	}
	c.Require(ValidDims(dims) && vector.Size(dims) == x.Size(), "cannot turn %s into %s", FormatDims(x.Dims), wanted)
	return x.reshaped(dims)
}

func flatten(c *Call) *Tensor {
	x, axis := c.In(0), c.Int("axis", 1)
	if axis != x.Rank() {
		axis = c.index(axis, x.Rank())
	}
	return x.reshaped([]int{vector.Size(x.Dims[:axis]), vector.Size(x.Dims[axis:])})
}

func squeeze(c *Call) *Tensor {
	x := c.In(0)
	axes, named := c.Axes(1, x.Rank()), len(c.Ints("axes", 1)) > 0
	var dims []int
	for axis, d := range x.Dims {
		chosen := slices.Contains(axes, axis)
		c.Require(d == 1 || !chosen || !named, "cannot drop axis %d of %s", axis, FormatDims(x.Dims))
		if d != 1 || !chosen {
			dims = append(dims, d)
		}
	}
	return x.reshaped(dims)
}

func unsqueeze(c *Call) *Tensor {
	dims, added := c.ranked(0, 0), len(c.Ints("axes", 1))
	c.Require(added > 0, "has no axes")
	for _, axis := range slices.Sorted(slices.Values(c.Axes(1, len(dims)+added))) {
		dims = slices.Insert(dims, axis, 1)
	}
	return c.In(0).reshaped(dims)
}

func transpose(c *Call) *Tensor {
	x, order := c.In(0), c.Ints("perm", NoInput)
	inOrder := c.Axes(NoInput, x.Rank())
	if len(order) == 0 {
		order = slices.Clone(inOrder)
		slices.Reverse(order)
	}
	c.Require(slices.Equal(slices.Sorted(slices.Values(order)), inOrder), "cannot order %d axes as %v", x.Rank(), order)
	c.Order = order
	dims, source := make([]int, len(order)), make([]int, x.Rank())
	for i, axis := range order {
		dims[i] = x.Dims[axis]
	}
	return x.rearranged(dims, func(at []int) []int {
		for i, axis := range order {
			source[axis] = at[i]
		}
		return source
	})
}

func expand(c *Call) *Tensor {
	return c.In(0).rearranged(c.broadcast(c.In(0).Dims, toInts(c.values(1))), slices.Clone)
}

func tile(c *Call) *Tensor {
	dims := c.ranked(0, 0)
	for axis, n := range c.list("repeats", 1, len(dims), 1) {
		dims[axis] = mulSizes(dims[axis], n)
	}
	return c.In(0).rearranged(dims, slices.Clone)
}

func concat(c *Call, parts []*Tensor) *Tensor {
	c.Require(len(parts) > 0, "has nothing to join")
	axis := c.Axis(1, parts[0].Rank())
	dims, total := vector.With(parts[0].Dims, axis, 0), 0
	for _, part := range parts {
		c.Require(part.Rank() == len(dims) && slices.Equal(vector.With(part.Dims, axis, 0), dims),
			"cannot join %s and %s", FormatDims(parts[0].Dims), FormatDims(part.Dims))
		total = min(total+part.Dims[axis], 2*maxElements)
	}
	return computed(vector.With(dims, axis, total), parts[0].DType, allKnown(parts), func(at []int) float64 {
		i, rest := at[axis], parts
		for ; i >= rest[0].Dims[axis]; rest = rest[1:] {
			i -= rest[0].Dims[axis]
		}
		return rest[0].at(vector.With(at, axis, i))
	})
}

// quantizedConcat has a scale and a zero point for its output and after each part.
func quantizedConcat(c *Call) *Tensor {
	var parts []*Tensor
	for i := 2; i < len(c.Args); i += 3 {
		parts = append(parts, &Tensor{Dims: c.In(i).Dims, DType: c.In(i).DType})
	}
	return concat(c, parts)
}

func split(c *Call) []*Tensor {
	x := c.In(0)
	axis, sizes := c.Axis(0, x.Rank()), c.Ints("split", 1)
	if n := len(c.Outputs); len(sizes) == 0 && n > 0 {
		each := ceilDiv(x.Dims[axis], n)
		sizes = append(slices.Repeat([]int{each}, n-1), x.Dims[axis]-each*(n-1))
	}
	return splitSizes(c, axis, sizes)
}

// splitSizes divides the first input into parts of the given sizes.
func splitSizes(c *Call, axis int, sizes []int) (parts []*Tensor) {
	x, start := c.In(0), 0
	for _, size := range sizes {
		c.Require(size >= 0 && start+size <= x.Dims[axis], "cannot split %d as asked", x.Dims[axis])
		parts = append(parts, x.rearranged(vector.With(x.Dims, axis, size), func(at []int) []int { return vector.With(at, axis, start+at[axis]) }))
		start += size
	}
	c.Require(start == x.Dims[axis], "cannot split %d as asked", x.Dims[axis])
	return parts
}

func slice(c *Call) *Tensor {
	x, starts := c.In(0), c.Ints("starts", 1)
	axes, ends, steps := c.Axes(3, x.Rank()), c.Ints("ends", 2), c.list("steps", 4, len(starts), 1)
	c.Require(len(axes) >= len(starts) && len(ends) == len(starts) && !slices.Contains(steps, 0), "has starts, ends, axes and steps that do not agree")
	for i, start := range starts {
		whole, axis := x, axes[i]
		first, count := sliceRange(start, ends[i], steps[i], x.Dims[axis])
		c.Ranges = append(c.Ranges, Range{axis, first, count, steps[i]})
		x = whole.rearranged(vector.With(x.Dims, axis, count), func(at []int) []int { return vector.With(at, axis, first+at[axis]*steps[i]) })
	}
	return x
}

// sliceRange clamps a range to an axis of the given size.
func sliceRange(start, end, step, size int) (first, count int) {
	if start < 0 {
		start += size
	}
	if end < 0 {
		end += size
	}
	if step > 0 {
		start, end = min(max(start, 0), size), min(max(end, 0), size)
		return start, max(ceilDiv(end-start, step), 0)
	}
	start, end = min(max(start, 0), size-1), min(max(end, -1), size-1)
	return start, max(ceilDiv(start-end, -step), 0)
}

func gather(c *Call) *Tensor {
	x, picks := c.In(0), c.In(1)
	axis := c.Axis(0, x.Rank())
	dims := slices.Concat(x.Dims[:axis], picks.Dims, x.Dims[axis+1:])
	return computed(dims, x.DType, x.Known() && picks.Known(), func(at []int) float64 {
		end := axis + picks.Rank()
		pick := c.index(toInt(picks.at(at[axis:end])), x.Dims[axis])
		return x.at(slices.Concat(at[:axis], []int{pick}, at[end:]))
	})
}

func gatherND(c *Call) *Tensor {
	x, picks := c.In(0).Dims, c.ranked(1, 1)
	last := len(picks) - 1
	used := c.index(c.Int("batch_dims", 0)+picks[last], len(x)+1)
	return shaped(append(picks[:last], x[used:]...)...)
}
