package resolve

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/profile"
)

func resolverOf(name string, profiles ...*snapshot.Profile) *Resolver {
	return testutil.Must(Select(&snapshot.Snapshot{Profiles: profiles}, Query{Machine: here, Profile: name}))
}

func TestExportCarriesOnlyTheProfilesOwnModel(t *testing.T) {
	own, bare := tuned("own", here), tuned("bare", here, untrained)
	if e, err := resolverOf("own", own, bare).Export(); err != nil || e.Model != own.Model || e.Profile != "own" {
		t.Errorf("a trained profile: got %+v, %v", e, err)
	}
	if e, err := resolverOf("").Export(); err != nil || e.Profile != Embedded || len(e.Warnings) != 1 {
		t.Errorf("an empty store: got %+v, %v; want the embedded model and a warning", e, err)
	}
	if _, err := resolverOf("bare", own, bare).Export(); !errors.Is(err, ErrNoModel) {
		t.Errorf("a profile with no model: got %v, want ErrNoModel", err)
	}
}

func TestExportAnswers(t *testing.T) {
	for _, tt := range []struct {
		name     string
		edit     func(*snapshot.Profile)
		callable string
		want     string
	}{
		{"measured", measured(shape, 3, 1, 2), "abc", "b"},
		{"the winner cannot be called", measured(shape, 3, 1, 2), "ac", "c"},
		{"pinned", pinned("c"), "abc", "c"},
		{"neither", newer, "abc", ""},
		{"every backend failed", allFail, "abc", ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := resolverOf("p", tuned("p", here, tt.edit))
			e, err := r.Export()
			r.ForCode(&e, []profile.Shape{shape, shape}, func(backend string) bool { return strings.Contains(tt.callable, backend) })
			want, warning := map[profile.Shape]string{shape: tt.want}, ""
			if tt.want == "" {
				want, warning = nil, "1 of the shapes"
			}
			if got := strings.Join(e.Warnings, "\n"); err != nil || !maps.Equal(e.Answers, want) || !strings.HasPrefix(got, warning) || (got == "") != (warning == "") {
				t.Errorf("got %v, %q, %v; want %v and %q", e.Answers, got, err, want, warning)
			}
		})
	}
}

func TestExportedAnswersAndTheModelsBackends(t *testing.T) {
	withoutB := func(p *snapshot.Profile) {
		p.Model = testutil.Must(restrict(p.Model, func(name string) bool { return name != "b" }))
	}
	limited := func(p *snapshot.Profile) { p.MaxBackends = 2 }
	type edits = []func(*snapshot.Profile)
	for _, tt := range []struct {
		name          string
		edits         edits
		shapes        []profile.Shape
		want, warning string
	}{
		{"a pin needs no shape named", edits{pinned("c")}, nil, "c", ""},
		{"a pin goes beyond the limit", edits{withoutB, limited, pinned("b")}, nil, "b", ""},
		{"a measurement goes beyond the model", edits{withoutB, measured(shape, 3, 1, 2)}, []profile.Shape{shape}, "b", ""},
		{"but not beyond the limit", edits{withoutB, limited, measured(shape, 3, 1, 2)}, []profile.Shape{shape}, "c", ""},
		{"a pin to a dropped backend", edits{pinned("b"), dropped("b")}, nil, "", "ignoring the pin"},
		{"a pin to one that crashed", edits{pinned("a"), allFail}, nil, "", "ignoring the pin"},
		{"a pin that cannot be called", edits{added("d"), pinned("d")}, nil, "", "cannot call d"},
	} {
		r := resolverOf("p", tuned("p", here, tt.edits...))
		e := testutil.Must(r.Export())
		r.ForCode(&e, tt.shapes, func(backend string) bool { return backend != "d" })
		if e.Answers[shape] != tt.want || !e.Model.Info().Knows("b") {
			t.Errorf("%s: the answers are %v, want %q; the model omits %q", tt.name, e.Answers, tt.want, e.Model.Info().Omitted)
		}
		checkWarnings(t, Decision{Warnings: e.Warnings}, tt.warning)
	}
}
