package report

import (
	"fmt"
	"html"
	"html/template"
	"regexp"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// newPlot returns an empty plot in the page's style.
func newPlot(xLabel, yLabel string) *plot.Plot {
	p := plot.New()
	p.BackgroundColor = nil
	p.X.Label.Text, p.Y.Label.Text = xLabel, yLabel
	sans := font.Font{Typeface: "Liberation", Variant: "Sans", Size: 12}
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Label.TextStyle.Color = sans, darkGrey
		axis.Tick.Label.Font, axis.Tick.Label.Color = sans, darkGrey
		axis.Color, axis.Tick.Color = grey, grey
		axis.Tick.Length, axis.Padding, axis.Label.Padding = 4, 3, 5
	}
	return p
}

func newGrid() *plotter.Grid {
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = lightGrey, lightGrey
	grid.Vertical.Width, grid.Horizontal.Width = 1, 1
	return grid
}

// ticks labels the values with a format. Those outside an axis are not drawn.
func ticks(format string, values ...float64) plot.ConstantTicks {
	list := make(plot.ConstantTicks, len(values))
	for i, v := range values {
		list[i] = plot.Tick{Value: v, Label: fmt.Sprintf(format, v)}
	}
	return list
}

// longDecimal matches, within path data, digits that no screen can show.
var (
	pathData    = regexp.MustCompile(` d="[^"]*"`)
	longDecimal = regexp.MustCompile(`(\.\d)\d+`)
)

// inline draws a plot as an SVG element that scales with its container.
func inline(p *plot.Plot, width, height vg.Length, description string) template.HTML {
	canvas := vgsvg.New(width, height)
	p.Draw(draw.Crop(draw.New(canvas), 2, -6, 4, -4))
	var document strings.Builder
	_, _ = canvas.WriteTo(&document) // a Builder cannot fail
	_, body, _ := strings.Cut(document.String(), "<svg")
	_, body, _ = strings.Cut(body, ">")
	body = pathData.ReplaceAllStringFunc(body, func(d string) string { return longDecimal.ReplaceAllString(d, "$1") })
	return template.HTML(fmt.Sprintf( //nolint:gosec // vgsvg escapes the text that it draws
		`<svg class="plot" viewBox="0 0 %g %g" role="img" aria-label="%s">%s`, width, height, html.EscapeString(description), body))
}
