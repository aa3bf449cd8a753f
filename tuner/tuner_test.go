package tuner

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/servertest"
	"github.com/convtune/convtune/internal/testutil/workertest"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
	"github.com/convtune/convtune/server"
)

// fixture tunes one store with a fake worker that logs what it is asked to time.
type fixture struct {
	t       *testing.T
	db, log string
}

func newFixture(t *testing.T) fixture {
	dir := t.TempDir()
	return fixture{t, filepath.Join(dir, "db"), filepath.Join(dir, "log")}
}

// config fills in the store, and a worker with the given backends. By default it asks for no new shapes.
func (f fixture) config(c Config, backends ...string) Config {
	c.Store, c.Bounds = f.db, tinyShapes
	if len(backends) > 0 {
		c.Workers = [][]string{workertest.Logging(f.log, backends...)}
	}
	if c.Samples == nil && c.Budget == 0 {
		c.Samples = new(0)
	}
	return c
}

func (f fixture) tune(c Config, backends ...string) *Result {
	f.t.Helper()
	result, err := Tune(f.t.Context(), f.config(c, backends...))
	if err != nil {
		f.t.Fatal(err)
	}
	return result
}

// timed empties the log, and returns on how many shapes each backend was timed.
func (f fixture) timed() map[string]int {
	text, _ := os.ReadFile(f.log)
	_ = os.Remove(f.log)
	counts := map[string]int{}
	for _, line := range slices.Compact(slices.Sorted(strings.Lines(string(text)))) {
		counts[strings.Fields(line)[0]]++
	}
	return counts
}

func (f fixture) wantTimed(step string, want map[string]int) {
	f.t.Helper()
	if got := f.timed(); !maps.Equal(got, want) {
		f.t.Errorf("%s: timed %v, want %v", step, got, want)
	}
}

func (f fixture) profile(name string) *snapshot.Profile {
	return testutil.Must(store.New(f.db).Load(name))
}

func (f fixture) winner(name string) string {
	layer, _ := f.profile(name).Measured.Get(layerShape)
	best, _ := layer.Best()
	return best.Backend
}

func (f fixture) pin(name string, shape conv.Shape, backend string) {
	servertest.Update(f.t, store.New(f.db), func(tx *store.Tx) error { return tx.Pin(name, shape, backend) })
}

// serve starts a server on the store, and returns a function that asks it.
func (f fixture) serve() func(conv.Shape) resolve.Decision {
	s := testutil.Must(server.New(server.Config{Store: f.db}))
	f.t.Cleanup(func() { _ = s.Close() })
	return func(shape conv.Shape) (d resolve.Decision) {
		reply := httptest.NewRecorder()
		s.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/dispatch?shape="+shape.String(), nil))
		if err := json.Unmarshal(reply.Body.Bytes(), &d); err != nil {
			f.t.Fatal(err)
		}
		return d
	}
}

func TestProfileOutlivesChangesOfBackends(t *testing.T) {
	const shapes = 11
	f := newFixture(t)
	f.tune(Config{Profile: "p", Backends: []string{"a", "b"}, Layout: new(conv.NHWC), Layers: layers(layerShape), Samples: new(shapes - 1)}, "a:1000", "b:1500")
	f.wantTimed("the first run", map[string]int{"a": shapes, "b": shapes})
	f.pin("p", otherShape, "b")
	ask := f.serve()

	for _, step := range []struct {
		name, worker, backends string
		timed                  map[string]int
		winner                 string
	}{
		{"one more", "a:1000 b:1500 c:800", "", map[string]int{"c": shapes}, "c"},
		{"no change", "a:1000 b:1500 c:800", "", map[string]int{"a": 1, "b": 1, "c": 1}, "c"},
		{"an upgrade", "a:700:upgraded b:1500 c:800", "", map[string]int{"a": shapes}, "a"},
		{"one fewer asked for", "a:700:upgraded b:1500 c:800", "b c", nil, "c"},
		{"it comes back", "a:700:upgraded b:1500 c:800", "a b c", nil, "a"},
		{"one fewer offered", "b:1500 c:800", "", nil, "c"},
	} {
		r := f.tune(Config{Profile: "p", Backends: strings.Fields(step.backends), Layers: layers(layerShape)}, strings.Fields(step.worker)...)
		f.wantTimed(step.name, step.timed)
		if r.Shapes != shapes || r.Settings.Layout != conv.NHWC || f.winner("p") != step.winner || r.Model.Select(layerShape) != step.winner {
			t.Errorf("%s: %s wins and the result is %+v, want %s", step.name, f.winner("p"), r, step.winner)
		}
		servertest.Eventually(t, "the server to answer after "+step.name, func() bool {
			pinned, layer := ask(otherShape), ask(layerShape)
			if pinned.Profile != "p" || pinned.Source != resolve.Pinned || pinned.Backend != "b" {
				t.Fatalf("%s: the server answers the pinned shape with %+v", step.name, pinned)
			}
			return layer.Backend == step.winner && layer.Source == resolve.Measured
		})
	}
	if n := len(testutil.Must(store.New(f.db).Snapshot()).Profiles); n != 1 {
		t.Errorf("the store has %d profiles", n)
	}
}

func TestUnnamedRunContinuesWhenTheWorkerOffersMore(t *testing.T) {
	f := newFixture(t)
	first := f.tune(Config{Backends: []string{"native"}, Samples: new(5)}, "a:1000")
	f.pin(first.Profile, otherShape, "a")
	f.timed()
	second := f.tune(Config{Backends: []string{"native"}}, "a:1000", "b:900")
	f.wantTimed("one more", map[string]int{"b": 5})
	if second.Profile != first.Profile || second.Renewed != 5 || f.profile(first.Profile).Pins[otherShape] != "a" {
		t.Errorf("after %+v came %+v", first, second)
	}
}

func TestFixedSetResumesAndUpgradeRenews(t *testing.T) {
	f := newFixture(t)
	c := Config{Profile: "p", Backends: []string{"a", "slow"}, Layers: layers(layerShape, layerShape), Samples: new(30), Seed: new(uint64(7))}
	if r := f.tune(c, "a:1000", "slow:9000"); r.Measured != 31 || r.Layers != 1 || r.NoiseFloor != 1 {
		t.Fatalf("got %+v, want the layer, 30 more shapes and a noise floor of 1", r)
	}
	for _, s := range f.profile("p").Samples() {
		if m, _ := s.Of("slow"); (m.Status == profile.OK) != s.HeldOut {
			t.Errorf("slow is %s on %+v, want it stopped early unless the shape is held out", m.Status, s)
		}
	}
	c.Samples = new(35)
	if r := f.tune(c, "a:1000", "slow:9000"); r.Measured != 6 || r.Renewed != 0 {
		t.Errorf("a longer set measured %d shapes and renewed %d, want the layer and 5 new ones", r.Measured, r.Renewed)
	}
	for _, want := range []int{36, 0} {
		if r := f.tune(Config{Profile: "p"}, "a:1000", "slow:500:upgraded"); r.Renewed != want {
			t.Errorf("after an upgrade %d shapes were renewed, want %d", r.Renewed, want)
		}
	}
	layer, _ := f.profile("p").Measured.Get(layerShape)
	if now, before := f.winner("p"), f.winner("p@previous"); now != "slow" || before != "a" || layer.Count != 2 {
		t.Errorf("%s wins the layer %+v, and %s did before", now, layer, before)
	}
}

func TestBackendThatWasCutShortIsTimedWhenTheWinnerGoes(t *testing.T) {
	for name, worker := range map[string][]string{"dropped": {"b:5000"}, "slowed": {"a:9000:upgraded", "b:5000"}} {
		f := newFixture(t)
		f.tune(Config{Profile: "p", Backends: []string{"a", "b"}, Layers: layers(layerShape)}, "a:1000", "b:5000")
		if f.tune(Config{Profile: "p"}, worker...); f.winner("p") != "b" {
			t.Errorf("once a has %s, %q wins", name, f.winner("p"))
		}
	}
}

// otherMachine is a pool that claims to be on another machine.
type otherMachine struct {
	*measure.Pool
	machine profile.Machine
}

func (p otherMachine) Machine() profile.Machine { return p.machine }

func TestReleasedProfileContinues(t *testing.T) {
	f := newFixture(t)
	if err := os.WriteFile(f.db, testutil.Must(os.ReadFile("../internal/testutil/compat/testdata/e3754f2/store.db")), 0o666); err != nil {
		t.Fatal(err)
	}
	before, st := f.profile("worker"), store.New(f.db)
	c := testutil.Must(f.config(Config{Profile: "worker"}, "example.loops:1000:upgraded", "example.new:900").withDefaults())
	clock := machine.StartClock()
	defer clock.Stop()
	pool := testutil.Must(c.startWorkers(t.Context(), testutil.Must(c.localPlan(st)), clock))
	defer pool.Close()
	if _, _, err := c.measure(t.Context(), st, otherMachine{pool, before.Machine}, func() time.Duration { return 0 }); err != nil {
		t.Fatal(err)
	}
	after := f.profile("worker")
	if got := strings.Join(after.BackendNames(), " "); got != "example.loops example.new native" || len(after.Pins) != 1 || !maps.Equal(after.Pins, before.Pins) {
		t.Errorf("the profile has %s and the pins %v", got, after.Pins)
	}
	// The fake has no rule, so it also takes the shapes that the example refused.
	want := map[string]int{"example.new": before.Measured.Len()}
	for _, s := range before.Samples() {
		now, _ := after.Measured.Get(s.Shape)
		old, had := s.Of("example.loops")
		if kept, _ := now.Of("example.loops"); !had {
			want["example.loops"]++
		} else if kept != old {
			t.Errorf("%+v became %+v", old, kept)
		}
	}
	f.wantTimed("one more", want)
}

func TestRefusalsLeaveTheProfileAlone(t *testing.T) {
	f := newFixture(t)
	f.tune(Config{Profile: "p", Backends: []string{"a"}, IncludeSetup: new(true), Samples: new(2)}, "a:1000")
	before := f.profile("p").Updated
	for want, c := range map[string]Config{
		"needs a worker that offers a":  f.config(Config{Profile: "p"}),
		"include-setup=true, not false": f.config(Config{Profile: "p", IncludeSetup: new(false)}, "a:1000"),
		"profile name":                  f.config(Config{Profile: "p@previous"}, "a:1000"),
	} {
		if _, err := Tune(t.Context(), c); err == nil || !strings.Contains(err.Error(), want) || !f.profile("p").Updated.Equal(before) {
			t.Errorf("got %v, want %q and no change", err, want)
		}
	}
}

func TestBadConfig(t *testing.T) {
	f := newFixture(t)
	for want, c := range map[string]Config{
		"negative":        {Samples: new(-1)},
		"no shard 2 of 2": {Samples: new(4), Shard: 2, Shards: 2},
		"needs Samples":   {Shards: 2},
		"layer 0":         {Layers: []profile.Layer{{}}},
		"unknown backend": {Backends: []string{"cudnn"}},
	} {
		c.Store = f.db
		if _, err := Tune(t.Context(), c); !errors.Is(err, ErrConfig) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want ErrConfig with %q", err, want)
		}
	}
	if left := testutil.Must(filepath.Glob(f.db + "*")); len(left) > 0 {
		t.Errorf("%v were left behind", left)
	}
}

func TestLayersMayLeaveOutDefaults(t *testing.T) {
	f := newFixture(t)
	literal := conv.Shape{C: 4, H: 9, W: 7, M: 6, KH: 3, KW: 3, PH: 1, PW: 1}
	r := f.tune(Config{Backends: []string{"a"}, Layers: []profile.Layer{{Shape: literal}}}, "a:1000")
	if r.Layers != 1 || f.winner(r.Profile) != "a" {
		t.Errorf("got %+v", r)
	}
}

func TestTreeSizeSurvivesTuning(t *testing.T) {
	f := newFixture(t)
	c := Config{Profile: "p", Backends: []string{"a"}, Samples: new(2)}
	f.tune(c, "a:1000")
	testutil.Must(Train(f.db, "p", TrainOptions{MaxLeaves: 8}))
	c.Backends = nil
	if got := f.tune(c, "a:1000", "b:900").Model.Info().MaxLeaves; got != 8 {
		t.Errorf("the limit on leaves is now %d", got)
	}
}
