package onnx

import (
	"cmp"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

const maxWindow = 1 << 30 // for each size of a window, so that products cannot overflow

// window is how a kernel slides along one axis.
type window struct {
	in, kernel, stride, dilation int
	before, after                int // padding
	outPad                       int
}

func (w window) span() int { return (w.kernel-1)*w.dilation + 1 }

// lastStart is the last position at which the kernel fits in the padded input.
func (w window) lastStart() int { return w.in + w.before + w.after - w.span() }

func (w window) transposedOut() int {
	return (w.in-1)*w.stride + w.span() + w.outPad - w.before - w.after
}

// splitPadding divides padding between the ends. An odd cell goes last only for SAME_UPPER.
func (w *window) splitPadding(total int, autoPad string) {
	w.before = max(total, 0) / 2
	if autoPad != "SAME_UPPER" {
		w.before = max(total, 0) - w.before
	}
	w.after = total - w.before
}

func isSame(autoPad string) bool { return autoPad == "SAME_UPPER" || autoPad == "SAME_LOWER" }

// windows reads the attributes that convolutions and pools share.
func (c *call) windows(kernel []int) []window {
	c.require(c.integer("channels_last", 0) == 0, "has its channels last")
	in := c.ranked(0, 3)[2:]
	n, autoPad := len(in), c.text("auto_pad")
	c.require(len(kernel) == n, "has a kernel of %s for an input of %s", formatDims(kernel), formatDims(in))
	c.require(isSame(autoPad) || slices.Contains([]string{"", "NOTSET", "VALID"}, autoPad), "has the unknown auto_pad %.20q", autoPad)
	strides, dilations := c.list("strides", noInput, n, 1), c.list("dilations", noInput, n, 1)
	pads, outPads := c.list("pads", noInput, 2*n, 0), c.list("output_padding", noInput, n, 0)
	sizes, margins := slices.Concat(in, kernel, strides, dilations), slices.Concat(pads, outPads)
	c.require(slices.Min(sizes) > 0 && slices.Min(margins) >= 0 && max(slices.Max(sizes), slices.Max(margins)) <= maxWindow,
		"has a size, stride, dilation or padding out of range")
	if autoPad == "VALID" {
		clear(pads)
	}
	windows := make([]window, n)
	for i := range windows {
		windows[i] = window{in[i], kernel[i], strides[i], dilations[i], pads[i], pads[n+i], outPads[i]}
	}
	return windows
}

// slide returns a forward operator's windows, and the size of its output.
func (c *call) slide(kernel []int, channels int) ([]window, *tensor) {
	windows, autoPad := c.windows(kernel), c.text("auto_pad")
	dims := []int{c.in(0).dims[0], channels}
	for i := range windows {
		w := &windows[i]
		if isSame(autoPad) {
			w.splitPadding(max((ceilDiv(w.in, w.stride)-1)*w.stride+w.span()-w.in, 0), autoPad)
		}
		slack := w.lastStart()
		if c.integer("ceil_mode", 0) != 0 && autoPad != "VALID" {
			// A last, partial window counts unless it would start in the padding.
			if slack = ceilDiv(slack, w.stride) * w.stride; slack >= w.in+w.before || w.lastStart() <= -w.stride {
				slack -= w.stride
			}
		}
		c.require(slack >= 0, "has a kernel that spans %d, on an input of only %d", w.span(), w.in)
		dims = append(dims, slack/w.stride+1)
	}
	return windows, shaped(dims...)
}

// convolution is the rule of an operator whose weights are the given input.
func convolution(weights int) func(*call) *tensor {
	return func(c *call) *tensor {
		x, w, groups := c.ranked(0, 3), c.ranked(weights, 3), c.integer("group", 1)
		c.require(x[1] == mulSizes(w[1], groups), "gets %d channels, but its weights take %d", x[1], mulSizes(w[1], groups))
		windows, out := c.slide(w[2:], w[0])
		c.record(windows, w[0], false)
		return out
	}
}

func transposedConvolution(c *call) *tensor {
	x, w, autoPad := c.ranked(0, 3), c.ranked(1, 3), c.text("auto_pad")
	c.require(x[1] == w[0], "gets %d channels, but its weights take %d", x[1], w[0])
	windows, wanted := c.windows(w[2:]), c.ints("output_shape", noInput)
	c.require(len(wanted) == 0 || len(wanted) >= len(windows), "has too few numbers in output_shape")
	dims := []int{x[0], mulSizes(w[1], c.integer("group", 1))}
	for i := range windows {
		w := &windows[i]
		full := w.transposedOut() + w.before + w.after
		if len(wanted) > 0 {
			w.splitPadding(full-wanted[len(wanted)-len(windows)+i], autoPad)
		} else if isSame(autoPad) {
			w.splitPadding(max(full-w.in*w.stride, 0), autoPad)
		}
		dims = append(dims, w.transposedOut())
	}
	c.record(windows, dims[1], true)
	return shaped(dims...)
}

// deformableConvolution is no layer that a backend runs, but others follow it.
func deformableConvolution(c *call) *tensor {
	w := c.ranked(1, 3)
	_, out := c.slide(w[2:], w[0])
	c.hide(c.scope.prefix+c.name, c.blockerf("is not a plain convolution"))
	return out
}

// record adds the node to the listing.
func (c *call) record(windows []window, channels int, transposed bool) {
	if len(windows) > 2 {
		c.Volumetric++
		return
	}
	if len(windows) == 1 {
		windows = []window{{in: 1, kernel: 1, stride: 1, dilation: 1}, windows[0]}
	}
	x, v, h := c.in(0).dims, windows[0], windows[1]
	s, err := conv.FromColumns(map[string]int{
		"n": x[0], "c": x[1], "h": v.in, "w": h.in, "m": channels, "kh": v.kernel, "kw": h.kernel,
		"sh": v.stride, "sw": h.stride, "ph": v.before, "pw": h.before, "pb": v.after, "pr": h.after,
		"groups": c.integer("group", 1), "dh": v.dilation, "dw": h.dilation,
		"transposed": int(truth(transposed)), "oph": v.outPad, "opw": h.outPad,
	})
	c.require(err == nil, "has an %v", err)
	c.Layers = append(c.Layers, profile.Layer{Shape: s, Names: []string{c.scope.prefix + cmp.Or(c.name, c.op)}, Count: 1})
}

func pool(c *call) *tensor {
	_, out := c.slide(c.ints("kernel_shape", noInput), c.ranked(0, 3)[1])
	return out
}

func globalPool(c *call) *tensor {
	c.require(c.integer("channels_last", 0) == 0, "has its channels last")
	x := c.ranked(0, 2)
	return shaped(append(x[:2], slices.Repeat([]int{1}, len(x)-2)...)...)
}

func unpool(c *call) *tensor {
	if c.has(2) {
		return shaped(toInts(c.values(2))...)
	}
	dims := c.ranked(0, 3)[:2]
	for _, w := range c.windows(c.ints("kernel_shape", noInput)) {
		dims = append(dims, w.transposedOut())
	}
	return shaped(dims...)
}
