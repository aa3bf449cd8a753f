package tuner

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/servertest"
	"github.com/convtune/convtune/internal/testutil/workertest"
	"github.com/convtune/convtune/profile"
)

// searched has 4,096 configurations. The best has a=3 and b=5, with p=2 for pointwise layers and p=7 for others.
var searched = workertest.Tunable{
	Name: "tiled", Params: "a=1|2|3|4|5|6|7|8,b=1|2|3|4|5|6|7|8,p=1|2|3|4|5|6|7|8,u=1|2|3|4|5|6|7|8",
	Rule: []string{"a*b<=40", "cin%8!=0 || taps==1 || p>=7"}, Workspace: "1000*p",
	NS: "1000 + 90*(a-3)*(a-3) + 90*(b-5)*(b-5) + 60*(p-7+5*(taps==1))*(p-7+5*(taps==1)) + 50*u",
}

const forPointwise, forOthers = "tiled:a=3:b=5:p=2:u=1", "tiled:a=3:b=5:p=7:u=1"

func keptBy(r *Result) []string {
	return profile.Profile{Backends: r.Model.Info().Backends}.BackendNames()
}

func (f fixture) decide(name, shape string, q resolve.Query, o resolve.Options) (resolve.Decision, error) {
	q.Profile = name
	return testutil.Must(resolve.Select(testutil.Must(store.New(f.db).Snapshot()), q)).Decide(testutil.Must(conv.Parse(shape)), o)
}

func TestASearchFindsTheFewBestOfThousands(t *testing.T) {
	t.Parallel()
	const shapes, unseenPointwise = 90, "c=5,h=6,w=7,m=8,k=1"
	f := newFixture(t)
	r := f.tune(Config{Profile: "p", Backends: []string{"tiled"}, MaxBackends: 2, Samples: new(shapes), Seed: new(uint64(1))}, searched.String())
	if got := keptBy(r); !slices.Equal(got, []string{forPointwise, forOthers}) || len(r.Problems) > 0 {
		t.Fatalf("it kept %v, with the problems %v", got, r.Problems)
	}
	timings := 0
	for _, n := range f.timed() {
		timings += n
	}
	if timings > shapes*60 {
		t.Errorf("it timed %d configurations a shape", timings/shapes)
	}
	for _, s := range testutil.Must(fuzzer.Shapes(2, 300, tinyShapes)) {
		if b, ok := f.profile("p").Backend(r.Model.Select(s)); !ok || !b.Rule.Allows(s) {
			t.Fatalf("%q can't run %v", r.Model.Select(s), s)
		}
	}

	d, err := f.decide("p", unseenPointwise, resolve.Query{}, resolve.Options{})
	if err != nil || d.Backend != "tiled" || d.Params["p"] != 2 || d.Name() != forPointwise {
		t.Errorf("the decision is %+v, %v", d, err)
	}
	for _, s := range f.profile("p").Samples() {
		if d := testutil.Must(f.decide("p", s.Shape.String(), resolve.Query{}, resolve.Options{})); !slices.Contains(keptBy(r), d.Name()) {
			t.Fatalf("%v gets %s, which was not kept", s.Shape, d.Name())
		}
	}
	const spatial = "c=5,h=6,w=7,m=8,k=3"
	if d, err := f.decide("p", spatial, resolve.Query{}, resolve.Options{MaxWorkspace: new(int64(2000))}); err != nil || len(d.Ranking) != 1 || d.Name() != forPointwise {
		t.Errorf("within 2000 bytes it gives %+v, %v", d, err)
	}
	if _, err := f.decide("p", spatial, resolve.Query{}, resolve.Options{MaxWorkspace: new(int64(1999))}); !errors.Is(err, resolve.ErrNoBackend) {
		t.Errorf("within 1999 bytes it gives %v", err)
	}
	if d, err := f.decide("p", spatial, resolve.Query{Backends: resolve.Backends{"tiled:u=4"}}, resolve.Options{}); err != nil || d.Params["u"] != 4 || d.Source != resolve.Fallback {
		t.Errorf("a caller with only u=4 gets %+v, %v", d, err)
	}

	f.pin("p", testutil.Must(conv.Parse(spatial)), "tiled:u=2:p=8:b=1:a=1")
	if d := testutil.Must(f.decide("p", spatial, resolve.Query{}, resolve.Options{})); d.Name() != "tiled:a=1:b=1:p=8:u=2" {
		t.Errorf("the pin gives %+v", d)
	}
	if d := testutil.Must(f.decide("p", spatial, resolve.Query{}, resolve.Options{MaxWorkspace: new(int64(7000))})); d.Name() != forOthers {
		t.Errorf("a pin that needs too much room gives %+v", d)
	}
	for _, name := range []string{"tiled", "tiled:a=1", "tiled:a=8:b=8:p=1:u=1"} {
		if store.New(f.db).Update(func(tx *store.Tx) error { return tx.Pin("p", layerShape, name) }) == nil {
			t.Errorf("%s can be pinned", name)
		}
	}

	// The limit holds, and the stored shapes lack nothing.
	if again := f.tune(Config{Profile: "p"}, searched.String()); again.Measured > 0 || len(keptBy(again)) != 2 {
		t.Errorf("a second run measured %d shapes, and kept %v", again.Measured, keptBy(again))
	}
	if one := testutil.Must(Train(f.db, "p", TrainOptions{MaxBackends: 1})); len(keptBy(one)) != 1 || len(one.Model.Info().Backends[0].Rule) > 0 {
		t.Errorf("the best one is %v, which does not run every shape", keptBy(one))
	}
	if some := testutil.Must(Train(f.db, "p", TrainOptions{MaxBackends: -1, Backends: []string{"tiled:u=2"}})); slices.ContainsFunc(keptBy(some), func(name string) bool { return !strings.HasSuffix(name, ":u=2") }) {
		t.Errorf("of those with u=2 it kept %v", keptBy(some))
	}
}

func TestShardsOfASearchMerge(t *testing.T) {
	t.Parallel()
	merged := store.New(filepath.Join(t.TempDir(), "all.db"))
	for shard := range 2 {
		f := newFixture(t)
		f.tune(Config{Profile: "p", Backends: []string{"tiled"}, MaxBackends: 2, Samples: new(50), Shard: shard, Shards: 2}, searched.String())
		servertest.Update(t, merged, func(tx *store.Tx) error { _, err := tx.Merge(testutil.Must(store.ReadAll(f.db)), ""); return err })
	}
	if r := testutil.Must(Train(merged.Path(), "p", TrainOptions{})); r.Shapes != 50 || !slices.Equal(keptBy(r), []string{forPointwise, forOthers}) {
		t.Errorf("from %d shapes it kept %v", r.Shapes, keptBy(r))
	}
}

func TestASearchGoesOnPastFailuresAndUpgrades(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	flawed := workertest.Tunable{Name: "k", Params: "a=1|2|3|4", NS: "1000+100*a", Behaviour: "writes-nothing", When: "a==1"}
	c := Config{Profile: "p", Backends: []string{"k"}, Samples: new(6), Seed: new(uint64(1))}
	if r := f.tune(c, flawed.String()); !slices.Equal(keptBy(r), []string{"k:a=2"}) || len(r.Problems) != 1 || r.Problems[0].Backend != "k" {
		t.Errorf("it kept %v, with the problems %+v", keptBy(r), r.Problems)
	}
	flawed.Version, flawed.When = "2", ""
	if r := f.tune(c, flawed.String()); r.Renewed != 6 || !slices.Equal(keptBy(r), []string{"k:a=1"}) {
		t.Errorf("after an upgrade it renewed %d shapes, and kept %v", r.Renewed, keptBy(r))
	}
	c.Backends = []string{"k:a=3", "k:a=4"}
	if r := f.tune(c, flawed.String()); !slices.Equal(keptBy(r), []string{"k:a=3"}) {
		t.Errorf("of %v it kept %v", c.Backends, keptBy(r))
	}
}

func TestAProfileKeepsItsBounds(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	c := f.config(Config{Profile: "p", Backends: []string{"a"}, Samples: new(8)}, "a:1000")
	for _, bounds := range []string{"c=..12,h=..10,w=..10,macs=..1e4", ""} {
		c.Bounds = testutil.Must(fuzzer.ParseBounds(bounds))
		testutil.Must(Tune(t.Context(), c))
	}
	samples := f.profile("p").Samples()
	if len(samples) != 16 || slices.ContainsFunc(samples, func(s profile.Sample) bool { return s.Shape.C > 12 || s.Shape.H > 10 || s.Shape.MACs() > 1e4 }) {
		t.Errorf("the profile has %v", samples)
	}
}

func TestAProfileKeepsARunsDoubts(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.tune(Config{Profile: "p", Backends: []string{"a"}, Layers: layers(otherShape)}, "a:5000000:preempted")
	f.tune(Config{Profile: "p", Samples: new(1)}, "a:1000")
	if doubts := f.profile("p").Doubts; len(doubts) != 1 || !strings.Contains(doubts[0], "busy") {
		t.Errorf("the doubts are %q", doubts)
	}
}
