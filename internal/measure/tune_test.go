package measure

import (
	"context"
	"errors"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/profile"
)

func smallSpace(t *testing.T, layers ...conv.Shape) Space {
	t.Helper()
	bounds, err := fuzzer.ParseBounds("macs=..1e6")
	if err != nil {
		t.Fatal(err)
	}
	space := Space{Seed: 7, Bounds: bounds}
	for _, s := range layers {
		space.Layers = append(space.Layers, profile.Layer{Shape: s, Network: "net", Count: 2})
	}
	return space
}

func mustSampleSet(t *testing.T, space Space, n int, avoid []profile.Sample) []Job {
	t.Helper()
	jobs, err := space.SampleSet(n, avoid)
	if err != nil {
		t.Fatal(err)
	}
	return jobs
}

func TestSampleSet(t *testing.T) {
	jobs := mustSampleSet(t, Space{Seed: 3}, 600, nil)
	shapes, _ := fuzzer.Shapes(3, 600, fuzzer.Bounds{})
	if !slices.EqualFunc(jobs, shapes, func(j Job, s conv.Shape) bool { return j.Shape == s }) {
		t.Error("the set is not the fuzzer's for that seed")
	}
	if n := len(filter(jobs, func(j Job) bool { return j.HeldOut })); n < 70 || n > 130 {
		t.Errorf("%d of 600 are held out, want about 100", n)
	}

	odd := mustParse("c=16,h=30,w=30,m=16,kh=2,kw=6,dw=3")
	space := smallSpace(t, odd)
	jobs = mustSampleSet(t, space, 200, nil)
	if !reflect.DeepEqual(jobs, mustSampleSet(t, space, 200, nil)) {
		t.Error("equal arguments gave different sets")
	}
	near := filter(jobs, func(j Job) bool { return j.Shape.KH == 2 && j.Shape.KW == 6 && j.Shape.DW == 3 })
	if len(near) < 20 || slices.ContainsFunc(near, func(j Job) bool { return j.HeldOut || j.Shape == odd }) {
		t.Errorf("want about 40 neighbours, none held out or the layer itself; got %v", near)
	}
	if next := mustSampleSet(t, space, 1, []profile.Sample{{Shape: jobs[0].Shape}}); next[0].Shape != jobs[1].Shape {
		t.Errorf("avoiding the first job gave %v, want the second", next)
	}
}

// tuneStored runs one plan with fake backends, as the tune command would.
func tuneStored(t *testing.T, st *store.Store, plan Plan, backends ...string) Outcome {
	t.Helper()
	target, err := openFakes(t, Config{}, backends...).Target(st, "p")
	if err != nil {
		t.Fatal(err)
	}
	outcome, err := target.Tune(t.Context(), plan)
	if err != nil {
		t.Fatal(err)
	}
	return outcome
}

func TestTuneResumesAndRenews(t *testing.T) {
	st := store.New(filepath.Join(t.TempDir(), "db"))
	space := smallSpace(t, plainShape, plainShape)
	first := tuneStored(t, st, Plan{Space: space, Fuzzed: mustSampleSet(t, space, 30, nil)}, "a:1000", "slow:9000")
	if len(first.Samples) != 31 || first.Samples[0].Count != 2 || first.NoiseFloor != 1 || first.Rechecked == 0 {
		t.Fatalf("got %d samples and a floor of %v from %d, want the layer, 30 more and a floor of 1", len(first.Samples), first.NoiseFloor, first.Rechecked)
	}
	for _, s := range first.Samples {
		expect(t, s, "slow", map[bool]profile.Status{true: profile.OK, false: profile.LowerBound}[s.HeldOut])
	}

	longer := Plan{Space: space, Fuzzed: mustSampleSet(t, space, 35, nil)}
	if again := tuneStored(t, st, longer, "a:1000", "slow:9000"); len(again.Samples) != 6 || again.Renewed != 0 {
		t.Errorf("a longer set measured %d shapes and renewed %d, want the layer and 5 new ones", len(again.Samples), again.Renewed)
	}

	for _, want := range []int{36, 0} {
		if got := tuneStored(t, st, Plan{Fuzzed: []Job{}}, "a:1000", "slow:500:upgraded"); got.Renewed != want {
			t.Errorf("after an upgrade %d shapes were renewed, want %d", got.Renewed, want)
		}
	}
	snap, _ := st.Snapshot()
	for name, want := range map[string]string{"p": "slow", "p@previous": "a"} {
		p, err := snap.Find(name)
		if err != nil {
			t.Fatal(err)
		}
		layer, _ := p.Measured.Get(plainShape)
		if best, _ := layer.Best(); best.Backend != want || layer.Count != 2 {
			t.Errorf("%s has %+v, want a layer that %s wins", name, layer, want)
		}
	}
}

func TestLayersAreMeasuredEvenIfTheBudgetIsSpent(t *testing.T) {
	st := store.New(filepath.Join(t.TempDir(), "db"))
	got := tuneStored(t, st, Plan{Space: smallSpace(t, plainShape), Deadline: time.Now()}, "a:1000")
	if len(got.Samples) != 1 || got.Unreached != 0 {
		t.Errorf("got %d samples with %d layers unreached, want just the layer", len(got.Samples), got.Unreached)
	}
}

func TestOvertimeEndsAHang(t *testing.T) {
	rig := openFakes(t, Config{Timeout: time.Hour}, "a:1000:hangs")
	got, err := Tune(t.Context(), rig, Plan{Space: smallSpace(t, troubledShape), Deadline: time.Now().Add(200*time.Millisecond - overtime)})
	if err != nil || len(got.Samples) != 0 || got.Unreached != 1 {
		t.Errorf("got %+v and %v, want one unreached layer", got, err)
	}
}

func TestCancelledRunKeepsEverything(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	saved := map[conv.Shape]int{}
	got, err := Tune(ctx, openFakes(t, Config{}, "a:1000", "b:2000"), Plan{
		Space: smallSpace(t), Deadline: time.Now().Add(time.Hour),
		Save: func(batch []profile.Sample) error {
			for _, s := range batch {
				saved[s.Shape]++
			}
			cancel()
			return nil
		},
	})
	if err != nil || len(got.Samples) == 0 || len(saved) != len(got.Samples) {
		t.Fatalf("saved %d of %d samples, error %v", len(saved), len(got.Samples), err)
	}
	for s, times := range saved {
		if times != 1 {
			t.Errorf("%v was saved %d times", s, times)
		}
	}
}

func TestFailedSaveEndsTheRun(t *testing.T) {
	t.Parallel()
	full := errors.New("disk full")
	plan := Plan{Space: smallSpace(t, plainShape, troubledShape), Deadline: time.Now().Add(time.Hour), Save: func([]profile.Sample) error { return full }}
	if _, err := Tune(t.Context(), openFakes(t, Config{Timeout: time.Hour}, "a:1000:hangs"), plan); !errors.Is(err, full) {
		t.Errorf("got %v, want the store's error", err)
	}
}

func TestNoiseFloorIsTheFirstWinnersRegretInTheSecondRun(t *testing.T) {
	timed := func(s conv.Shape, a, b float64) profile.Sample {
		return profile.Sample{Shape: s, HeldOut: true, Measurements: []profile.Measurement{
			{Backend: "a", Status: profile.OK, TimeUS: a}, {Backend: "b", Status: profile.OK, TimeUS: b},
		}}
	}
	var n noise
	n.offer(timed(plainShape, 1, 2))
	n.offer(timed(troubledShape, 1, 2))
	n.judge(timed(plainShape, 5, 9))
	n.judge(timed(troubledShape, 8, 2))
	if got := n.floor(); got != 2 {
		t.Errorf("got %v, want the geomean of 1 and 4", got)
	}
}

func TestGuideSteersAllButTheHeldOutShapes(t *testing.T) {
	rig := openFakes(t, Config{}, "a:1000", "b:2000")
	plan := Plan{Space: smallSpace(t), Deadline: time.Now().Add(time.Hour)}
	// draw counts the 1×1 kernels among 1,200 jobs, by whether they are held out.
	draw := func(e *explorer) (pointwise map[bool]int) {
		pointwise = map[bool]int{}
		for range 1200 {
			if job, err := e.next(nil); err == nil && job.Shape.KW == 1 {
				pointwise[job.HeldOut]++
			}
		}
		return pointwise
	}
	guided := newExplorer(rig, plan)
	guided.priority = func(s conv.Shape) float64 { return float64(s.KW) }
	broad, steered := draw(newExplorer(rig, plan)), draw(guided)
	if 4*steered[false] > broad[false] || 2*steered[true] < broad[true] {
		t.Errorf("1×1 kernels went from %v to %v, want only those not held out to become rare", broad, steered)
	}

	var measured []profile.Sample
	for _, job := range mustSampleSet(t, plan.Space, minGuideRows, nil) {
		measured = append(measured, mustMeasure(t, rig, job.Shape, Effort{}))
	}
	e := newExplorer(rig, plan)
	for _, due := range []bool{false, true} {
		if due {
			e.guideAt = time.Time{}
		}
		if _, err := e.next(measured); err != nil || (e.priority != nil) != due {
			t.Errorf("after the broad start: %v; guided: %v; error: %v", due, e.priority != nil, err)
		}
	}
}
