package store

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/profile"
)

// withBackends takes names and versions of one letter each, such as "a1 b2".
func withBackends(backends string) profile.Profile {
	p := testProfile("1")
	p.Backends = nil
	for b := range strings.FieldsSeq(backends) {
		p.Backends = append(p.Backends, profile.Backend{Name: b[:1], Version: b[1:]})
	}
	return p
}

func backendsOf(p *snapshot.Profile) string {
	if p == nil {
		return ""
	}
	var backends []string
	for _, b := range p.Backends {
		backends = append(backends, b.Name+b.Version)
	}
	return strings.Join(backends, " ")
}

func TestAProfileOutlivesAChangeOfBackends(t *testing.T) {
	s := newStore(t)
	update(t, s, func(tx *Tx) error {
		return errors.Join(adding(withBackends("a1 b1"), testSample(0, 5, 7))(tx), tx.SetModel("p", testModel(), nil), tx.Pin("p", testShape(0), "b"))
	})
	for _, step := range []struct {
		backends, dropped, previous string
		current, stale              int
	}{
		{"a1 b1 c1", "[]", "", 2, 0},
		{"a1 c1", "[b]", "", 1, 0},
		{"a1", "[b c]", "", 1, 0},
		{"a1 b1", "[c]", "", 2, 0},
		{"a1 b2", "[c]", "a1 b1", 1, 1},
		{"a1 b2 d1", "[c]", "a1 b1", 1, 1},
		{"a1", "[b c d]", "a1 b1", 1, 0},
	} {
		update(t, s, adding(withBackends(step.backends)))
		if err := s.compact(); err != nil {
			t.Fatal(err)
		}
		p := find(New(s.path), "p")
		sample, _ := p.Measured.Get(testShape(0))
		if backendsOf(p) != step.backends || fmt.Sprint(p.Dropped) != step.dropped || backendsOf(p.Previous) != step.previous {
			t.Errorf("%s: the backends are %q, less %v, and were %q", step.backends, backendsOf(p), p.Dropped, backendsOf(p.Previous))
		}
		if len(sample.Measurements) != step.current || len(sample.Stale) != step.stale || p.Pins[testShape(0)] != "b" || p.Model == nil {
			t.Errorf("%s: the sample is %+v, the pins are %v and the model is %v", step.backends, sample, p.Pins, p.Model)
		}
	}
}

func TestTimesOfABackendThatWasJustDroppedAreKept(t *testing.T) {
	s, sample := newStore(t), testSample(0, 5, 7)
	sample.Measurements[1].Version = "1"
	update(t, s, adding(withBackends("a1 b1")))
	update(t, s, adding(withBackends("a1"), sample))
	update(t, s, adding(withBackends("a1 b1")))
	if got, _ := find(s, "p").Measured.Get(sample.Shape); len(got.Measurements) != 2 {
		t.Errorf("the sample is %+v", got)
	}
}

func TestAMismatchNamesWhatDiffers(t *testing.T) {
	s := newStore(t)
	update(t, s, adding(testProfile("1")))
	for want, edit := range map[string]func(*profile.Profile){
		"is for threads=1, but these times are for threads=2;":                    func(p *profile.Profile) { p.Settings.Threads = 2 },
		"is for layout=nchw, but these times are for layout=nhwc;":                func(p *profile.Profile) { p.Settings.Layout = conv.NHWC },
		"is for dtype=float32, but these times are for dtype=int8;":               func(p *profile.Profile) { p.Settings.DType = "int8" },
		"is for include-setup=false, but these times are for include-setup=true;": func(p *profile.Profile) { p.Settings.IncludeSetup = true },
		"but these times are for Other (":                                         func(p *profile.Profile) { p.Machine.CPU = "Other" },
	} {
		p := testProfile("1")
		edit(&p)
		if err := s.Update(adding(p)); !errors.Is(err, snapshot.ErrMismatch) || !strings.Contains(err.Error(), want) {
			t.Errorf("error is %v, want %q", err, want)
		}
	}
}

func TestAContinuedProfileLearnsItsKindOfCore(t *testing.T) {
	s := newStore(t)
	onCore := func(core string) func(*Tx) error {
		p := testProfile("1")
		p.Machine.Core = core
		return adding(p)
	}
	for _, core := range []string{"", "P-core", ""} {
		update(t, s, onCore(core))
	}
	if err := s.Update(onCore("E-core")); !errors.Is(err, snapshot.ErrMismatch) || find(s, "p").Machine.Core != "P-core" {
		t.Errorf("the core is %q, and another gives %v", find(s, "p").Machine.Core, err)
	}
}

func TestMergingUnitesBackendsButUndoesNoDrop(t *testing.T) {
	x, y := newStore(t), newStore(t)
	update(t, x, adding(withBackends("a1 b1"), testSample(0, 5, 7)))
	update(t, y, adding(withBackends("a1 c1")))
	for _, sources := range [][]*Store{{x, y}, {y, x}} {
		s := newStore(t)
		update(t, s, merging("", sources...))
		if p := find(s, "p"); backendsOf(p) != "a1 b1 c1" || len(p.Samples()[0].Measurements) != 2 || len(testutil.Must(s.Snapshot()).Profiles) != 1 {
			t.Errorf("merging gives %s", reread(s))
		}
		update(t, s, adding(withBackends("a1 c1")))
		update(t, s, merging("", x))
		if got := backendsOf(find(s, "p")); got != "a1 c1" {
			t.Errorf("merging an older store gives backends %s", got)
		}
	}
}

func TestARenamedProfileIsFoundAgainWithMoreBackends(t *testing.T) {
	s, source, other := newStore(t), newStore(t), testProfile("1")
	other.Settings.Threads = 2
	update(t, s, adding(other))
	for _, backends := range []string{"a1", "a1 b1"} {
		update(t, source, adding(withBackends(backends)))
		update(t, s, merging("", source))
	}
	if profiles := testutil.Must(s.Snapshot()).Profiles; len(profiles) != 2 || backendsOf(profiles[1]) != "a1 b1" {
		t.Errorf("the store holds %s", reread(s))
	}
}
