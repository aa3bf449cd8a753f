package network

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
)

const poolAttributes = windowAttributes + " ceil_mode"

var pools = map[string]*operator{
	"MaxPool":     {attributes: poolAttributes + " storage_order", outputs: 2, build: maxPool},
	"AveragePool": {attributes: poolAttributes + " count_include_pad", build: averagePool},
	"LpPool": {attributes: poolAttributes + " p", build: func(n node) value {
		return n.lpSum(n.ranked(0, 3), func(x value) value { return n.pool(x, n.poolWindows(), summing) })
	}},
	"GlobalAveragePool": {build: globalAveragePool},
	"GlobalMaxPool":     {build: func(n node) value { return n.b.Max(n.ranked(0, 2), axesFrom(n.in(0), 2)...) }},
	"GlobalLpPool": {attributes: "p", build: func(n node) value {
		return n.lpSum(n.ranked(0, 2), func(x value) value { return n.b.Sum(x, axesFrom(x, 2)...) })
	}},
	"MaxUnpool": {attributes: "kernel_shape pads strides", build: unpool},
	"Col2Im":    {attributes: "dilations pads strides", build: col2im},
}

// pooling is what is made of a window.
type pooling int

const (
	largest pooling = iota
	summing
	averaging
	averagingPadding // which counts as zeros
)

func (n node) poolWindows() []window {
	return n.slide(n.ranked(0, 3).Dims[2:], n.ints("kernel_shape", noInput), true)
}

func globalAveragePool(n node) value { return n.mean(n.ranked(0, 2), axesFrom(n.in(0), 2)...) }

func averagePool(n node) value {
	if n.flag("count_include_pad") {
		return n.pool(n.in(0), n.poolWindows(), averagingPadding)
	}
	return n.pool(n.in(0), n.poolWindows(), averaging)
}

func (n node) lpSum(x value, sum func(value) value) value {
	p := float32(n.int("p", 2))
	return n.power(sum(n.power(n.abs(x), scalar(p))), scalar(1/p))
}

// weight returns that of each tap for a place.
func (w window) weight(place int, kind pooling) float32 {
	count := 1
	switch kind {
	case averaging:
		_, count = w.taps(place, 0, w.in)
	case averagingPadding:
		_, count = w.taps(place, -w.before, w.in+w.after)
	}
	return 1 / float32(max(count, 1))
}

// pool takes windows on the last axes of x.
func (n node) pool(x value, windows []window, kind pooling) value {
	var tables []program.Table
	area, perimeter := 1.0, 0.0
	for i, w := range windows {
		axis := x.Rank() - len(windows) + i
		if w.kernel > 8 && w.out*w.kernel > 1<<14 { // its table would outgrow the data
			x = n.poolLong(x, axis, w, kind)
			continue
		}
		area, perimeter = area*float64(w.kernel), perimeter+float64(2*w.kernel)
		tables = append(tables, program.Table{Axis: axis, Places: w.out, Taps: w.kernel, Fill: func(t *vector.Table, place int) {
			first, count := w.taps(place, 0, w.in)
			for k, weight := 0, w.weight(place, kind); k < count; k++ {
				t.Add(first+k*w.dilation, weight)
			}
		}})
	}
	if area <= perimeter && x.Dims[1] >= 8 {
		return n.b.Resample(x, kind == largest, tables...)
	}
	for _, t := range tables { // one axis at a time, a large window takes fewer taps, and a few channels have long rows
		x = n.b.Resample(x, kind == largest, t)
	}
	return x
}

// poolLong reduces a view of overlapping windows.
func (n node) poolLong(x value, axis int, w window, kind pooling) value {
	none, fill, reduce := make([]int, x.Rank()), float32(0), n.b.Sum
	if kind == largest {
		fill, reduce = -infinity, n.b.Max
	}
	after := (w.out-1)*w.stride + w.span() - w.before - w.in
	x = n.b.Pad(x, vector.With(none, axis, max(w.before, 0)), vector.With(none, axis, max(after, 0)), scalar(fill))
	x = n.b.Slice(x, axis, max(-w.before, 0), (w.out-1)*w.stride+w.span(), 1)
	y := n.at(reduce(n.b.Unfold(x, axis, w.out, w.stride, w.kernel, w.dilation), x.Rank()), x.Rank(), 0)
	if kind == largest || kind == summing {
		return y
	}
	return n.mul(y, n.along(tabulate(n, []int{w.out}, func(place int) float32 { return w.weight(place, kind) }), axis, y.Rank()))
}

func maxPool(n node) value {
	x, windows := n.in(0), n.poolWindows()
	y := n.pool(x, windows, largest)
	if !n.wants(1) {
		return y
	}
	steps, taps := make([]int, len(windows)), 1.0 // of the indices that are reported
	for i, w := range windows {
		if steps[i], taps = vector.Size(x.Dims[3+i:]), taps*float64(w.kernel); n.flag("storage_order") {
			steps[i] = vector.Size(x.Dims[2 : 2+i])
		}
	}
	in, out := vector.Size(x.Dims[2:]), vector.Size(y.Dims[2:])
	channels, last := x.Dims[1], x.Rank()-1
	maxima := n.moveAxis(y, 1, last)
	n.give(1, graph.Int64, n.moveAxis(n.b.Custom(vector.Int64, maxima.Dims, program.Loop{Items: x.Dims[0] * out, Cost: channels * int(min(taps, maxWindow)), Run: func(t vector.Task) {
		indices, src, maxima := vector.Out[int64](t), vector.In[float32](t, 0), vector.In[float32](t, 1)
		for pixel := range t.Items() {
			image, dst, want := pixel/out*channels*in, indices[pixel*channels:][:channels], maxima[pixel*channels:][:channels]
			for c := range dst {
				dst[c] = int64(image + c*in - 1)
			}
			eachTap(windows, steps, pixel%out, out, 0, 0, func(at, reported int) {
				for c, v := range src[image+at*channels:][:channels] {
					dst[c] += int64(bit(!(v < want[c]))) * (int64(image+c*in+reported) - dst[c])
				}
			})
		}
	}}, n.moveAxis(n.real(0), 1, last), maxima), last, 1))
	return y
}

// eachTap visits the inputs for one of so many places, the last first, by their row-major index and by that with the given steps.
func eachTap(windows []window, steps []int, place, places, at, stepped int, visit func(at, stepped int)) {
	if len(windows) == 0 {
		visit(at, stepped)
		return
	}
	w := windows[0]
	places /= w.out
	first, count := w.taps(place/places, 0, w.in)
	for k := count - 1; k >= 0; k-- {
		i := first + k*w.dilation
		eachTap(windows[1:], steps[1:], place%places, places, at*w.in+i, stepped+i*steps[0], visit)
	}
}

// unpool counts its indices in the output that it is asked for, as ONNX Runtime and PyTorch do.
func unpool(n node) value {
	x := n.ranked(0, 3)
	dims := outputDims(x.Dims[0], x.Dims[1], n.spread(x.Dims[2:], n.ints("kernel_shape", noInput)))
	if n.has(2) {
		dims = n.ints("output_shape", 2)
	}
	return n.scatter(n.b.Expand(scalar(0), dims), n.shaped(1, x.Dims...), x, "none")
}

// col2im adds each column's block into its place of an image.
func col2im(n node) value {
	x, image, block := n.shaped(0, -1, -1, -1), n.ints("image_shape", 1), n.ints("block_shape", 2)
	windows := n.slide(image, block, false)
	places := vector.Size(outputDims(1, 1, windows))
	n.require(len(block) > 0 && graph.ValidDims(block) && graph.ValidDims(image) && x.Dims[1]%vector.Size(block) == 0 && x.Dims[2] == places,
		"cannot put %v into %v in blocks of %v", x.Dims, image, block)
	taps, pixels := vector.Size(block), vector.Size(image)
	dims := slices.Concat([]int{x.Dims[0], x.Dims[1] / taps}, image)
	return n.b.Custom(vector.Float32, dims, program.Loop{Items: dims[0] * dims[1], Cost: taps * places, Run: func(t vector.Task) {
		for plane := range t.Items() {
			dst := vector.Out[float32](t)[plane*pixels:][:pixels]
			clear(dst)
			for i, v := range vector.In[float32](t, 0)[plane*taps*places:][:taps*places] {
				tap, place, at, step := i/places, i%places, 0, 1
				for _, w := range slices.Backward(windows) {
					coordinate := place%w.out*w.stride - w.before + tap%w.kernel*w.dilation
					if coordinate < 0 || coordinate >= w.in {
						at = -1
						break
					}
					tap, place, at, step = tap/w.kernel, place/w.out, at+coordinate*step, step*w.in
				}
				if at >= 0 {
					dst[at] += v
				}
			}
		}
	}}, n.real(0))
}
