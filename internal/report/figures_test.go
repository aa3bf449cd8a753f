package report

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/profile"
)

func small(n, c int) conv.Shape {
	return testutil.Must(conv.Shape{N: n, C: c, H: 8, W: 8, M: 8, KH: 1, KW: 1}.Normalize())
}

func TestTimingsThatWereStoppedEarlyAreMarked(t *testing.T) {
	treeLoses, defaultLoses := timed(small(1, 8), "a", 1), timed(small(1, 128), "b", 1)
	treeLoses.Measurements[1].Status, defaultLoses.Measurements[0].Status = profile.LowerBound, profile.LowerBound
	expect(t, render(t, Input{Model: alwaysWide(), Samples: []profile.Sample{treeLoses, defaultLoses}}, nil), true,
		"<td>≥ 200 µs", `"lost">≥ 100 µs<td>≥ 2.00×`, `"lost">≥ 50 µs<td>≥ 2.00×`, "≤ 0.50×<td>1.00×", "<td>≥ 100 µs<td>≥ 2.00×<td>≥ 2.00×")
}

func TestEachBatchSizeHasItsOwnGain(t *testing.T) {
	var samples []profile.Sample
	for _, l := range testutil.Must(fuzzer.Network("resnet18")) {
		for n, wide := range map[int]float64{1: 50, 16: 100} {
			l.Shape.N = n
			s := timed(l.Shape, "resnet18", l.Count)
			s.Measurements[1].TimeUS = wide
			samples = append(samples, s)
		}
	}
	var got []string
	for _, g := range newNetworksView(alwaysWide(), samples).Gains {
		got = append(got, fmt.Sprint(g.Name, ": ", g.Tree()))
	}
	if fmt.Sprint(got) != "[resnet18, batch 1: 2 resnet18, batch 16: 1]" {
		t.Errorf("got %q", got)
	}
}

func TestTheDefaultRuleIsComparedOnTheSameShapes(t *testing.T) {
	in := Input{Model: withHeldOut(model.HeldOut{Shapes: 56, Regret: 1.6335, Single: "wide", SingleRegret: 2, DefaultRegret: 1.1245, CannotRun: 3})}
	byDefault := train.Result{Name: "default", Shapes: 10, Geomean: 1.12449}
	in.Evaluation = &train.Evaluation{Results: []train.Result{{Name: "model", Shapes: 56, Geomean: 1.63349, Bounded: 1}, byDefault}}
	if got := fmt.Sprint(regretTiles(in)); strings.Contains(got, "default") {
		t.Errorf("with nothing to compare it to: %s", got)
	}
	in.Evaluation.SameShapes = &train.SameShapes{Model: train.Result{Shapes: 10, Geomean: 1.01}, Default: byDefault}
	expect(t, fmt.Sprint(regretTiles(in)), true, "{≥ 1.633× regret of the model}", "{1.124× regret of the default rule, on the 10 shapes",
		"{1.010× regret of the model on the same}", "{3 of the model's 56")
}

func withHeldOut(h model.HeldOut) *model.Model {
	info := alwaysWide().Info()
	info.HeldOut, info.Shapes = &h, 1
	return testutil.Must(model.New(model.Spec{Info: info, Nodes: alwaysWide().Nodes()}))
}

func TestNotesSayWhatToRunOnWhichStore(t *testing.T) {
	in := Input{
		Store: "my lab's.db", Profile: profile.Profile{Name: "lab", Doubts: []string{"the machine was busy"}},
		Model: withHeldOut(model.HeldOut{}), Samples: []profile.Sample{timed(small(1, 8), "", 0)},
	}
	const db = ` --db &#39;my lab&#39;\&#39;&#39;s.db&#39;`
	page := render(t, in, nil)
	expect(t, page, true, "the machine was busy", "<code>convtune report"+db+" --profile NAME", "run <code>convtune train"+db+" --profile lab</code>")
	expect(t, page, false, "is behind")
	in.Samples = append(in.Samples, timed(small(1, 16), "", 0))
	expect(t, render(t, in, &Form{MaxWorkspace: new(int64)}), true,
		"trained on 1 shape, and the profile has 2. <code>convtune train"+db, `action="#try"`, `min="0" value="0"`)
}

// searchedInput has 108 long names. Each shape has times for three, and the tree picks the last two.
func searchedInput() Input {
	var in Input
	var names []string
	for i := range 108 {
		names = append(names, fmt.Sprintf("runtime.gemm:mr=8:nv=3:kc=256:unroll=4:nc=%d", 100+i))
		in.Profile.Backends = append(in.Profile.Backends, profile.Backend{Name: names[i]})
	}
	for i, name := range names[:100] {
		in.Samples = append(in.Samples, profile.Sample{Shape: small(1, i+1), Measurements: []profile.Measurement{
			{Backend: name, Status: profile.OK, TimeUS: 1}, {Backend: names[100], Status: profile.OK, TimeUS: 9}, {Backend: names[106], Status: profile.OK, TimeUS: 2},
		}})
	}
	in.Model = testutil.Must(model.New(model.Spec{Info: model.Info{Backends: in.Profile.Backends, Shapes: 100}, Nodes: []model.Node{
		{If: model.Test{Feature: testutil.Must(features.Parse("cin")), Threshold: 10}, Then: 1, Else: 2},
		{Ranking: slices.Concat(names[106:], names[:106])}, {Ranking: slices.Concat(names[107:], names[100:107], names[:100])},
	}}))
	return in
}

func TestManyLongNamesInSparseSamples(t *testing.T) {
	in := searchedInput()
	page := testutil.Must(Build(in))
	first, second := in.Profile.Backends[106].Name, in.Profile.Backends[107].Name
	if a, b := page.Colours.Of(first).Colour, page.Colours.Of(second).Colour; a == grey || b == grey || a == b {
		t.Errorf("the tree's picks are %v and %v", a, b)
	}
	expect(t, string(page.Sections), true, ">"+first+"</text>", ">"+second+"</text>", "and 104 more", "100 others", "On 90 shapes its pick was never timed")
	for _, o := range newMistakes(in.Model, in.Samples)[0].Outcomes {
		if o.Chosen != first || o.Shape.C > 10 {
			t.Errorf("%+v is not the tree's pick", o)
		}
	}
}

func TestAPickThatCannotRunHasNoTime(t *testing.T) {
	s := timed(small(1, 8), "net", 1)
	s.Measurements[1] = profile.Measurement{Backend: "wide", Status: profile.Unsupported}
	page := render(t, Input{Model: alwaysWide(), Samples: []profile.Sample{s}}, nil)
	expect(t, page, true, ">cannot run<", "On 1 shape its pick cannot run")
	expect(t, page, false, "200 µs", `id="networks"`)
}
