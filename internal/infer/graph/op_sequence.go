package graph

import "slices"

func sequence(c *Call, items []*Tensor) *Tensor {
	c.Require(len(items) <= MaxValues, "makes a sequence of more than %d tensors", MaxValues)
	s := &Tensor{Items: items, isSequence: true}
	if len(items) > 0 {
		s.DType = items[0].DType
	}
	return s
}

// Item returns the tensor that a SequenceAt picks.
func (c *Call) Item() *Tensor {
	items := c.arg(0).Items
	return items[c.index(toInt(c.scalar(1)), len(items))]
}

func sequenceInsert(c *Call) *Tensor {
	items := c.arg(0).Items
	at := len(items)
	if c.Has(2) && toInt(c.scalar(2)) != at {
		at = c.index(toInt(c.scalar(2)), len(items))
	}
	return sequence(c, slices.Insert(slices.Clone(items), at, c.In(1)))
}

func concatFromSequence(c *Call) *Tensor {
	items := slices.Clone(c.arg(0).Items)
	for i, t := range items {
		if c.Int("new_axis", 0) != 0 {
			items[i] = t.reshaped(slices.Insert(slices.Clone(t.Dims), c.Axis(0, t.Rank()+1), 1))
		}
	}
	return concat(c, items)
}

func splitToSequence(c *Call) *Tensor {
	x := c.In(0)
	axis := c.Axis(0, x.Rank())
	if c.Has(1) && c.In(1).Rank() > 0 {
		return sequence(c, splitSizes(c, axis, toInts(c.values(1))))
	}
	each := c.list("split", 1, 1, 1)[0]
	c.Require(each > 0 && x.Dims[axis]/each <= MaxValues, "cannot split %d into parts of %d", x.Dims[axis], each)
	var sizes []int
	for left := x.Dims[axis]; left > 0; left -= each {
		sizes = append(sizes, min(each, left))
	}
	items := splitSizes(c, axis, sizes)
	for i, t := range items {
		if !c.Has(1) && c.Int("keepdims", 1) == 0 {
			items[i] = t.reshaped(slices.Delete(t.Dims, axis, axis+1))
		}
	}
	return sequence(c, items)
}
