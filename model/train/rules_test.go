package train

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// refusing gives a, which wins all but the smallest layers, a status wherever a rule fails.
func refusing(seed uint64, n int, rule string, status profile.Status) []profile.Sample {
	allows := testutil.Must(conv.ParseRule(rule)).Allows
	samples := formulaSamples(seed, n, func(s conv.Shape) []float64 { return []float64{20 + s.MACs()/2e4, 5 + s.MACs()/1e4} })
	for _, s := range samples {
		if !allows(s.Shape) {
			s.Measurements[0] = profile.Measurement{Backend: "a", Status: status}
		}
	}
	return samples
}

func TestChoicesCanRunAndStillWin(t *testing.T) {
	testutil.Slow(t)
	for rule, status := range map[string]profile.Status{
		"m%8==0 || kh==1": profile.Unsupported, "c%4==0 && sh==1 || kh==1": profile.Wrong, "c*h*w<=100000": profile.OutOfMemory,
	} {
		samples := refusing(1, 1000, rule, status)
		for i := 0; i < len(samples); i += 33 { // time-outs
			samples[i].Measurements[0] = profile.Measurement{Backend: "a", Status: profile.Unsupported}
		}
		m := fitOnly(t, named("a", "b"), samples, Options{})
		if r := Score(m, refusing(2, 2000, rule, status)); r.CannotRun > 20 || r.Confusion["a"]["b"] > 100 {
			t.Errorf("%s is learned as %v: of 2,000 choices %d cannot run, and %d miss it", rule, m.Info().Backends[0].Learned, r.CannotRun, r.Confusion["a"]["b"])
		}
	}
}

func TestRulesAreLearnedWithoutTheTestRows(t *testing.T) {
	samples := formulaSamples(1, 120, func(conv.Shape) []float64 { return []float64{1, 2} })
	for i := range 20 {
		samples[i].HeldOut, samples[i].Shape = true, conv.Shape{N: 999, C: i + 1, H: 8, W: 8, M: 8, KH: 1, KW: 1}
		samples[i].Measurements[0] = profile.Measurement{Backend: "a", Status: profile.Unsupported}
	}
	m := testutil.Must(Fit(named("a", "b"), samples, Options{}))
	if h := m.Info().HeldOut; h.CannotRun != 20 || h.Accuracy != 0 || m.Select(samples[0].Shape) != "b" {
		t.Errorf("held out: %+v; the final rule is %v", h, m.Info().Backends[0].Learned)
	}
}

func TestAGivenInferredRuleIsHonoured(t *testing.T) {
	p := named("a", "b")
	p.Backends[0].Rule, p.Backends[0].Inferred = testutil.Must(conv.ParseRule("kh==1")), true
	m := fitOnly(t, p, formulaSamples(1, 60, func(conv.Shape) []float64 { return []float64{1, 2} }), Options{})
	if got := m.Predict(small).Ranking; len(got) != 2 || got[0].Backend != "b" {
		t.Errorf("ranked %v, want a as a last resort", got)
	}
}

func TestALearnedRuleLimitsBothAxes(t *testing.T) {
	p, samples := timings("fuzz")
	backends := withLearnedRules(nil, p.Backends, testutil.Must(newRows(model.Info{Backends: p.Backends}, samples[:1000])))
	nnpack, _ := profile.Profile{Backends: backends}.Backend("torch.nnpack")
	for _, shape := range []string{"c=4,h=1,w=64,m=4,kh=1,kw=3,dw=2", "c=4,h=9,w=9,m=4,k=3,d=2,g=2"} {
		if nnpack.Learned.Allows(testutil.Must(conv.Parse(shape))) {
			t.Errorf("the rule %v allows %s", nnpack.Learned, shape)
		}
	}
}

func TestUntimedBackendsHaveNeitherWonNorLost(t *testing.T) {
	samples := formulaSamples(1, 400, crossover)
	for i, s := range samples { // a tenth of the rows have both
		if i%10 > 0 {
			samples[i].Measurements = s.Measurements[i%2:][:1]
		}
	}
	m := fitOnly(t, named("a", "b"), samples, Options{})
	if r := Score(m, formulaSamples(2, 500, crossover)); r.Geomean > 1.005 || len(m.Info().Backends[0].Learned) > 0 {
		t.Errorf("regret %.3f, with %+v", r.Geomean, m.Info().Backends)
	}
}

func TestAChoiceThatCannotRunIsAFailure(t *testing.T) {
	p := named("a", "b")
	spec := model.Spec{Info: model.Info{Backends: p.Backends, Omitted: []string{"c"}}, Nodes: []model.Node{{Ranking: []string{"a", "b"}}}}
	none, only1x1 := math.NaN(), testutil.Must(conv.ParseRule("kh==1"))
	for _, tt := range []struct {
		name   string
		a      profile.Status
		b      float64
		change func(b []profile.Backend)
		want   string // shapes, cannot run, accuracy, within 5%, regret
	}{
		{"refused", profile.Unsupported, 10, nil, "1 1 0 0 2"},
		{"refused, and the next is slow", profile.Unsupported, 70, nil, "1 1 0 0 14"},
		{"crashed", profile.Crashed, 10, nil, "1 1 0 0 10"},
		{"untimed", "", 10, nil, "1 0 1 1 1"},
		{"all untimed", "", none, nil, "0 0 0 0 0"},
		{"no next choice", profile.Unsupported, none, nil, "1 1 0 0 10"},
		{"only one left out can run", "", none, func(b []profile.Backend) { b[0].Rule, b[1].Rule = only1x1, only1x1 }, "1 1 0 0 10"},
		{"passed over", profile.Unsupported, 10, func(b []profile.Backend) { b[0].Learned = only1x1 }, "1 0 1 1 1"},
		{"may merely have lost", profile.Unsupported, 10, func(b []profile.Backend) { b[0].Sparse = true }, "1 0 1 1 1"},
	} {
		if spec.Backends = slices.Clone(p.Backends); tt.change != nil {
			tt.change(spec.Backends)
		}
		s := sample(small, none, tt.b, 10)
		if tt.a != "" {
			s.Measurements = append(s.Measurements, profile.Measurement{Backend: "a", Status: tt.a})
		}
		r := Score(testutil.Must(model.New(spec)), []profile.Sample{s})
		if got := fmt.Sprint(r.Shapes, r.CannotRun, r.Accuracy, r.Within5, r.Worst); got != tt.want {
			t.Errorf("%s: got %s, want %s", tt.name, got, tt.want)
		}
	}
}

func TestTheDefaultRuleIsComparedOnItsOwnShapes(t *testing.T) {
	samples := formulaSamples(1, 200, crossover)
	for i := range samples[:100] {
		samples[i].Default = "a"
	}
	m, e, err := FitAndEvaluate(named("a", "b"), samples, Options{MaxLeaves: 1})
	if err != nil {
		t.Fatal(err)
	}
	rule, same := e.Results[len(e.Results)-1], e.SameShapes
	if same == nil || same.Model.Shapes != rule.Shapes || same.Default.Geomean != rule.Geomean || m.Info().HeldOut.DefaultRegret != rule.Geomean {
		t.Errorf("the default rule has %v on %d shapes, but the comparison is %+v", rule.Geomean, rule.Shapes, same)
	}
	if !slices.ContainsFunc(e.DefaultLosses, func(o Outcome) bool { return !isHeldOut(profile.Sample{Shape: o.Shape}) }) {
		t.Error("the default rule's losses are only those of held-out shapes")
	}
}
