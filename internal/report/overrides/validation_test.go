package overrides

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/convtune/convtune/internal/decide/portfolio"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/profile"
)

// apply sets a list against the default rule on a full table. A choice that has no time counts as twice as slow.
func apply(l *List, samples []profile.Sample) stats.Speedup {
	var changes []stats.Change
	for _, s := range samples {
		current, _ := s.Of(s.Default)
		chosen, _ := s.Of(l.Override(s.Shape, s.Default))
		if !stats.HasMedian(chosen) {
			chosen.TimeUS = 2 * current.TimeUS
		}
		changes = append(changes, stats.Change{Shape: s.Shape, DefaultUS: current.TimeUS, TimeUS: chosen.TimeUS})
	}
	return stats.SpeedupOf(changes)
}

// benchmarkSlices learns from random slices of each size, and applies each list to the other rows and to any further ones.
func benchmarkSlices(b *testing.B, p profile.Profile, samples, further []profile.Sample, sizes ...int) {
	b.Helper()
	for _, size := range sizes {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			trials := min(max(60_000/size, 5), 40)
			m := map[string]float64{"ns/op": 0, "slices": float64(trials), "over-1%": 0, "below-bound": 0}
			mean := func(unit string, v float64) { m[unit] += v / float64(trials) }
			for trial := range trials {
				rows := slices.Clone(samples)
				rand.New(rand.NewPCG(uint64(size), uint64(trial))).Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
				l := testutil.Must(Learn(p, rows[:size], usual))
				got := apply(l, rows[size:])
				slower := 100 * float64(got.Slower) / float64(got.Shapes)
				mean("exceptions", float64(len(l.Exceptions)))
				mean("speed-up", got.Geomean)
				mean("reported-speed-up", l.HeldOut.Geomean)
				mean("%slower", slower)
				mean("reported-%slower", 100*float64(l.HeldOut.Slower)/float64(l.HeldOut.Shapes))
				m["most-%slower"], m["worst"] = max(m["most-%slower"], slower), max(m["worst"], got.Worst)
				if slower > 1 {
					m["over-1%"]++
				}
				if got.Geomean < l.Bounds.MinSpeedup {
					m["below-bound"]++
				}
				if further != nil {
					got = apply(l, further)
					mean("networks-speed-up", got.Geomean)
					m["networks-most-%slower"] = max(m["networks-most-%slower"], 100*float64(got.Slower)/float64(got.Shapes))
				}
			}
			for unit, value := range m {
				b.ReportMetric(value, unit)
			}
		})
	}
}

func BenchmarkSlices(b *testing.B) {
	p, fuzzed := timings("fuzz")
	_, networks := timings("networks")
	benchmarkSlices(b, p, fuzzed, networks, 120, 200, 300, 400, 700, 1000, 2000, 5000, 12_000)
}

// BenchmarkMIOpen makes up a default rule: the first that runs of the solvers that work best together.
func BenchmarkMIOpen(b *testing.B) {
	f := testutil.Must(os.Open(filepath.Join(testutil.DataDir(b), "miopen", "gfx906_60.OpenCL.fdb.txt")))
	defer func() { _ = f.Close() }()
	table := testutil.Must(formats.ReadTimings(f.Name(), f, formats.TimingOptions{Settings: formats.Settings{DType: profile.Float32}}))[0]
	p, samples := profile.Profile{Backends: table.InferBackends()}, stats.Merge(table.Samples())
	for _, solver := range slices.Backward(portfolio.Choose(p, samples, portfolio.DefaultSize)) {
		for i, s := range samples {
			if m, _ := s.Of(solver.Name); stats.HasMedian(m) {
				samples[i].Default = solver.Name
			}
		}
	}
	samples = testutil.Must(withTimedDefault(p, samples))
	benchmarkSlices(b, p, samples, nil, 400, 700, 1000, 2000, len(samples)*2/3)
}
