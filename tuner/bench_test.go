package tuner

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/profile"
)

// tuneResNet tunes the built-in backends on ResNet-50 for b.N seconds, so that
// -benchtime 60x gives the default budget. It returns new workers to test the profile with.
func tuneResNet(b *testing.B) (*snapshot.Profile, *measure.Pool) {
	c := Config{
		Store: filepath.Join(b.TempDir(), "db"), Layers: layersOf("resnet50"), Budget: time.Duration(b.N) * time.Second,
		Warn: func(text string) { b.Log(text) },
	}
	result := testutil.Must(Tune(b.Context(), c))
	b.ReportMetric(float64(result.Measured), "shapes")
	b.ReportMetric(100*result.Overhead, "overhead-%")
	b.ReportMetric(0, "ns/op")
	pool := testutil.Must(measure.Open(b.Context(), measure.Plan{}))
	b.Cleanup(pool.Close)
	return testutil.Must(store.New(c.Store).Load(result.Profile)), pool
}

func layersOf(networks ...string) (all []profile.Layer) {
	for _, name := range networks {
		for _, l := range testutil.Must(fuzzer.Network(name)) {
			all = append(all, profile.Layer{Shape: l.Shape, Network: name, Count: l.Count})
		}
	}
	return all
}

// BenchmarkRepeatability reports the geomean regret of one run's winners when
// new workers measure every shape again.
func BenchmarkRepeatability(b *testing.B) {
	p, pool := tuneResNet(b)
	var n noise
	for _, s := range p.Samples() {
		best, _ := s.Best()
		if regret, ok := regretOf(best.Backend, testutil.Must(pool.Measure(b.Context(), s.Shape, measure.Effort{Full: true}))); ok {
			n.regrets = append(n.regrets, regret)
		}
	}
	b.ReportMetric(n.floor(), "regret")
}

// BenchmarkUnseenNetworks reports the geomean regret of one run's model on the
// layers of the embedded networks that the run did not measure.
func BenchmarkUnseenNetworks(b *testing.B) {
	if b.N == 1 {
		return // the testing package's first call, which would measure every layer for nothing
	}
	p, pool := tuneResNet(b)
	var unseen []profile.Sample
	for _, job := range (measure.ShapeDistribution{Layers: layersOf(fuzzer.Networks()...)}).LayerJobs() {
		if _, seen := p.Measured.Get(job.Shape); !seen {
			job.Backends = p.BackendNames() // so that none is stopped early
			unseen = append(unseen, testutil.Must(pool.Do(b.Context(), job)))
		}
	}
	b.ReportMetric(train.Score(p.Model, unseen).Geomean, "regret")
}
