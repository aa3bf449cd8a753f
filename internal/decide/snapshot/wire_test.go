package snapshot_test

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

func TestACopyWarnsOfStaleTimesAsTheOriginalDoes(t *testing.T) {
	shape, _ := conv.Parse("c=8,h=8,w=8,m=8,k=3")
	original := snapshot.Copy{Snapshot: snapshot.Snapshot{Profiles: []*snapshot.Profile{{
		Profile: profile.Profile{Name: "p", Backends: []profile.Backend{{Name: "a"}, {Name: "b", Version: "2"}}},
		Measured: snapshot.SampleMap{shape: {
			Measurements: []profile.Measurement{{Backend: "a", Status: profile.OK, TimeUS: 1}},
			Stale:        []profile.Measurement{{Backend: "b", Version: "1", Status: profile.OK, TimeUS: 2}},
		}},
	}}}}
	var wire bytes.Buffer
	if err := snapshot.Write(&wire, original, nil); err != nil {
		t.Fatal(err)
	}
	copied, err := snapshot.Read(&wire, snapshot.Copy{})
	if err != nil {
		t.Fatal(err)
	}
	decide := func(c snapshot.Copy) resolve.Decision {
		d, err := (&resolve.Resolver{Profile: c.Profiles[0]}).Decide(shape, resolve.Options{})
		if err != nil {
			t.Fatal(err)
		}
		return d
	}
	if got, want := decide(copied), decide(original); !reflect.DeepEqual(got, want) || len(got.Warnings) != 1 {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

// wire is a snapshot of two profiles, each with a model, a pin and a sample.
func wire(t testing.TB, edit func(first *snapshot.Profile)) string {
	shape := testutil.Must(conv.Parse("c=8,h=8,w=8,m=8,k=3"))
	var c snapshot.Copy
	for _, name := range []string{"p", "q"} {
		p := profile.Profile{Name: name, Settings: profile.Settings{Threads: 1, DType: profile.Float32}, Backends: []profile.Backend{{Name: "a"}}}
		c.Profiles = append(c.Profiles, &snapshot.Profile{
			Profile: p, Dropped: []string{"b"}, Pins: map[profile.Shape]string{shape: "b"},
			Model:    testutil.Must(model.New(model.Spec{Info: model.Info{Settings: p.Settings, Backends: p.Backends}, Nodes: []model.Node{{Ranking: []string{"a"}}}})),
			Measured: snapshot.SampleMap{shape: {Measurements: []profile.Measurement{{Backend: "a", Status: profile.OK, TimeUS: 1}}}},
		})
	}
	if edit != nil {
		edit(c.Profiles[0])
	}
	var text strings.Builder
	if err := snapshot.Write(&text, c, nil); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestAnUnreadableModelCostsOnlyItself(t *testing.T) {
	for want, text := range map[string]string{
		"on the server": wire(t, func(p *snapshot.Profile) { p.Model, p.ModelErr = nil, errors.New("on the server") }),
		"format 99":     strings.Replace(wire(t, nil), `"convtune_model":1`, `"convtune_model":99`, 1),
	} {
		c := testutil.Must(snapshot.Read(strings.NewReader(text), snapshot.Copy{}))
		p, q := c.Profiles[0], c.Profiles[1]
		if p.Model != nil || !strings.Contains(fmt.Sprint(p.ModelErr), want) || p.Measured.Len() != 1 || !slices.Equal(p.Dropped, []string{"b"}) || q.Model == nil {
			t.Errorf("%s: read %+v and %+v", want, p, q)
		}
	}
}

func TestAClientSetsAsideAProfileWithAnUnknownSetting(t *testing.T) {
	text := strings.Replace(wire(t, nil), `"settings":{`, `"settings":{"sparsity":"half",`, 1)
	c := testutil.Must(snapshot.Read(strings.NewReader(text), snapshot.Copy{}))
	if _, err := c.Find("p"); !strings.Contains(fmt.Sprint(err), "sparsity=half") || len(c.Profiles) != 1 || c.Profiles[0].Measured.Len() != 1 {
		t.Errorf("finding it gives %v, and %s", err, c.Inventory())
	}
}

// FuzzRead checks that whatever is accepted can be decided from, and sent on.
func FuzzRead(f *testing.F) {
	f.Add(wire(f, nil))
	f.Add(strings.Replace(wire(f, nil), "\n{\"shape\"", "\n{\"no_shape\"", 1))
	shape := testutil.Must(conv.Parse("c=8,h=8,w=8,m=8,k=1"))
	f.Fuzz(func(t *testing.T, text string) {
		c, err := snapshot.Read(strings.NewReader(text), snapshot.Copy{})
		if err != nil {
			return
		}
		for _, p := range c.Profiles {
			r, err := resolve.Select(&c.Snapshot, resolve.Query{Profile: p.Name})
			if err != nil {
				continue
			}
			for _, shape := range slices.AppendSeq([]profile.Shape{shape}, p.Measured.Shapes()) {
				if _, err := r.Decide(shape, resolve.Options{Explain: true}); err != nil && !errors.Is(err, resolve.ErrNoBackend) {
					t.Error(err)
				}
			}
		}
		var again bytes.Buffer
		if err := snapshot.Write(&again, c, nil); err != nil {
			t.Fatal(err)
		}
		if copied, err := snapshot.Read(&again, snapshot.Copy{}); err != nil || len(copied.Profiles) != len(c.Profiles) {
			t.Errorf("%d profiles are sent on as %d (%v)", len(c.Profiles), len(copied.Profiles), err)
		}
	})
}
