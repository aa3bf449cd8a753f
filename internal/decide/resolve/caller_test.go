package resolve

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// with gives a profile these backends, and a model that ranks them in this order.
func with(names ...string) func(*snapshot.Profile) {
	return func(p *snapshot.Profile) {
		p.Backends = nil
		for _, name := range slices.Sorted(slices.Values(names)) {
			p.Backends = append(p.Backends, profile.Backend{Name: name})
		}
		p.Model = testutil.Must(model.New(model.Spec{Info: model.Info{Backends: p.Backends}, Nodes: []model.Node{{Ranking: names}}}))
	}
}

func TestSelectForACaller(t *testing.T) {
	type store = []*snapshot.Profile
	var (
		milan   = profile.Machine{CPU: "AMD EPYC 7763 64-Core Processor", Arch: "amd64", ISA: []string{"avx2"}}
		genoa   = profile.Machine{CPU: "AMD EPYC 9654 96-Core Processor", Arch: "amd64", ISA: []string{"avx2", "avx512f"}}
		xeon    = machine.Named("Intel(R) Xeon(R) Gold 6248 CPU @ 2.50GHz")
		arm     = profile.Machine{CPU: "arm64", Core: "Neoverse-N1", Arch: "arm64"}
		builtin = with("native", "blocked")
		torch   = with("torch.native", "torch.mkldnn")
		fleet   = store{tuned("arm", arm), tuned("genoa", genoa, newer), tuned("milan", milan), tuned("own", here), tuned("xeon", xeon)}
	)
	for _, tt := range []struct {
		name          string
		profiles      store
		query         Query
		want, warning string
		err           error
	}{
		{name: "built-ins after a torch run", profiles: store{tuned("t", here, torch, newer), tuned("x", here, builtin)}, query: Query{Backends: Builtin}, want: "x model native"},
		{name: "torch's", profiles: store{tuned("t", here, torch), tuned("x", here, builtin, newer)}, query: Query{Backends: Backends{"torch.mkldnn"}}, want: "t model torch.mkldnn"},
		{name: "only torch is tuned", profiles: store{tuned("t", here, torch)}, query: Query{Backends: Backends{"native"}}, want: "embedded fallback native", warning: "with any of the backends native"},
		{name: "most in common", profiles: store{tuned("x", here, with("a", "d"), newer), tuned("y", here)}, query: Query{Backends: Backends{"b", "a"}}, want: "y model a"},
		{name: "fewest others", profiles: store{tuned("x", here, newer), tuned("y", here, with("b", "a"))}, query: Query{Backends: Backends{"a", "b"}}, want: "y model b"},
		{name: "one without times", profiles: store{tuned("x", here)}, query: Query{Backends: Backends{"c", "mine"}}, want: "x model c", warning: "no times for mine"},
		{name: "another library's native", profiles: store{tuned("x", far, with("mkldnn", "native"))}, query: Query{Backends: Backends{"native", "depthwise"}}, want: "embedded fallback native", warning: "embedded"},
		{name: "nobody's", profiles: store{tuned("x", here)}, query: Query{Backends: Backends{"mine"}}, err: ErrNoBackend},
		{name: "not the named profile's", profiles: store{tuned("x", here)}, query: Query{Profile: "x", Backends: Builtin}, err: ErrNoBackend},
		{name: "none", query: Query{Backends: Backends{}}, err: snapshot.ErrMismatch},
		{name: "the server's", profiles: store{tuned("x", far), tuned("y", here)}, query: Query{Default: "x", Backends: Backends{"b"}}, want: "x model b"},
		{name: "not the server's backends", profiles: store{tuned("t", here, torch), tuned("x", here, builtin)}, query: Query{Default: "t", Backends: Builtin}, want: "x model native"},

		{name: "by CPU", profiles: fleet, query: Query{CPU: milan.CPU}, want: "milan model a"},
		{name: "as typed", profiles: fleet, query: Query{CPU: " amd  epyc 7763"}, want: "milan model a"},
		{name: "imported for it", profiles: fleet, query: Query{CPU: "Intel Xeon Gold 6248"}, want: "xeon model a"},
		{name: "by Arm core", profiles: fleet, query: Query{CPU: "Neoverse-N1"}, want: "arm model a"},
		{name: "the server's CPU", profiles: fleet, query: Query{CPU: here.CPU}, want: "own model a"},
		{name: "nearest model", profiles: fleet, query: Query{CPU: "AMD EPYC 7713 64-Core Processor"}, want: "milan fallback a", warning: "not on AMD EPYC 7713"},
		{name: "nearest make", profiles: fleet, query: Query{CPU: "Intel(R) Xeon(R) Platinum 8280 CPU @ 2.70GHz"}, want: "xeon fallback a", warning: "6248"},
		{
			name: "nearest, with fewer backends", query: Query{CPU: "AMD EPYC 7713", Backends: Backends{"a", "b", "c"}}, want: "milan fallback b", warning: "7763",
			profiles: store{tuned("milan", milan, with("b", "a")), tuned("xeon", xeon)},
		},
		{name: "a blank CPU", profiles: fleet, query: Query{CPU: " "}, err: snapshot.ErrMismatch},
		{name: "two in one name", profiles: fleet, query: Query{Backends: Backends{"a,b"}}, err: snapshot.ErrMismatch},
		{name: "not the server's CPU", profiles: fleet, query: Query{Default: "own", CPU: milan.CPU}, want: "milan model a"},
		{name: "named, for another CPU", profiles: fleet, query: Query{Profile: "own", CPU: milan.CPU}, want: "own model a", warning: "not on AMD EPYC 7763"},
		{name: "imported for this machine", profiles: store{tuned("x", machine.Named(here.CPU)), tuned("y", near, newer)}, want: "x model a"},
		{
			name: "like a machine that has other backends", query: Query{CPU: milan.CPU, Backends: Backends{"a"}}, want: "y fallback a", warning: "Xeon",
			profiles: store{tuned("t", milan, torch), tuned("x", arm, newer), tuned("y", profile.Machine{CPU: "Xeon", Arch: "amd64", ISA: milan.ISA})},
		},
	} {
		t.Run(tt.name, func(t *testing.T) {
			d, err := decide(tt.profiles, tt.query, shape, Options{})
			if got := fmt.Sprint(d.Profile, " ", d.Source, " ", d.Backend); !errors.Is(err, tt.err) || err == nil && got != tt.want {
				t.Errorf("answered %q (%v), want %q (%v)", got, err, tt.want, tt.err)
			}
			checkWarnings(t, d, tt.warning)
		})
	}
}

func TestDecideForACallerWithoutC(t *testing.T) {
	type edits = []func(*snapshot.Profile)
	for _, tt := range []struct {
		name          string
		edits         edits
		want, warning string
		confident     bool
	}{
		{"measured", edits{measured(shape, 9, 8, 7)}, "measured ba", "", true},
		{"stopped early by c", edits{measured(shape, 9, profile.LowerBound, 1)}, "measured ab", "b was stopped early", false},
		{"all stopped early", edits{measured(shape, profile.LowerBound, profile.LowerBound, 1)}, "model ab", "", false},
		{"c is stale", edits{measured(shape, 9, 8, stale(1))}, "measured ba", "", true},
		{"pinned to c", edits{pinned("c"), measured(shape, 9, 8, 7)}, "measured ba", "c is not among your backends", true},
		{"pinned to one that hung", edits{pinned("a"), measured(shape, profile.Hung, 8, 7)}, "pinned ab", "keeping the pin", true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			d := testutil.Must(decide([]*snapshot.Profile{tuned("p", here, tt.edits...)}, Query{Backends: Backends{"a", "b"}}, shape, Options{}))
			if got := outcome(d); got != tt.want || d.Confident != tt.confident {
				t.Errorf("decided %q, confident %t", got, d.Confident)
			}
			checkWarnings(t, d, tt.warning)
		})
	}
}

func TestAShapeThatNoBackendOfTheCallerTakes(t *testing.T) {
	imported := func(p *snapshot.Profile) { p.Backends[0].Inferred = true }
	emptyCell := func(p *snapshot.Profile) {
		p.Measured.(snapshot.SampleMap)[pointwise] = profile.Sample{Measurements: []profile.Measurement{
			{Backend: "a", Status: profile.Unsupported}, {Backend: "b", Status: profile.OK, TimeUS: 1},
		}}
	}
	for _, p := range []*snapshot.Profile{tuned("p", here), tuned("p", here, imported, emptyCell)} {
		if d, err := decide([]*snapshot.Profile{p}, Query{Backends: Backends{"a"}}, pointwise, Options{}); !errors.Is(err, ErrNoBackend) {
			t.Errorf("decided %s (%v)", d.Backend, err)
		}
	}
	// One who has not said what it has may yet have the built-in backends.
	if d := testutil.Must(decide([]*snapshot.Profile{tuned("p", here, onlyA, dropped("b", "c"))}, Query{}, pointwise, Options{})); d.Source != Fallback || d.Confident {
		t.Errorf("decided %+v", d)
	}
}

func TestATablesColumnDoesNotOutrunTheKernelOfItsName(t *testing.T) {
	imported := func(p *snapshot.Profile) { p.Backends[0].Inferred, p.Backends[1].Inferred = true, true }
	profiles := []*snapshot.Profile{tuned("p", here, with("winograd", "depthwise"), imported)}
	if d := testutil.Must(decide(profiles, Query{Backends: Builtin}, pointwise, Options{})); d.Profile != Embedded || d.Backend == "winograd" {
		t.Errorf("decided %s by %s", d.Backend, d.Profile)
	}
	if d := testutil.Must(decide(profiles, Query{Backends: Builtin}, shape, Options{})); d.Profile != "p" || d.Backend != "winograd" {
		t.Errorf("decided %s by %s for a shape that the kernel takes", d.Backend, d.Profile)
	}
}

func TestNoAnswerNamesABackendThatTheCallerLacks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	edits := []func(*snapshot.Profile){
		untrained, pinned("a"), pinned("c"), allFail, measured(shape, 3, 2, 1), measured(pointwise, profile.Crashed, 2, 1),
		added("d"), dropped("b"), with("native", "a"), newer,
	}
	answered := 0
	for range 2000 {
		var profiles []*snapshot.Profile
		for i := range random.IntN(3) {
			pick := func() func(*snapshot.Profile) { return edits[random.IntN(len(edits))] }
			profiles = append(profiles, tuned(fmt.Sprint("p", i), []profile.Machine{here, far}[random.IntN(2)], pick(), pick(), pick()))
		}
		q := Query{Machine: here, Profile: []string{"", "p0"}[random.IntN(2)]}
		for range 1 + random.IntN(3) {
			q.Backends = append(q.Backends, []string{"a", "b", "c", "d", "native", "builtin"}[random.IntN(6)])
		}
		r, err := Select(&snapshot.Snapshot{Profiles: profiles}, q)
		if err != nil {
			continue
		}
		d, err := r.Decide([]conv.Shape{shape, pointwise}[random.IntN(2)], Options{Explain: true})
		if err != nil {
			continue
		}
		answered++
		named := []string{d.Explain.ModelBackend}
		for _, c := range d.Ranking {
			named = append(named, c.Backend)
		}
		for _, n := range d.Explain.Nearest {
			named = append(named, n.Backend)
		}
		if i := slices.IndexFunc(named, func(name string) bool { return name != "" && !q.Backends.Has(name) }); i >= 0 {
			t.Fatalf("a caller with %v is told of %s: %+v", q.Backends, named[i], d)
		}
	}
	if answered < 500 {
		t.Errorf("only %d queries were answered", answered)
	}
}

func TestNoWorkloadIsAnsweredFromAnothersProfile(t *testing.T) {
	var all []*snapshot.Profile
	for _, pass := range []string{workload.Forward, workload.BackwardData, workload.BackwardWeights} {
		for _, dtype := range []string{profile.Float32, workload.BFloat16} {
			for _, device := range []string{workload.CPU, "cuda"} {
				p := tuned(fmt.Sprint(pass, dtype, device), here)
				p.Settings = workload.Workload{Pass: pass, DType: dtype, Device: device}.In(p.Settings)
				p.Machine.Device = map[string]string{"cuda": "Acme 9"}[device]
				all = append(all, p)
			}
		}
	}
	for i, p := range all {
		w, others := workload.Of(p.Settings), slices.Delete(slices.Clone(all), i, i+1)
		if d, err := decide(all, Query{Workload: w, Default: others[0].Name}, shape, Options{}); err != nil || d.Profile != p.Name || d.Source != Predicted || len(d.Warnings) > 0 {
			t.Errorf("%s: got %+v, %v", w.Describe(), d, err)
		}
		bare := tuned(p.Name, p.Machine, untrained, measured(pointwise, 1), func(b *snapshot.Profile) { b.Settings = p.Settings })
		for _, profiles := range [][]*snapshot.Profile{others, others[:1], append(others, bare)} {
			if d, err := decide(profiles, Query{Workload: w}, shape, Options{}); w.IsDefault() && d.Profile != Embedded || !w.IsDefault() && err == nil {
				t.Errorf("%s: answered by %s", w.Describe(), d.Profile)
			}
		}
		if _, err := decide(all, Query{Workload: w, Profile: others[0].Name}, shape, Options{}); !errors.Is(err, snapshot.ErrMismatch) {
			t.Errorf("%s of profile %s: %v", w.Describe(), others[0].Name, err)
		}
		for _, served := range []string{"", p.Name} {
			if d := testutil.Must(decide(all[i:i+1], Query{Default: served}, shape, Options{})); (d.Profile == p.Name) != w.IsDefault() {
				t.Errorf("a query that names no workload is answered by %s", d.Profile)
			}
		}
	}
}

func TestADeviceIsChosenByItsName(t *testing.T) {
	on := func(name string) func(*snapshot.Profile) {
		return func(p *snapshot.Profile) { p.Settings.Device, p.Machine.Device = "cuda", name }
	}
	profiles := []*snapshot.Profile{tuned("x", far, on("Acme A1")), tuned("y", here, on("Acme B2"))}
	for device, want := range map[string][2]string{"cuda:1": {"y", "other devices are tuned too"}, "acme a1": {"x", ""}, "Acme A1": {"x", ""}} {
		d := testutil.Must(decide(profiles, Query{Workload: workload.Workload{Device: device}}, shape, Options{}))
		if checkWarnings(t, d, want[1]); d.Profile != want[0] || d.Source != Predicted {
			t.Errorf("%s: answered by %s, %s", device, d.Profile, d.Source)
		}
	}
}

func TestAFindDBIsForItsGPU(t *testing.T) {
	profiles := []*snapshot.Profile{tuned("gpu", profile.Machine{CPU: "gfx906_60", Arch: "amdgpu"}, func(p *snapshot.Profile) { p.Backends[0].Inferred = true })}
	for device, want := range map[string]string{"": "gpu", "gfx906_60": "gpu", "cpu": Embedded} {
		if d := testutil.Must(decide(profiles, Query{Workload: workload.Workload{Device: device}}, shape, Options{})); d.Profile != want {
			t.Errorf("device %q is answered by %s", device, d.Profile)
		}
	}
}
