package resolve

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/kernels"
	"github.com/convtune/convtune/profile"
)

var epyc = profile.Machine{CPU: "AMD EPYC Processor", Arch: "amd64"}

// offering takes names of backends, of which "builtin" stands for all the built-in ones.
func offering(m profile.Machine, names string) profile.Profile {
	p := profile.Profile{Machine: m}
	for name := range strings.FieldsSeq(names) {
		if name != FamilyBuiltin {
			p.Backends = append(p.Backends, profile.Backend{Name: name, Inferred: m.Arch == ""})
			continue
		}
		for _, b := range kernels.Backends() {
			p.Backends = append(p.Backends, profile.Backend{Name: b.Name})
		}
	}
	return p
}

func withSettings(p profile.Profile, s profile.Settings) profile.Profile {
	p.Settings = s
	return p
}

func named(name string, p profile.Profile) profile.Profile {
	p.Name = name
	return p
}

func TestNameFor(t *testing.T) {
	type stored = []profile.Profile // oldest first
	builtin := offering(epyc, "builtin")
	fewer := builtin
	fewer.Backends = slices.Clone(builtin.Backends[1:])
	table, gpu := profile.Machine{CPU: machine.UnknownCPU}, profile.Machine{CPU: "gfx906_60"}
	withCore := epyc
	withCore.Core = "P-core"
	for _, tt := range []struct {
		name   string
		stored stored
		p      profile.Profile
		want   string
	}{
		{"its own name", stored{named("x", builtin)}, named("y", builtin), "y"},
		{"built-in", nil, builtin, "amd-epyc-t1"},
		{"a library", nil, offering(epyc, "torch.native torch.mkldnn"), "amd-epyc-t1-torch"},
		{"both", nil, offering(epyc, "torch.native builtin"), "amd-epyc-t1-builtin-torch"},
		{"settings", nil, withSettings(builtin, profile.Settings{Threads: 4, Layout: conv.NHWC, IncludeSetup: true}), "amd-epyc-t4-nhwc-setup"},
		{"a wordy CPU", nil, offering(profile.Machine{CPU: "Intel(R) Xeon(R) Gold 6148 CPU @ 2.40GHz", Arch: "amd64"}, "builtin"), "intel-xeon-gold-6148-t1"},
		{"a taken name", stored{named("amd-epyc-t1-a", offering(here, "a"))}, offering(epyc, "a"), "amd-epyc-t1-a-3b6575"},
		{"the latest", stored{named("x", builtin), named("z", builtin), named("y", builtin)}, builtin, "y"},
		{"one more built-in", stored{named("x", fewer)}, builtin, "x"},
		{"equal before later", stored{named("x", builtin), named("y", fewer)}, builtin, "x"},
		{"one more from a worker", stored{named("x", offering(epyc, "builtin mine"))}, offering(epyc, "builtin mine yours"), "x"},
		{"a first worker", stored{named("x", builtin)}, offering(epyc, "builtin mine"), "amd-epyc-t1-builtin-mine"},
		{"one more library", stored{named("x", builtin)}, offering(epyc, "builtin onednn.gemm"), "amd-epyc-t1-builtin-onednn"},
		{"fewer", stored{named("x", builtin)}, offering(epyc, "native"), "amd-epyc-t1-native"},
		{"other settings", stored{named("x", builtin)}, withSettings(builtin, profile.Settings{Threads: 2}), "amd-epyc-t2"},
		{"recorded without its core", stored{named("x", builtin)}, offering(withCore, "builtin"), "x"},
		{"a table again", stored{named("x", offering(table, "a b"))}, offering(table, "b a"), "x"},
		{"another table", stored{named("x", offering(table, "a"))}, offering(table, "a b"), "imported-t1-a-b"},
		{"a device", nil, withSettings(offering(gpu, "a"), profile.Settings{DType: "float16"}), "gfx906_60-float16"},
		{"a device with other solvers", stored{named("x", offering(gpu, "a b"))}, offering(gpu, "c"), "x"},
		{"a device's name is taken", stored{named("gfx906_60", builtin)}, offering(gpu, "a"), "gfx906-60-t1-a"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			var s snapshot.Snapshot
			for i, p := range tt.stored {
				p.Updated = time.Unix(int64(i), 0)
				s.Add(&snapshot.Profile{Profile: snapshot.Normalize(p)}, "")
			}
			if got := NameFor(&s, tt.p); got != tt.want {
				t.Errorf("named %q, want %q", got, tt.want)
			}
		})
	}
}

func TestANewNameIsNeverTaken(t *testing.T) {
	var s snapshot.Snapshot
	for i := range 4 {
		name := NameFor(&s, offering(epyc, "a"))
		if s.Has(name) {
			t.Fatalf("%s is taken", name)
		}
		s.Add(&snapshot.Profile{Profile: snapshot.Normalize(named(name, offering(epyc, "b")))}, []string{"pass=backward", ""}[i%2])
	}
}

func TestFamily(t *testing.T) {
	for backend, want := range map[string]string{
		"native": "builtin", "builtin": "builtin", "onednn.gemm": "onednn", "torch": "torch", "torchy": "", "example.loops": "",
	} {
		if got := Family(backend); got != want {
			t.Errorf("the family of %s is %q, want %q", backend, got, want)
		}
	}
}
