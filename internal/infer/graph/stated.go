package graph

import (
	"cmp"
	"fmt"
	"slices"
)

// statedShape returns the shape that the file gives an output that is not inferred,
// unless it was written down for other inputs than ours. Exports whose inputs were
// opened afterwards keep such shapes.
func (c *Call) statedShape(value Declaration) *Tensor {
	fixed := !slices.ContainsFunc(value.Dims, func(d Dimension) bool { return d.Size == 0 })
	if c.overridden || fixed && (c.batched || c.contradicted) {
		return nil
	}
	t := c.resolve(value)
	if t != nil && fixed && c.resized {
		c.statedWarning = cmp.Or(c.statedWarning, fmt.Sprintf(
			"the file states %s as the output of %v; the layers after it follow that, not --input", FormatDims(t.Dims), c))
	}
	return t
}

// compareStated notes whether the file states another size than --input has led to.
func (e *evaluator) compareStated(value Declaration, t *Tensor) {
	agrees := func(d Dimension, size int) bool { return d.Size == 0 || d.Size == size }
	if e.resized && t.err == nil && len(value.Dims) == t.Rank() && !slices.EqualFunc(value.Dims, t.Dims, agrees) {
		e.contradicted = true
	}
}
