package resolve

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/testutil"
)

func resolverOf(name string, profiles ...*snapshot.Profile) *Resolver {
	return testutil.Must(Select(&snapshot.Snapshot{Profiles: profiles}, Query{Machine: here, Profile: name}))
}

func TestExportCarriesOnlyTheProfilesOwnModel(t *testing.T) {
	own, bare := tuned("own", here), tuned("bare", here, untrained)
	if e, err := resolverOf("own", own, bare).Export(nil, nil); err != nil || e.Model != own.Model || e.Profile != "own" {
		t.Errorf("a trained profile: got %+v, %v", e, err)
	}
	if e, err := resolverOf("").Export(nil, nil); err != nil || e.Profile != Embedded || len(e.Warnings) != 1 {
		t.Errorf("an empty store: got %+v, %v; want the embedded model and a warning", e, err)
	}
	if _, err := resolverOf("bare", own, bare).Export(nil, nil); !errors.Is(err, ErrNoModel) {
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
			e, err := resolverOf("p", tuned("p", here, tt.edit)).Export([]conv.Shape{shape, shape}, func(backend string) bool {
				return strings.Contains(tt.callable, backend)
			})
			want, warning := map[conv.Shape]string{shape: tt.want}, ""
			if tt.want == "" {
				want, warning = nil, "1 of the shapes"
			}
			if got := strings.Join(e.Warnings, "\n"); err != nil || !maps.Equal(e.Answers, want) || !strings.HasPrefix(got, warning) || (got == "") != (warning == "") {
				t.Errorf("got %v, %q, %v; want %v and %q", e.Answers, got, err, want, warning)
			}
		})
	}
}
