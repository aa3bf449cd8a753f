package resolve

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

var (
	here = profile.Machine{CPU: "here", Core: "P-core", Arch: "amd64", L2: 1 << 20}
	near = profile.Machine{CPU: "near", Arch: "amd64", L2: 1 << 20}
	far  = profile.Machine{CPU: "far", Arch: "arm64"}

	shape     = testutil.Must(conv.Parse("c=8,h=8,w=8,m=8,k=3"))
	pointwise = testutil.Must(conv.Parse("c=8,h=8,w=8,m=8,k=1"))
)

// tuned has a model that ranks a, b, c up to 16 channels; a needs a 3x3 kernel.
func tuned(name string, m profile.Machine, edits ...func(*snapshot.Profile)) *snapshot.Profile {
	p := &snapshot.Profile{Measured: snapshot.SampleMap{}, Pins: map[profile.Shape]string{}, Profile: profile.Profile{
		Name: name, Machine: m, Settings: profile.Settings{Threads: 1, DType: profile.Float32},
		Backends: []profile.Backend{{Name: "a", Rule: testutil.Must(conv.ParseRule("kh==3"))}, {Name: "b"}, {Name: "c"}},
	}}
	var narrow model.Test
	if err := narrow.UnmarshalText([]byte("cin <= 16")); err != nil {
		panic(err)
	}
	p.Model = testutil.Must(model.New(model.Spec{
		Info:  model.Info{Machine: m, Settings: p.Settings, Backends: p.Backends},
		Nodes: []model.Node{{If: narrow, Then: 1, Else: 2}, {Ranking: []string{"a", "b", "c"}}, {Ranking: []string{"c", "b", "a"}}},
	}))
	for _, edit := range edits {
		edit(p)
	}
	return p
}

func newer(p *snapshot.Profile)     { p.Updated = time.Unix(1, 0) }
func untrained(p *snapshot.Profile) { p.Model = nil }
func threads4(p *snapshot.Profile)  { p.Settings.Threads = 4 }
func nhwc(p *snapshot.Profile)      { p.Settings.Layout = conv.NHWC }
func half(p *snapshot.Profile)      { p.Settings.DType = "float16" }
func onlyA(p *snapshot.Profile)     { p.Backends = p.Backends[:1] }

func unreadable(p *snapshot.Profile) { p.Model, p.ModelErr = nil, errors.New("bad bytes") }

func added(name string, rule ...string) func(*snapshot.Profile) {
	return func(p *snapshot.Profile) {
		p.Backends = append(p.Backends, profile.Backend{Name: name, Rule: testutil.Must(conv.ParseRule(rule...))})
	}
}

func dropped(names ...string) func(*snapshot.Profile) {
	return func(p *snapshot.Profile) {
		p.Dropped = names
		p.Backends = slices.DeleteFunc(p.Backends, func(b profile.Backend) bool { return slices.Contains(names, b.Name) })
	}
}

var allFail = measured(shape, profile.Crashed, profile.Hung, profile.Wrong)

func pinned(backend string) func(*snapshot.Profile) {
	return func(p *snapshot.Profile) { p.Pins[shape] = backend }
}

// measured gives a, b and c a time, or a status, or a time that is stale.
func measured(s conv.Shape, results ...any) func(*snapshot.Profile) {
	sample := profile.Sample{Shape: s}
	for i, result := range results {
		m := profile.Measurement{Backend: "abc"[i : i+1], Status: profile.OK}
		list := &sample.Measurements
		switch result := result.(type) {
		case int:
			m.TimeUS = float64(result)
		case stale:
			m.TimeUS, list = float64(result), &sample.Stale
		case profile.Status:
			m.Status, m.TimeUS = result, 1
		}
		*list = append(*list, m)
	}
	return func(p *snapshot.Profile) { p.Measured.(snapshot.SampleMap)[s] = sample }
}

type stale float64

func decide(profiles []*snapshot.Profile, q Query, s conv.Shape, o Options) (Decision, error) {
	q.Machine = here
	r, err := Select(&snapshot.Snapshot{Profiles: profiles}, q)
	if err != nil {
		return Decision{}, err
	}
	return r.Decide(s, o)
}

// checkWarnings wants none if want is empty.
func checkWarnings(t *testing.T, d Decision, want string) {
	t.Helper()
	if got := strings.Join(d.Warnings, "\n"); !strings.Contains(got, want) || want == "" && got != "" {
		t.Errorf("warnings are %q, want %q", d.Warnings, want)
	}
}

func TestSelect(t *testing.T) {
	type store = []*snapshot.Profile
	for _, tt := range []struct {
		name          string
		profiles      store
		query         Query
		want, warning string
		err           error
	}{
		{name: "no store", want: "embedded fallback", warning: "embedded model"},
		{name: "no store, more threads", query: Query{Threads: 2}, want: "embedded fallback", warning: "threads=1, not 2"},
		{name: "own before newer", profiles: store{tuned("x", near, newer), tuned("y", here)}, want: "y model"},
		{name: "latest own", profiles: store{tuned("x", here), tuned("y", here, threads4, newer)}, want: "y model"},
		{name: "not an empty one", profiles: store{tuned("x", here), tuned("y", here, untrained, newer)}, want: "x model"},
		{name: "the only one", profiles: store{tuned("x", far)}, want: "x fallback", warning: "profile x, which was learned on far"},
		{name: "the only one, tuned in another dtype", profiles: store{tuned("x", here, half)}, want: "embedded fallback", warning: "embedded"},
		{name: "the only one, imported in another dtype", profiles: store{tuned("x", profile.Machine{CPU: machine.UnknownCPU}, half)}, want: "x fallback", warning: "dtype=float16"},
		{name: "imported", profiles: store{tuned("x", profile.Machine{CPU: machine.UnknownCPU})}, want: "x fallback", warning: "x, whose times were imported"},
		{name: "nearest", profiles: store{tuned("x", far, newer), tuned("y", near)}, want: "y fallback", warning: "near"},
		{name: "foreign times", profiles: store{tuned("x", far, measured(shape, 1))}, want: "x fallback", warning: "far"},
		{name: "foreign pin", profiles: store{tuned("x", far, pinned("b"))}, want: "x pinned", warning: "far"},
		{name: "by name", profiles: store{tuned("x", far), tuned("y", here)}, query: Query{Profile: "x"}, want: "x model"},
		{name: "unknown name", profiles: store{tuned("x", here)}, query: Query{Profile: "y"}, err: snapshot.ErrNoProfile},
		{name: "by threads", profiles: store{tuned("x", here, newer), tuned("y", here, threads4)}, query: Query{Threads: 4}, want: "y model"},
		{name: "threads before machine", profiles: store{tuned("x", here), tuned("y", near, threads4)}, query: Query{Threads: 4}, want: "y fallback", warning: "near"},
		{name: "closest threads", profiles: store{tuned("x", here, newer), tuned("y", here, threads4)}, query: Query{Threads: 8}, want: "y model", warning: "threads=4, not 8"},
		{name: "negative threads", query: Query{Threads: -1}, err: snapshot.ErrMismatch},
		{name: "by layout", profiles: store{tuned("x", here, nhwc, newer), tuned("y", here)}, query: Query{Layout: new(conv.NCHW)}, want: "y model"},
		{name: "name against layout", profiles: store{tuned("x", here)}, query: Query{Profile: "x", Layout: new(conv.NHWC)}, want: "x model", warning: "layout=nchw, not nhwc"},
		{name: "by dtype", profiles: store{tuned("x", here), tuned("y", far, half)}, query: Query{Workload: workload.Workload{DType: "float16"}}, want: "y fallback", warning: "far"},
		{name: "float32 unless told", profiles: store{tuned("x", far), tuned("y", here, half)}, want: "x fallback", warning: "far"},
		{name: "never another dtype", profiles: store{tuned("x", here, half)}, query: Query{Workload: workload.Workload{DType: profile.Float32}}, want: "embedded fallback", warning: "embedded"},
		{name: "missing dtype", profiles: store{tuned("x", here)}, query: Query{Workload: workload.Workload{DType: "float16"}}, err: snapshot.ErrNoProfile},
		{name: "name against dtype", profiles: store{tuned("x", here)}, query: Query{Profile: "x", Workload: workload.Workload{DType: "int8"}}, err: snapshot.ErrMismatch},
		{name: "borrowed model", profiles: store{tuned("x", here, untrained, measured(pointwise, 1)), tuned("y", far), tuned("z", near)}, want: "z fallback", warning: "x has no model"},
		{
			name: "no model of other backends", want: "embedded fallback", warning: "x has no model",
			profiles: store{tuned("x", here, newer, untrained, measured(pointwise, 1), onlyA), tuned("y", here)},
		},
		{name: "named, with a borrowed model", profiles: store{tuned("x", here, untrained), tuned("y", far)}, query: Query{Profile: "x"}, want: "y fallback", warning: "x has no model"},
		{name: "named, with no model of its backends", profiles: store{tuned("x", here, untrained)}, query: Query{Profile: "x"}, err: ErrNoBackend},
		{name: "unreadable model", profiles: store{tuned("x", here, unreadable)}, want: "embedded fallback", warning: "x cannot be read (bad bytes); run `convtune train`"},
		{name: "unreadable model, but measured", profiles: store{tuned("x", here, unreadable, measured(shape, 1, 2, 3))}, want: "x measured", warning: "bad bytes"},
		{name: "recorded without its core", profiles: store{tuned("x", profile.Machine{CPU: "here", Arch: "amd64"})}, want: "x model"},
		{name: "another kind of core", profiles: store{tuned("x", profile.Machine{CPU: "here", Core: "E-core", Arch: "amd64", L2: 1 << 20})}, want: "x fallback", warning: "not on this machine"},
		{name: "no backend for the shape", profiles: store{tuned("x", here, allFail)}, want: "embedded fallback", warning: "no backend of profile x"},
		{name: "named, with no backend for the shape", profiles: store{tuned("x", here, allFail)}, query: Query{Profile: "x"}, err: ErrNoBackend},
		{name: "no model of another dtype", profiles: store{tuned("x", here, untrained, half), tuned("y", here)}, query: Query{Profile: "x"}, err: ErrNoBackend},
	} {
		t.Run(tt.name, func(t *testing.T) {
			d, err := decide(tt.profiles, tt.query, shape, Options{})
			if got := fmt.Sprint(d.Profile, " ", d.Source); !errors.Is(err, tt.err) || err == nil && got != tt.want {
				t.Errorf("answered by %q (%v), want %q (%v)", got, err, tt.want, tt.err)
			}
			checkWarnings(t, d, tt.warning)
		})
	}
}

func TestTheEmbeddedModelFollowsTheLayout(t *testing.T) {
	for _, layout := range []conv.Layout{conv.NCHW, conv.NHWC} {
		if d := testutil.Must(decide(nil, Query{Layout: &layout}, shape, Options{})); d.Model != EmbeddedModel(layout).Version() {
			t.Errorf("%v is answered by model %s", layout, d.Model)
		}
	}
}

func TestTheEmbeddedModelFollowsTheDType(t *testing.T) {
	d := testutil.Must(decide(nil, Query{Workload: workload.Workload{DType: workload.Int8}}, shape, Options{}))
	if d.Model != embeddedInt8Model().Version() || findInt8(d.Backend) < 0 {
		t.Errorf("int8 is answered by model %s, with %s", d.Model, d.Backend)
	}
}

func TestDecide(t *testing.T) {
	type edits = []func(*snapshot.Profile)
	upgraded := func(p *snapshot.Profile) { p.Backends[1].Version = "2" }
	for _, tt := range []struct {
		name          string
		edits         edits
		shape         conv.Shape
		options       Options
		want, warning string
	}{
		{name: "model", want: "model abc"},
		{name: "support rule", shape: pointwise, want: "model bc"},
		{name: "measured", edits: edits{measured(shape, 9, 7, 8)}, want: "measured bca"},
		{name: "ties go by name", edits: edits{measured(shape, 9, 7, 7)}, want: "measured bca"},
		{name: "a lower bound never wins", edits: edits{measured(shape, profile.LowerBound, 7, 8)}, want: "measured bca"},
		{name: "nor does a failure", edits: edits{measured(shape, profile.Wrong, 7, profile.Hung)}, want: "measured b"},
		{name: "not even by the model", edits: edits{measured(shape, profile.Crashed)}, want: "model bc"},
		{name: "too large is no failure", edits: edits{measured(shape, profile.TooLarge, profile.TooLarge)}, want: "model abc"},
		{name: "pinned", edits: edits{pinned("a"), measured(shape, 9, 7, 8)}, want: "pinned abc"},
		{name: "pinned without a model", edits: edits{pinned("c"), untrained}, want: "pinned c"},
		{name: "pinned, then failed", edits: edits{pinned("a"), measured(shape, profile.Wrong, 7, profile.Hung)}, want: "measured b", warning: "ignoring the pin"},
		{name: "model only", edits: edits{pinned("c"), measured(shape, 9, 7, 8)}, options: Options{ModelOnly: true}, want: "model abc"},
		{name: "stale loser", edits: edits{measured(shape, 9, stale(99), 8)}, want: "measured ca", warning: "time of b is stale"},
		{name: "stale winner", edits: edits{measured(shape, 9, stale(7), 8)}, want: "model abc", warning: "time of b is stale"},
		{name: "stale model", edits: edits{upgraded}, want: "model abc", warning: "before b was upgraded"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			d := testutil.Must(decide([]*snapshot.Profile{tuned("p", here, tt.edits...)}, Query{}, cmp.Or(tt.shape, shape), tt.options))
			if got := outcome(d); got != tt.want || d.Backend != d.Ranking[0].Backend {
				t.Errorf("decided %s by %q, want %q", d.Backend, got, tt.want)
			}
			checkWarnings(t, d, tt.warning)
		})
	}
}

func TestDecideAfterAChangeOfBackends(t *testing.T) {
	type edits = []func(*snapshot.Profile)
	imported := func(p *snapshot.Profile) { p.Backends[3].Inferred = true }
	for _, tt := range []struct {
		name          string
		edits         edits
		want, warning string
		confident     bool
	}{
		{"added, not timed", edits{added("d"), measured(shape, 9, 7, 8)}, "measured bca", "d has not been timed", false},
		{"added, but not for this shape", edits{added("d", "kh==1"), measured(shape, 9, 7, 8)}, "measured bca", "", true},
		{"not in the table of this shape", edits{added("d"), imported, measured(shape, 9, 7, 8)}, "measured bca", "", true},
		{"stopped early by a dropped winner", edits{dropped("c"), measured(shape, 9, profile.LowerBound)}, "measured ab", "b has not been timed", false},
		{"added after training", edits{added("d")}, "model abc", "before d was added", false},
		{"dropped after training", edits{dropped("a")}, "model bc", "before a was dropped", false},
		{"all replaced", edits{dropped("a", "b", "c"), added("d")}, "fallback d", "before d was added", false},
		{"pinned, then dropped", edits{pinned("c"), dropped("c"), measured(shape, 9, 7)}, "measured ba", "ignoring the pin: profile p no longer has backend c", true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			p := tuned("p", here, tt.edits...)
			for _, q := range []Query{{}, {Profile: "p"}} {
				d := testutil.Must(decide([]*snapshot.Profile{p}, q, shape, Options{Explain: true}))
				if got := outcome(d); got != tt.want || d.Confident != tt.confident || slices.Contains(p.Dropped, d.Explain.ModelBackend) {
					t.Errorf("decided %q, confident %t, where the model picks %s", got, d.Confident, d.Explain.ModelBackend)
				}
				checkWarnings(t, d, tt.warning)
			}
		})
	}
}

func TestNoFallbackNamesADroppedBackend(t *testing.T) {
	best := EmbeddedModel(conv.NCHW).Select(shape)
	d := testutil.Must(decide([]*snapshot.Profile{tuned("p", here, untrained, dropped(best))}, Query{}, shape, Options{}))
	if d.Profile != Embedded || slices.ContainsFunc(d.Ranking, func(c Choice) bool { return c.Backend == best }) {
		t.Errorf("%s ranks %v, though %s was dropped", d.Profile, d.Ranking, best)
	}
}

func TestAnErrorSaysWhyTheModelIsUnreadable(t *testing.T) {
	_, err := decide([]*snapshot.Profile{tuned("p", here, unreadable)}, Query{Profile: "p"}, shape, Options{})
	if !errors.Is(err, ErrNoBackend) || !strings.Contains(err.Error(), "bad bytes") || !strings.Contains(err.Error(), "convtune train") {
		t.Errorf("error is %v", err)
	}
}

// outcome is a decision's source and ranking, such as "model abc".
func outcome(d Decision) string {
	text := string(d.Source) + " "
	for _, c := range d.Ranking {
		text += c.Backend
	}
	return text
}

func TestDecisionJSON(t *testing.T) {
	p := tuned("p", here, measured(shape, 2950, profile.LowerBound, profile.TooLarge))
	want := `{"shape":"1,8,8,8,8,3,3,1,1,0,0,1","backend":"a","source":"measured",` +
		`"ranking":[{"backend":"a","time_us":2950},{"backend":"b","time_us":1,"lower_bound":true}],` +
		`"confident":true,"cached":false,"profile":"p","model":"` + p.Model.Version() + `","warnings":[]}`
	if got := string(testutil.Must(json.Marshal(testutil.Must(decide([]*snapshot.Profile{p}, Query{}, shape, Options{}))))); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestExplain(t *testing.T) {
	p := tuned("p", here, measured(shape, 9, 7, 8))
	var others []conv.Shape // nearest first; the first has no time
	for i, text := range []string{"h=9,k=3", "h=10,k=3", "h=16,k=3", "h=8,k=5", "h=8,k=3,transposed=1", "h=8,k=1"} {
		others = append(others, testutil.Must(conv.Parse("c=8,w=8,m=8,"+text)))
		measured(others[i], 2, 1)(p)
	}
	measured(others[0], profile.Crashed)(p)
	e := testutil.Must(decide([]*snapshot.Profile{p}, Query{}, shape, Options{Explain: true})).Explain
	if !slices.Equal(e.Tests, []model.Step{{Feature: "cin", Value: 8, Op: "<=", Threshold: 16}}) || e.ModelBackend != "a" {
		t.Errorf("the tests are %v, leading to %q", e.Tests, e.ModelBackend)
	}
	if !reflect.DeepEqual(*e.RunnerUp, Choice{Name: "c", Backend: "c", TimeUS: 8}) {
		t.Errorf("the runner-up is %v", e.RunnerUp)
	}
	if want := []Neighbour{{others[1].String(), "b", 1, 0.32}, {others[2].String(), "b", 1, 1}, {others[3].String(), "b", 1, 2.95}}; !slices.Equal(e.Nearest, want) {
		t.Errorf("the nearest shapes are %v, want %v", e.Nearest, want)
	}
}
