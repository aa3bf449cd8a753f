package tuner

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

func TestSurrogateSteersAllButTheHeldOutShapes(t *testing.T) {
	shapes := measure.ShapeDistribution{Seed: 7, Bounds: "macs=..1e6"}
	pool, p := poolThatTakes(0), worklist{shapes: shapes, deadline: time.Now().Add(time.Hour)}
	// draw counts the 1×1 kernels among 1,200 jobs, by whether they are held out.
	draw := func(a *activeSampler) (pointwise map[bool]int) {
		pointwise = map[bool]int{}
		for range 1200 {
			if job, err := a.next(nil); err == nil && job.Shape.(conv.Shape).KW == 1 {
				pointwise[job.HeldOut]++
			}
		}
		return pointwise
	}
	active := testutil.Must(newActiveSampler(pool, p, time.Now))
	active.priority = func(s profile.Shape) float64 { return float64(s.(conv.Shape).KW) }
	broad, steered := draw(testutil.Must(newActiveSampler(pool, p, time.Now))), draw(active)
	if 4*steered[false] > broad[false] || 2*steered[true] < broad[true] {
		t.Errorf("1×1 kernels went from %v to %v, want only those not held out to become rare", broad, steered)
	}
}

func TestSurrogateIsTrainedAfterAThirdOfTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, p := poolThatTakes(0), worklist{shapes: smallShapes(), deadline: time.Now().Add(time.Minute)}
		var measured []profile.Sample
		for _, job := range testutil.Must(p.shapes.SampleSet(minSurrogateRows, nil)) {
			measured = append(measured, testutil.Must(pool.Complete(t.Context(), measure.Job{Shape: job.Shape}, profile.Sample{})))
		}
		a := testutil.Must(newActiveSampler(pool, p, time.Now))
		for _, due := range []bool{false, true} {
			time.Sleep(15 * time.Second)
			if _, err := a.next(measured); err != nil || (a.priority != nil) != due {
				t.Errorf("due: %v; trained: %v; error: %v", due, a.priority != nil, err)
			}
		}
	})
}

func TestSurrogateRowsGrowWithTheRootOfTheBudget(t *testing.T) {
	for budget, want := range map[time.Duration]int{-time.Second: 0, 15 * time.Second: 250, time.Minute: 500, 4 * time.Minute: 1000, 24 * time.Hour: 2000} {
		if got := surrogateRows(budget); got != want {
			t.Errorf("a run of %v trains on %d shapes, want %d", budget, got, want)
		}
	}
}

// declaredPool has an operator whose calls take so many microseconds for each n.
type declaredPool struct {
	*fakePool
	largest int
}

func (p declaredPool) Operator() *profile.Operator {
	return &profile.Operator{Name: "op", Fields: []profile.Field{{Name: "n", Min: 1, Max: p.largest}}}
}

// sampleDeclared returns the times of up to so many shapes, in order of size.
func sampleDeclared(t *testing.T, largest, shapes int, usPerUnit float64) (times []float64) {
	t.Helper()
	pool := declaredPool{&fakePool{names: []string{"a"}}, largest}
	pool.times = func(job measure.Job) []float64 { return []float64{1 + usPerUnit*float64(job.Shape.Values()[0])} }
	p := worklist{shapes: measure.ShapeDistribution{Operator: pool.Operator()}, deadline: time.Now().Add(time.Minute)}
	a := testutil.Must(newActiveSampler(pool, p, time.Now))
	var measured []profile.Sample
	for job, err := a.next(nil); err == nil && len(measured) < shapes; job, err = a.next(measured) {
		measured = append(measured, testutil.Must(pool.Complete(t.Context(), job, profile.Sample{})))
		times = append(times, pool.times(job)[0])
	}
	slices.Sort(times)
	return times
}

func TestShapesTakeMillisecondsInAnyUnitOfWork(t *testing.T) {
	for _, usPerUnit := range []float64{1e-5, 1e-3, 0.1} {
		if times := sampleDeclared(t, 1e9, 300, usPerUnit); times[290] < 300 || times[299] > 30_000 {
			t.Errorf("at %g µs a unit, the slowest shapes take %.0f µs", usPerUnit, times[290:])
		}
	}
}

func TestNoneOfAFewShapesIsLost(t *testing.T) {
	if times := sampleDeclared(t, 40, 100, 1000); len(times) != 40 || len(slices.Compact(times)) != 40 {
		t.Errorf("of 40 shapes, it measured %v", times)
	}
}
