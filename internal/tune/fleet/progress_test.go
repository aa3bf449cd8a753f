package fleet

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/profile"
)

func testCoordinator(t *testing.T, jobs int) Coordinator {
	return Coordinator{RunSpec: testSpec, Jobs: testJobs(jobs), Store: testStore(t), Profile: "mine"}
}

func idle(*classProgress) bool { return false }

// deliver stores a result, and returns how many shapes are new.
func deliver(t *testing.T, p *progress, res result) int {
	t.Helper()
	added := testutil.Must(p.add(res))
	if err := p.commit(); err != nil {
		t.Fatal(err)
	}
	return len(added)
}

// measured is a result with one sample, whose backends take timeUS and a little more.
func measured(k machineClass, s profile.Shape, timeUS float64, backends ...string) result {
	return result{Class: k, Samples: []profile.Sample{k.testSample(s, timeUS, backends...)}}
}

// asked lists the pending jobs by number, each with the backends to time.
func asked(cp *classProgress) (text string) {
	for _, job := range cp.pendingJobs() {
		text += fmt.Sprint(number(job), job.Backends)
	}
	return text
}

func withBackend(k machineClass, name string) machineClass {
	k.Backends = append(slices.Clone(k.Backends), profile.Backend{Name: name, Version: "1"})
	return k
}

func TestProgressCountsEachShapeOnce(t *testing.T) {
	c, k := testCoordinator(t, 3), testClass("cpu", "1")
	before, restarted := &progress{Coordinator: c}, &progress{Coordinator: c}
	got := []int{
		deliver(t, before, measured(k, c.Jobs[0].Shape, 10)),
		deliver(t, before, measured(k, c.Jobs[0].Shape, 20)),
		deliver(t, restarted, measured(k, c.Jobs[0].Shape, 30)),
		deliver(t, restarted, measured(testClass("cpu", "2"), c.Jobs[1].Shape, 40)),
		deliver(t, restarted, measured(testClass("other cpu", "1"), c.Jobs[0].Shape, 50)),
	}
	if want := []int{1, 0, 0, 0, 1}; !slices.Equal(got, want) {
		t.Errorf("added %v, want %v", got, want)
	}
	if s := stored(t, c.Store, "mine"); len(s) != 1 || s[0].Measurements[0].TimeUS != 10 || !s[0].HeldOut {
		t.Errorf("the store has %+v, want the first time, held out", s)
	}
	if pending := restarted.classes[0].pendingJobs(); !reflect.DeepEqual(pending, c.Jobs[1:]) {
		t.Errorf("pending: %v, want the last two", pending)
	}
	if _, err := restarted.add(measured(k, testJobs(4)[3].Shape, 1)); !errors.Is(err, errNotAsked) {
		t.Errorf("a shape from outside the run gave %v", err)
	}
	upgraded := testutil.Must(restarted.admit(testClass("cpu", "2"), idle))
	if got := asked(upgraded); got != "1 []2 []3 []" || len(restarted.classes) != 2 {
		t.Errorf("after an upgrade %s are pending among %d classes, want all in full among 2", got, len(restarted.classes))
	}
}

func TestOnlyWhatIsMissingIsAskedFor(t *testing.T) {
	old := testClass("cpu", "1")
	upgraded := testClass("cpu", "1")
	upgraded.Backends[1].Version = "2"
	for _, tt := range []struct {
		name, profile string
		machineClass  machineClass
		want          string
	}{
		{"nothing changed", "", old, "2 []"},
		{"one more backend", "", withBackend(old, "c"), "1 [c]3 [c]2 []"},
		{"one more backend in a named profile", "mine", withBackend(old, "c"), "1 [c]3 [c]2 []"},
		{"one backend upgraded", "", upgraded, "1 [b]3 [b]2 []"},
		{"one backend fewer", "mine", machineClass{Machine: old.Machine, Backends: old.Backends[:1]}, "2 []"},
	} {
		c := testCoordinator(t, 3)
		first := &progress{Coordinator: c}
		deliver(t, first, measured(old, c.Jobs[0].Shape, 10))
		deliver(t, first, measured(old, c.Jobs[2].Shape, 10))

		c.Profile, c.Jobs = tt.profile, c.Jobs[:2] // the third is now only in the store
		cp := testutil.Must((&progress{Coordinator: c}).admit(tt.machineClass, idle))
		if got := asked(cp); got != tt.want || cp.profile.Name != "mine" {
			t.Errorf("%s: profile %s asks for %s, want %s", tt.name, cp.profile.Name, got, tt.want)
		}
	}
}

func TestHalfUpgradedFleetKeepsOneProfile(t *testing.T) {
	old := testClass("cpu", "1")
	for _, classes := range [][]machineClass{{old, withBackend(old, "c")}, {withBackend(old, "c"), old}} {
		c := testCoordinator(t, 1)
		p := &progress{Coordinator: c}
		first := testutil.Must(p.admit(classes[0], idle))
		second := testutil.Must(p.admit(classes[1], func(*classProgress) bool { return true }))
		if profiles := testutil.Must(c.Store.Snapshot()).Profiles; second != first || len(profiles) != 1 {
			t.Errorf("after %s, the second class started on %s", first.profile.BackendNames(), second.profile.Name)
		}
	}
}

func TestCompletingAStoredShape(t *testing.T) {
	old := testClass("cpu", "1")
	k, shape := withBackend(old, "c"), testJobs(1)[0].Shape
	givenUp := measured(k, shape, 0)
	givenUp.GivenUp = true
	for i := range givenUp.Samples[0].Measurements {
		givenUp.Samples[0].Measurements[i].Status, givenUp.Samples[0].Measurements[i].TimeUS = profile.Crashed, 0
	}
	for name, tt := range map[string]struct {
		result result
		want   string
	}{
		"the missing backend":                    {measured(k, shape, 20, "c"), "[a ok 10 b ok 11 c ok 22]"},
		"an older agent times every backend":     {measured(k, shape, 20), "[a ok 20 b ok 21 c ok 22]"},
		"giving up leaves the stored times good": {givenUp, "[a ok 10 b ok 11 c crashed 0]"},
	} {
		c := testCoordinator(t, 1)
		deliver(t, &progress{Coordinator: c}, measured(old, shape, 10))
		p := &progress{Coordinator: c}
		deliver(t, p, tt.result)
		var got []any
		for _, m := range stored(t, c.Store, "mine")[0].Measurements {
			got = append(got, m.Backend, m.Status, m.TimeUS)
		}
		if cp := p.classes[0]; fmt.Sprint(got) != tt.want || cp.remaining != 0 || cp.renewed != 1 {
			t.Errorf("%s: stored %v, want %s; %d remain and %d are renewed", name, got, tt.want, cp.remaining, cp.renewed)
		}
	}
}

func TestUndecidedBoundIsAskedForOnce(t *testing.T) {
	c, k := testCoordinator(t, 1), testClass("cpu", "1")
	bound := func(backends ...string) result {
		res := measured(k, c.Jobs[0].Shape, 10, backends...)
		res.Samples[0].Measurements[0].Status = profile.LowerBound // below b's time
		return res
	}
	p := &progress{Coordinator: c}
	if deliver(t, p, bound()); asked(p.classes[0]) != "1 [a]" {
		t.Errorf("asked for %q, want a alone", asked(p.classes[0]))
	}
	if n := deliver(t, p, bound("a")); n != 0 || asked(p.classes[0]) != "" {
		t.Errorf("the second answer counted as %d shapes, and %q is still asked for", n, asked(p.classes[0]))
	}
}

func TestEachKindOfCoreGetsAProfile(t *testing.T) {
	c := testCoordinator(t, 1)
	c.Profile = ""
	k := testClass("arm64", "1")
	deliver(t, &progress{Coordinator: c}, measured(k, c.Jobs[0].Shape, 10)) // without a core

	p := &progress{Coordinator: c}
	var got []string
	for _, k.Machine.Core = range []string{"Cortex-A72", "Neoverse-N1"} {
		cp := testutil.Must(p.admit(k, idle))
		got = append(got, fmt.Sprint(cp.profile.Name, " lacks ", cp.remaining))
	}
	if want := []string{"arm64-t1-a-b lacks 0", "arm64-neoverse-n1-t1-a-b lacks 1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestProgressTakesConfigurations(t *testing.T) {
	c, k := testCoordinator(t, 1), testClass("cpu", "1")
	k.Backends[0].Params = profile.Params{{Name: "mr", Values: []int64{2, 4}}}
	timed := func(names ...string) result {
		s := profile.Sample{}.For(c.Jobs[0].Shape)
		for _, name := range names {
			s.Measurements = append(s.Measurements, profile.Measurement{Backend: name, Version: "1", Status: profile.OK, TimeUS: 1})
		}
		return result{Class: k, Samples: []profile.Sample{s}}
	}
	for _, name := range []string{"a", "a:mr=3", "b:mr=2"} {
		if timed(name).check() == nil {
			t.Errorf("a time for %s is taken", name)
		}
	}
	p, res := &progress{Coordinator: c}, testutil.Must(decode[result](testutil.Must(json.Marshal(timed("a:mr=4", "b")))))
	if deliver(t, p, res); p.classes[0].remaining != 0 || len(stored(t, c.Store, "mine")[0].Measurements) != 2 {
		t.Errorf("%d shapes remain, and the store has %v", p.classes[0].remaining, stored(t, c.Store, "mine"))
	}
}
