package network

import (
	"cmp"
	"math"
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
)

var resizes = map[string]operator{
	"Upsample": {attributes: "mode=nearest|linear|bilinear scales", translate: resize},
	"Resize": {translate: resize, attributes: `antialias axes cubic_coeff_a exclude_outside extrapolation_value
		keep_aspect_ratio_policy=stretch|not_larger|not_smaller
		mode=nearest|linear|cubic nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil
		coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|tf_half_pixel_for_nn`},
}

// resize takes one axis at a time, the last first.
func resize(n node) value {
	x := n.in(0)
	for axis, scale := range slices.Backward(n.Scales) {
		r := resizer{n, x.Dims[axis], n.dims()[axis], scale}
		switch mode := n.Text("mode"); {
		case scale == 1 && r.in == r.out:
		case r.in == 0 || r.out == 0:
			n.Require(false, "has an empty tensor")
		case mode == "" || mode == "nearest":
			x = n.b.Pick(x, axis, r.out, r.nearest)
		case mode == "cubic":
			x = r.interpolate(x, axis, 2, cubic(float64(n.Float("cubic_coeff_a", -0.75))))
		default:
			x = r.interpolate(x, axis, 1, func(distance float64) float64 { return 1 - distance })
		}
	}
	return x
}

// resizer is one axis of a Resize.
type resizer struct {
	node
	in, out int
	scale   float64
}

// hasModes is false before opset 11, when coordinates were asymmetric.
func (r resizer) hasModes() bool { return r.Op == "Resize" && r.Opset() >= 11 }

// source returns where a place of the output lies in the input.
func source[T float32 | float64](r resizer, place int) T {
	x, scale, in, out := T(place), T(r.scale), T(r.in), T(r.out)
	switch mode := cmp.Or(r.Text("coordinate_transformation_mode"), "half_pixel"); {
	case !r.hasModes() || mode == "asymmetric":
		return x / scale
	case r.out == 1 && (mode == "align_corners" || mode == "pytorch_half_pixel"):
		return 0
	case mode == "align_corners":
		return x * (in - 1) / (out - 1)
	case mode == "tf_half_pixel_for_nn":
		return (x + 0.5) / scale
	case mode == "half_pixel_symmetric":
		return in/2*(1-out/(scale*in)) + (x+0.5)/scale - 0.5
	}
	return (x+0.5)/scale - 0.5
}

// nearest works in float32, to break ties as other runtimes do.
func (r resizer) nearest(place int) int {
	at := float64(source[float32](r, place))
	switch mode := r.Text("nearest_mode"); {
	case mode == "ceil" || !r.hasModes() && r.scale < 1:
		at = math.Ceil(at)
	case mode == "floor" || !r.hasModes():
		at = math.Floor(at)
	case mode == "round_prefer_ceil":
		at = math.Floor(at + 0.5)
	default:
		at = math.Ceil(at - 0.5)
	}
	return r.clamp(int(at))
}

func (r resizer) clamp(index int) int { return min(max(index, 0), r.in-1) }

// interpolate weighs each input within a radius by its distance.
func (r resizer) interpolate(x value, axis int, radius float64, weigh func(distance float64) float64) value {
	stretch, outside := 1.0, r.Int("exclude_outside", 0) == 0
	if r.Int("antialias", 0) != 0 {
		stretch = max(1/r.scale, 1)
	}
	radius *= stretch
	var weights []float64
	return r.b.Resample(x, false, r.b.Table(axis, r.out, int(2*radius)+1, func(t *vector.Table, place int) {
		at, total := source[float64](r, place), 0.0
		first := int(math.Floor(at-radius)) + 1
		weights = weights[:0]
		for i := first; float64(i) < at+radius; i++ {
			weight := 0.0
			if outside || i == r.clamp(i) {
				weight = weigh(math.Abs(float64(i)-at) / stretch)
			}
			weights, total = append(weights, weight), total+weight
		}
		for i, weight := range weights {
			if weight != 0 {
				t.Add(r.clamp(first+i), float32(weight/total))
			}
		}
	}))
}

// cubic returns Keys' kernel.
func cubic(a float64) func(float64) float64 {
	return func(x float64) float64 {
		if x <= 1 {
			return ((a+2)*x-(a+3))*x*x + 1
		}
		return a * (((x-5)*x+8)*x - 4)
	}
}
