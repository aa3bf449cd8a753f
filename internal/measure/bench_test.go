package measure

import (
	"testing"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/profile"
)

// tuneResNet tunes the built-in backends on ResNet-50 for b.N seconds, so that
// -benchtime 60x gives the default budget.
func tuneResNet(b *testing.B) Outcome {
	rig := mustOpen(b, Config{})
	defer rig.Close()
	outcome, err := Tune(b.Context(), rig, Plan{
		Space:    Space{Seed: 1, Layers: layersOf(b, "resnet50")},
		Deadline: time.Now().Add(time.Duration(b.N) * time.Second),
		Save:     func([]profile.Sample) error { return nil },
	})
	if err != nil {
		b.Fatal(err)
	}
	for _, warning := range rig.Warnings() {
		b.Log(warning)
	}
	b.ReportMetric(float64(len(outcome.Samples)), "shapes")
	b.ReportMetric(100*outcome.Overhead, "overhead-%")
	b.ReportMetric(0, "ns/op")
	return outcome
}

func layersOf(b *testing.B, networks ...string) (all []profile.Layer) {
	for _, name := range networks {
		layers, err := fuzzer.Network(name)
		if err != nil {
			b.Fatal(err)
		}
		for _, l := range layers {
			all = append(all, profile.Layer{Shape: l.Shape, Network: name, Count: l.Count})
		}
	}
	return all
}

// BenchmarkRepeatability reports the geomean regret of one run's winners when
// new workers measure every shape again.
func BenchmarkRepeatability(b *testing.B) {
	first := tuneResNet(b)
	rig := mustOpen(b, Config{})
	var n noise
	for _, s := range first.Samples {
		best, _ := s.Best()
		if regret, ok := regretOf(best.Backend, mustMeasure(b, rig, s.Shape, Effort{Full: true})); ok {
			n.regrets = append(n.regrets, regret)
		}
	}
	b.ReportMetric(n.floor(), "regret")
}

// BenchmarkUnseenNetworks reports the geomean regret of one run's model on the
// layers of the embedded networks that the run did not measure.
func BenchmarkUnseenNetworks(b *testing.B) {
	if b.N == 1 {
		return // the testing package's trial run, which would measure every layer for nothing
	}
	run := tuneResNet(b)
	rig := mustOpen(b, Config{})
	m, err := train.Fit(profile.Profile{Settings: rig.Settings(), Backends: rig.Backends()}, run.Samples, train.Options{})
	if err != nil {
		b.Fatal(err)
	}
	seen := map[conv.Shape]bool{}
	for _, s := range run.Samples {
		seen[s.Shape] = true
	}
	var unseen []profile.Sample
	for _, job := range (Space{Layers: layersOf(b, fuzzer.Networks()...)}).LayerJobs() {
		if !seen[job.Shape] {
			unseen = append(unseen, mustMeasure(b, rig, job.Shape, Effort{Full: true, MinRuns: layerRuns}))
		}
	}
	b.ReportMetric(train.Score(m, unseen).Geomean, "regret")
}
