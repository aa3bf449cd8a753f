package onnx

import "slices"

func reshape(c *call) *tensor {
	x, dims := c.in(0), c.ints("shape", 1)
	for axis, d := range dims {
		if d == 0 && c.integer("allowzero", 0) == 0 {
			dims[axis] = x.dims[c.index(axis, x.rank())]
		}
	}
	wanted := formatDims(dims)
	if free := slices.Index(dims, -1); free >= 0 {
		if rest := with(dims, free, 1); validDims(rest) && product(rest) > 0 {
			dims[free] = x.size() / product(rest)
		}
	}
	c.require(validDims(dims) && product(dims) == x.size(), "cannot turn %s into %s", formatDims(x.dims), wanted)
	return x.reshaped(dims)
}

func flatten(c *call) *tensor {
	x, axis := c.in(0), c.integer("axis", 1)
	if axis != x.rank() {
		axis = c.index(axis, x.rank())
	}
	return x.reshaped([]int{product(x.dims[:axis]), product(x.dims[axis:])})
}

func squeeze(c *call) *tensor {
	x := c.in(0)
	axes, named := c.axes(1, x.rank()), len(c.ints("axes", 1)) > 0
	var dims []int
	for axis, d := range x.dims {
		chosen := slices.Contains(axes, axis)
		c.require(d == 1 || !chosen || !named, "cannot drop axis %d of %s", axis, formatDims(x.dims))
		if d != 1 || !chosen {
			dims = append(dims, d)
		}
	}
	return x.reshaped(dims)
}

func unsqueeze(c *call) *tensor {
	dims, added := c.ranked(0, 0), len(c.ints("axes", 1))
	c.require(added > 0, "has no axes")
	for _, axis := range slices.Sorted(slices.Values(c.axes(1, len(dims)+added))) {
		dims = slices.Insert(dims, axis, 1)
	}
	return c.in(0).reshaped(dims)
}

func transpose(c *call) *tensor {
	x, order := c.in(0), c.ints("perm", noInput)
	inOrder := c.axes(noInput, x.rank())
	if len(order) == 0 {
		order = slices.Clone(inOrder)
		slices.Reverse(order)
	}
	c.require(slices.Equal(slices.Sorted(slices.Values(order)), inOrder), "cannot order %d axes as %v", x.rank(), order)
	dims, source := make([]int, len(order)), make([]int, x.rank())
	for i, axis := range order {
		dims[i] = x.dims[axis]
	}
	return x.rearranged(dims, func(at []int) []int {
		for i, axis := range order {
			source[axis] = at[i]
		}
		return source
	})
}

func expand(c *call) *tensor {
	return c.in(0).rearranged(c.broadcast(c.in(0).dims, toInts(c.values(1))), slices.Clone)
}

func tile(c *call) *tensor {
	dims := c.ranked(0, 0)
	for axis, n := range c.list("repeats", 1, len(dims), 1) {
		dims[axis] = mulSizes(dims[axis], n)
	}
	return c.in(0).rearranged(dims, slices.Clone)
}

func concat(c *call, parts []*tensor) *tensor {
	c.require(len(parts) > 0, "has nothing to join")
	axis := c.axis(1, parts[0].rank())
	dims, total := with(parts[0].dims, axis, 0), 0
	for _, part := range parts {
		c.require(part.rank() == len(dims) && slices.Equal(with(part.dims, axis, 0), dims),
			"cannot join %s and %s", formatDims(parts[0].dims), formatDims(part.dims))
		total = min(total+part.dims[axis], 2*maxElements)
	}
	return computed(with(dims, axis, total), parts[0].kind, allKnown(parts), func(at []int) float64 {
		i, rest := at[axis], parts
		for ; i >= rest[0].dims[axis]; rest = rest[1:] {
			i -= rest[0].dims[axis]
		}
		return rest[0].at(with(at, axis, i))
	})
}

// quantizedConcat has a scale and a zero point for its output and after each part.
func quantizedConcat(c *call) *tensor {
	var parts []*tensor
	for i := 2; i < len(c.args); i += 3 {
		parts = append(parts, shaped(c.in(i).dims...))
	}
	return concat(c, parts)
}

func split(c *call) []*tensor {
	x := c.in(0)
	axis, sizes := c.axis(0, x.rank()), c.ints("split", 1)
	if n := len(c.outputs); len(sizes) == 0 && n > 0 {
		each := ceilDiv(x.dims[axis], n)
		sizes = append(slices.Repeat([]int{each}, n-1), x.dims[axis]-each*(n-1))
	}
	return splitSizes(c, axis, sizes)
}

// splitSizes divides the first input into parts of the given sizes.
func splitSizes(c *call, axis int, sizes []int) (parts []*tensor) {
	x, start := c.in(0), 0
	for _, size := range sizes {
		c.require(size >= 0 && start+size <= x.dims[axis], "cannot split %d as asked", x.dims[axis])
		parts = append(parts, x.rearranged(with(x.dims, axis, size), func(at []int) []int { return with(at, axis, start+at[axis]) }))
		start += size
	}
	c.require(start == x.dims[axis], "cannot split %d as asked", x.dims[axis])
	return parts
}

func slice(c *call) *tensor {
	x, starts := c.in(0), c.ints("starts", 1)
	axes, ends, steps := c.axes(3, x.rank()), c.ints("ends", 2), c.list("steps", 4, len(starts), 1)
	c.require(len(axes) >= len(starts) && len(ends) == len(starts) && !slices.Contains(steps, 0), "has starts, ends, axes and steps that do not agree")
	for i, start := range starts {
		whole, axis := x, axes[i]
		first, count := sliceRange(start, ends[i], steps[i], x.dims[axis])
		x = whole.rearranged(with(x.dims, axis, count), func(at []int) []int { return with(at, axis, first+at[axis]*steps[i]) })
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

func gather(c *call) *tensor {
	x, picks := c.in(0), c.in(1)
	axis := c.axis(0, x.rank())
	dims := slices.Concat(x.dims[:axis], picks.dims, x.dims[axis+1:])
	return computed(dims, x.kind, x.known() && picks.known(), func(at []int) float64 {
		end := axis + picks.rank()
		pick := c.index(toInt(picks.at(at[axis:end])), x.dims[axis])
		return x.at(slices.Concat(at[:axis], []int{pick}, at[end:]))
	})
}

func gatherND(c *call) *tensor {
	x, picks := c.in(0).dims, c.ranked(1, 1)
	last := len(picks) - 1
	used := c.index(c.integer("batch_dims", 0)+picks[last], len(x)+1)
	return shaped(append(picks[:last], x[used:]...)...)
}
