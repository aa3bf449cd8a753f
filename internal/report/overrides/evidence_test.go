package overrides

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/text/expr"
	"github.com/convtune/convtune/profile"
)

func TestNoSliceOfATableDoesHarm(t *testing.T) {
	testutil.Slow(t)
	p, samples := timings("fuzz")
	gained := 0
	for _, rows := range [][2]int{{0, 1}, {0, 120}, {999, 1299}, {7199, 7599}, {10999, 11399}, {2000, 2700}, {3000, 4000}, {4000, 6000}, {12000, 14000}} {
		from, to := rows[0], rows[1]
		l := testutil.Must(Learn(p, samples[from:to], usual))
		got := apply(l, slices.Concat(samples[:from], samples[to:]))
		if 100*got.Slower > got.Shapes || got.Worst > 10 || got.Geomean < l.Bounds.MinSpeedup {
			t.Errorf("rows %v promise %v, and give %+v", rows, l.Bounds, got)
		}
		if len(l.Exceptions) > 0 {
			gained++
		} else if !strings.Contains(l.Shortfall, "convtune tune") {
			t.Errorf("rows %v give no exception, and say %q", rows, l.Shortfall)
		}
	}
	if gained == 0 {
		t.Error("no slice gave an exception")
	}
}

// The exception is the same each time, and harms just over the share that it may.
func TestAHarmfulExceptionIsRarelyAdmitted(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	admitted := func(harmed float64) (n int) {
		for range 200 {
			n += len(admitFrom(1000, func(int) profile.Measurement {
				return profile.Measurement{Status: profile.OK, TimeUS: map[bool]float64{true: 120, false: 50}[random.Float64() < harmed]}
			}))
		}
		return n
	}
	if harmful, safe := admitted(0.011), admitted(0.0005); harmful > 4 || safe < 190 {
		t.Errorf("of 200 each, %d harmful and %d safe ones were admitted", harmful, safe)
	}
}

// admitFrom proposes to use "new" on all of n shapes, on which the default takes 100 µs.
func admitFrom(n int, result func(i int) profile.Measurement) []Exception {
	shape := testutil.Must(conv.Shape{C: 8, H: 8, W: 8, M: 8, KH: 1, KW: 1}.Normalize())
	samples := make([]profile.Sample, n)
	for i := range samples {
		samples[i] = profile.Sample{Shape: shape, Default: "old", Measurements: []profile.Measurement{{Backend: "old", Status: profile.OK, TimeUS: 100}}}
		if m := result(i); m.Status != "" {
			m.Backend = "new"
			samples[i].Measurements = append(samples[i].Measurements, m)
		}
	}
	l := List{Tolerance: 1.1}
	l.admit([]Exception{{Default: "old", Use: "new"}}, samples)
	return l.Exceptions
}

func TestWhatCountsAsEvidence(t *testing.T) {
	timed := func(us float64) profile.Measurement { return profile.Measurement{Status: profile.OK, TimeUS: us} }
	for name, tt := range map[string]struct {
		oneIn       int
		some, other profile.Measurement
		want        int
	}{
		"a clear gain":           {2, timed(50), timed(60), 1},
		"a gain within noise":    {2, timed(108), timed(92.5), 0},
		"one refusal":            {2000, profile.Measurement{Status: profile.Unsupported}, timed(50), 0},
		"lower bounds":           {50, profile.Measurement{Status: profile.LowerBound, TimeUS: 50}, timed(50), 0},
		"timed on half":          {2, timed(50), profile.Measurement{}, 1},
		"timed on too few":       {10, timed(50), profile.Measurement{}, 0},
		"never timed":            {1, profile.Measurement{}, profile.Measurement{}, 0},
		"a few slowdowns":        {500, timed(150), timed(50), 1},
		"slowdowns near the cap": {110, timed(150), timed(50), 0},
	} {
		got := admitFrom(2000, func(i int) profile.Measurement {
			return map[bool]profile.Measurement{true: tt.some, false: tt.other}[i%tt.oneIn == 0]
		})
		if len(got) != tt.want {
			t.Errorf("%s: %d admitted", name, len(got))
		}
	}
}

func TestAnExceptionStaysWhereItWasTimed(t *testing.T) {
	p, samples := planted(nil, func(conv.Shape) float64 { return 50 })
	unlike := func(s conv.Shape) bool { return s.Groups > 1 || s.Transposed }
	for i, s := range samples {
		if s.Shape.Groups > 1 {
			samples[i].Default, samples[i].Measurements[0].Backend = "grouped", "grouped"
			samples[i].Measurements = s.Measurements[:1]
		}
	}
	l := testutil.Must(Learn(p, slices.DeleteFunc(slices.Clone(samples), func(s profile.Sample) bool { return s.Shape.Transposed }), usual))
	if len(l.Exceptions) != 1 || len(l.Exceptions[0].Tests) > 0 {
		t.Fatalf("learned %+v", l)
	}
	for i, s := range samples {
		if s.Shape.Transposed = i%2 == 0; unlike(s.Shape) && l.Override(s.Shape, "old") != "old" {
			t.Fatalf("%v and %v let %v through", l.Within, l.Exceptions[0].Within, s.Shape)
		}
	}
}

func TestNetworksAreNotSplit(t *testing.T) {
	_, samples := timings("networks")
	_, fuzzed := timings("fuzz")
	training, heldOut := split(slices.Concat(samples, fuzzed[:1000]))
	for _, s := range heldOut {
		if s.Network != "" && slices.ContainsFunc(training, func(other profile.Sample) bool { return other.Network == s.Network }) {
			t.Fatalf("%s is on both sides", s.Network)
		}
	}
}

func TestSparseConfigurations(t *testing.T) {
	gemm := profile.Backend{
		Name: "gemm", Params: profile.Params{{Name: "mr", Values: []int64{2, 4, 8}}},
		Rule: conv.Rule{conv.Condition(expr.MustParse("cout%mr==0"))},
	}
	var samples []profile.Sample
	for i, s := range testutil.Must(fuzzer.Shapes(1, 3000, fuzzer.Bounds{})) {
		sample := profile.Sample{Shape: s, Default: "gemm:mr=2"}
		// The best is not timed on a third of the shapes, and the worst is always cut short.
		for _, m := range []profile.Measurement{
			{Backend: "gemm:mr=2", Status: profile.OK, TimeUS: 100},
			{Backend: "gemm:mr=8", Status: profile.LowerBound, TimeUS: 10},
			{Backend: "gemm:mr=4", Status: profile.OK, TimeUS: 50},
		}[:min(2+i%3, 3)] {
			if c, _ := gemm.Configuration(m.Backend); c.Rule.Allows(s) {
				sample.Measurements = append(sample.Measurements, m)
			}
		}
		samples = append(samples, sample)
	}
	const doubt = "the machine was busy"
	l := testutil.Must(Learn(profile.Profile{Backends: []profile.Backend{gemm}, Doubts: []string{doubt}}, samples, usual))
	if len(l.Exceptions) != 1 || l.Exceptions[0].Use != "gemm:mr=4" || len(l.Exceptions[0].Tests) > 0 || l.Exceptions[0].HeldOut.Geomean < 1.99 {
		t.Fatalf("learned %+v", l)
	}
	for _, s := range samples {
		if s.Shape.M/s.Shape.Groups%4 != 0 && l.Override(s.Shape, s.Default) != s.Default {
			t.Fatalf("mr=4 can't run %v", s.Shape)
		}
	}
	for _, text := range [][]byte{testutil.Must(l.Code("go")), testutil.Must(json.Marshal(l))} {
		if !strings.Contains(string(text), doubt) || !strings.Contains(string(text), `"gemm:mr=4"`) {
			t.Errorf("the doubt or the configuration is not in\n%s", text)
		}
	}
}
