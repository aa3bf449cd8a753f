package compare

import (
	"context"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

// busyDuel simulates a core that another process takes for a third of the timings.
type busyDuel struct {
	rng     *rand.Rand
	slower  map[profile.Shape]float64 // the new worker, by this factor
	crashes map[profile.Shape]int     // of the new worker, before it runs the shape
	sigma   float64
}

func (*busyDuel) Offers(int) []profile.Backend { return []profile.Backend{{Name: "a"}} }
func (*busyDuel) Restart()                     {}
func (*busyDuel) Warnings() []string           { return nil }

func (*busyDuel) Fastest(_ context.Context, _ int, _ profile.Shape, backend string) (string, error) {
	return backend, nil
}

func (d *busyDuel) Time(_ context.Context, s profile.Shape, backends [2]string, pairs int) (sides [2]measure.Arm, _ error) {
	backend := backends[0]
	for side, factor := range [2]float64{1, max(d.slower[s], 1)} {
		sides[side].Measurement = took(backend, 1000*factor)
		for range pairs {
			us := 1000 * factor * math.Exp(d.sigma*d.rng.NormFloat64())
			if d.rng.IntN(3) == 0 {
				us += 3000
			}
			sides[side].TimesUS = append(sides[side].TimesUS, us)
		}
	}
	if d.crashes[s]--; d.crashes[s] >= 0 {
		sides[1] = measure.Arm{Measurement: profile.Measurement{Backend: backend, Status: profile.Crashed}}
	}
	return sides, nil
}

func (d *busyDuel) compare(t *testing.T, seed uint64) *Result {
	t.Helper()
	layers := make([]profile.Layer, 50)
	for i := range layers {
		layers[i].Shape = shape(i)
	}
	if d.rng = rand.New(rand.NewPCG(seed, 1)); d.crashes == nil {
		d.crashes = map[profile.Shape]int{}
	}
	return testutil.Must(Live(t.Context(), d, layers, 1.2, func(int, int) {}))
}

func TestLiveFindsOnlyTheSlowLayerOnABusyCore(t *testing.T) {
	for seed := range uint64(20) {
		if r := (&busyDuel{sigma: 0.05}).compare(t, seed); r.Regressions+len(r.Unconfirmed) > 0 {
			t.Errorf("seed %d: the same worker has slowdowns %+v", seed, r.Slowdowns)
		}
		r := (&busyDuel{sigma: 0.05, slower: map[profile.Shape]float64{shape(7): 1.5}}).compare(t, seed)
		if r.Regressions != 1 || r.Slowdowns[0].Shape != shape(7) {
			t.Errorf("seed %d: %d regressions in %+v, want only layer 7", seed, r.Regressions, r.Slowdowns)
		}
	}
}

func TestLiveSaysWhenItCannotTell(t *testing.T) {
	if r := (&busyDuel{sigma: 2}).compare(t, 1); r.Regressions > 0 || len(r.Unconfirmed) == 0 {
		t.Errorf("wild timings gave %d regressions, and %d that are unconfirmed", r.Regressions, len(r.Unconfirmed))
	}
}

func TestLiveForgivesOneCrash(t *testing.T) {
	r := (&busyDuel{crashes: map[profile.Shape]int{shape(1): 1, shape(2): 100}}).compare(t, 1)
	if len(r.Failures) != 1 || r.Failures[0].Shape != shape(2) || r.Regressions != 1 {
		t.Errorf("the failures are %+v, want only layer 2", r.Failures)
	}
}
