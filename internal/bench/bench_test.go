package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

// fakePool has a backend "all" that takes 100 µs a channel, and a "small" that
// takes half as long but crashes past one channel. Instance i is i+1 times as slow.
type fakePool struct {
	instances, calls, failAt int
}

var backends = []profile.Backend{{Name: "all"}, {Name: "small"}}

func (*fakePool) Backends() []profile.Backend { return backends }
func (*fakePool) Settings() profile.Settings  { return profile.Settings{Threads: 1} }
func (r *fakePool) Machine() profile.Machine  { return profile.Machine{CPU: "fake"} }
func (*fakePool) Operator() *profile.Operator { return nil }
func (*fakePool) Warnings() []string          { return []string{"busy"} }
func (r *fakePool) Instances() int            { return r.instances }

func (r *fakePool) Measure(ctx context.Context, s profile.Shape, e measure.Effort) (profile.Sample, error) {
	samples, err := r.MeasureTogether(ctx, s, e)
	return samples[0], err
}

func (r *fakePool) MeasureTogether(_ context.Context, shape profile.Shape, e measure.Effort) (samples []profile.Sample, err error) {
	s := shape.(conv.Shape)
	for i := range r.instances {
		us := float64(100 * s.C * (i + 1))
		small := profile.Measurement{Backend: "small", Status: profile.OK, TimeUS: us / 2}
		if s.C > 1 {
			small = profile.Measurement{Backend: "small", Status: profile.Crashed}
		}
		all := profile.Measurement{Backend: "all", Status: profile.OK, TimeUS: us, SetupUS: 7, ScratchBytes: s.C}
		samples = append(samples, profile.Sample{Shape: s, Measurements: []profile.Measurement{all, small}})
	}
	if r.calls++; r.calls == r.failAt || !e.Full {
		err = context.Canceled
	}
	return samples, err
}

func layer(network string, channels, count int) profile.Layer {
	s, _ := conv.Shape{N: 4, C: channels, H: 50, W: 50, M: 10, KH: 1, KW: 1}.Normalize()
	return profile.Layer{Shape: s, Network: network, Count: count}
}

// runOn benchmarks two networks that share a layer, with every layer pinned to "all".
func runOn(t *testing.T, pool *fakePool) (*Result, error) {
	layers := []profile.Layer{layer("a", 1, 2), layer("b", 1, 1), layer("a", 2, 1), layer("a", 1, 1)}
	pinned := &snapshot.Profile{
		Profile: profile.Profile{Backends: backends}, Measured: snapshot.SampleMap{},
		Pins: map[profile.Shape]string{layers[0].Shape: "all", layers[2].Shape: "all"},
	}
	b := Bench{Pool: pool, Resolver: &resolve.Resolver{Profile: pinned}, Progress: func(int, int) {}}
	return b.Run(t.Context(), [][]profile.Layer{layers})
}

func TestTotalsWeighLayersByTheirCounts(t *testing.T) {
	pool := &fakePool{instances: 1}
	r, err := runOn(t, pool)
	if err != nil || len(r.Networks) != 2 || pool.calls != 2 {
		t.Fatalf("error %v, %d networks and %d measurements; want 2 of each", err, len(r.Networks), pool.calls)
	}
	if !slices.Equal(r.Warnings, []string{"busy"}) {
		t.Errorf("the warnings are %q, want the pool's", r.Warnings)
	}
	a := r.Networks[0]
	if want := (Total{Count: 4, TimeUS: 500, SetupUS: 28, ScratchBytes: 2, GFLOPS: 2, ImagesPerSecond: 8000}); a.Dispatched != want {
		t.Errorf("dispatched: got %+v, want %+v", a.Dispatched, want)
	}
	if a.Best.TimeUS != 350 {
		t.Errorf("the best possible takes %g µs, want 350", a.Best.TimeUS)
	}
	if small := a.Totals[1]; small.Count != 3 || small.ImagesPerSecond != 0 {
		t.Errorf("a backend that misses a layer has the total %+v", small)
	}
}

func TestInstancesAddTheirThroughput(t *testing.T) {
	r, _ := runOn(t, &fakePool{instances: 2})
	if got := r.Networks[0].Dispatched.ImagesPerSecond; math.Abs(got-(8000+4000)) > 1e-6 {
		t.Errorf("got %g images a second, want 12000", got)
	}
}

func TestAnInterruptKeepsFinishedLayersButClaimsNoThroughput(t *testing.T) {
	r, err := runOn(t, &fakePool{instances: 1, failAt: 2})
	if a := r.Networks[0]; !errors.Is(err, context.Canceled) || len(a.Layers) != 1 || a.Best.ImagesPerSecond != 0 {
		t.Errorf("error %v, and network %+v", err, a)
	}
}

func TestRead(t *testing.T) {
	fixture, err := os.ReadFile("testdata/format1.json")
	if err != nil {
		t.Fatal(err)
	}
	r, err := Read(strings.NewReader(string(fixture)))
	if err != nil {
		t.Fatal(err)
	}
	if best, _ := r.Samples()[0].Best(); best.Backend != r.Networks[0].Layers[0].Best || best.TimeUS <= 0 {
		t.Errorf("the fixture's first winner is read as %+v", best)
	}
	for text, want := range map[string]string{
		string(fixture[:200]): "unexpected EOF",
		`{"format": 2}`:       "newer convtune",
		`{"format": 1}`:       "not what bench",
		`{"format": 1, "networks": [{"layers": [{}]}]}`:                                                                   "no shape",
		`{"format": 1, "networks": [{"layers": [{"shape": "c=1,h=1,w=1,m=1,k=1", "measurements": [{"status": "ok"}]}]}]}`: "above 0",
	} {
		if _, err := Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: the error is %v, want %q", text, err, want)
		}
	}
}

// FuzzRead checks that what Read accepts is fit to compare, and reads back the same.
func FuzzRead(f *testing.F) {
	f.Add(testutil.Must(os.ReadFile("testdata/format1.json")))
	f.Add([]byte(`{"format":1,"networks":[{"layers":[{"shape":"c=1,h=1,w=1,m=1,k=1","measurements":[{"backend":"a","status":"ok","time_us":1}]}]}]}`))
	f.Fuzz(func(t *testing.T, file []byte) {
		r, err := Read(bytes.NewReader(file))
		if err != nil {
			return
		}
		for _, sample := range r.Samples() {
			if s, err := sample.Shape.Normalize(); err != nil || s != sample.Shape {
				t.Errorf("accepted the shape %+v: %v", sample.Shape, err)
			}
			if best, ok := sample.Best(); ok && best.TimeUS <= 0 {
				t.Errorf("accepted the time %+v", best)
			}
		}
		written, err := json.Marshal(r)
		if err != nil {
			t.Fatal(err)
		}
		if again, err := Read(bytes.NewReader(written)); err != nil || !reflect.DeepEqual(again.Samples(), r.Samples()) {
			t.Errorf("%s does not read back: %v", written, err)
		}
	})
}
