package measure

import (
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/profile"
)

func TestMissing(t *testing.T) {
	backends := []profile.Backend{
		{Name: "a", Version: "2"}, {Name: "b", Version: "2"},
		{Name: "pointwise", Rule: testutil.Must(conv.ParseRule("kh==1"))},
	}
	result := func(backend, version string, status profile.Status, us float64) profile.Measurement {
		return profile.Measurement{Backend: backend, Version: version, Status: status, TimeUS: us}
	}
	a, bound := result("a", "2", profile.OK, 5), result("b", "2", profile.LowerBound, 20)
	tests := []struct {
		name string
		has  []profile.Measurement
		want string
	}{
		{"a new shape", nil, "a b"},
		{"a new backend", []profile.Measurement{a}, "b"},
		{"an upgraded backend", []profile.Measurement{a, result("b", "1", profile.OK, 9)}, "b"},
		{"a failure counts", []profile.Measurement{a, result("b", "2", profile.Crashed, 0)}, ""},
		{"a bound that loses", []profile.Measurement{a, bound}, ""},
		{"a bound that the winner has fallen behind", []profile.Measurement{result("a", "2", profile.OK, 30), bound}, "b"},
		{"a bound that lost to a dropped backend", []profile.Measurement{result("gone", "2", profile.OK, 5), result("a", "2", profile.Wrong, 0), bound}, "b"},
		{"a bound waits for the winner's renewal", []profile.Measurement{result("a", "1", profile.OK, 5), bound}, "a"},
	}
	for _, tt := range tests {
		if got := Missing(profile.Sample{Shape: plainShape, Measurements: tt.has}, backends); !slices.Equal(got, strings.Fields(tt.want)) {
			t.Errorf("%s: missing %q, want %q", tt.name, got, tt.want)
		}
	}
}

func TestJobTimesOnlyItsBackends(t *testing.T) {
	pool := openFakes(t, Plan{}, "a:1000:default", "b:2000", "slow:9000")
	sample := testutil.Must(pool.Do(t.Context(), Job{Shape: plainShape, Layer: true, Backends: []string{"b", "slow"}}))
	if expect(t, sample, "a", ""); sample.Default != "a" {
		t.Errorf("the default rule picks %q, want a", sample.Default)
	}
	if m := expect(t, sample, "slow", profile.OK); m.Runs != layerRuns {
		t.Errorf("slow has %d timings, want %d", m.Runs, layerRuns)
	}
}

func TestABoundIsTimedInFullOnceNothingBeatsIt(t *testing.T) {
	pool := openFakes(t, Plan{}, "a:1000:dies-later", "b:9000")
	expect(t, testutil.Must(pool.Do(t.Context(), Job{Shape: faultyShape})), "b", profile.OK)

	for boundUS, want := range map[float64]profile.Status{0.5: profile.OK, 5: ""} {
		known := profile.Sample{Measurements: []profile.Measurement{{Backend: "b", Status: profile.LowerBound, TimeUS: boundUS}}}
		sample := testutil.Must(pool.Complete(t.Context(), Job{Shape: plainShape, Backends: []string{"a"}}, known))
		expect(t, sample, "a", profile.OK)
		expect(t, sample, "b", want)
	}
}
