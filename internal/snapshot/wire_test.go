package snapshot_test

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/resolve"
	"github.com/convtune/convtune/internal/snapshot"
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
	if err := snapshot.Write(&wire, original); err != nil {
		t.Fatal(err)
	}
	copied, err := snapshot.Read(&wire)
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
