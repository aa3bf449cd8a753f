package store

import (
	"flag"
	"os"
	"runtime"
	"testing"

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/profile"
)

var benchShapes = flag.Int("shapes", 500_000, "measured shapes in the benchmarks' store")

// benchSamples are as large as those of a tune on four backends.
func benchSamples(p profile.Profile, from, to int) []profile.Sample {
	samples := testSamples(from, to)
	for i := range samples {
		us := float64(from+i+1) / 7
		samples[i].Measurements = nil
		for _, b := range p.Backends {
			samples[i].Measurements = append(samples[i].Measurements, profile.Measurement{
				Backend: b.Name, Status: profile.OK, TimeUS: us, SpreadUS: us / 99, SetupUS: us / 3, Runs: 9, ScratchBytes: 1 << 20, Error: 1e-7,
			})
		}
	}
	return samples
}

func BenchmarkLargeStore(b *testing.B) {
	const batch = 100 // about what a tune commits at a time
	s, p := newStore(b), testProfile("1")
	p.Backends = nil
	for _, name := range []string{"blocked", "depthwise", "native", "winograd"} {
		p.Backends = append(p.Backends, profile.Backend{Name: name, Version: "0123456789ab"})
	}
	shapes := 0
	grow := func() {
		update(b, s, adding(p, benchSamples(p, shapes, shapes+batch)...))
		shapes += batch
	}
	for shapes < *benchShapes {
		grow()
	}
	answer := func(b *testing.B, reader *Store) {
		r := testutil.Must(resolve.Select(testutil.Must(reader.Snapshot()), resolve.Query{Profile: p.Name}))
		if d := testutil.Must(r.Decide(testShape(shapes-1), resolve.Options{})); d.Source != resolve.Measured {
			b.Fatalf("the last shape is answered by %s", d.Source)
		}
	}
	b.Run("FirstAnswer", func(b *testing.B) {
		var reader *Store
		before := liveBytes()
		for b.Loop() {
			reader = New(s.path)
			answer(b, reader)
		}
		b.ReportMetric((liveBytes()-before)/1e6, "heap-MB")
		b.ReportMetric(float64(testutil.Must(os.Stat(reader.path)).Size())/1e6, "file-MB")
		runtime.KeepAlive(reader)
	})
	b.Run("ReadFile", func(b *testing.B) { // the yardstick for FirstAnswer
		for b.Loop() {
			testutil.Must(os.ReadFile(s.path))
		}
	})
	b.Run("CommitAndFollow", func(b *testing.B) {
		reader := New(s.path)
		answer(b, reader)
		for b.Loop() {
			grow()
			answer(b, reader)
		}
	})
}

func liveBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
