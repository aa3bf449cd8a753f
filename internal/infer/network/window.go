package network

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
)

const (
	maxWindow        = 1 << 30 // for each size of a window, so that products cannot overflow
	windowAttributes = "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID dilations kernel_shape pads strides"
)

// window is how a kernel slides along one axis. Negative padding crops.
type window struct {
	in, out, kernel, stride, dilation int
	before, after                     int
}

func (w window) span() int { return (w.kernel-1)*w.dilation + 1 }

// taps returns the first of the taps for a place that lie from low up to high, and how many do.
func (w window) taps(place, low, high int) (first, count int) {
	start := place*w.stride - w.before
	first = max(vector.CeilDiv(low-start, w.dilation), 0)
	return start + first*w.dilation, max(min(vector.CeilDiv(high-start, w.dilation), w.kernel)-first, 0)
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
func (n node) windows(in, kernel []int) []window {
	axes, autoPad := len(in), n.text("auto_pad", "NOTSET")
	if len(kernel) != axes {
		n.fail("has a kernel of %s for an input of %s", graph.FormatDims(kernel), graph.FormatDims(in))
	}
	if !isSame(autoPad) && autoPad != "NOTSET" && autoPad != "VALID" {
		n.fail("has the unknown auto_pad %.20q", autoPad)
	}
	strides, dilations, pads := n.perWindow("strides", axes, 1), n.perWindow("dilations", axes, 1), n.perWindow("pads", 2*axes, 0)
	n.inRange("an input of", in, 1)
	n.inRange("the kernel", kernel, 1)
	n.inRange("the strides", strides, 1)
	n.inRange("the dilations", dilations, 1)
	n.inRange("the pads", pads, -maxWindow)
	if autoPad == "VALID" {
		pads = filled[0]
	}
	windows := make([]window, axes)
	for i := range windows {
		windows[i] = window{in: in[i], kernel: kernel[i], stride: strides[i], dilation: dilations[i], before: pads[i], after: pads[axes+i]}
	}
	return windows
}

var filled = [...][]int{make([]int, 2*graph.MaxRank), ones(2 * graph.MaxRank)}

// perWindow is list for an attribute that is only read, and whose range is checked. Fill is 0 or 1.
func (n node) perWindow(name string, count, fill int) []int {
	if a := n.attributes[name]; a == nil {
		return filled[fill][:count]
	} else if len(a.Ints) == count {
		return a.Ints
	}
	return n.list(name, noInput, count, fill)
}

func (n node) inRange(what string, list []int, least int) {
	if slices.ContainsFunc(list, func(x int) bool { return x < least || x > maxWindow }) {
		n.fail("has %s %v, but each must be from %d to %d", what, list, least, maxWindow)
	}
}

// slide returns a forward operator's windows on the axes after the channels. A pool's only
// window may reach past the input by less than a stride, as in ONNX Runtime.
func (n node) slide(in, kernel []int, pools bool) []window {
	windows, autoPad := n.windows(in, kernel), n.text("auto_pad", "")
	for i := range windows {
		w := &windows[i]
		if isSame(autoPad) {
			w.splitPadding(max((vector.CeilDiv(w.in, w.stride)-1)*w.stride+w.span()-w.in, 0), autoPad)
		}
		last := w.in + w.before + w.after - w.span() // place at which the kernel fits
		if fits := last; n.flag("ceil_mode") {
			// A last, partial window counts unless it would start in the padding.
			if last = vector.CeilDiv(last, w.stride) * w.stride; last >= w.in+w.before || fits <= -w.stride {
				last -= w.stride
			}
		}
		if last < 0 && (!pools || n.flag("ceil_mode") || last <= -w.stride) {
			n.fail("has a kernel that spans %d, on an input of only %d", w.span(), w.in)
		}
		if w.out = last/w.stride + 1; n.opset < 19 { // ONNX Runtime counted what lies past the input as padding until then
			w.after -= min(last, 0)
		}
	}
	return windows
}

// spread is slide for a transposed operator. Output padding counts as negative padding after.
func (n node) spread(in, kernel []int) []window {
	windows, autoPad := n.windows(in, kernel), n.text("auto_pad", "")
	wanted, outPads := n.ints("output_shape", noInput), n.list("output_padding", noInput, len(in), 0)
	if n.inRange("the output_padding", outPads, 0); len(wanted) > 0 && len(wanted) < len(windows) {
		n.fail("has too few numbers in output_shape")
	}
	for i := range windows {
		w := &windows[i]
		full := (w.in-1)*w.stride + w.span() + outPads[i]
		if len(wanted) > 0 {
			w.splitPadding(full-wanted[len(wanted)-len(windows)+i], autoPad)
		} else if isSame(autoPad) {
			w.splitPadding(max(full-w.in*w.stride, 0), autoPad)
		}
		if w.out, w.after = full-w.before-w.after, w.after-outPads[i]; w.out <= 0 {
			n.fail("has pads that crop its whole output")
		}
	}
	return windows
}

// outputDims returns the sizes of an operator's result.
func outputDims(batch, channels int, windows []window) []int {
	dims := append(make([]int, 0, 2+len(windows)), batch, channels)
	for _, w := range windows {
		dims = append(dims, w.out)
	}
	return dims
}

// crop takes the negative padding of forward windows out of x.
func (n node) crop(x value, windows []window) value {
	for i := range windows {
		w := &windows[i]
		first, end := max(-w.before, 0), w.in+min(w.after, 0)
		if first >= end {
			n.fail("has pads that crop its whole input")
		}
		x = n.b.Slice(x, 2+i, first, end-first, 1)
		w.in, w.before, w.after = end-first, max(w.before, 0), max(w.after, 0)
	}
	return x
}

// channelsLast lets an operator take ONNX Runtime's attribute of that name.
func channelsLast(build func(node) value) func(node) value {
	return func(n node) value {
		if !n.flag("channels_last") {
			return build(n)
		}
		last := n.ranked(0, 3).Rank() - 1
		n.args[0].Value = n.moveAxis(n.in(0), last, 1)
		return n.moveAxis(build(n), 1, last)
	}
}
