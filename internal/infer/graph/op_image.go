package graph

import (
	"math"
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
)

// resize also serves Upsample, and Resize of opset 10, which have no roi input.
func resize(c *Call) *Tensor {
	dims := c.ranked(0, 1)
	axes := c.Axes(NoInput, len(dims))
	c.Scales = slices.Repeat([]float64{1}, len(dims))
	if c.Has(3) && c.In(3).Size() > 0 {
		return resizeTo(c, dims, axes, c.list("sizes", 3, len(axes), 0))
	}
	c.Require(c.Text("coordinate_transformation_mode") != "tf_crop_and_resize", "crops and scales, on whose size runtimes differ")
	scales := c.Numbers("scales", min(len(c.Args)-1, 2))
	if c.attributes["height_scale"] != nil {
		scales = slices.Concat([]float64{1, 1}, c.Numbers("height_scale", NoInput), c.Numbers("width_scale", NoInput))
	}
	c.Require(len(scales) == len(axes), "has %d scales for %d axes", len(scales), len(axes))
	for i, axis := range axes {
		if c.Scales[axis] = scales[i]; scales[i] != 1 {
			dims[axis] = toInt(float64(float32(dims[axis]) * float32(scales[i]))) // in float32, as runtimes do
		}
	}
	return shaped(dims...)
}

func resizeTo(c *Call, dims, axes, sizes []int) *Tensor {
	ratios := make([]float64, len(axes))
	for i, axis := range axes {
		ratios[i] = float64(sizes[i]) / float64(dims[axis])
	}
	for i, axis := range axes {
		switch c.Text("keep_aspect_ratio_policy") {
		case "not_larger":
			c.Scales[axis] = slices.Min(ratios)
		case "not_smaller":
			c.Scales[axis] = slices.Max(ratios)
		default:
			c.Scales[axis] = ratios[i]
		}
		dims[axis] = toInt(math.Round(c.Scales[axis] * float64(dims[axis])))
	}
	return shaped(dims...)
}

func pad(c *Call) *Tensor {
	dims := c.ranked(0, 0)
	axes := c.Axes(3, len(dims))
	pads := append(c.Ints("pads", 1), c.Ints("paddings", NoInput)...)
	c.Require(len(pads) == 2*len(axes), "has %d pads for %d axes", len(pads), len(axes))
	c.Before, c.After = make([]int, len(dims)), make([]int, len(dims))
	for i, axis := range axes {
		c.Before[axis], c.After[axis] = pads[i], pads[len(axes)+i]
		dims[axis] += c.Before[axis] + c.After[axis]
	}
	return shaped(dims...)
}

func (c *Call) blockSize() int {
	b := c.Int("blocksize", 0)
	c.Require(b > 0 && b <= maxWindow, "has a blocksize of %d", b)
	return b
}

func depthToSpace(c *Call) *Tensor {
	x, b := c.ranked(0, 4), c.blockSize()
	c.Require(x[1]%(b*b) == 0, "cannot divide %d channels into blocks of %d", x[1], b*b)
	return shaped(x[0], x[1]/(b*b), mulSizes(x[2], b), mulSizes(x[3], b))
}

func spaceToDepth(c *Call) *Tensor {
	x, b := c.ranked(0, 4), c.blockSize()
	c.Require(x[2]%b == 0 && x[3]%b == 0, "cannot divide %s into blocks of %d", FormatDims(x[2:]), b)
	return shaped(x[0], mulSizes(x[1], b*b), x[2]/b, x[3]/b)
}

func gridSample(c *Call) *Tensor {
	grid := c.ranked(1, 3)
	return shaped(append(c.ranked(0, 3)[:2], grid[1:len(grid)-1]...)...)
}

func affineGrid(c *Call) *Tensor {
	size := toInts(c.values(1))
	c.Require(len(size) > 2, "needs the size of an image")
	return shaped(slices.Concat(size[:1], size[2:], []int{len(size) - 2})...)
}

func roiAlign(c *Call) *Tensor {
	return shaped(c.ranked(1, 2)[0], c.ranked(0, 4)[1], c.Int("output_height", 1), c.Int("output_width", 1))
}

func col2im(c *Call) *Tensor {
	x, block := c.ranked(0, 3), toInts(c.values(2))
	c.Require(ValidDims(block) && vector.Size(block) > 0, "has blocks of %s", FormatDims(block))
	return shaped(append([]int{x[0], x[1] / vector.Size(block)}, toInts(c.values(1))...)...)
}
