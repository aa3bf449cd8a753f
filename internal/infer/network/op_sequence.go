package network

import (
	"slices"

	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
)

// A plan keeps the items of a sequence apart, so a program has none.
var sequences = map[string]*operator{
	"SequenceEmpty": {attributes: "dtype", build: func(n node) value { return n.giveItems(nil) }},
	"SequenceConstruct": {build: func(n node) value {
		n.all()
		return n.giveItems(slices.Clone(n.args))
	}},
	"SequenceLength": {build: func(n node) value { return n.give(0, graph.Int64, program.Scalar(int64(len(n.items(0))))) }},
	"SequenceAt": {build: func(n node) value {
		item := n.items(0)[n.index(n.count("position", 1), len(n.items(0)))]
		return n.give(0, item.dtype, item.Value)
	}},
	"SequenceInsert": {build: func(n node) value {
		items := n.items(0)
		at := n.list("position", 2, 1, len(items))[0]
		if at != len(items) {
			at = n.index(at, len(items))
		}
		return n.giveItems(slices.Insert(slices.Clip(items), at, n.tensor(1)))
	}},
	"SequenceErase": {build: func(n node) value {
		at := n.index(n.list("position", 1, 1, -1)[0], len(n.items(0)))
		return n.giveItems(slices.Delete(slices.Clone(n.items(0)), at, at+1))
	}},
	"SplitToSequence":    {attributes: "axis keepdims", build: splitToSequence},
	"ConcatFromSequence": {attributes: "axis new_axis", build: func(n node) value { return n.join(n.items(0), n.flag("new_axis")) }},
}

func (n node) items(i int) []tensor {
	if n.arg(i).items == nil {
		n.fail("needs a sequence as input %d", i)
	}
	return n.args[i].items
}

func (n node) giveItems(items []tensor) value {
	if n.results[0].items = items; items == nil {
		n.results[0].items = []tensor{}
	}
	return nil
}

// join concatenates the items, or stacks them on a new axis.
func (n node) join(items []tensor, stacked bool) value {
	if len(items) == 0 {
		n.fail("has nothing to join")
	}
	parts := make([]value, len(items))
	for i, item := range items {
		if parts[i] = item.Value; stacked {
			parts[i] = n.insertAxis(item.Value, n.axis(0, item.Rank()+1))
		}
	}
	return n.give(0, items[0].dtype, n.concat(parts))
}

func splitToSequence(n node) value {
	x := n.in(0)
	axis := n.axis(0, x.Rank())
	if n.has(1) && n.in(1).Rank() > 0 {
		return n.giveItems(n.split(axis, n.ints("split", 1)))
	}
	const mostItems = 1 << 16
	each := n.list("split", 1, 1, 1)[0]
	n.require(each > 0 && x.Dims[axis]/each <= mostItems, "cannot split %d into parts of %d", x.Dims[axis], each)
	var sizes []int
	for left := x.Dims[axis]; left > 0; left -= each {
		sizes = append(sizes, min(each, left))
	}
	items := n.split(axis, sizes)
	for i, t := range items {
		if !n.has(1) && n.int("keepdims", 1) == 0 {
			items[i].Value = n.at(t.Value, axis, 0)
		}
	}
	return n.giveItems(items)
}
