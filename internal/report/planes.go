package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

// plane is two axes of an operator's shapes, on which a map is drawn.
type plane struct {
	title, exampleTitle string
	x, y                axis
	place               func(profile.Shape) (at plotter.XY, shown bool)
	example             func(x, y float64) profile.Shape
}

// axis has the base-2 logarithms of values, which count from 1 at the least.
type axis struct {
	label  string
	length float64
	least  int
}

func (a axis) place(value float64) float64 { return min(math.Log2(value+1-float64(a.least)), a.length) }
func (a axis) value(at float64) int        { return int(math.Round(math.Exp2(at))) - 1 + a.least }

func (a axis) ticks() (list plot.ConstantTicks) {
	for at := 0.0; at <= a.length; at += math.Ceil(a.length / 6) {
		value := a.value(at)
		if a.least == 0 && value > 1 && value < a.value(a.length) { // 16 reads better than 15
			value++
		}
		list = append(list, plot.Tick{Value: a.place(float64(value)), Label: shortCount(value)})
	}
	return list
}

// shortCount writes 32768 as 32K, so that ticks don't overlap.
func shortCount(n int) string {
	value, units := float64(n), []string{"", "K", "M", "G", "T"}
	for ; math.Abs(value) > 1024 && len(units) > 1; units = units[1:] {
		value /= 1024
	}
	return fmt.Sprintf("%.0f%s", value, units[0])
}

// planesOf pairs the few fields that vary most, or else the few kinds of convolution.
func planesOf(op *profile.Operator, samples []profile.Sample) (planes []plane) {
	if op == nil {
		return convPlanes()
	} else if len(samples) == 0 {
		return nil
	}
	columns := make([][]int, len(op.Fields))
	for _, s := range samples {
		for i, v := range s.Fields.Values() {
			columns[i] = append(columns[i], v)
		}
	}
	var axes []axis
	var medians, widest []int
	for i, values := range columns {
		slices.Sort(values)
		a := axis{label(op.Fields[i].Name), math.Inf(1), min(values[0], 1)}
		a.length = max(a.place(float64(values[len(values)-1])), 1)
		axes, medians, widest = append(axes, a), append(medians, values[len(values)/2]), append(widest, i)
	}
	slices.SortStableFunc(widest, func(i, j int) int { return cmp.Compare(math.Round(axes[j].length), math.Round(axes[i].length)) })
	widest = widest[:min(len(widest), 3)]
	for n, i := range widest {
		for _, j := range widest[min(n+1, len(widest)-1):] {
			if i == j && len(widest) > 1 {
				continue
			}
			title := axes[i].label + " and " + axes[j].label
			planes = append(planes, plane{title, title, axes[i], axes[j], func(s profile.Shape) (plotter.XY, bool) {
				values := s.Values()
				return plotter.XY{X: axes[i].place(float64(values[i])), Y: axes[j].place(float64(values[j]))}, true
			}, func(x, y float64) profile.Shape {
				values := slices.Clone(medians)
				values[j], values[i] = axes[j].value(y), axes[i].value(x)
				return profile.NewFields(op.FieldNames(), values)
			}})
		}
	}
	return planes
}

// kind is a family of layers that gets a map of its own.
type kind struct {
	title, exampleTitle string
	example             conv.Shape // without its channels and size
	depthwise           bool
}

var kinds = []kind{
	{"1×1", "1×1", conv.Shape{KH: 1, KW: 1}, false},
	{"3×3, stride 1", "3×3, stride 1", conv.Shape{KH: 3, KW: 3, PH: 1, PW: 1}, false},
	{"Other dense", "3×3, stride 2", conv.Shape{KH: 3, KW: 3, PH: 1, PW: 1, SH: 2, SW: 2}, false},
	{"Grouped", "Depthwise 3×3", conv.Shape{KH: 3, KW: 3, PH: 1, PW: 1}, true},
}

// kindOf returns an index into kinds.
func kindOf(s conv.Shape) int {
	switch {
	case s.Groups > 1:
		return 3
	case s.KH*s.KW == 1:
		return 0
	case s.KH == 3 && s.KW == 3 && s.SH*s.SW*s.DH*s.DW == 1 && !s.Transposed:
		return 1
	}
	return 2
}

func convPlanes() (planes []plane) {
	channels, side := axis{"channels", 11, 1}, axis{"output side", 8, 1}
	for i, k := range kinds {
		planes = append(planes, plane{k.title, k.exampleTitle, channels, side, func(shape profile.Shape) (plotter.XY, bool) {
			s := shape.(conv.Shape)
			return plotter.XY{X: channels.place(math.Sqrt(float64(s.C * s.M))), Y: side.place(math.Sqrt(float64(s.OutH() * s.OutW())))}, kindOf(s) == i
		}, func(x, y float64) profile.Shape { return k.at(channels.value(x), side.value(y)) }})
	}
	return planes
}

// at returns the kind's example, with so many channels and a square output.
func (k kind) at(channels, side int) conv.Shape {
	s := k.example
	if s.C = channels; s.C > 16 { // as networks do; otherwise the map is striped by vector tails
		s.C = (s.C + 8) / 16 * 16
	}
	s.M, s.H = s.C, side*max(s.SH, 1)
	if s.W = s.H; k.depthwise {
		s.Groups = s.C
	}
	s, _ = s.Normalize() // every example is valid at every size
	return s
}
