package onnx

import (
	"math"
	"slices"
)

// resize also serves Upsample, and Resize of opset 10, which have no roi input.
func resize(c *call) *tensor {
	dims := c.ranked(0, 1)
	axes := c.axes(noInput, len(dims))
	if c.has(3) && c.in(3).size() > 0 {
		return resizeTo(c, dims, axes, c.list("sizes", 3, len(axes), 0))
	}
	c.require(c.text("coordinate_transformation_mode") != "tf_crop_and_resize", "crops and scales, on whose size runtimes differ")
	scales := c.numbers("scales", min(len(c.args)-1, 2))
	if c.attributes["height_scale"] != nil {
		scales = slices.Concat([]float64{1, 1}, c.numbers("height_scale", noInput), c.numbers("width_scale", noInput))
	}
	c.require(len(scales) == len(axes), "has %d scales for %d axes", len(scales), len(axes))
	for i, axis := range axes {
		if scales[i] != 1 {
			dims[axis] = toInt(float64(float32(dims[axis]) * float32(scales[i]))) // in float32, as runtimes do
		}
	}
	return shaped(dims...)
}

func resizeTo(c *call, dims, axes, sizes []int) *tensor {
	ratios := make([]float64, len(axes))
	for i, axis := range axes {
		ratios[i] = float64(sizes[i]) / float64(dims[axis])
	}
	for i, axis := range axes {
		switch c.text("keep_aspect_ratio_policy") {
		case "not_larger":
			dims[axis] = toInt(math.Round(slices.Min(ratios) * float64(dims[axis])))
		case "not_smaller":
			dims[axis] = toInt(math.Round(slices.Max(ratios) * float64(dims[axis])))
		default:
			dims[axis] = sizes[i]
		}
	}
	return shaped(dims...)
}

func pad(c *call) *tensor {
	dims := c.ranked(0, 0)
	axes := c.axes(3, len(dims))
	pads := append(c.ints("pads", 1), c.ints("paddings", noInput)...)
	c.require(len(pads) == 2*len(axes), "has %d pads for %d axes", len(pads), len(axes))
	for i, axis := range axes {
		dims[axis] += pads[i] + pads[len(axes)+i]
	}
	return shaped(dims...)
}

func (c *call) blockSize() int {
	b := c.integer("blocksize", 0)
	c.require(b > 0 && b <= maxWindow, "has a blocksize of %d", b)
	return b
}

func depthToSpace(c *call) *tensor {
	x, b := c.ranked(0, 4), c.blockSize()
	c.require(x[1]%(b*b) == 0, "cannot divide %d channels into blocks of %d", x[1], b*b)
	return shaped(x[0], x[1]/(b*b), mulSizes(x[2], b), mulSizes(x[3], b))
}

func spaceToDepth(c *call) *tensor {
	x, b := c.ranked(0, 4), c.blockSize()
	c.require(x[2]%b == 0 && x[3]%b == 0, "cannot divide %s into blocks of %d", formatDims(x[2:]), b)
	return shaped(x[0], mulSizes(x[1], b*b), x[2]/b, x[3]/b)
}

func gridSample(c *call) *tensor {
	grid := c.ranked(1, 3)
	return shaped(append(c.ranked(0, 3)[:2], grid[1:len(grid)-1]...)...)
}

func affineGrid(c *call) *tensor {
	size := toInts(c.values(1))
	c.require(len(size) > 2, "needs the size of an image")
	return shaped(slices.Concat(size[:1], size[2:], []int{len(size) - 2})...)
}

func roiAlign(c *call) *tensor {
	return shaped(c.ranked(1, 2)[0], c.ranked(0, 4)[1], c.integer("output_height", 1), c.integer("output_width", 1))
}

func col2im(c *call) *tensor {
	x, block := c.ranked(0, 3), toInts(c.values(2))
	c.require(validDims(block) && product(block) > 0, "has blocks of %s", formatDims(block))
	return shaped(append([]int{x[0], x[1] / product(block)}, toInts(c.values(1))...)...)
}
