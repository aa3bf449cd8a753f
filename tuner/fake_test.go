package tuner

import (
	"context"
	"slices"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

var (
	layerShape = testutil.Must(conv.Parse("c=4,h=9,w=7,m=6,k=3,p=1"))
	otherShape = testutil.Must(conv.Parse("c=13,h=9,w=7,m=6,k=3,p=1"))
	tinyShapes = testutil.Must(fuzzer.ParseBounds("macs=..1e4"))
)

func layers(shapes ...conv.Shape) (list []profile.Layer) {
	for _, s := range shapes {
		list = append(list, profile.Layer{Shape: s, Network: "net", Count: 2})
	}
	return list
}

// fakePool makes its times up, and starts no process.
type fakePool struct {
	names []string                        // sorted
	times func(measure.Job) []float64     // for each name; by default they rise from 1
	takes func(measure.Job) time.Duration // how long measuring takes; by default no time
	jobs  []measure.Job
}

func (p *fakePool) Backends() (backends []profile.Backend) {
	for _, name := range p.names {
		backends = append(backends, profile.Backend{Name: name})
	}
	return backends
}

func (*fakePool) Settings() profile.Settings {
	return profile.Settings{Threads: 1, DType: profile.Float32}
}
func (*fakePool) Machine() profile.Machine      { return profile.Machine{} }
func (*fakePool) Operator() *profile.Operator   { return nil }
func (*fakePool) Warnings() []string            { return nil }
func (*fakePool) Learn(int, []profile.Sample)   {}
func (*fakePool) Cores() []int                  { return []int{0} }
func (*fakePool) Instances() int                { return 1 }
func (*fakePool) TooLarge(profile.Shape) string { return "" }
func (*fakePool) BackendTime() time.Duration    { return 0 }

func (p *fakePool) Complete(ctx context.Context, job measure.Job, _ profile.Sample) (profile.Sample, error) {
	p.jobs = append(p.jobs, job)
	if p.takes != nil {
		sleep(ctx, p.takes(job))
	}
	times := []float64{1, 2, 3}
	if p.times != nil {
		times = p.times(job)
	}
	s := profile.Sample{Network: job.Network, Count: job.Count, HeldOut: job.HeldOut}.For(job.Shape)
	for i, name := range p.names {
		if len(job.Backends) == 0 || slices.Contains(job.Backends, name) {
			s.Measurements = append(s.Measurements, profile.Measurement{Backend: name, Status: profile.OK, TimeUS: times[i]})
		}
	}
	return s, ctx.Err()
}

// poolThatTakes returns a pool of two backends that takes so long for every shape.
func poolThatTakes(d time.Duration) *fakePool {
	return &fakePool{names: []string{"a", "b"}, takes: func(measure.Job) time.Duration { return d }}
}
