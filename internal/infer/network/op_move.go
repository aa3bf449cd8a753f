package network

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
)

var moves = map[string]*operator{
	"Identity":  {build: move.build},
	"Reshape":   {attributes: "allowzero", build: reshape},
	"Flatten":   {attributes: "axis", build: flattenAxes},
	"Squeeze":   {attributes: "axes", build: squeeze},
	"Unsqueeze": {attributes: "axes", build: unsqueeze},
	"Transpose": {attributes: "perm", build: transpose},
	"Expand":    {build: func(n node) value { return n.b.Expand(n.in(0), n.b.Broadcast(n.in(0).Dims, n.sizes(1))) }},
	"Tile":      {build: tile},
	"Concat":    {attributes: "axis", build: func(n node) value { return n.concat(n.all()) }},
	"Split":     {attributes: "axis num_outputs split", build: split, outputs: anyNumber},
	"Slice":     {attributes: "axes ends starts", build: slice},
	"Pad":       {attributes: "mode=constant|reflect|edge|wrap pads value", build: pad},

	"CenterCropPad": {attributes: "axes", build: centreCropPad},
	"DepthToSpace":  {attributes: "blocksize mode=DCR|CRD", build: depthToSpace},
	"SpaceToDepth":  {attributes: "blocksize", build: spaceToDepth},

	// These two left the standard, but old files have them.
	"DynamicSlice": {build: slice},
	"Crop":         {attributes: "border scale", build: crop},
}

// sizes returns input i, which gives those of a tensor.
func (n node) sizes(i int) []int {
	n.tensor(i)
	dims := n.ints("", i)
	if !graph.ValidDims(dims) {
		n.fail("would have the impossible size %.200s", graph.FormatDims(dims))
	}
	return dims
}

func reshape(n node) value {
	x, dims := n.in(0), n.ints("shape", 1)
	for axis, d := range dims {
		if d == 0 && !n.flag("allowzero") {
			dims[axis] = x.Dims[n.index(axis, x.Rank())]
		}
	}
	if free := slices.Index(dims, -1); free >= 0 {
		have, rest := x.Dims, vector.With(dims, free, 1)
		if isZero := func(d int) bool { return d == 0 }; slices.Contains(rest, 0) { // as in an empty batch
			have, rest = slices.DeleteFunc(slices.Clone(have), isZero), slices.DeleteFunc(rest, isZero)
		}
		if graph.ValidDims(rest) && vector.Size(have)%vector.Size(rest) == 0 {
			dims[free] = vector.Size(have) / vector.Size(rest)
		}
	}
	if !graph.ValidDims(dims) || vector.Size(dims) != x.Size() {
		n.fail("cannot turn %s into %.200s", graph.FormatDims(x.Dims), graph.FormatDims(dims))
	}
	return n.b.Reshape(x, dims...)
}

func flattenAxes(n node) value {
	x, axis := n.in(0), n.int("axis", 1)
	if axis != x.Rank() {
		axis = n.index(axis, x.Rank())
	}
	return n.b.Reshape(x, vector.Size(x.Dims[:axis]), vector.Size(x.Dims[axis:]))
}

func squeeze(n node) value {
	x := n.in(0)
	axes, named := n.axes(1, x.Rank()), len(n.ints("axes", 1)) > 0
	for _, axis := range axes {
		if named && x.Dims[axis] != 1 {
			n.fail("cannot drop axis %d of %s", axis, graph.FormatDims(x.Dims))
		}
	}
	return n.b.Reshape(x, without(x.Dims, slices.DeleteFunc(axes, func(axis int) bool { return x.Dims[axis] != 1 }))...)
}

func unsqueeze(n node) value {
	dims, added := slices.Clone(n.in(0).Dims), len(n.ints("axes", 1))
	if added == 0 || added > graph.MaxRank {
		n.fail("has %d axes", added)
	}
	axes := n.axes(1, len(dims)+added)
	slices.Sort(axes)
	for _, axis := range axes {
		dims = slices.Insert(dims, axis, 1)
	}
	return n.b.Reshape(n.in(0), dims...)
}

func transpose(n node) value {
	x, order := n.in(0), n.ints("perm", noInput)
	inOrder := vector.RowMajor(x.Rank())
	if len(order) == 0 {
		slices.Reverse(inOrder)
		return n.b.Transpose(x, inOrder...)
	}
	if len(order) != len(inOrder) || slices.ContainsFunc(inOrder, func(axis int) bool { return !slices.Contains(order, axis) }) {
		n.fail("cannot order %d axes as %v", x.Rank(), order)
	}
	return n.b.Transpose(x, order...)
}

func tile(n node) value {
	x := n.in(0)
	var once, repeated, dims []int
	for axis, count := range n.list("repeats", 1, x.Rank(), 1) {
		d := x.Dims[axis]
		once, repeated, dims = append(once, 1, d), append(repeated, count, d), append(dims, graph.MulSizes(count, d))
	}
	return n.b.Reshape(n.b.Expand(n.b.Reshape(x, once...), repeated), dims...)
}

// concat lets an empty part have any shape beside others, as ONNX Runtime does.
func (n node) concat(parts []value) value {
	if isEmpty := func(v value) bool { return v.Size() == 0 }; slices.ContainsFunc(parts, func(v value) bool { return !isEmpty(v) }) {
		parts = slices.DeleteFunc(parts, isEmpty)
	}
	return n.b.Concat(n.axis(1, parts[0].Rank()), parts...)
}

func split(n node) value {
	x := n.in(0)
	axis, sizes := n.axis(0, x.Rank()), n.ints("split", 1)
	if count := len(n.results); len(sizes) == 0 {
		each := vector.CeilDiv(x.Dims[axis], count)
		sizes = append(slices.Repeat([]int{each}, count-1), x.Dims[axis]-each*(count-1))
	}
	copy(n.results, n.split(axis, sizes))
	return nil
}

// split divides the first input into parts of the given sizes.
func (n node) split(axis int, sizes []int) []tensor {
	x, first, parts := n.in(0), 0, make([]tensor, 0, len(sizes))
	for _, size := range sizes {
		if size < 0 || first+size > x.Dims[axis] {
			break
		}
		parts, first = append(parts, tensor{Value: n.b.Slice(x, axis, first, size, 1), dtype: n.dtype(0)}), first+size
	}
	if len(parts) < len(sizes) || first != x.Dims[axis] {
		n.fail("cannot split %d as asked", x.Dims[axis])
	}
	return parts
}

func slice(n node) value {
	x, starts := n.in(0), n.ints("starts", 1)
	axes, ends, steps := n.axes(3, x.Rank()), n.ints("ends", 2), n.list("steps", 4, len(starts), 1)
	if len(axes) < len(starts) || len(ends) != len(starts) || slices.Contains(steps, 0) {
		n.fail("has starts, ends, axes and steps that do not agree")
	}
	for i, start := range starts {
		first, count := sliceRange(start, ends[i], steps[i], x.Dims[axes[i]])
		x = n.b.Slice(x, axes[i], first, count, steps[i])
	}
	return x
}

// sliceRange clamps a range to an axis of the given size.
func sliceRange(start, end, step, size int) (first, count int) {
	if step < 0 && (end == 1<<31-1 || end >= graph.MaxElements) { // exporters mean "to the end" by these, whichever way
		end = -size - 1
	}
	if start < 0 {
		start += size
	}
	if end < 0 {
		end += size
	}
	if step > 0 {
		start, end = min(max(start, 0), size), min(max(end, 0), size)
		return start, max(vector.CeilDiv(end-start, step), 0)
	}
	start, end = min(max(start, 0), size-1), min(max(end, -1), size-1)
	return start, max(vector.CeilDiv(start-end, -step), 0)
}

func pad(n node) value {
	x := n.in(0)
	axes, pads := n.axes(3, x.Rank()), append(n.ints("pads", 1), n.ints("paddings", noInput)...)
	if len(pads) != 2*len(axes) {
		n.fail("has %d pads for %d axes", len(pads), len(axes))
	}
	before, after := make([]int, x.Rank()), make([]int, x.Rank())
	for i, axis := range axes {
		before[axis], after[axis] = pads[i], pads[len(axes)+i]
	}
	mode := n.text("mode", "constant")
	if mode == "constant" {
		return n.padWith(x, before, after, n.parameter("value", 2, 0))
	}
	for axis, d := range x.Dims {
		if before[axis] == 0 && after[axis] == 0 {
			continue
		}
		// As in PyTorch, only wrapping repeats what a crop has left, rather than the whole.
		first, length, start := 0, d, -before[axis]
		if mode == "wrap" {
			first = max(start, 0)
			length = d + min(after[axis], 0) - first
		}
		if length <= 0 {
			n.fail("has nothing to pad with")
		}
		pick := func(from, count int) value {
			return n.b.Pick(x, axis, count, func(i int) int { return first + inside(mode, from+i-first, length) })
		}
		if start > 0 || after[axis] < 0 {
			x = pick(start, before[axis]+d+after[axis])
		} else { // x can be written in place
			x = n.b.Concat(axis, pick(start, before[axis]), x, pick(d, after[axis]))
		}
	}
	return x
}

// padWith crops where the padding is negative.
func (n node) padWith(x value, before, after []int, fill value) value {
	for axis, d := range x.Dims {
		first, end := max(-before[axis], 0), d+min(after[axis], 0)
		if first > end {
			n.fail("crops more than it has")
		}
		x, before[axis], after[axis] = n.b.Slice(x, axis, first, end-first, 1), max(before[axis], 0), max(after[axis], 0)
	}
	return n.b.Pad(x, before, after, fill)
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

func centreCropPad(n node) value {
	x := n.in(0)
	axes, before, after := n.axes(noInput, x.Rank()), make([]int, x.Rank()), make([]int, x.Rank())
	for i, size := range n.list("shape", 1, len(axes), 0) {
		extra := size - x.Dims[axes[i]]
		before[axes[i]], after[axes[i]] = extra/2, extra-extra/2
	}
	return n.padWith(x, before, after, scalar(0))
}

func crop(n node) value {
	x, border := n.shaped(0, -1, -1, -1, -1), n.list("border", noInput, 4, 0) // left, top, right, bottom
	if n.attributes["scale"] != nil {
		size := n.list("scale", noInput, 2, 0)
		border[2], border[3] = x.Dims[3]-border[0]-size[1], x.Dims[2]-border[1]-size[0]
	}
	n.inRange("the border", border, 0)
	return n.padWith(x, []int{0, 0, -border[1], -border[0]}, []int{0, 0, -border[3], -border[2]}, scalar(0))
}

func (n node) blockSize() int {
	size := n.int("blocksize", 0)
	n.inRange("the blocksize", []int{size}, 1)
	return size
}

func depthToSpace(n node) value {
	x, size := n.shaped(0, -1, -1, -1, -1), n.blockSize()
	d := x.Dims
	channels := d[1] / (size * size)
	if d[1]%(size*size) != 0 {
		n.fail("cannot divide %d channels into blocks of %d", d[1], size*size)
	}
	if n.text("mode", "") == "CRD" {
		x = n.b.Transpose(n.b.Reshape(x, d[0], channels, size, size, d[2], d[3]), 0, 1, 4, 2, 5, 3)
	} else {
		x = n.b.Transpose(n.b.Reshape(x, d[0], size, size, channels, d[2], d[3]), 0, 3, 4, 1, 5, 2)
	}
	return n.b.Reshape(x, d[0], channels, d[2]*size, d[3]*size)
}

func spaceToDepth(n node) value {
	d, size := n.shaped(0, -1, -1, -1, -1).Dims, n.blockSize()
	if d[2]%size != 0 || d[3]%size != 0 {
		n.fail("cannot divide %s into blocks of %d", graph.FormatDims(d[2:]), size)
	}
	blocks := n.b.Reshape(n.in(0), d[0], d[1], d[2]/size, size, d[3]/size, size)
	return n.b.Reshape(n.b.Transpose(blocks, 0, 3, 5, 1, 2, 4), d[0], d[1]*size*size, d[2]/size, d[3]/size)
}
