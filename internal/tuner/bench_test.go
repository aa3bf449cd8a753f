package tuner

import (
	"testing"
	"time"

	"github.com/convtune/convtune/internal/profile"
)

// BenchmarkRepeatability tunes the built-in backends for the benchmark's time,
// measures the same shapes again, and reports the geomean regret of the first
// run's winners by the second run's times. It also reports the first run's
// overhead and pace. Use -benchtime 60x for a budget of 60 seconds.
func BenchmarkRepeatability(b *testing.B) {
	rig := mustOpen(b, Config{})
	first, err := Tune(b.Context(), rig, Plan{
		Space: Space{Seed: 1}, Deadline: time.Now().Add(time.Duration(b.N) * time.Second),
		Save: func([]profile.Sample) error { return nil },
	})
	if err != nil {
		b.Fatal(err)
	}
	rig.Close()

	second := mustOpen(b, Config{})
	var n noise
	for _, s := range first.Samples {
		best, _ := s.Best()
		if regret, ok := regretOf(best.Backend, mustMeasure(b, second, s.Shape, Effort{Full: true})); ok {
			n.regrets = append(n.regrets, regret)
		}
	}
	b.ReportMetric(n.floor(), "regret")
	b.ReportMetric(100*first.Overhead, "overhead-%")
	b.ReportMetric(float64(len(first.Samples)), "shapes")
	b.ReportMetric(0, "ns/op")
	for _, warning := range append(rig.Warnings(), second.Warnings()...) {
		b.Log(warning)
	}
}
