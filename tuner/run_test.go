package tuner

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/profile"
)

// These tests run on synctest's clock, on which only the fake pool takes time.

func smallShapes(shapes ...conv.Shape) measure.ShapeDistribution {
	return measure.ShapeDistribution{Layers: layers(shapes...), Seed: 7, Bounds: tinyShapes.String()}
}

func discard([]profile.Sample) error { return nil }
func noProgress(float64, int)        {}

func TestBudgetRunsOut(t *testing.T) {
	const perShape = 300 * time.Millisecond
	shapes := smallShapes(layerShape)
	for name, p := range map[string]worklist{
		"filled with shapes": {shapes: shapes, fill: true},
		"before a fixed set": {shapes: shapes, jobs: testutil.Must(shapes.SampleSet(100, nil))},
	} {
		synctest.Test(t, func(t *testing.T) {
			p.deadline = time.Now().Add(10 * time.Second)
			pool, saved, shares := poolThatTakes(perShape), 0, []float64{}
			got, err := p.run(t.Context(), pool, 0,
				func(batch []profile.Sample) error { saved += len(batch); return nil },
				func(share float64, _ int) { shares = append(shares, share) })
			// The shape that is under way at 10 s is the 34th, and is finished.
			if err != nil || len(pool.jobs) != 34 || got.elapsed != 34*perShape || saved != len(got.samples) {
				t.Errorf("%s: %d jobs in %v, %d of %d samples saved, error %v", name, len(pool.jobs), got.elapsed, saved, len(got.samples), err)
			}
			if len(shares) != 10 || !slices.IsSorted(shares) || shares[4] != 0.5 || shares[9] != 1 {
				t.Errorf("%s: progress was %v, want a tenth more each second", name, shares)
			}
		})
	}
}

func TestMeasuringEndsInTimeToTrain(t *testing.T) {
	stored := testutil.Must(poolThatTakes(0).Complete(t.Context(), measure.Job{Shape: otherShape}, profile.Sample{}))
	known := slices.Repeat([]profile.Sample{stored}, 40_000)
	jobs := testutil.Must(smallShapes().SampleSet(400, nil))
	measureFor := func(budget time.Duration, known []profile.Sample) (got outcome) {
		synctest.Test(t, func(t *testing.T) {
			p := worklist{known: known, jobs: jobs, deadline: time.Now().Add(budget)}
			got = testutil.Must(p.run(t.Context(), poolThatTakes(time.Second), 0, discard, noProgress))
		})
		return got
	}
	if got := measureFor(time.Minute, nil); got.elapsed != time.Minute {
		t.Errorf("a small profile was measured for %v of a minute", got.elapsed)
	}
	if got := measureFor(8*time.Second, known); got.elapsed != 2*time.Second {
		t.Errorf("a large profile was measured for %v of 8 s, want the quarter that is always left", got.elapsed)
	}
	got := measureFor(5*time.Minute, known)
	training := train.EstimateDuration(len(known)+len(got.samples), runtime.GOMAXPROCS(0))
	if over := got.elapsed + training - 5*time.Minute; got.elapsed >= 5*time.Minute || over < 9*time.Second || over > 10*time.Second {
		t.Errorf("measuring a large profile for %v leaves its training to end %v past the budget, want 9 to 10 s", got.elapsed, over)
	}
}

func TestLayersGetAGracePeriod(t *testing.T) {
	for takes, want := range map[time.Duration]int{2 * time.Second: 0, 3 * time.Second: 1, time.Hour: 2} {
		synctest.Test(t, func(t *testing.T) {
			p := worklist{shapes: smallShapes(layerShape, otherShape), fill: true, deadline: time.Now()}
			got, err := p.run(t.Context(), poolThatTakes(takes), 0, discard, noProgress)
			if err != nil || got.unreached != want || len(got.samples) != 2-want || got.elapsed > 5*time.Second {
				t.Errorf("at %v a layer: got %+v and %v, want %d layers unreached within 5 s", takes, got, err, want)
			}
		})
	}
}

func TestCancelledRunKeepsEverything(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 2500*time.Millisecond)
		defer cancel()
		var saved []profile.Sample
		p := worklist{shapes: smallShapes(), fill: true, deadline: time.Now().Add(time.Hour)}
		got, err := p.run(ctx, poolThatTakes(300*time.Millisecond), 0, func(batch []profile.Sample) error {
			saved = append(saved, batch...)
			return nil
		}, noProgress)
		sameShape := func(a, b profile.Sample) bool { return a.Shape == b.Shape }
		if err != nil || len(saved) < 7 || !slices.EqualFunc(saved, got.samples, sameShape) {
			t.Errorf("saved %d of %d samples, error %v; want each saved once", len(saved), len(got.samples), err)
		}
	})
}

func TestFailedSaveEndsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		full := errors.New("disk full")
		p := worklist{shapes: smallShapes(), fill: true, deadline: time.Now().Add(time.Hour)}
		got, err := p.run(t.Context(), poolThatTakes(300*time.Millisecond), 0, func([]profile.Sample) error { return full }, noProgress)
		if !errors.Is(err, full) || got.elapsed != saveInterval {
			t.Errorf("got %v after %v, want the store's error at the first save", err, got.elapsed)
		}
	})
}

func TestNoiseFloorIsTheFirstWinnersRegretInTheSecondRun(t *testing.T) {
	timed := func(s conv.Shape, a, b float64) profile.Sample {
		return profile.Sample{Shape: s, Measurements: []profile.Measurement{
			{Backend: "a", Status: profile.OK, TimeUS: a}, {Backend: "b", Status: profile.OK, TimeUS: b},
		}}
	}
	var n noise
	n.offer(measure.Job{HeldOut: true}, timed(layerShape, 1, 2))
	n.offer(measure.Job{Layer: true}, timed(otherShape, 1, 2))
	n.compare(timed(layerShape, 5, 9))
	n.compare(timed(otherShape, 8, 2))
	if got := n.floor(); got != 2 {
		t.Errorf("got %v, want the geomean of 1 and 4", got)
	}
}

func TestASlowStartShortensMeasuringOnlyWithAReason(t *testing.T) {
	const budget = 15 * time.Second
	jobs := testutil.Must(smallShapes().SampleSet(20, nil))
	for _, tt := range []struct {
		startup time.Duration
		jobs    []measure.Job
		want    string
	}{
		{7 * time.Second, jobs, ""},
		{18 * time.Second, jobs, "measured for only 6s of the 15s budget: starting took 18s"},
		{18 * time.Second, jobs[:2], ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := worklist{jobs: tt.jobs, deadline: time.Now().Add(budget)}
			got := testutil.Must(p.run(t.Context(), poolThatTakes(time.Second), tt.startup, discard, noProgress)).shortfall(budget, tt.startup)
			if !strings.HasPrefix(got, tt.want) || (got == "") != (tt.want == "") {
				t.Errorf("after %v: got %q, want %q", tt.startup, got, tt.want)
			}
		})
	}
}
