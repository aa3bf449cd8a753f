package network

import (
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
)

const convAttributes = windowAttributes + " group"

var convolutions = withMicrosoft(map[string]*operator{
	"Conv":          {attributes: convAttributes, build: convolution},
	"ConvTranspose": {attributes: convAttributes + " output_padding output_shape", build: transposedConvolution},
}, map[string]*operator{
	"FusedConv": {attributes: convAttributes + " activation activation_params", build: func(n node) value {
		y, parameters := convolution(n), append(n.floats("activation_params", noInput), 0, 0)
		if n.has(3) {
			y = n.add(y, n.in(3))
		}
		return n.fusedActivation(y, float32(parameters[0]), float32(parameters[1]))
	}},
})

func (n node) fusedActivation(x value, alpha, beta float32) value {
	switch name := n.text("activation", ""); name {
	case "":
		return x
	case "Clip":
		return n.clip(x, scalar(alpha), scalar(beta))
	case "HardSigmoid":
		return n.hardSigmoid(x, alpha, beta)
	default:
		return n.apply(n.activation(name, alpha, beta), x)
	}
}

func convolution(n node) value {
	return n.convolve(n.ranked(0, 3), n.ranked(1, 3), func(g program.Geometry, dims []int, x value) value {
		return n.b.Conv(g, dims, x, n.in(1), n.optional(2))
	})
}

// convolve works out a forward convolution's sizes, and has multiply build it.
func (n node) convolve(x, weights value, multiply func(g program.Geometry, dims []int, x value) value) value {
	if channels := graph.MulSizes(weights.Dims[1], n.int("group", 1)); x.Dims[1] != channels {
		n.fail("gets %d channels, but its weights take %d", x.Dims[1], channels)
	}
	windows := n.slide(x.Dims[2:], weights.Dims[2:], false)
	x, dims := n.crop(x, windows), outputDims(x.Dims[0], weights.Dims[0], windows)
	if x.Dims[0] == 0 {
		return n.b.Expand(scalar(0), dims)
	}
	return multiply(n.layer(x, dims[1], windows, false), dims, x)
}

// layer returns the geometry of windows without negative padding, but for output padding.
func (n node) layer(x value, channels int, windows []window, transposed bool) program.Geometry {
	var g program.Geometry
	v, h := window{in: 1, kernel: 1, stride: 1, dilation: 1}, windows[len(windows)-1]
	switch d := windows[0]; len(windows) {
	case 3:
		g.Depth = &program.Depth{In: d.in, Out: d.out, Kernel: d.kernel, Stride: d.stride, Dilation: d.dilation, Before: d.before, Transposed: transposed}
		v = windows[1]
	case 2:
		v = d
	case 1:
	default:
		n.unsupported("has more than three spatial axes")
	}
	s, err := conv.Shape{
		N: x.Dims[0], C: x.Dims[1], H: v.in, W: h.in, M: channels, KH: v.kernel, KW: h.kernel, SH: v.stride, SW: h.stride,
		PH: v.before, PW: h.before, ExtraB: max(v.after, 0) - v.before, ExtraR: max(h.after, 0) - h.before, OPH: max(-v.after, 0), OPW: max(-h.after, 0),
		Groups: n.int("group", 1), DH: v.dilation, DW: h.dilation, Transposed: transposed,
	}.Normalize()
	if err != nil {
		n.fail("has an %v", err)
	}
	g.Shape = s
	n.geometry = g
	return g
}

func transposedConvolution(n node) value {
	x, weights := n.ranked(0, 3), n.ranked(1, 3)
	if x.Dims[1] != weights.Dims[0] {
		n.fail("gets %d channels, but its weights take %d", x.Dims[1], weights.Dims[0])
	}
	windows, channels := n.spread(x.Dims[2:], weights.Dims[2:]), graph.MulSizes(weights.Dims[1], n.int("group", 1))
	if x.Dims[0] == 0 {
		return n.b.Expand(scalar(0), outputDims(0, channels, windows))
	}
	// Places that no backend adds have only the bias.
	before, after := make([]int, x.Rank()), make([]int, x.Rank())
	for i := range windows {
		w := &windows[i]
		if before[2+i] = max(-w.before, 0); -w.after >= max(w.stride, w.dilation) {
			after[2+i] = -w.after
		}
		w.before, w.after, w.out = w.before+before[2+i], w.after+after[2+i], w.out-before[2+i]-after[2+i]
	}
	g, dims := n.layer(x, channels, windows, true), outputDims(x.Dims[0], channels, windows)
	if max(slices.Max(before), slices.Max(after)) == 0 {
		return n.b.Conv(g, dims, x, weights, n.optional(2))
	}
	y := n.b.Pad(n.b.Conv(g, dims, x, weights, nil), before, after, scalar(0))
	if n.has(2) {
		return n.apply(vector.Add, y, n.along(n.shaped(2, channels), 1, y.Rank()))
	}
	return y
}
