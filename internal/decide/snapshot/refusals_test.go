package snapshot

import (
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/profile"
)

func TestOnlyAnUnmarkedSnapshotImpliesRefusals(t *testing.T) {
	shape, b := testutil.Must(conv.Parse("c=8,h=9,w=9,m=8,k=3")), profile.Backend{Name: "b", Inferred: true}
	p := &Profile{
		Profile:  profile.Profile{Name: "p", Backends: []profile.Backend{{Name: "a", Inferred: true}, b}},
		Measured: SampleMap{shape: {Shape: shape, Measurements: []profile.Measurement{{Backend: "a", Status: profile.OK, TimeUS: 1}}}},
	}
	var sent strings.Builder
	if err := Write(&sent, Copy{Snapshot: Snapshot{Profiles: []*Profile{p}}}, nil); err != nil {
		t.Fatal(err)
	}
	for runs, text := range map[bool]string{true: sent.String(), false: strings.Replace(sent.String(), `"lists_refusals":true,`, "", 1)} {
		sample, _ := testutil.Must(Read(strings.NewReader(text), Copy{})).Profiles[0].Measured.Get(shape)
		if err := CanPin(b, shape, sample); Runs(b, shape, sample) != runs || err != nil {
			t.Errorf("got %+v and %v for a pin, but that b runs is %t", sample, err, runs)
		}
	}
}
