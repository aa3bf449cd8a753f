package tuner

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/servertest"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

const here = servertest.Profile

// fakeRefiner has made-up times. The stored model always says blocked.
type fakeRefiner struct {
	*refiner
	*fakePool
	t       *testing.T
	traffic map[conv.Shape]uint64
	notes   []string
}

func newFakeRefiner(t *testing.T, nativeWins func(measure.Job) bool) *fakeRefiner {
	r := &fakeRefiner{t: t, traffic: map[conv.Shape]uint64{}}
	r.refiner = testutil.Must(newRefiner(
		Config{Store: servertest.Store(t).Path(), Note: func(text string) { r.notes = append(r.notes, text) }},
		RefineOptions{MaxMACs: 1e8, PerHour: time.Hour, Traffic: func(string) map[conv.Shape]uint64 { return r.traffic }},
	))
	r.fakePool = &fakePool{names: []string{"blocked", "native"}, times: func(job measure.Job) []float64 {
		if nativeWins(job) {
			return []float64{200, 100}
		}
		return []float64{100, 200}
	}}
	r.pool = r.fakePool
	return r
}

func always(measure.Job) bool { return true }

func (r *fakeRefiner) ask(channels int, hits uint64) conv.Shape {
	s, _ := conv.Shape{C: channels, H: 8, W: 8, M: 8, KH: 1, KW: 1}.Normalize()
	r.traffic[s] = hits
	return s
}

// settle works until there is nothing to do, and returns the profile.
func (r *fakeRefiner) settle() *snapshot.Profile {
	r.t.Helper()
	for {
		busy, err := r.step(r.t.Context())
		if err != nil {
			r.t.Fatal(err)
		}
		if from, err := r.resolver(); err != nil {
			r.t.Fatal(err)
		} else if !busy {
			return from.Profile
		}
	}
}

func TestOrderIsTrafficTimesExpectedRegret(t *testing.T) {
	r := newFakeRefiner(t, always)
	var narrow model.Test
	if err := narrow.UnmarshalText([]byte("cin <= 10")); err != nil {
		t.Fatal(err)
	}
	ranking := []string{"blocked", "native"}
	m, err := model.New(model.Spec{
		Info:  servertest.Model(t, ranking...).Info(),
		Nodes: []model.Node{{If: narrow, Then: 1, Else: 2}, {Ranking: ranking, Regret: 1.44}, {Ranking: ranking, Regret: 1.02}},
	})
	if err != nil {
		t.Fatal(err)
	}
	servertest.Update(t, r.store, func(tx *store.Tx) error { return tx.SetModel(here, m, nil) })
	want := []conv.Shape{r.ask(20, 1000), r.ask(1, 10), r.ask(21, 100), r.ask(2, 1)}
	r.ask(1_000_000, 1e6) // too large
	r.traffic[servertest.Shape(t, servertest.Measured)] = 1e6
	r.traffic[servertest.Shape(t, servertest.Pinned)] = 1e6

	p := r.settle()
	if !slices.EqualFunc(r.jobs, want, func(job measure.Job, s conv.Shape) bool { return job.Shape == s }) {
		t.Errorf("measured %v, want %v", r.jobs, want)
	}
	if p.Measured.Len() != 1+len(want) {
		t.Errorf("the profile has %d shapes", p.Measured.Len())
	}
}

func TestPromotion(t *testing.T) {
	for _, tt := range []struct {
		name       string
		nativeWins func(measure.Job) bool
		note, want string
	}{
		{"a better model is promoted", always, "promoted", "native"},
		{"one that fails on new shapes is not", func(job measure.Job) bool { return job.Layer }, "kept", "blocked"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := newFakeRefiner(t, tt.nativeWins)
			for c := range minUntrained {
				r.ask(c+1, 1)
			}
			p := r.settle()
			if got := p.Model.Select(servertest.Shape(t, servertest.Unseen)); got != tt.want || len(r.notes) != 1 || !strings.HasPrefix(r.notes[0], tt.note) {
				t.Errorf("the model picks %s after %q, want %s", got, r.notes, tt.want)
			}
			if want := 1 + minUntrained + validationShapes; p.Measured.Len() != want {
				t.Errorf("the profile has %d shapes, want %d", p.Measured.Len(), want)
			}
		})
	}
}

func TestAModelTrainedMeanwhileStays(t *testing.T) {
	var r *fakeRefiner
	other := servertest.Model(t, "native", "blocked")
	r = newFakeRefiner(t, func(measure.Job) bool {
		if len(r.jobs) == minUntrained+1 {
			servertest.Update(t, r.store, func(tx *store.Tx) error { return tx.SetModel(here, other, nil) })
		}
		return true
	})
	for c := range minUntrained {
		r.ask(c+1, 1)
	}
	if p := r.settle(); p.Model.Version() != other.Version() {
		t.Errorf("the model was replaced: %q", r.notes)
	}
}

func TestWorkStopsWithTheQuota(t *testing.T) {
	r := newFakeRefiner(t, func(measure.Job) bool { time.Sleep(20 * time.Millisecond); return true })
	r.PerHour = time.Millisecond
	r.ask(1, 1)
	r.ask(2, 1)
	if r.settle(); len(r.jobs) != 1 {
		t.Errorf("measured %d shapes, want 1", len(r.jobs))
	}

	start := time.Now()
	a := quota{since: start, spent: 25 * time.Minute}
	for hour, want := range []float64{-15, -5, 5, 10} {
		if got := a.left(start.Add(time.Duration(hour)*time.Hour), 10*time.Minute); got.Minutes() != want {
			t.Errorf("in hour %d, %v is left, want %v minutes", hour, got, want)
		}
	}
}

func TestRefiningTimesOnlyWhatAShapeLacks(t *testing.T) {
	r := newFakeRefiner(t, always)
	partial := servertest.Sample(r.ask(1, 1), 50, 0)
	partial.Measurements = partial.Measurements[:1]
	servertest.Update(t, r.store, func(tx *store.Tx) error { return tx.Add(here, partial) })
	got, _ := r.settle().Measured.Get(partial.Shape)
	if best, _ := got.Best(); len(r.jobs) != 1 || !slices.Equal(r.jobs[0].Backends, []string{"native"}) || best.TimeUS != 50 {
		t.Errorf("the jobs were %+v and the sample is %+v, want only native timed", r.jobs, got)
	}
}

func TestRefiningStopsWhenTheBackendsChange(t *testing.T) {
	r := newFakeRefiner(t, always)
	r.ask(1, 1)
	upgraded := testutil.Must(r.store.Load(here)).Profile
	upgraded.Backends = []profile.Backend{{Name: "blocked"}, {Name: "native", Version: "2"}}
	servertest.Update(t, r.store, func(tx *store.Tx) error { _, err := tx.Ensure(upgraded); return err })
	if _, err := r.step(t.Context()); err == nil || len(r.jobs) > 0 {
		t.Errorf("got %d jobs and %v, want an error and nothing measured", len(r.jobs), err)
	}
}

func TestRefineReturnsMistakesAtOnce(t *testing.T) {
	f := newFixture(t)
	f.tune(Config{Backends: []string{"a"}, Samples: new(1)}, "a:1000")
	traffic := func(string) map[conv.Shape]uint64 { return nil }
	for want, o := range map[string]RefineOptions{"needs Traffic": {}, "needs a worker that offers a": {Traffic: traffic}} {
		if err := Refine(t.Context(), Config{Store: f.db}, o); !errors.Is(err, ErrConfig) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want ErrConfig with %q", err, want)
		}
	}
}

func TestRefiningKeepsToTheServedProfile(t *testing.T) {
	st := store.New(filepath.Join(t.TempDir(), "convtune.db"))
	r := testutil.Must(newRefiner(Config{Store: st.Path()}, RefineOptions{Traffic: func(string) map[conv.Shape]uint64 { return nil }}))
	for _, name := range []string{"real", "scratch"} {
		servertest.AddProfile(t, st, profile.Profile{Name: name, Machine: machine.This()}, "blocked", "native")
		if _, err := r.plan(); err != nil || r.config.Profile != "real" {
			t.Errorf("once %s is tuned, it refines %q (%v)", name, r.config.Profile, err)
		}
	}
}
