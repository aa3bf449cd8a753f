package tuner

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/servertest"
	"github.com/convtune/convtune/profile"
)

func TestALaterRunTriesAPassingFaultAgain(t *testing.T) {
	for behaviour, want := range map[string]string{"starves": "b", "killed": "b", "panics": "a"} {
		f := newFixture(t)
		f.tune(Config{Profile: "p", Backends: []string{"a", "b"}, Layers: layers(otherShape)}, "a:1000", "b:900:"+behaviour)
		f.tune(Config{Profile: "p"}, "a:1000", "b:900")
		sample, _ := f.profile("p").Measured.Get(otherShape)
		if best, _ := sample.Best(); best.Backend != want {
			t.Errorf("after b %s, %s wins: %+v", behaviour, best.Backend, sample)
		}
	}
}

func TestALayerIsTimedWhenThereIsMemoryForIt(t *testing.T) {
	f, large := newFixture(t), testutil.Must(conv.Parse("c=1,h=9000,w=9000,m=1,k=1"))
	for _, step := range []struct {
		c    Config
		want profile.Status
	}{
		{Config{MaxMemory: 1 << 30, Layers: layers(layerShape, large)}, profile.TooLarge},
		{Config{MaxMemory: 2 << 30}, profile.OK},
		{Config{MaxMemory: 1 << 30, Layers: layers(large)}, profile.OK},
	} {
		step.c.Profile, step.c.Backends = "p", []string{"a"}
		f.tune(step.c, "a:1000")
		if sample, _ := f.profile("p").Measured.Get(large); sample.Measurements[0].Status != step.want {
			t.Errorf("with %d bytes: got %+v, want %s", step.c.MaxMemory, sample, step.want)
		}
	}
}

func TestHangsTakeATenthOfABudgetAndAreTriedInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var known []profile.Sample
		for i, job := range testutil.Must(smallShapes().SampleSet(3, nil)) {
			known = append(known, profile.Sample{Shape: job.Shape.(conv.Shape), At: time.Unix(int64(9-i), 0), Measurements: []profile.Measurement{
				{Backend: "a", Status: profile.OK, TimeUS: 1}, {Backend: "b", Status: profile.Hung},
			}})
		}
		pool := poolThatTakes(time.Hour)
		p := worklist{known: known, deadline: time.Now().Add(30 * time.Second)}
		got := testutil.Must(p.run(t.Context(), pool, 0, discard, noProgress))
		if len(pool.jobs) != 1 || pool.jobs[0].Shape != known[2].Shape || !slices.Equal(pool.jobs[0].Backends, []string{"b"}) || got.elapsed != 3*time.Second {
			t.Errorf("tried %+v in %v, want only b on the oldest shape, for 3 s", pool.jobs, got.elapsed)
		}
		if len(got.samples) != 1 || !got.samples[0].At.IsZero() || got.samples[0].Measurements[0].Status != profile.Hung {
			t.Errorf("saved %+v, want the hang again, for the store to date", got.samples)
		}
	})
}

func TestRefiningTriesAPassingFaultAgain(t *testing.T) {
	r := newFakeRefiner(t, always)
	hung := servertest.Sample(r.ask(1, 1), 500, 0)
	hung.Measurements[1].Status = profile.Hung
	servertest.Update(t, r.store, func(tx *store.Tx) error { return tx.Add(here, hung) })

	for _, wait := range []time.Duration{time.Minute, 2 * time.Minute} {
		if r.backoff.record(hung); r.backoff[hung.Shape].wait != wait {
			t.Errorf("the next try is in %v, want %v", r.backoff[hung.Shape].wait, wait)
		}
	}
	if r.settle(); len(r.jobs) > 0 {
		t.Errorf("tried %+v before it was due", r.jobs)
	}
	clear(r.backoff)
	got, _ := r.settle().Measured.Get(hung.Shape)
	if best, _ := got.Best(); len(r.jobs) != 1 || best.Backend != "native" {
		t.Errorf("the jobs were %+v and the sample is %+v, want native timed once", r.jobs, got)
	}
}
