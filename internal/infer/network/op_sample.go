package network

import (
	"math"
	"slices"

	"github.com/convtune/convtune/internal/cpu/simd"
	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
)

var gridSample = &operator{attributes: "align_corners mode=linear|bilinear|nearest|cubic|bicubic padding_mode=zeros|border|reflection", build: sampleGrid}

// These read images at places that are computed in the run.
var samplings = withMicrosoft(map[string]*operator{
	"GridSample": gridSample,
	"AffineGrid": {attributes: "align_corners", build: affineGrid},
	"RoiAlign": {build: roiAlign, attributes: `coordinate_transformation_mode=half_pixel|output_half_pixel mode=avg|max
		output_height output_width sampling_ratio spatial_scale`},
	"MaxRoiPool": {attributes: "pooled_shape spatial_scale", build: maxRoiPool},
	"DeformConv": {attributes: "dilations group kernel_shape offset_group pads strides", build: deformableConvolution},
}, map[string]*operator{"GridSample": gridSample})

// sample returns channels-last points of the given sizes. For each, taps adds pixels of x, which is channels-last
// and counts them through its images. It is given the first of the other inputs, which are the task's from 1 on.
func (n node) sample(x value, dims []int, maximum bool, taps func(t vector.Task, table *vector.Table, given []float32, point int), inputs ...value) value {
	channels := x.Dims[x.Rank()-1]
	n.require(x.Size() > 0 || channels == 0 || vector.Size(dims) == 0, "has an empty image")
	return n.b.Custom(vector.Float32, append(slices.Clip(dims), channels), program.Loop{Items: vector.Size(dims), Cost: 32 + channels, Run: func(t vector.Task) {
		table, given := t.Table(), vector.In[float32](t, 1)
		for point := range t.Items() {
			table.Next()
			taps(t, table, given, point)
		}
		t.Blend(vector.Out[float32](t)[t.First*channels:], vector.In[float32](t, 0), channels, table, maximum)
	}}, append([]value{x}, inputs...)...)
}

// sampler interpolates along one axis.
type sampler struct {
	taps          int // 1 for the nearest, 2 for a line, 4 for a cubic
	padding       string
	alignsCorners bool
}

var bicubic = cubic(-0.75)

// reflect folds a coordinate into an axis.
func (s sampler) reflect(at float64, size int) float64 {
	low, span := -0.5, float64(size)
	if s.alignsCorners {
		low, span = 0, span-1
	}
	if span == 0 {
		return 0
	}
	return low + span - math.Abs(math.Mod(math.Abs(at-low), 2*span)-span)
}

// around appends the places that make the value at a coordinate, but for zeros.
func (s sampler) around(taps []simd.Tap, at float64, size int) []simd.Tap {
	if !(math.Abs(at) < maxWindow) {
		if s.padding != "border" || math.IsNaN(at) {
			return taps
		}
		at = math.Copysign(maxWindow, at)
	}
	first := math.Floor(at) - float64(s.taps/2-1)
	if s.taps == 1 {
		first = math.RoundToEven(at)
	}
	for k := range s.taps {
		place, weight := first+float64(k), 1.0
		if distance := math.Abs(place - at); s.taps == 2 {
			weight -= distance
		} else if s.taps == 4 {
			weight = bicubic(distance)
		}
		switch last := float64(size - 1); {
		case place >= 0 && place <= last:
		case s.padding == "border":
			place = min(max(place, 0), last)
		case s.padding == "reflection":
			place = s.reflect(place, size)
		default:
			continue
		}
		taps = append(taps, simd.Tap{Offset: int(place), Weight: float32(weight)})
	}
	return taps
}

// add gives a table the taps for a point of an image, of up to three axes.
func (s sampler) add(table *vector.Table, image int, at []float64, sizes []int, weight float32) {
	if s.taps == 2 && len(sizes) == 2 && (s.padding == "" || s.padding == "zeros" || at[0] >= 0 && at[1] >= 0 && at[0] <= float64(sizes[0]-1) && at[1] <= float64(sizes[1]-1)) {
		addBilinear(table, image, at[0], at[1], sizes[0], sizes[1], weight)
		return
	}
	var room [4]simd.Tap
	for _, tap := range s.around(room[:0], at[0], sizes[0]) {
		if len(sizes) == 1 {
			table.Add(image*sizes[0]+tap.Offset, weight*tap.Weight)
		} else {
			s.add(table, image*sizes[0]+tap.Offset, at[1:], sizes[1:], weight*tap.Weight)
		}
	}
}

// addBilinear is the usual case of add, in which pixels outside the image count for nothing.
func addBilinear(table *vector.Table, image int, y, x float64, height, width int, weight float32) {
	if !(y > -1 && y < float64(height) && x > -1 && x < float64(width)) {
		return
	}
	top, left := int(y+1)-1, int(x+1)-1
	down, right := float32(y-float64(top)), float32(x-float64(left))
	for i, share := range [...]float32{(1 - down) * (1 - right), (1 - down) * right, down * (1 - right), down * right} {
		if row, col := top+i>>1, left+i&1; uint(row) < uint(height) && uint(col) < uint(width) {
			table.Add((image*height+row)*width+col, weight*share)
		}
	}
}

func (n node) spatialAxes(x value) int {
	if x.Rank() > 5 {
		n.unsupported("has more than three spatial axes")
	}
	return x.Rank() - 2
}

func sampleGrid(n node) value {
	x := n.ranked(0, 3)
	axes, sizes := n.spatialAxes(x), x.Dims[2:]
	dims := n.shaped(1, slices.Concat(x.Dims[:1], slices.Repeat([]int{-1}, axes), []int{axes})...).Dims[:1+axes]
	s := sampler{2, n.text("padding_mode", "zeros"), n.flag("align_corners")}
	switch n.text("mode", "") {
	case "nearest":
		s.taps = 1
	case "cubic", "bicubic":
		s.taps = 4
	}
	points := vector.Size(dims[1:])
	return n.moveAxis(n.sample(n.moveAxis(n.real(0), 1, 1+axes), dims, false, func(_ vector.Task, table *vector.Table, given []float32, point int) {
		var at [3]float64
		for i, c := range given[point*axes:][:axes] { // the last axis is first
			size := float32(sizes[axes-1-i])
			if at[axes-1-i] = float64((float32((c+1)*size) - 1) / 2); s.alignsCorners {
				at[axes-1-i] = float64((c + 1) / 2 * (size - 1))
			}
		}
		s.add(table, point/points, at[:], sizes, 1)
	}, n.real(1)), 1+axes, 1)
}

func affineGrid(n node) value {
	size, aligned := n.sizes(1), n.flag("align_corners")
	n.require(len(size) > 2, "needs the size of an image")
	sizes, axes := size[2:], len(size)-2
	// Each row is a pixel's coordinates, the last axis first, and then a 1.
	base := tabulate(n, []int{vector.Size(sizes), axes + 1}, func(i int) float32 {
		axis := axes - 1 - i%(axes+1)
		if axis < 0 {
			return 1
		}
		place, count := float64(i/(axes+1)/vector.Size(sizes[axis+1:])%sizes[axis]), float64(sizes[axis])
		if aligned {
			return float32(2*place/max(count-1, 1) - 1)
		}
		return float32((2*place+1)/count - 1)
	})
	return n.b.Reshape(n.b.MatMul(base, n.shaped(0, size[0], axes, axes+1), true), slices.Concat(size[:1], sizes, []int{axes})...)
}

func roiAlign(n node) value {
	x, regions := n.shaped(0, -1, -1, -1, -1), n.shaped(1, -1, 4).Dims[0]
	bins, ratio, scale := []int{n.int("output_height", 1), n.int("output_width", 1)}, n.int("sampling_ratio", 0), n.float("spatial_scale", 1)
	n.inRange("an output of", bins, 1)
	maximum, images, sizes := n.text("mode", "") == "max", x.Dims[0], x.Dims[2:]
	halfPixel := n.text("coordinate_transformation_mode", map[bool]string{true: "half_pixel"}[n.opset >= 16]) == "half_pixel"
	const mostSamples = 256 // along a bin
	y := n.sample(n.moveAxis(n.real(0), 1, 3), []int{regions, bins[0], bins[1]}, maximum, func(t vector.Task, table *vector.Table, given []float32, point int) {
		region, bin := point/(bins[0]*bins[1]), [2]int{point / bins[1] % bins[0], point % bins[1]}
		corners, image := given[4*region:], program.Index(vector.In[int64](t, 2)[region], images)
		var first, step [2]float32
		var counts [2]int
		for i := range 2 {
			start, length := corners[1-i]*scale-truth(halfPixel)/2, (corners[3-i]-corners[1-i])*scale
			if !halfPixel {
				length = max(length, 1)
			}
			length /= float32(bins[i])
			if counts[i] = ratio; ratio <= 0 {
				counts[i] = int(min(math.Ceil(float64(length)), mostSamples+1))
			}
			if counts[i] > mostSamples {
				vector.Fail("would take more than %d samples along a bin", mostSamples)
			}
			step[i] = length / float32(counts[i])
			first[i] = start + float32(bin[i])*length + step[i]/2
		}
		weight := 1 / float32(max(counts[0]*counts[1], 1))
		if maximum {
			weight = 1
		}
		for i := range max(counts[0], 0) * max(counts[1], 0) {
			at := [2]float64{float64(first[0] + float32(i/counts[1])*step[0]), float64(first[1] + float32(i%counts[1])*step[1])}
			if at[0] >= -1 && at[0] <= float64(sizes[0]) && at[1] >= -1 && at[1] <= float64(sizes[1]) {
				at = [2]float64{min(max(at[0], 0), float64(sizes[0]-1)), min(max(at[1], 0), float64(sizes[1]-1))}
				sampler{taps: 2, padding: "border"}.add(table, image, at[:], sizes, weight)
			} else if maximum {
				table.Add(0, 0)
			}
		}
	}, n.real(1), n.b.Convert(n.shaped(2, regions), vector.Int64))
	return n.moveAxis(y, 3, 1)
}

func maxRoiPool(n node) value {
	x, regions := n.shaped(0, -1, -1, -1, -1), n.shaped(1, -1, 5).Dims[0]
	bins, scale, dims := n.list("pooled_shape", noInput, 2, 0), n.float("spatial_scale", 1), x.Dims
	n.inRange("the pooled_shape", bins, 1)
	y := n.sample(n.moveAxis(n.real(0), 1, 3), []int{regions, bins[0], bins[1]}, true, func(_ vector.Task, table *vector.Table, given []float32, point int) {
		region, bin := given[point/(bins[0]*bins[1])*5:], [2]int{point / bins[1] % bins[0], point % bins[1]}
		image := program.Index(int64(region[0]), dims[0])
		var first, end [2]int
		for i := range 2 {
			start, stop := math.Round(float64(region[2-i]*scale)), math.Round(float64(region[4-i]*scale))
			step := float32(max(stop-start+1, 1)) / float32(bins[i])
			inside := func(at float64) int { return min(max(int(start+at), 0), dims[2+i]) }
			first[i], end[i] = inside(math.Floor(float64(float32(bin[i])*step))), inside(math.Ceil(float64(float32(bin[i]+1)*step)))
		}
		if first[0] >= end[0] || first[1] >= end[1] {
			table.Add(0, 0)
		}
		for row := first[0]; row < end[0]; row++ {
			for col := first[1]; col < end[1]; col++ {
				table.Add((image*dims[2]+row)*dims[3]+col, 1)
			}
		}
	}, n.real(1))
	return n.moveAxis(y, 3, 1)
}

// deformableConvolution samples the columns of a matrix product.
func deformableConvolution(n node) value {
	x, weights := n.ranked(0, 3), n.ranked(1, 3)
	axes, batch, channels, groups, offsets := n.spatialAxes(x), x.Dims[0], x.Dims[1], n.int("group", 1), n.int("offset_group", 1)
	n.require(groups > 0 && offsets > 0 && channels == graph.MulSizes(weights.Dims[1], groups) && channels%offsets == 0 && weights.Dims[0]%groups == 0,
		"cannot divide %d channels into its groups", channels)
	sizes, windows := x.Dims[2:], n.slide(x.Dims[2:], weights.Dims[2:], false)
	dims := outputDims(batch, weights.Dims[0], windows)
	taps, places := vector.Size(weights.Dims[2:]), vector.Size(dims[2:])
	n.shaped(2, vector.With(dims, 1, offsets*taps*axes)...)
	images := n.moveAxis(n.b.Reshape(n.real(0), batch*offsets, channels/offsets, vector.Size(sizes)), 1, 2)
	columns := n.sample(images, []int{batch * offsets, places, taps}, false, func(_ vector.Task, table *vector.Table, given []float32, point int) {
		var at [3]float64
		image := point / taps / places
		shifts := given[(image*taps+point%taps)*axes*places+point/taps%places:]
		for i, place, tap := axes-1, point/taps%places, point%taps; i >= 0; i-- {
			w := &windows[i]
			at[i] = float64(place%w.out*w.stride-w.before+tap%w.kernel*w.dilation) + float64(shifts[i*places])
			place, tap = place/w.out, tap/w.kernel
		}
		sampler{taps: 2}.add(table, image, at[:], sizes, 1)
	}, n.real(2))
	if n.has(4) {
		mask := n.b.Reshape(n.shaped(4, vector.With(dims, 1, offsets*taps)...), batch*offsets, taps, places, 1)
		columns = n.mul(columns, n.moveAxis(mask, 1, 2))
	}
	columns = n.b.Transpose(n.b.Reshape(columns, batch, offsets, places, taps, channels/offsets), 0, 2, 3, 1, 4)
	columns = n.b.Transpose(n.b.Reshape(columns, batch, places, taps, groups, channels/groups), 0, 3, 1, 2, 4)
	filters := n.b.Once("filters", func() []value {
		return []value{n.moveAxis(n.b.Reshape(weights, groups, dims[1]/groups, channels/groups, taps), 2, 3)}
	}, weights)[0]
	depth := taps * channels / groups
	y := n.b.MatMul(n.b.Reshape(columns, batch, groups, places, depth), n.b.Reshape(filters, groups, dims[1]/groups, depth), true)
	if y = n.b.Reshape(n.moveAxis(y, 2, 3), dims...); n.has(3) {
		return n.add(y, n.along(n.shaped(3, dims[1]), 1, y.Rank()))
	}
	return y
}
