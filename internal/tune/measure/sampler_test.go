package measure

import (
	"reflect"
	"slices"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/profile"
)

func smallSpace(t *testing.T, layers ...conv.Shape) ShapeDistribution {
	t.Helper()
	space := ShapeDistribution{Seed: 7, Bounds: "macs=..1e6"}
	for _, s := range layers {
		space.Layers = append(space.Layers, profile.Layer{Shape: s, Network: "net", Count: 2})
	}
	return space
}

func mustSampleSet(t *testing.T, space ShapeDistribution, n int, avoid []profile.Sample) []Job {
	t.Helper()
	jobs, err := space.SampleSet(n, avoid)
	if err != nil {
		t.Fatal(err)
	}
	return jobs
}

func TestSampleSet(t *testing.T) {
	jobs := mustSampleSet(t, ShapeDistribution{Seed: 3}, 600, nil)
	shapes, _ := fuzzer.Shapes(3, 600, fuzzer.Bounds{})
	if !slices.EqualFunc(jobs, shapes, func(j Job, s conv.Shape) bool { return j.Shape == s }) {
		t.Error("the set is not the fuzzer's for that seed")
	}
	if n := len(filter(jobs, func(j Job) bool { return j.HeldOut })); n < 70 || n > 130 {
		t.Errorf("%d of 600 are held out, want about 100", n)
	}

	odd := mustParse("c=16,h=30,w=30,m=16,kh=2,kw=6,dw=3")
	space := smallSpace(t, odd)
	jobs = mustSampleSet(t, space, 200, nil)
	if !reflect.DeepEqual(jobs, mustSampleSet(t, space, 200, nil)) {
		t.Error("equal arguments gave different sets")
	}
	near := filter(jobs, func(j Job) bool { s := j.Shape.(conv.Shape); return s.KH == 2 && s.KW == 6 && s.DW == 3 })
	if len(near) < 20 || slices.ContainsFunc(near, func(j Job) bool { return j.HeldOut || j.Shape == odd }) {
		t.Errorf("want about 40 neighbours, none held out or the layer itself; got %v", near)
	}
	if next := mustSampleSet(t, space, 1, []profile.Sample{profile.Sample{}.For(jobs[0].Shape)}); next[0].Shape != jobs[1].Shape {
		t.Errorf("avoiding the first job gave %v, want the second", next)
	}
}
