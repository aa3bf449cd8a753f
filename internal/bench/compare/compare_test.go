package compare

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

func shape(i int) conv.Shape {
	s, _ := conv.Shape{C: i + 1, H: 8, W: 8, M: 8, KH: 1, KW: 1}.Normalize()
	return s
}

func took(backend string, us float64) profile.Measurement {
	return profile.Measurement{Backend: backend, Status: profile.OK, TimeUS: us}
}

// run has one shape for each row, and backends a and b.
func run(rows ...[]profile.Measurement) Run {
	r := Run{Backends: []profile.Backend{{Name: "a"}, {Name: "b"}}}
	for i, row := range rows {
		r.Samples = append(r.Samples, profile.Sample{Shape: shape(i), Measurements: row})
	}
	return r
}

func one(ms ...profile.Measurement) Run { return run(ms) }

// noisyRun times the same 400 layers, from 10 µs to 30 ms, with no recorded
// spread. Layer 0 takes 7 ms on a. Short layers scatter twice as much.
func noisyRun(seed uint64, sigma, factor float64) Run {
	layers, rng := rand.New(rand.NewPCG(1, 1)), rand.New(rand.NewPCG(seed, 2))
	rows := [][]profile.Measurement{{took("a", 7000*factor), took("b", 9000)}}
	for range 399 {
		us, scatter := 10*math.Exp(8*layers.Float64()), sigma
		if us < 100 {
			scatter *= 2
		}
		rows = append(rows, []profile.Measurement{
			took("a", factor*us*math.Exp(scatter*rng.NormFloat64())), took("b", 1.02*us*math.Exp(scatter*rng.NormFloat64())),
		})
	}
	return run(rows...)
}

func compared(t *testing.T, before, after Run, threshold float64) *Result {
	t.Helper()
	r, err := Runs(before, after, threshold)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestOneSlowLayerStandsOutOfNoiseThatPasses(t *testing.T) {
	for _, sigma := range []float64{0, 0.01, 0.03, 0.05} {
		for seed := range uint64(10) {
			before, after := noisyRun(seed, sigma, 1), noisyRun(seed+100, sigma, 1)
			if r := compared(t, before, after, 1.1); r.Regressions > 0 || len(r.Winners) > 0 {
				t.Errorf("noise %g, seed %d: the same code has slowdowns %v and winners %v", sigma, seed, r.Slowdowns, r.Winners)
			}
			after.Samples[0].Measurements[0].TimeUS = 10700
			r := compared(t, before, after, 1.2)
			if r.Regressions != 1 || r.Slowdowns[0].Shape != shape(0) || r.Slowdowns[0].Backend != "a" {
				t.Errorf("noise %g, seed %d: %d regressions in %v, want only layer 0", sigma, seed, r.Regressions, r.Slowdowns)
			}
		}
	}
}

func TestASlowdownOfEveryLayerIsNotTakenForNoise(t *testing.T) {
	r := compared(t, noisyRun(1, 0.08, 1), noisyRun(2, 0.08, 1.15), 1.1)
	if a, b := r.Backends[0], r.Backends[1]; !a.Regression || math.Abs(a.Ratio-1.15) > 0.03 || b.Regression {
		t.Errorf("overall changes are %+v, want a alone 15%% slower", r.Backends)
	}
}

func TestVerdicts(t *testing.T) {
	type counts struct{ regressions, slower, faster, failures, fixes, winners, ties, unconfirmed int }
	with := func(m profile.Measurement, status profile.Status, spread float64) profile.Measurement {
		m.Status, m.SpreadUS = status, spread
		return m
	}
	a, b := took("a", 100), took("b", 200)
	unrenewed := one(b)
	unrenewed.Partial = true
	withoutB := one(a)
	withoutB.Backends = withoutB.Backends[:1]
	for name, tt := range map[string]struct {
		before, after Run
		want          counts
	}{
		"equal":                     {one(a, b), one(a, b), counts{ties: 2}},
		"below the threshold":       {one(a), one(took("a", 115)), counts{slower: 1}},
		"past the threshold":        {one(a), one(took("a", 130)), counts{regressions: 1, slower: 1}},
		"within recorded spread":    {one(with(a, profile.OK, 30)), one(took("a", 115)), counts{ties: 1}},
		"too noisy to confirm":      {one(with(a, profile.OK, 30)), one(took("a", 130)), counts{unconfirmed: 1}},
		"below the clock's reach":   {one(took("a", 0.4)), one(took("a", 0.7)), counts{ties: 1}},
		"new winner":                {one(a, b), one(a, took("b", 50)), counts{faster: 1, winners: 1, ties: 1}},
		"winners swap in a tie":     {one(a, took("b", 101)), one(took("a", 101), took("b", 100)), counts{ties: 2}},
		"newly wrong":               {one(a, b), one(a, with(took("b", 0), profile.Wrong, 0)), counts{regressions: 1, failures: 1, ties: 1}},
		"the winner's cell empty":   {one(a, b), one(b), counts{regressions: 1, failures: 1, winners: 1, ties: 1}},
		"a backend is gone":         {one(a, b), withoutB, counts{regressions: 1, failures: 1, ties: 1}},
		"an unused one is gone":     {one(a), withoutB, counts{ties: 1}},
		"works again":               {one(a), one(a, b), counts{fixes: 1, ties: 1}},
		"not yet renewed":           {one(a, b), unrenewed, counts{ties: 1}},
		"not tried":                 {one(a), one(with(took("a", 0), profile.TooLarge, 0)), counts{}},
		"stopped early, yet slower": {one(b), one(with(took("b", 900), profile.LowerBound, 0)), counts{regressions: 1, slower: 1}},
		"was stopped early":         {one(with(b, profile.LowerBound, 0)), one(took("b", 900)), counts{}},
	} {
		r := compared(t, tt.before, tt.after, 1.2)
		got := counts{r.Regressions, len(r.Slowdowns), len(r.Speedups), len(r.Failures), len(r.Fixes), len(r.Winners), r.Ties, len(r.Unconfirmed)}
		if got != tt.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tt.want)
		}
	}
}

func TestRepeatedShapesCountOnceInAnyOrder(t *testing.T) {
	repeat := func(times ...float64) Run {
		r := run()
		for _, us := range times {
			r.Samples = append(r.Samples, one(took("a", us)).Samples...)
		}
		return r
	}
	if r := compared(t, repeat(100, 300, 110), repeat(300, 110, 100), 1.2); r.Shapes != 1 || r.Ties != 1 {
		t.Errorf("got %+v, want one tie", r)
	}
}

func TestWhatCannotBeComparedIsSaid(t *testing.T) {
	row := []profile.Measurement{took("a", 1), took("b", 1)}
	before, after := run(row[:1], row[:1]), run(row)
	before.Backends, before.Instances, after.Instances = before.Backends[:1], 1, 2
	r := compared(t, before, after, 1.2)
	for _, want := range []string{"b is only in the new", "1 only in the old", "instances differ: 1, then 2"} {
		if text := strings.Join(r.Warnings, "\n"); r.Regressions > 0 || !strings.Contains(text, want) {
			t.Errorf("%d regressions, and warnings %q; want none, and %q", r.Regressions, text, want)
		}
	}
	if _, err := Runs(before, run(), 1.2); err == nil {
		t.Error("runs without a common shape passed")
	}
}
