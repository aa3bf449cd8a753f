package report

import (
	"html/template"
	"math"
	"math/rand/v2"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

const maxDots = 700 // in one map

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

func newWinsView(in Input, colours palette) (v winsView) {
	wins, byBackend := winsOf(in.Samples), map[string]int{}
	for name, n := range wins {
		backend, _ := profile.SplitName(name)
		byBackend[backend] += n
	}
	if v.Shares = colours.legend(wins); len(byBackend) < len(wins) {
		v.Backends = colours.portions(byBackend)
	}
	for _, plane := range planesOf(in.Profile.Operator, in.Samples) {
		var dots []dot
		for _, sample := range in.Samples {
			best, timed := sample.Best()
			if at, shown := plane.place(sample.Key()); timed && shown {
				dots = append(dots, dot{at, colours.Of(best.Backend).Colour})
			}
		}
		if in.Model != nil {
			v.Picked = append(v.Picked, plane.panel(plane.exampleTitle, 0, choiceMap{in.Model, plane, colours}))
		}
		if len(dots) > 0 {
			v.Measured = append(v.Measured, plane.panel(plane.title, len(dots), scatter(dots)))
		}
	}
	return v
}

func (pl plane) panel(title string, shapes int, content plot.Plotter) panel {
	p := newPlot(pl.x.label, pl.y.label)
	p.Add(content)
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0, pl.x.length, 0, pl.y.length
	p.X.Tick.Marker, p.Y.Tick.Marker = pl.x.ticks(), pl.y.ticks()
	return panel{title, shapes, inline(p, 250, 210, "Backends by "+pl.x.label+" and "+pl.y.label+": "+title)}
}

// choiceMap paints the model's choice at each point of a plane.
type choiceMap struct {
	model   *model.Model
	plane   plane
	colours palette
}

func (m choiceMap) Plot(c draw.Canvas, p *plot.Plot) {
	width, height := m.plane.x.length, m.plane.y.length
	step := math.Ceil(max(width, height)/12) / 4
	toX, toY := p.Transforms(&c)
	for y := 0.0; y < height; y += step {
		// One rectangle for each stretch of a row keeps the page small.
		for start, x := 0.0, step; x < width+step; x += step {
			if choice := m.choice(start, y); x >= width || m.choice(x, y) != choice {
				cell := vg.Rectangle{Min: vg.Point{X: toX(start), Y: toY(y)}, Max: vg.Point{X: toX(min(x, width)), Y: toY(min(y+step, height))}}
				if choice != "" { // else nothing runs the shape
					c.SetColor(m.colours.Of(choice).Colour)
					c.Fill(cell.Path())
				}
				start = x
			}
		}
	}
}

func (m choiceMap) choice(x, y float64) string { return m.model.SelectShape(m.plane.example(x, y)) }

type dot struct {
	plotter.XY
	colour colour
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
