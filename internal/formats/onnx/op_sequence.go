package onnx

import "slices"

func sequence(c *call, items []*tensor) *tensor {
	c.require(len(items) <= maxValues, "makes a sequence of more than %d tensors", maxValues)
	return &tensor{items: items, isSequence: true}
}

func sequenceAt(c *call) *tensor {
	items := c.arg(0).items
	return items[c.index(toInt(c.scalar(1)), len(items))]
}

func sequenceInsert(c *call) *tensor {
	items := c.arg(0).items
	at := len(items)
	if c.has(2) && toInt(c.scalar(2)) != at {
		at = c.index(toInt(c.scalar(2)), len(items))
	}
	return sequence(c, slices.Insert(slices.Clone(items), at, c.in(1)))
}

func concatFromSequence(c *call) *tensor {
	items := slices.Clone(c.arg(0).items)
	for i, t := range items {
		if c.integer("new_axis", 0) != 0 {
			items[i] = t.reshaped(slices.Insert(slices.Clone(t.dims), c.axis(0, t.rank()+1), 1))
		}
	}
	return concat(c, items)
}

func splitToSequence(c *call) *tensor {
	x := c.in(0)
	axis := c.axis(0, x.rank())
	if c.has(1) && c.in(1).rank() > 0 {
		return sequence(c, splitSizes(c, axis, toInts(c.values(1))))
	}
	each := c.list("split", 1, 1, 1)[0]
	c.require(each > 0 && x.dims[axis]/each <= maxValues, "cannot split %d into parts of %d", x.dims[axis], each)
	var sizes []int
	for left := x.dims[axis]; left > 0; left -= each {
		sizes = append(sizes, min(each, left))
	}
	items := splitSizes(c, axis, sizes)
	for i, t := range items {
		if !c.has(1) && c.integer("keepdims", 1) == 0 {
			items[i] = t.reshaped(slices.Delete(t.dims, axis, axis+1))
		}
	}
	return sequence(c, items)
}
