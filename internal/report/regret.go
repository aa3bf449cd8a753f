package report

import (
	"html/template"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/convtune/convtune/model/train"
)

const maxRegret = 3 // where the curves end

// regretView sets the model beside the baselines, on held-out shapes.
type regretView struct {
	Missing template.HTML // why there is nothing to show
	Curves  []curve
	Plot    template.HTML
	Speedup *train.Speedup
}

type curve struct {
	train.Result
	Colour colour
	Dashed bool
}

// curveColours avoid the first backends' hues. The model has the first.
var curveColours = []colour{black, 0x6f4fb3, 0xb49be8, 0x7d8796, 0xb08968, 0xd1344b, 0x2a9d8f}

func newRegretView(in Input) (v regretView) {
	e := in.Evaluation
	switch {
	case e != nil:
	case len(in.Samples) == 0:
		return regretView{Missing: "this page has a model without its measurements"}
	case in.Model.Info().HeldOut == nil:
		return regretView{Missing: "there are too few measured shapes to hold some out"}
	default:
		return regretView{Missing: in.hint("an older convtune trained this model, and kept none; run `convtune train`")}
	}
	results := slices.Clone(e.Results)
	if same := e.SameShapes; same != nil {
		results = append(results[:len(results)-1], same.Default, same.Model)
	}
	for i, r := range results {
		if r.Shapes != results[0].Shapes {
			r.Name += ", on " + quantity(r.Shapes, "shape")
		}
		if len(r.Percentiles) > 1 {
			v.Curves = append(v.Curves, curve{r, curveColours[i%len(curveColours)], i > 0 && i%2 == 0})
		}
	}
	v.Plot, v.Speedup = regretPlot(v.Curves), e.Speedup
	return v
}

// regretPlot shows the share of shapes on which each way of choosing comes
// within a given ratio of the fastest backend.
func regretPlot(curves []curve) template.HTML {
	p := newPlot("time over the fastest backend's", "shapes within that ratio")
	p.Add(newGrid())
	for i, c := range slices.Backward(curves) {
		line := &plotter.Line{XYs: shareWithin(c.Percentiles), LineStyle: draw.LineStyle{Color: c.Colour, Width: 1.6}}
		if i == 0 {
			line.Width = 2.8
		}
		if c.Dashed {
			line.Dashes = []vg.Length{5, 3}
		}
		p.Add(line)
	}
	p.X.Scale, p.X.Tick.Marker = plot.LogScale{}, ticks("%g×", 1, 1.1, 1.25, 1.5, 2, maxRegret)
	p.Y.Min, p.Y.Max = min(float64(int(p.Y.Min/10)*10), 80), 100
	p.Y.Tick.Marker = ticks("%g%%", floats.Span(make([]float64, 11), 0, 100)...)
	return inline(p, 420, 290, "Regret curves of the model and the baselines")
}

func shareWithin(percentiles []float64) (points plotter.XYs) {
	for _, limit := range floats.LogSpan(make([]float64, 120), 1, maxRegret) {
		points = append(points, plotter.XY{X: limit, Y: 100 * stat.CDF(limit, stat.Empirical, percentiles[1:], nil)})
	}
	return points
}
