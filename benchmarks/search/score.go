package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"

	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

// plotted is the most configurations that the plot keeps.
const plotted = 8

// score times the grid and the models' picks side by side, on shapes that none was trained on.
func (b *benchmark) score(ctx context.Context, entries []entry) error {
	jobs, err := measure.ShapeDistribution{Seed: *seed + 1000, Bounds: b.Bounds.String()}.SampleSet(*unseen, b.measured)
	if err != nil {
		return err
	}
	grid, losses, failures := b.configurations(inGrid), make([][]float64, len(entries)), make([]int, len(entries))
	for _, job := range jobs {
		names := slices.Clone(grid)
		for _, e := range entries {
			names = append(names, e.model.SelectShape(job.Shape))
		}
		sample, err := b.pool.Measure(ctx, job.Shape, measure.Effort{Only: names})
		if err != nil {
			return err
		}
		inside := slices.DeleteFunc(slices.Clone(sample.Measurements), func(m profile.Measurement) bool { return !inGrid(m.Backend) })
		best, _ := profile.Sample{Measurements: inside}.Best()
		for i, pick := range names[len(grid):] {
			if m, _ := sample.Of(pick); stats.HasTime(m) {
				losses[i] = append(losses[i], math.Log(m.TimeUS/best.TimeUS))
			} else {
				failures[i]++
			}
		}
	}
	fmt.Printf("on %d unseen shapes, over the best of %d\n%-20s %7s %7s %7s %6s %9s  %s\n", len(jobs), len(grid), "", "shapes", "regret", "error", "worst", "can't run", "kept")
	geomeans := make([]float64, len(entries))
	for i, e := range entries {
		info := e.model.Info()
		mean, deviation := stat.MeanStdDev(losses[i], nil)
		geomeans[i] = math.Exp(mean)
		fmt.Printf("%-20s %7d %7.3f %7.3f %6.2f %9d  %v\n", e.name, info.Shapes, geomeans[i], stat.StdErr(deviation, float64(len(losses[i]))),
			math.Exp(slices.Max(losses[i])), failures[i], profile.Profile{Backends: info.Backends}.BackendNames())
	}
	if *plotTo == "" {
		return nil
	}
	return draw(geomeans[1:][:plotted])
}

func draw(regrets []float64) error {
	p, points := plot.New(), make(plotter.XYs, len(regrets))
	var ticks plot.ConstantTicks
	for i, regret := range regrets {
		points[i], ticks = plotter.XY{X: float64(i + 1), Y: regret}, append(ticks, plot.Tick{Value: float64(i + 1), Label: strconv.Itoa(i + 1)})
	}
	line, dots, err := plotter.NewLinePoints(points)
	if err != nil {
		return err
	}
	p.Add(plotter.NewGrid(), line, dots)
	p.X.Label.Text, p.X.Tick.Marker = "configurations kept (--max-backends)", ticks
	p.Y.Label.Text, p.Y.Min = "regret on unseen shapes", min(p.Y.Min, 1)
	return p.Save(14*vg.Centimeter, 8*vg.Centimeter, *plotTo)
}
