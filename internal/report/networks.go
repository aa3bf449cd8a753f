package report

import (
	"cmp"
	"fmt"
	"html/template"
	"maps"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/internal/text"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

const maxNetworks = 30

// networksView shows what dispatch gains on whole networks.
type networksView struct {
	Single  string // the baseline backend, or empty where the baseline is the default rule
	Gains   []gain
	Omitted int
	Plot    template.HTML
}

// gain is a network's convolution time under three ways of choosing.
type gain struct {
	Name                       string
	BaselineUS, TreeUS, BestUS float64
	// Layers counts the distinct ones in those sums, and Total all that the network is known to have.
	Layers, Total int
	// These say that a sum has a timing that was stopped early.
	BaselineAtLeast, TreeAtLeast bool
}

// TreeSign says which way such timings may have moved [gain.Tree].
func (g gain) TreeSign() string {
	switch {
	case g.BaselineAtLeast && g.TreeAtLeast:
		return "≈ "
	case g.TreeAtLeast:
		return "≤ "
	}
	return atLeast(g.BaselineAtLeast)
}

// batched is a network at one batch size.
type batched struct {
	name string
	n    int
}

func (g gain) Tree() float64 { return g.BaselineUS / g.TreeUS }
func (g gain) Best() float64 { return g.BaselineUS / g.BestUS }

func newNetworksView(m *model.Model, samples []profile.Sample) (v networksView) {
	measured := byShape(samples)
	if !slices.ContainsFunc(samples, func(s profile.Sample) bool { return s.Network != "" && s.Default != "" }) {
		v.Single = singleBackend(m.Info())
	}
	all := networks(samples, measured)
	labelled := slices.ContainsFunc(slices.Collect(maps.Keys(all)), func(b batched) bool { return b.n > 1 })
	for network, layers := range all {
		g := gain{Name: network.name, Total: len(layers)}
		if labelled {
			g.Name += fmt.Sprint(", batch ", network.n)
		}
		for _, o := range outcomes(m, layers) {
			sample, repeats := measured[o.Key()], float64(o.Count)
			if baseline, _ := sample.Of(cmp.Or(v.Single, sample.Default)); stats.HasTime(baseline) && !o.CannotRun {
				g.BaselineUS += repeats * max(baseline.TimeUS, o.BestUS)
				g.TreeUS += repeats * o.TimeUS
				g.BestUS += repeats * o.BestUS
				g.Layers++
				g.BaselineAtLeast = g.BaselineAtLeast || baseline.Status == profile.LowerBound
				g.TreeAtLeast = g.TreeAtLeast || o.AtLeast
			}
		}
		if g.Layers > 0 {
			v.Gains = append(v.Gains, g)
		}
	}
	slices.SortFunc(v.Gains, func(a, b gain) int { return cmp.Or(cmp.Compare(a.Tree(), b.Tree()), cmp.Compare(a.Name, b.Name)) })
	v.Omitted = max(len(v.Gains)-maxNetworks, 0) // those that gain most, so that no loss is hidden
	v.Gains = v.Gains[:len(v.Gains)-v.Omitted]
	if slices.Reverse(v.Gains); len(v.Gains) > 0 {
		v.Plot = gainPlot(v.Gains)
	}
	return v
}

// singleBackend returns the best one, or the first if none was ever tested.
func singleBackend(info model.Info) string {
	if info.HeldOut != nil && info.HeldOut.Single != "" {
		return info.HeldOut.Single
	}
	return info.Backends[0].Name
}

// networks groups the samples by network and batch. A profile files a shared layer under only one
// network, so an embedded one is taken from its own list, with empty samples for what it lacks.
func networks(samples []profile.Sample, measured map[profile.Shape]profile.Sample) map[batched][]profile.Sample {
	byName := map[batched][]profile.Sample{}
	for _, s := range samples {
		if s.Network != "" {
			network := batched{s.Network, s.Shape.N}
			byName[network] = append(byName[network], s)
		}
	}
	for network, filed := range byName {
		layers, _ := fuzzer.Network(network.name)
		var whole []profile.Sample
		for _, l := range layers {
			l.Shape.N = network.n
			s := measured[l.Shape]
			s.Shape, s.Count = l.Shape, l.Count
			whole = append(whole, s)
		}
		// Another network may have the same name.
		if slices.ContainsFunc(whole, func(s profile.Sample) bool { return s.Shape == filed[0].Shape }) {
			byName[network] = whole
		}
	}
	return byName
}

// label fits a name to the plot. It keeps the end, where like names differ.
func label(name string) string {
	const head, tail = 10, 16
	letters := []rune(text.Line(name))
	if len(letters) > head+tail+1 {
		letters = slices.Replace(letters, head, len(letters)-tail, '…')
	}
	return string(letters)
}

// gainPlot draws a bar from 1 to the tree's speed-up, and a dot at the best possible.
func gainPlot(gains []gain) template.HTML {
	p := newPlot("speed-up over the baseline", "")
	grid := newGrid()
	grid.Horizontal.Color = nil
	p.Add(grid)
	var names plot.ConstantTicks
	best := &plotter.Scatter{GlyphStyle: draw.GlyphStyle{Color: black, Radius: 3, Shape: draw.CircleGlyph{}}}
	for i, g := range gains {
		y := -float64(i)
		names = append(names, plot.Tick{Value: y, Label: label(g.Name) + " "})
		best.XYs = append(best.XYs, plotter.XY{X: g.Best(), Y: y})
		p.Add(&plotter.Line{XYs: plotter.XYs{{X: 1, Y: y}, {X: g.Tree(), Y: y}}, LineStyle: draw.LineStyle{Color: grey, Width: 11}})
	}
	p.Add(best)
	p.X.Max = max(p.X.Max, 1.1)
	p.Y.Min, p.Y.Max = p.Y.Min-0.6, p.Y.Max+0.6
	p.Y.Tick.Marker, p.Y.Tick.Length, p.Y.Width, p.Y.Tick.Label.Color = names, 0, 0, black
	return inline(p, 420, vg.Length(60+22*len(gains)), "Speed-up by network")
}
