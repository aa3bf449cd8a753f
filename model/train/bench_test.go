package train

import (
	"cmp"
	"fmt"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// BenchmarkFit trains on real timings, and past their number on copies of them
// with larger batches.
func BenchmarkFit(b *testing.B) {
	p, measured := timings("fuzz")
	for _, n := range []int{1000, 15_000, 150_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			samples := make([]profile.Sample, n)
			for i := range samples {
				s, times := measured[i%len(measured)], 1+2*(i/len(measured))
				s.Shape.N *= times
				s.Measurements = slices.Clone(s.Measurements)
				for j := range s.Measurements {
					s.Measurements[j].TimeUS *= float64(times)
				}
				samples[i] = s
			}
			for b.Loop() {
				testutil.Must(Fit(p, samples, Options{}))
			}
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.Sys>>20), "peak-MiB")
		})
	}
}

// BenchmarkDecide uses a full-sized tree on shapes that it has not seen.
func BenchmarkDecide(b *testing.B) {
	p, samples := timings("fuzz")
	m, unseen := fitOnly(b, p, samples[:4000], Options{}), samples[4000:][:1024]
	b.Run("Select", func(b *testing.B) {
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			m.Select(unseen[i%1024].Shape)
		}
	})
	b.Run("Predict", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			m.Predict(unseen[i%1024].Shape)
		}
	})
}

// BenchmarkSampling replays real timings as a minute of tuning, with shapes
// drawn at random and by Priority, and reports the regret of each model.
func BenchmarkSampling(b *testing.B) {
	const budget, replays, candidates = 60.0, 3, 4
	p, samples := timings("fuzz")
	_, networks := timings("networks")
	for b.Loop() {
		logs := map[string]float64{}
		for replay := range replays {
			pool := slices.Concat(samples[replay*4000:12_000], samples[:replay*4000])
			start := affordable(pool, budget/3)
			pilot := testutil.Must(Fit(p, start, Options{MaxLeaves: 32, Quick: true}))
			for name, rest := range map[string][]profile.Sample{
				"random": pool[len(start):],
				"active": bestOfEach(pool[len(start):], candidates, pilot),
			} {
				m := fitOnly(b, p, slices.Concat(start, affordable(rest, budget*2/3)), Options{})
				fuzzed := Score(m, samples[12_000:])
				logs[name+"-fuzzed"] += math.Log(fuzzed.Geomean)
				logs[name+"-total"] += math.Log(fuzzed.Total)
				logs[name+"-networks"] += math.Log(Score(m, networks).Geomean)
				logs[name+"-shapes"] += math.Log(float64(m.Info().Shapes))
			}
		}
		for unit, sum := range logs {
			b.ReportMetric(math.Exp(sum/replays), unit)
		}
	}
}

// affordable returns the first samples that could be measured in the given
// time, at seven runs of each backend and 10 ms of overhead for a shape.
func affordable(samples []profile.Sample, seconds float64) []profile.Sample {
	for i, s := range samples {
		seconds -= 0.01
		for _, m := range s.Measurements {
			seconds -= 7 * m.TimeUS / 1e6
		}
		if seconds < 0 {
			return samples[:i]
		}
	}
	return samples
}

func bestOfEach(samples []profile.Sample, n int, m *model.Model) (best []profile.Sample) {
	for group := range slices.Chunk(samples, n) {
		best = append(best, slices.MaxFunc(group, func(a, b profile.Sample) int {
			return cmp.Compare(Priority(m, a.Shape), Priority(m, b.Shape))
		}))
	}
	return best
}
