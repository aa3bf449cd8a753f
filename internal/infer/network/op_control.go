package network

import (
	"math"
	"slices"
)

const anyNumber = math.MaxInt

// Inference follows branches and loops, and keeps the items of a sequence, so a program has none of them.
var control = map[string]operator{
	"If":   {attributes: "then_branch else_branch", outputs: anyNumber},
	"Loop": {attributes: "body", outputs: anyNumber},

	"SequenceEmpty":      {attributes: "dtype", translate: noValue},
	"SequenceConstruct":  {translate: noValue},
	"SequenceInsert":     {translate: noValue},
	"SequenceAt":         {translate: func(n node) value { return n.value(n.Item()) }},
	"SplitToSequence":    {attributes: "axis keepdims", translate: func(n node) value { return n.split(n.results[0].Items) }},
	"ConcatFromSequence": {attributes: "axis new_axis", translate: concatFromSequence},
}

func noValue(node) value { return nil }

func concatFromSequence(n node) value {
	axis := n.Axis(0, len(n.dims()))
	var parts []value
	for _, item := range n.Args[0].Items {
		part := n.value(item)
		n.Require(part != nil, "needs a tensor that cannot be computed")
		if len(part.Dims) < len(n.dims()) {
			part = n.b.Reshape(part, slices.Insert(slices.Clone(part.Dims), axis, 1)...)
		}
		parts = append(parts, part)
	}
	return n.b.Concat(axis, parts...)
}
