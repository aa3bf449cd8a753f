package model_test

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

func test(feature string, threshold float64) model.Test {
	return model.Test{Feature: testutil.Must(features.Parse(feature)), Threshold: threshold}
}

// spec is the content of testdata/format1.json.
func spec() model.Spec {
	flat := func(us float64) model.Cost {
		return model.Cost{Tariffs: []model.Tariff{{Rates: []float64{us, 0}}}, Error: 0.05}
	}
	return model.Spec{
		Info: model.Info{
			Machine: profile.Machine{CPU: "Example CPU"}, Settings: profile.Settings{Threads: 1, DType: profile.Float32},
			Backends: []profile.Backend{
				{Name: "direct", Rule: testutil.Must(conv.ParseRule("transposed==0"))},
				{Name: "fft", Rule: testutil.Must(conv.ParseRule("groups==1")), Inferred: true},
				{Name: "winograd", Rule: testutil.Must(conv.ParseRule("kh==3", "transposed==0"))},
			},
			Shapes: 100, HeldOut: &model.HeldOut{Shapes: 15, Regret: 1.02, Single: "direct", SingleRegret: 1.3},
		},
		Nodes: []model.Node{
			{If: test("cin*taps/cout", 4.5), Then: 1, Else: 2},
			{Ranking: []string{"fft", "direct", "winograd"}, Regret: 1.2},
			{Ranking: []string{"winograd", "direct", "fft"}, Regret: 1.01},
		},
		Measured: []model.Range{{Feature: testutil.Must(features.Parse("n")), Min: 1, Max: 4}},
		Work:     []features.Feature{{}, testutil.Must(features.Parse("c"))},
		Costs: []model.Cost{flat(100), flat(400), {
			Tariffs:     []model.Tariff{{When: []model.Test{test("c", 8)}, Rates: []float64{900, 0}}, {Rates: []float64{4, 1}}},
			Corrections: []model.Correction{{Tests: []model.Test{test("n", 1)}, Percent: []int{0, 69}}},
		}},
	}
}

func TestPredict(t *testing.T) {
	m := testutil.Must(model.New(spec()))
	type ranking = []model.Choice
	is := func(backend string, us float64) model.Choice { return model.Choice{Backend: backend, TimeUS: us} }
	tests := []struct {
		name, shape string
		want        ranking
		doubt       string
	}{
		{"clear winner", "c=16,h=8,w=8,m=16,k=3", ranking{is("winograd", 20), is("direct", 100), is("fft", 400)}, ""},
		{"outside the measured range", "n=5,c=16,h=8,w=8,m=16,k=3", ranking{is("winograd", 39.9), is("direct", 100), is("fft", 400)}, "n lies outside"},
		{"a declared rule excludes", "c=16,h=8,w=8,m=16,k=5", ranking{is("direct", 100), is("fft", 400)}, ""},
		{"an inferred rule demotes", "c=16,h=8,w=8,m=16,k=1,g=2", ranking{is("direct", 100), is("fft", 400)}, ""},
		{"tree and costs disagree", "c=8,h=8,w=8,m=16,k=3", ranking{is("fft", 200), is("direct", 200), is("winograd", 900)}, "winner varies"},
		{"only a guess is left", "c=8,h=8,w=8,m=8,k=3,g=2,transposed=1", ranking{is("fft", 400)}, "no backend"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			s := testutil.Must(conv.Parse(tt.shape))
			p := m.Predict(s)
			if !slices.Equal(p.Ranking, tt.want) || m.Select(s) != tt.want[0].Backend {
				t.Errorf("ranked %v and selected %s, want %v", p.Ranking, m.Select(s), tt.want)
			}
			if p.Confident != (tt.doubt == "") || !strings.Contains(p.Doubt, tt.doubt) {
				t.Errorf("confident = %v with doubt %q, want doubt %q", p.Confident, p.Doubt, tt.doubt)
			}
			if n := testing.AllocsPerRun(10, func() { m.Select(s) }); n > 0 {
				t.Errorf("Select allocates %v times", n)
			}
		})
	}
}

func TestExplain(t *testing.T) {
	got := testutil.Must(model.New(spec())).Explain(testutil.Must(conv.Parse("c=16,h=8,w=8,m=16,k=3")))
	if want := []model.Step{{Feature: "cin*taps/cout", Value: 9, Op: ">", Threshold: 4.5}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestNewRefuses(t *testing.T) {
	for want, spoil := range map[string]func(*model.Spec){
		"cycle":               func(s *model.Spec) { s.Nodes[0].Else = 0 },
		"leads to node 1":     func(s *model.Spec) { s.Nodes[0].Else = 1 },
		"leads to node 9":     func(s *model.Spec) { s.Nodes[0].Then = 9 },
		"no parent":           func(s *model.Spec) { s.Nodes = append(s.Nodes, s.Nodes[1]) },
		"no tree":             func(s *model.Spec) { s.Nodes = nil },
		"ranking or a test":   func(s *model.Spec) { s.Nodes[1].Ranking = nil },
		"unknown or repeated": func(s *model.Spec) { s.Nodes[1].Ranking[0] = "other" },
		"ranks 1 backends":    func(s *model.Spec) { s.Nodes[1].Ranking = []string{"fft"} },
		"empty or repeated":   func(s *model.Spec) { s.Backends[1].Name = "direct" },
		"\"mr\" is unknown": func(s *model.Spec) {
			s.Backends[0].Learned = make(conv.Rule, 1)
			_ = s.Backends[0].Learned[0].UnmarshalText([]byte("mr==1"))
		},
		"NUMBER":           func(s *model.Spec) { s.Nodes[0].If.Threshold = math.NaN() },
		"costs for 1 of 3": func(s *model.Spec) { s.Costs = s.Costs[:1] },
		"malformed":        func(s *model.Spec) { s.Costs[2].Corrections[0].Percent = nil },
	} {
		s := spec()
		spoil(&s)
		if _, err := model.New(s); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want one with %q", err, want)
		}
	}
}

func TestZeroFieldsMeanOne(t *testing.T) {
	m := testutil.Must(model.New(spec()))
	for _, literal := range []conv.Shape{{C: 16, H: 8, W: 8, M: 16, KH: 3, KW: 3}, {C: 8, H: 8, W: 8, M: 16, KH: 3, KW: 3}} {
		s := testutil.Must(literal.Normalize())
		if m.Select(literal) != m.Select(s) || !reflect.DeepEqual(m.Predict(literal), m.Predict(s)) || !slices.Equal(m.Explain(literal), m.Explain(s)) {
			t.Errorf("%#v gives %+v, want %+v", literal, m.Predict(literal), m.Predict(s))
		}
	}
}

func TestDeclaredRulesExcludeAndLearnedOnesDemote(t *testing.T) {
	shapes := testutil.Must(fuzzer.Shapes(1, 100, fuzzer.Bounds{}))
	for _, op := range []string{"==", "!=", "<", "<=", ">", ">="} {
		for _, form := range []string{"kh%s3", "3%skw", "kh%skw", "pb%s-1", "cin%s16", "m%%8%s0 || sh==2", "c%s-9223372036854775807"} {
			rule := testutil.Must(conv.ParseRule(fmt.Sprintf(form, op)))
			m := testutil.Must(model.New(model.Spec{
				Info:  model.Info{Backends: []profile.Backend{{Name: "a", Learned: rule}, {Name: "b", Rule: rule}, {Name: "c"}}},
				Nodes: []model.Node{{Ranking: []string{"a", "b", "c"}}},
			}))
			for _, s := range shapes {
				got, want := "", map[bool]string{true: "abc", false: "ca"}[rule.Allows(s)]
				for _, c := range m.Predict(s).Ranking {
					got += c.Backend
				}
				if got != want || m.Select(s) != want[:1] {
					t.Fatalf("%v on %v: ranked %s and selected %s, want %s", rule, s, got, m.Select(s), want)
				}
			}
			if n := testing.AllocsPerRun(10, func() { m.Select(shapes[0]) }); n > 0 {
				t.Errorf("%v: Select allocates %v times", rule, n)
			}
		}
	}
}
