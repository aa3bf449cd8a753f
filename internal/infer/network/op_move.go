package network

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
)

var moves = map[string]operator{
	"Identity":  {translate: func(n node) value { return n.value(n.Args[0]) }},
	"Reshape":   {attributes: "allowzero", translate: reshape},
	"Flatten":   {attributes: "axis", translate: reshape},
	"Squeeze":   {attributes: "axes", translate: reshape},
	"Unsqueeze": {attributes: "axes", translate: reshape},
	"Dropout":   {attributes: "ratio seed", translate: dropout, outputs: 2},
	"Transpose": {attributes: "perm", translate: func(n node) value { return n.b.Transpose(n.in(0), n.Order...) }},
	"Expand":    {translate: func(n node) value { return n.b.Expand(n.in(0), n.dims()) }},
	"Tile":      {translate: tile},
	"Concat":    {attributes: "axis", translate: concat},
	"Slice":     {attributes: "axes ends starts", translate: slice},
	"Pad":       {attributes: "mode=constant|reflect|edge|wrap pads value", translate: pad},
	"Split":     {attributes: "axis num_outputs split", translate: func(n node) value { return n.split(n.results) }, outputs: anyNumber},

	"Gather": {attributes: "axis", translate: func(n node) value {
		return n.b.Gather(n.in(0), n.in(1), n.Axis(0, n.In(0).Rank()))
	}},
	"ScatterND":    {attributes: "reduction=none", translate: func(n node) value { return n.b.Scatter(n.in(0), n.in(1), n.in(2)) }},
	"DepthToSpace": {attributes: "blocksize mode=DCR|CRD", translate: depthToSpace},
	"SpaceToDepth": {attributes: "blocksize", translate: spaceToDepth},

	"Constant":        {attributes: "value value_float value_floats value_int value_ints", translate: func(n node) value { return n.value(n.results[0]) }},
	"ConstantOfShape": {attributes: "value", translate: constantOfShape},
	"Range":           {translate: arange},
	"Shape":           {attributes: "start end"},
	"Size":            {},
	"NonZero":         {onlySizes: true},
}

func reshape(n node) value { return n.b.Reshape(n.in(0), n.dims()...) }

func dropout(n node) value {
	n.Require(!slices.Contains(n.Numbers("training_mode", 2), 1) || slices.Contains(n.Numbers("ratio", 1), 0), "is in training, which is not supported")
	if len(n.Outputs) > 1 {
		n.set(n.results[1], n.b.Expand(n.b.Scalar(1), n.dims()))
	}
	return n.in(0)
}

func tile(n node) value {
	var once, repeated []int
	for axis, d := range n.in(0).Dims {
		once, repeated = append(once, 1, d), append(repeated, n.dims()[axis]/max(d, 1), d)
	}
	return n.b.Reshape(n.b.Expand(n.b.Reshape(n.in(0), once...), repeated), n.dims()...)
}

func concat(n node) value {
	var parts []value
	for i := range n.Args {
		parts = append(parts, n.in(i))
	}
	return n.b.Concat(n.Axis(1, len(n.dims())), parts...)
}

func slice(n node) value {
	x := n.in(0)
	for _, r := range n.Ranges {
		x = n.b.Slice(x, r.Axis, r.First, r.Count, r.Step)
	}
	return x
}

// split sets the parts, which may have lost the axis.
func (n node) split(parts []*graph.Tensor) value {
	x, first := n.in(0), 0
	axis := n.Axis(0, len(x.Dims))
	for _, part := range parts {
		count := 1
		if part.Rank() == len(x.Dims) {
			count = part.Dims[axis]
		}
		n.set(part, n.b.Reshape(n.b.Slice(x, axis, first, count, 1), part.Dims...))
		first += count
	}
	return nil
}

func pad(n node) value {
	x, before, after := n.in(0), slices.Clone(n.Before), slices.Clone(n.After)
	for axis, d := range x.Dims { // negative padding crops
		first, end := max(-before[axis], 0), d+min(after[axis], 0)
		n.Require(first <= end, "crops more than it has")
		x, before[axis], after[axis] = n.b.Slice(x, axis, first, end-first, 1), max(before[axis], 0), max(after[axis], 0)
	}
	mode := n.Text("mode")
	if mode == "" || mode == "constant" {
		return n.b.Pad(x, before, after, n.parameter("value", 2, 0))
	}
	var tables []*vector.Table
	for axis, d := range x.Dims {
		if d != n.dims()[axis] {
			n.Require(d > 0, "has nothing to pad with")
			tables = append(tables, n.b.Table(axis, n.dims()[axis], 1, func(t *vector.Table, place int) { t.Add(inside(mode, place-before[axis], d), 1) }))
		}
	}
	return n.b.Resample(x, false, tables...)
}

// inside returns the one of n places that a mode of padding repeats at i.
func inside(mode string, i, n int) int {
	switch {
	case mode == "wrap":
		return (i%n + n) % n
	case mode == "reflect" && n > 1:
		i = max(i, -i) % (2*n - 2)
		return min(i, 2*n-2-i)
	}
	return min(max(i, 0), n-1)
}

func depthToSpace(n node) value {
	x, d, size := n.in(0), n.In(0).Dims, n.Int("blocksize", 0)
	if n.Text("mode") == "CRD" {
		x = n.b.Transpose(n.b.Reshape(x, d[0], n.dims()[1], size, size, d[2], d[3]), 0, 1, 4, 2, 5, 3)
	} else {
		x = n.b.Transpose(n.b.Reshape(x, d[0], size, size, n.dims()[1], d[2], d[3]), 0, 3, 4, 1, 5, 2)
	}
	return n.b.Reshape(x, n.dims()...)
}

func spaceToDepth(n node) value {
	d, size := n.In(0).Dims, n.Int("blocksize", 0)
	blocks := n.b.Reshape(n.in(0), d[0], d[1], d[2]/size, size, d[3]/size, size)
	return n.b.Reshape(n.b.Transpose(blocks, 0, 3, 5, 1, 2, 4), n.dims()...)
}

func constantOfShape(n node) value {
	fill := n.value(n.Fill())
	n.Require(fill != nil, "has no value")
	return n.b.Expand(n.b.Reshape(fill), n.dims())
}

func arange(n node) value {
	n.b.Reserve(n.dims()...)
	start, step, elements := n.In(0).Values[0], n.In(2).Values[0], make([]float32, n.dims()[0])
	for i := range elements {
		if x := start + float64(i)*step; isInteger(n.In(0).DType) {
			elements[i] = exactInteger(x)
		} else {
			elements[i] = float32(x)
		}
	}
	return n.b.Constant(n.dims(), elements)
}
