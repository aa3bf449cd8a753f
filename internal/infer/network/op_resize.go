package network

import (
	"math"
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
)

var resizes = map[string]*operator{
	"Upsample": {attributes: "mode=nearest|linear|bilinear scales", build: resize},
	"Resize": {build: resize, attributes: `antialias axes cubic_coeff_a exclude_outside extrapolation_value
		keep_aspect_ratio_policy=stretch|not_larger|not_smaller
		mode=nearest|linear|bilinear|cubic nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil
		coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize`},
}

const cropping = "tf_crop_and_resize"

// resizer is one axis of a Resize.
type resizer struct {
	in, out               int
	scale                 float64
	start, end            float64 // of the region of interest
	coordinates, rounding string
}

// resize takes one axis at a time. The last has the shortest rows, so it comes where the tensor is smallest.
func resize(n node) value {
	x, axes := n.ranked(0, 1), n.resizers()
	if !slices.ContainsFunc(axes, func(r resizer) bool { return r.in != r.out || r.start != 0 || r.end != 1 }) {
		return x // whatever the scales, as in ONNX Runtime and PyTorch
	}
	mode := n.text("mode", "nearest")
	if mode != "nearest" {
		x = n.real(0)
	}
	var picks []program.Table // take one pass together, which pays if the other axes give long rows
	var order []int
	for axis, r := range slices.Backward(axes) {
		if r.out < r.in {
			order = slices.Insert(order, 0, axis)
		} else {
			order = append(order, axis)
		}
	}
	for _, axis := range order {
		switch r := axes[axis]; {
		case r.scale == 1 && r.in == r.out && r.start == 0 && r.end == 1:
			continue
		case r.in == 0 && r.out > 0:
			n.fail("has an empty tensor")
		case mode == "nearest" && x.Type == vector.Float32 && axis > 1 && x.Dims[1] >= 16:
			picks = append(picks, program.Table{Axis: axis, Places: r.out, Taps: 1, Fill: func(t *vector.Table, i int) { t.Add(r.nearest(i), 1) }})
		case mode == "nearest":
			x = n.b.Pick(x, axis, r.out, r.nearest)
		case mode == "cubic":
			x = n.interpolate(x, axis, r, 2, cubic(float64(n.float("cubic_coeff_a", -0.75))))
		default:
			x = n.interpolate(x, axis, r, 1, func(distance float64) float64 { return 1 - distance })
		}
	}
	slices.SortFunc(picks, func(a, b program.Table) int { return a.Axis - b.Axis })
	x = n.b.Resample(x, false, picks...)
	for axis, r := range axes {
		if r.start != 0 || r.end != 1 {
			inside := tabulate(n, []int{r.out}, func(i int) float32 {
				return truth(source[float32](r, i) >= 0 && source[float32](r, i) <= float32(r.in-1))
			})
			x = n.where(n.along(inside, axis, x.Rank()), x, scalar(n.float("extrapolation_value", 0)))
		}
	}
	if mode != "nearest" && n.dtype(0).IsInteger() {
		low, high := n.bounds()
		// The sums of weights round, and must not take a flat stretch down to the integer below.
		return n.b.Convert(n.clip(n.times(x, 1+0x1p-21), scalar(float32(low)), scalar(float32(uint64(high)))), vector.Int64)
	}
	return x
}

// resizers also serves Upsample, and Resize of opset 10, which have neither modes nor a roi input.
func (n node) resizers() []resizer {
	dims := n.in(0).Dims
	all, axes := make([]resizer, len(dims)), n.axes(noInput, len(dims))
	coordinates, rounding := n.text("coordinate_transformation_mode", "half_pixel"), n.text("nearest_mode", "round_prefer_floor")
	if n.Operator == "Upsample" || n.opset < 11 {
		coordinates, rounding = "asymmetric", ""
	}
	for axis, d := range dims {
		all[axis] = resizer{d, d, 1, 0, 1, coordinates, rounding}
	}
	if coordinates == cropping && n.filled(1) {
		region := n.floats("", 1)
		n.require(len(region) == 2*len(axes), "has a roi of %d numbers for %d axes", len(region), len(axes))
		for i, axis := range axes {
			all[axis].start, all[axis].end = region[i], region[len(axes)+i]
		}
	}
	if n.filled(3) {
		n.resizeTo(all, axes, n.list("sizes", 3, len(axes), 0))
		return all
	}
	scales := n.floats("scales", min(len(n.args)-1, 2))
	if n.attributes["height_scale"] != nil {
		scales = []float64{1, 1, float64(n.float("height_scale", 1)), float64(n.float("width_scale", 1))}
	}
	if len(scales) != len(axes) {
		n.fail("has %d scales for %d axes", len(scales), len(axes))
	}
	for i, axis := range axes {
		r := &all[axis]
		if r.scale = scales[i]; !(r.scale > 0 && r.scale*float64(r.in) <= graph.MaxElements) {
			n.fail("has the scale %v", r.scale)
		} else if r.scale != 1 {
			r.out = int(float32(r.in) * float32(r.scale)) // in float32, as runtimes do
		}
	}
	return all
}

func (n node) resizeTo(all []resizer, axes, sizes []int) {
	ratios := make([]float64, len(axes))
	for i, axis := range axes {
		if ratios[i] = 1; sizes[i] != all[axis].in {
			ratios[i] = float64(sizes[i]) / float64(max(all[axis].in, 1))
		}
	}
	for i, axis := range axes {
		r := &all[axis]
		switch r.scale, r.out = ratios[i], sizes[i]; n.text("keep_aspect_ratio_policy", "") {
		case "not_larger":
			r.scale = slices.Min(ratios)
		case "not_smaller":
			r.scale = slices.Max(ratios)
		default:
			continue
		}
		r.out = graph.MulSizes(1, int(math.Round(r.scale*float64(r.in))))
	}
}

// source returns where a place of the output lies in the input.
func source[T float32 | float64](r resizer, place int) T {
	x, scale, in, out := T(place), T(r.scale), T(r.in), T(r.out)
	switch mode := r.coordinates; {
	case mode == "asymmetric":
		return x / scale
	case mode == cropping && r.out == 1:
		return T(r.start+r.end) / 2 * (in - 1)
	case mode == cropping:
		return T(r.start)*(in-1) + x*(T(r.end)-T(r.start))*(in-1)/(out-1)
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
	switch {
	case r.rounding == "ceil" || r.rounding == "" && r.scale < 1:
		at = math.Ceil(at)
	case r.rounding == "floor" || r.rounding == "":
		at = math.Floor(at)
	case r.rounding == "round_prefer_ceil":
		at = math.Floor(at + 0.5)
	default:
		at = math.Ceil(at - 0.5)
	}
	return r.clamp(int(at))
}

func (r resizer) clamp(index int) int { return min(max(index, 0), r.in-1) }

// interpolate weighs each input within a radius by its distance.
func (n node) interpolate(x value, axis int, r resizer, radius float64, weigh func(distance float64) float64) value {
	stretch, outside := 1.0, !n.flag("exclude_outside")
	if n.flag("antialias") {
		stretch = max(1/r.scale, 1)
	}
	radius *= stretch
	var weights []float64
	return n.b.Resample(x, false, program.Table{Axis: axis, Places: r.out, Taps: int(2*radius) + 1, Fill: func(t *vector.Table, place int) {
		at, total := source[float64](r, place), 0.0
		if !(at > -radius && at < float64(r.in)+radius) { // far outside a region of interest
			return
		}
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
	}})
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
