package report

import (
	"math"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/profile"
)

// hostile stands for a name from a user's file.
const hostile = `<img src=x>"'&`

// timed makes "wide" twice as fast as "narrow" past 64 channels, and half as
// fast below. The default rule always picks "narrow".
func timed(s conv.Shape, network string, count int) profile.Sample {
	wide := 200.0
	if s.C > 64 {
		wide = 50
	}
	return profile.Sample{Shape: s, Network: network, Count: count, Default: "narrow", Measurements: []profile.Measurement{
		{Backend: "narrow", Status: profile.OK, TimeUS: 100}, {Backend: "wide", Status: profile.OK, TimeUS: wide},
	}}
}

func measuredInput() Input {
	in := Input{Notes: []string{hostile}, Profile: profile.Profile{
		Name: hostile, Machine: profile.Machine{CPU: hostile}, Settings: profile.Settings{Threads: 1, DType: profile.Float32},
		Backends: []profile.Backend{{Name: "narrow", Version: hostile}, {Name: "wide"}},
	}}
	for i, s := range testutil.Must(fuzzer.Shapes(1, 80, fuzzer.Bounds{})) {
		in.Samples = append(in.Samples, timed(s, "", 0))
		if i < 10 {
			in.Samples[i] = timed(s, hostile, 2)
		}
	}
	var err error
	if in.Model, in.Evaluation, err = train.FitAndEvaluate(in.Profile, in.Samples, train.Options{}); err != nil {
		panic(err)
	}
	in.Pins = []snapshot.Pin{{Shape: in.Samples[0].Shape, Backend: "narrow"}}
	return in
}

// balanced returns a model whose tree has the given number of leaves, a power of 2.
func balanced(leaves int) *model.Model {
	spec := model.Spec{Info: model.Info{Backends: []profile.Backend{{Name: "a"}, {Name: "b"}}}}
	for i := range 2*leaves - 1 {
		n := model.Node{Ranking: [][]string{{"a", "b"}, {"b", "a"}}[i%2], Shapes: i + 1}
		if i < leaves-1 {
			n = model.Node{Then: 2*i + 1, Else: 2*i + 2, If: model.Test{Feature: testutil.Must(features.Parse("cin*taps/cout")), Threshold: float64(i)}}
		}
		spec.Nodes = append(spec.Nodes, n)
	}
	return testutil.Must(model.New(spec))
}

func render(t *testing.T, in Input, form *Form) string {
	t.Helper()
	var out strings.Builder
	if err := testutil.Must(Build(in)).Write(&out, Frame{Profiles: []resolve.Summary{{Profile: profile.Profile{Name: hostile}}, {Profile: profile.Profile{Name: "other"}}}, Form: form}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func expect(t *testing.T, page string, present bool, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(page, part) != present {
			t.Errorf("the page has %q: %t, want %t", part, !present, present)
		}
	}
}

func TestPageHasEverySectionAndKeepsNamesAsText(t *testing.T) {
	page := render(t, measuredInput(), &Form{Profile: hostile, Shape: hostile, Error: hostile, Decision: &resolve.Decision{
		Backend: hostile, Ranking: []resolve.Choice{{Name: hostile, TimeUS: 2950}}, Warnings: []string{hostile},
		Explain: &resolve.Explanation{ModelBackend: "wide", Tests: []model.Step{{Feature: "cin", Op: ">", Threshold: 64, Value: 96}}},
	}})
	expect(t, page, true, `id="try"`, `id="wins"`, `id="regret"`, `id="networks"`, `id="tree"`, `id="mistakes"`, `id="machine"`,
		"The default rule", `href="?profile=other"`, "Pins", "≈ 2.95 ms", "cin &gt; 64", "&lt;img src=x&gt;")
	expect(t, page, false, "<img", "<script", "http:", "https:", "url(", "NaN", "ZgotmplZ")
}

func TestPageNeedsOnlyAModel(t *testing.T) {
	for _, m := range []*model.Model{resolve.EmbeddedModel(conv.NCHW), balanced(1)} {
		page := render(t, Input{Model: m}, nil)
		expect(t, page, true, "Picked by the tree", "no curves", `id="node0"`, m.Version())
		expect(t, page, false, "<form", `id="networks"`, `id="mistakes"`, "NaN")
	}
}

func TestAProfileWithoutAModelShowsNone(t *testing.T) {
	in := measuredInput()
	in.Model, in.Evaluation = nil, nil
	page := render(t, in, nil)
	expect(t, page, true, "no model of its own", "80 measured shapes")
	expect(t, page, false, "regret of the model", "Picked by the tree", `id="tree"`)
}

func alwaysWide() *model.Model {
	return testutil.Must(model.New(model.Spec{
		Info:  model.Info{Backends: []profile.Backend{{Name: "narrow"}, {Name: "wide"}}},
		Nodes: []model.Node{{Ranking: []string{"wide", "narrow"}}},
	}))
}

func TestMistakesAndGainsAreThoseOfTheTreeShown(t *testing.T) {
	layers := testutil.Must(fuzzer.Network("resnet18"))
	samples := []profile.Sample{timed(layers[0].Shape, "resnet18", 1), timed(layers[1].Shape, "resnet18", 1)} // of at most 64 channels
	samples[1].Default = ""
	if got := newMistakes(alwaysWide(), samples)[0].Outcomes; len(got) != 2 || got[0].Chosen != "wide" {
		t.Errorf("the tree's mistakes are %+v", got)
	}
	v := newNetworksView(alwaysWide(), samples)
	if g := v.Gains[0]; v.Single != "" || g.Tree() != 0.5 || g.Layers != 1 || g.Total != len(layers) {
		t.Errorf("the gain is %+v, over %q", g, v.Single)
	}
}

func TestPictureOfALargeTreeIsSmallYetCoversEveryLeaf(t *testing.T) {
	m := balanced(256)
	v := newTreeView(m, nil)
	leaves := 0
	for _, end := range v.Subtrees {
		leaves += end.Leaves
	}
	if len(v.Subtrees) != maxRows || leaves != 256 {
		t.Errorf("%d rows cover %d leaves", len(v.Subtrees), leaves)
	}
	for i, a := range v.Branches {
		for _, b := range v.Branches[:i] {
			if a.X < b.X+b.Width && b.X < a.X+a.Width && math.Abs(a.Y-b.Y) < rowHeight {
				t.Errorf("nodes %d and %d overlap", a.ID, b.ID)
			}
		}
	}
	if got := strings.Count(render(t, Input{Model: m}, nil), `<p id="node`); got != 256 {
		t.Errorf("the outline has %d leaves", got)
	}
}

func TestNetworkGainCountsRepeatsAndSharedLayers(t *testing.T) {
	var samples []profile.Sample
	want := gain{Name: "resnet18"}
	for i, l := range testutil.Must(fuzzer.Network("resnet18")) {
		s := timed(l.Shape, "resnet18", l.Count)
		if i%2 == 0 {
			s.Network, s.Count = "", 0 // as if it had been filed elsewhere
		}
		best, _ := s.Best()
		samples = append(samples, s)
		want.Layers, want.Total = i+1, i+1
		want.BaselineUS += 100 * float64(l.Count)
		want.TreeUS += s.Measurements[1].TimeUS * float64(l.Count)
		want.BestUS += best.TimeUS * float64(l.Count)
	}
	if got := newNetworksView(alwaysWide(), samples).Gains; len(got) != 1 || got[0] != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestRegretCurveAndMistakes(t *testing.T) {
	outcomes := []outcome{}
	for _, us := range [][2]float64{{10, 10}, {2, 1}, {110, 100}, {5, 1}} {
		outcomes = append(outcomes, outcome{Outcome: train.Outcome{TimeUS: us[0], BestUS: us[1]}})
	}
	if points := shareWithin([]float64{1, 1, 1.1, 2, 5}); points[0].Y != 25 || points[len(points)-1].Y != 75 {
		t.Errorf("the curve runs from %v to %v", points[0], points[len(points)-1])
	}
	if worst := costliest(outcomes); len(worst) != 3 || worst[0] != outcomes[2] {
		t.Errorf("the costliest are %v", worst)
	}
}
