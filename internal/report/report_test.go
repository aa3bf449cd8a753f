package report

import (
	"math"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/resolve"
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
	in.Model = testutil.Must(train.Fit(in.Profile, in.Samples, train.Options{}))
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
	if err := testutil.Must(Build(in)).Write(&out, form); err != nil {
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
		Backend: hostile, Ranking: []resolve.Choice{{Backend: hostile, TimeUS: 2950}}, Warnings: []string{hostile},
		Explain: &resolve.Explanation{Tests: []model.Step{{Feature: "cin", Op: ">", Threshold: 64, Value: 96}}},
	}})
	expect(t, page, true, `id="try"`, `id="wins"`, `id="regret"`, `id="networks"`, `id="tree"`, `id="mistakes"`, `id="machine"`,
		"The default rule", "2.95 ms", "cin &gt; 64", "&lt;img src=x&gt;")
	expect(t, page, false, "<img", "<script", "http:", "https:", "url(", "NaN", "ZgotmplZ")
}

func TestPageNeedsOnlyAModel(t *testing.T) {
	for _, m := range []*model.Model{resolve.EmbeddedModel(conv.NCHW), balanced(1)} {
		page := render(t, Input{Model: m}, nil)
		expect(t, page, true, "Picked by the tree", "no curves yet", `id="node0"`, m.Version())
		expect(t, page, false, "<form", `id="networks"`, `id="mistakes"`, "NaN")
	}
	if _, err := Build(Input{}); err == nil {
		t.Error("a page was built without a model")
	}
}

func TestPictureOfALargeTreeIsSmallYetCoversEveryLeaf(t *testing.T) {
	m := balanced(256)
	v := newTreeView(m, newPalette(m.Info().Backends))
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
		want.BaselineUS += 100 * float64(l.Count)
		want.TreeUS += s.Measurements[1].TimeUS * float64(l.Count)
		want.BestUS += best.TimeUS * float64(l.Count)
	}
	alwaysWide := testutil.Must(model.New(model.Spec{
		Info:  model.Info{Backends: []profile.Backend{{Name: "narrow"}, {Name: "wide"}}},
		Nodes: []model.Node{{Ranking: []string{"wide", "narrow"}}},
	}))
	if got := newNetworksView(alwaysWide, samples).Gains; len(got) != 1 || got[0] != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestRegretCurveAndMistakes(t *testing.T) {
	outcomes := []train.Outcome{{TimeUS: 10, BestUS: 10}, {TimeUS: 2, BestUS: 1}, {TimeUS: 110, BestUS: 100}, {TimeUS: 5, BestUS: 1}}
	if points := shareWithin(outcomes); points[0].Y != 25 || points[len(points)-1].Y != 75 {
		t.Errorf("the curve runs from %v to %v", points[0], points[len(points)-1])
	}
	if worst := costliest(outcomes); len(worst) != 3 || worst[0] != outcomes[2] {
		t.Errorf("the costliest are %v", worst)
	}
}
