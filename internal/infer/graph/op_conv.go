package graph

import (
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

const maxWindow = 1 << 30 // for each size of a window, so that products cannot overflow

// Window is how a kernel slides along one axis.
type Window struct {
	In, Kernel, Stride, Dilation int
	Before, After                int // padding
	outPad                       int
}

func (w Window) span() int { return (w.Kernel-1)*w.Dilation + 1 }

// lastStart is the last position at which the kernel fits in the padded input.
func (w Window) lastStart() int { return w.In + w.Before + w.After - w.span() }

func (w Window) transposedOut() int {
	return (w.In-1)*w.Stride + w.span() + w.outPad - w.Before - w.After
}

// splitPadding divides padding between the ends. An odd cell goes last only for SAME_UPPER.
func (w *Window) splitPadding(total int, autoPad string) {
	w.Before = max(total, 0) / 2
	if autoPad != "SAME_UPPER" {
		w.Before = max(total, 0) - w.Before
	}
	w.After = total - w.Before
}

func isSame(autoPad string) bool { return autoPad == "SAME_UPPER" || autoPad == "SAME_LOWER" }

// windows reads the attributes that convolutions and pools share.
func (c *Call) windows(kernel []int) []Window {
	c.Require(c.Int("channels_last", 0) == 0, "has its channels last")
	in := c.ranked(0, 3)[2:]
	n, autoPad := len(in), c.Text("auto_pad")
	if len(kernel) != n {
		panic(c.errorf("has a kernel of %s for an input of %s", FormatDims(kernel), FormatDims(in)))
	}
	c.Require(isSame(autoPad) || slices.Contains([]string{"", "NOTSET", "VALID"}, autoPad), "has the unknown auto_pad %.20q", autoPad)
	strides, dilations := c.list("strides", NoInput, n, 1), c.list("dilations", NoInput, n, 1)
	pads, outPads := c.list("pads", NoInput, 2*n, 0), c.list("output_padding", NoInput, n, 0)
	sizes, margins := slices.Concat(in, kernel, strides, dilations), slices.Concat(pads, outPads)
	c.Require(slices.Min(sizes) > 0 && slices.Min(margins) >= 0 && max(slices.Max(sizes), slices.Max(margins)) <= maxWindow,
		"has a size, stride, dilation or padding out of range")
	if autoPad == "VALID" {
		clear(pads)
	}
	windows := make([]Window, n)
	for i := range windows {
		windows[i] = Window{in[i], kernel[i], strides[i], dilations[i], pads[i], pads[n+i], outPads[i]}
	}
	return windows
}

// slide returns a forward operator's windows, and the size of its output.
func (c *Call) slide(kernel []int, channels int) ([]Window, *Tensor) {
	windows, autoPad := c.windows(kernel), c.Text("auto_pad")
	dims := []int{c.In(0).Dims[0], channels}
	for i := range windows {
		w := &windows[i]
		if isSame(autoPad) {
			w.splitPadding(max((ceilDiv(w.In, w.Stride)-1)*w.Stride+w.span()-w.In, 0), autoPad)
		}
		slack := w.lastStart()
		if c.Int("ceil_mode", 0) != 0 {
			// A last, partial window counts unless it would start in the padding.
			if slack = ceilDiv(slack, w.Stride) * w.Stride; slack >= w.In+w.Before || w.lastStart() <= -w.Stride {
				slack -= w.Stride
			}
		}
		c.Require(slack >= 0, "has a kernel that spans %d, on an input of only %d", w.span(), w.In)
		dims = append(dims, slack/w.Stride+1)
	}
	return windows, shaped(dims...)
}

// convolution is the rule of an operator whose weights are the given input.
func convolution(weights int) func(*Call) *Tensor {
	return func(c *Call) *Tensor {
		x, w, groups := c.ranked(0, 3), c.ranked(weights, 3), c.Int("group", 1)
		c.Require(x[1] == mulSizes(w[1], groups), "gets %d channels, but its weights take %d", x[1], mulSizes(w[1], groups))
		windows, out := c.slide(w[2:], w[0])
		c.record(windows, w[0], false)
		return out
	}
}

func transposedConvolution(c *Call) *Tensor {
	x, w, autoPad := c.ranked(0, 3), c.ranked(1, 3), c.Text("auto_pad")
	c.Require(x[1] == w[0], "gets %d channels, but its weights take %d", x[1], w[0])
	windows, wanted := c.windows(w[2:]), c.Ints("output_shape", NoInput)
	c.Require(len(wanted) == 0 || len(wanted) >= len(windows), "has too few numbers in output_shape")
	dims := []int{x[0], mulSizes(w[1], c.Int("group", 1))}
	for i := range windows {
		w := &windows[i]
		full := w.transposedOut() + w.Before + w.After
		if len(wanted) > 0 {
			w.splitPadding(full-wanted[len(wanted)-len(windows)+i], autoPad)
		} else if isSame(autoPad) {
			w.splitPadding(max(full-w.In*w.Stride, 0), autoPad)
		}
		dims = append(dims, w.transposedOut())
	}
	c.record(windows, dims[1], true)
	return shaped(dims...)
}

// deformableConvolution is no layer that a backend runs, but others follow it.
func deformableConvolution(c *Call) *Tensor {
	w := c.ranked(1, 3)
	_, out := c.slide(w[2:], w[0])
	c.addUnresolved(c.scope.prefix+c.Name, c.errorf("is not a plain convolution"))
	return out
}

// record adds the node to the listing.
func (c *Call) record(windows []Window, channels int, transposed bool) {
	if len(windows) > 2 {
		c.Require(c.visit == nil, "is a 3-D convolution")
		c.Volumetric++
		return
	}
	if len(windows) == 1 {
		windows = []Window{{In: 1, Kernel: 1, Stride: 1, Dilation: 1}, windows[0]}
	}
	x, v, h := c.In(0).Dims, windows[0], windows[1]
	s, err := conv.FromColumns(map[string]int{
		"n": x[0], "c": x[1], "h": v.In, "w": h.In, "m": channels, "kh": v.Kernel, "kw": h.Kernel,
		"sh": v.Stride, "sw": h.Stride, "ph": v.Before, "pw": h.Before, "pb": v.After, "pr": h.After,
		"groups": c.Int("group", 1), "dh": v.Dilation, "dw": h.Dilation,
		"transposed": int(truth(transposed)), "oph": v.outPad, "opw": h.outPad,
	})
	c.Require(err == nil, "has an %v", err)
	if c.Shape = s; c.probe != nil {
		c.probe.compare(s)
		return
	}
	i, ok := c.layers[s]
	if !ok {
		i, c.layers[s] = len(c.Layers), len(c.Layers)
		c.Layers = append(c.Layers, profile.Layer{Shape: s})
	}
	c.Layers[i].Names, c.Layers[i].Count = append(c.Layers[i].Names, c.Path()), c.Layers[i].Count+1
	c.DTypes[c.computeDType()]++
	if c.statedWarning != "" && !slices.Contains(c.Warnings, c.statedWarning) {
		c.Warnings = append(c.Warnings, c.statedWarning)
	}
}

func pool(c *Call) *Tensor {
	windows, out := c.slide(c.Ints("kernel_shape", NoInput), c.ranked(0, 3)[1])
	c.Windows = windows
	return out
}

func globalPool(c *Call) *Tensor {
	c.Require(c.Int("channels_last", 0) == 0, "has its channels last")
	x := c.ranked(0, 2)
	return shaped(append(x[:2], slices.Repeat([]int{1}, len(x)-2)...)...)
}

func unpool(c *Call) *Tensor {
	if c.Has(2) {
		return shaped(toInts(c.values(2))...)
	}
	dims := c.ranked(0, 3)[:2]
	for _, w := range c.windows(c.Ints("kernel_shape", NoInput)) {
		dims = append(dims, w.transposedOut())
	}
	return shaped(dims...)
}
