package report

import (
	"html/template"
	"math"
	"math/rand/v2"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// The maps' axes are base-2 logarithms of channels and of the output's side.
const (
	maxChannelsLog, maxSideLog = 11, 8
	maxDots                    = 700 // in one map
)

// winsView says where each backend wins.
type winsView struct {
	Shares           []portion // of the wins, for all that have a colour
	Backends         []portion // the same over each backend's configurations, if there are any
	Picked, Measured []panel
}

type panel struct {
	Title  string
	Shapes int
	Plot   template.HTML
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

// winsOf counts the shapes on which each backend is the fastest of those timed.
func winsOf(samples []profile.Sample) map[string]int {
	wins := map[string]int{}
	for _, sample := range samples {
		if best, ok := sample.Best(); ok {
			wins[best.Backend]++
		}
	}
	return wins
}

func newWinsView(m *model.Model, samples []profile.Sample, colours palette) (v winsView) {
	dots := make([][]dot, len(kinds))
	for _, sample := range samples {
		if best, ok := sample.Best(); ok {
			k := kindOf(sample.Shape)
			dots[k] = append(dots[k], newDot(sample.Shape, colours.Of(best.Backend).Colour))
		}
	}
	wins, byBackend := winsOf(samples), map[string]int{}
	for name, n := range wins {
		backend, _ := profile.SplitName(name)
		byBackend[backend] += n
	}
	if v.Shares = colours.legend(wins); len(byBackend) < len(wins) {
		v.Backends = colours.portions(byBackend)
	}
	for i, k := range kinds {
		if m != nil {
			v.Picked = append(v.Picked, newPanel(k.exampleTitle, 0, choiceMap{m, k, colours}))
		}
		if len(dots[i]) > 0 {
			v.Measured = append(v.Measured, newPanel(k.title, len(dots[i]), scatter(dots[i])))
		}
	}
	return v
}

func newPanel(title string, shapes int, content plot.Plotter) panel {
	p := newPlot("channels", "output side")
	p.Add(content)
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0, maxChannelsLog, 0, maxSideLog
	p.X.Tick.Marker, p.Y.Tick.Marker = logTicks(1, 4, 16, 64, 256, 1024), logTicks(1, 4, 16, 64, 256)
	return panel{title, shapes, inline(p, 250, 210, "Backends by channels and output side: "+title)}
}

// logTicks places values on an axis of their base-2 logarithms.
func logTicks(values ...float64) plot.ConstantTicks {
	list := ticks("%g", values...)
	for i := range list {
		list[i].Value = math.Log2(list[i].Value)
	}
	return list
}

// choiceMap paints the model's choice for each size of a kind's example.
type choiceMap struct {
	model   *model.Model
	kind    kind
	colours palette
}

func (m choiceMap) Plot(c draw.Canvas, p *plot.Plot) {
	const step = 0.25
	toX, toY := p.Transforms(&c)
	for y := 0.0; y < maxSideLog; y += step {
		// One rectangle for each stretch of a row keeps the page small.
		for start, x := 0.0, step; x <= maxChannelsLog; x += step {
			if choice := m.choice(start, y); x == maxChannelsLog || m.choice(x, y) != choice {
				cell := vg.Rectangle{Min: vg.Point{X: toX(start), Y: toY(y)}, Max: vg.Point{X: toX(x), Y: toY(y + step)}}
				if choice != "" { // else nothing runs the shape
					c.SetColor(m.colours.Of(choice).Colour)
					c.Fill(cell.Path())
				}
				start = x
			}
		}
	}
}

func (m choiceMap) choice(x, y float64) string {
	s := m.kind.example
	s.C = int(math.Round(math.Exp2(x)))
	if s.C > 16 { // as networks do; otherwise the map is striped by vector tails
		s.C = (s.C + 8) / 16 * 16
	}
	s.M, s.H = s.C, int(math.Round(math.Exp2(y)))*max(s.SH, 1)
	s.W = s.H
	if m.kind.depthwise {
		s.Groups = s.C
	}
	s, _ = s.Normalize() // every example is valid at every size
	return m.model.Select(s)
}

type dot struct {
	plotter.XY
	colour colour
}

func newDot(s conv.Shape, c colour) dot {
	channels, side := math.Log2(float64(s.C*s.M))/2, math.Log2(float64(s.OutH()*s.OutW()))/2
	return dot{plotter.XY{X: min(channels, maxChannelsLog), Y: min(side, maxSideLog)}, c}
}

// scatter draws an even selection of the dots.
func scatter(dots []dot) *plotter.Scatter {
	// Samples come sorted, so without a shuffle the last kinds would cover the first.
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(dots), func(i, j int) { dots[i], dots[j] = dots[j], dots[i] }) //nolint:gosec // meant to repeat
	s := &plotter.Scatter{GlyphStyleFunc: func(i int) draw.GlyphStyle {
		return draw.GlyphStyle{Color: dots[i].colour, Radius: 2, Shape: draw.CircleGlyph{}}
	}}
	for _, d := range dots[:min(len(dots), maxDots)] {
		s.XYs = append(s.XYs, d.XY)
	}
	return s
}
