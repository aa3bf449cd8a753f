package machine

import (
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/klauspost/cpuid/v2"

	"github.com/convtune/convtune/profile"
)

func TestThis(t *testing.T) {
	if m := This(); m.CPU == "" || m.Arch != runtime.GOARCH || !slices.IsSorted(m.ISA) || min(m.L1, m.L2, m.L3) < 0 {
		t.Errorf("this machine is %+v", m)
	}
}

func TestDistanceOrdersMachinesByLikeness(t *testing.T) {
	avx2, avx512 := []string{"avx", "avx2", "fma3"}, []string{"avx", "avx2", "avx512bw", "avx512f", "avx512vl", "fma3"}
	here := profile.Machine{CPU: "AMD EPYC 7763", Arch: "amd64", ISA: avx2, L1: 32 << 10, L2: 512 << 10, L3: 32 << 20}
	last := 0.0
	for _, other := range []profile.Machine{
		{CPU: "AMD EPYC 7742", Arch: "amd64", ISA: avx2, L1: 32 << 10, L2: 512 << 10, L3: 16 << 20},
		{CPU: "Intel Xeon E5-2690", Arch: "amd64", ISA: avx2, L1: 32 << 10, L2: 256 << 10, L3: 35 << 20},
		{CPU: "AMD EPYC 9654", Arch: "amd64", ISA: avx512, L1: 32 << 10, L2: 1 << 20, L3: 32 << 20},
		{CPU: "Neoverse N1", Arch: "arm64", ISA: []string{"asimd"}, L1: 64 << 10, L2: 1 << 20, L3: 32 << 20},
		{CPU: "gfx906"},
	} {
		d := Distance(here, other)
		if d <= last || d != Distance(other, here) || Distance(other, other) != 0 {
			t.Errorf("%s is at %v, after %v", other.CPU, d, last)
		}
		last = d
	}
}

func TestSame(t *testing.T) {
	arm := func(core string, l2 int) profile.Machine {
		return profile.Machine{CPU: "arm64", Core: core, Arch: "arm64", ISA: []string{"asimd"}, L2: l2}
	}
	intel := func(cpu, core string, l2 int) profile.Machine {
		return profile.Machine{CPU: cpu, Core: core, Arch: "amd64", ISA: []string{"avx2"}, L2: l2}
	}
	withSVE := arm("Neoverse-V1", 0)
	withSVE.ISA = []string{"asimd", "sve"}
	tests := []struct {
		name string
		a, b profile.Machine
		want bool
	}{
		{"equal", arm("Cortex-A53", 1), arm("Cortex-A53", 1), true},
		{"two Arm cores", arm("Cortex-A53", 0), arm("Cortex-A72", 0), false},
		{"one core with other caches", arm("Cortex-A72", 1<<20), arm("Cortex-A72", 2<<20), false},
		{"a part before it had a name", arm("Arm 0xd08", 0), arm("Cortex-A72", 0), true},
		{"Arm without its core", arm("", 0), arm("Cortex-A72", 1<<20), true},
		{"Arm without its core or SVE", arm("", 0), withSVE, false},
		{"P-core and E-core", intel("i7", "P-core", 1), intel("i7", "E-core", 1), false},
		{"hybrid with the other kind's caches", intel("i7", "", 2<<20), intel("i7", "P-core", 1<<20), true},
		{"another hybrid", intel("i5", "", 1<<20), intel("i7", "P-core", 1<<20), false},
		{"no cores, other caches", intel("Xeon", "", 1<<20), intel("Xeon", "", 2<<20), false},
		{"the same words", intel("a b", "", 0), intel("B a", "", 0), false},
	}
	for _, tt := range tests {
		if Same(tt.a, tt.b) != tt.want || Same(tt.b, tt.a) != tt.want || (Distance(tt.a, tt.b) == 0) != tt.want {
			t.Errorf("%s: Same = %t at a distance of %v, want %t", tt.name, Same(tt.a, tt.b), Distance(tt.a, tt.b), tt.want)
		}
	}
}

func TestArmCore(t *testing.T) {
	for midr, want := range map[uint64]string{
		0x414fd0c1: "Neoverse-N1",
		0x461f0010: "A64FX",
		0x610f0230: "Apple 0x023",
		0x090f1230: "0x09 0x123",
	} {
		if got := armCore(midr); got != want {
			t.Errorf("MIDR %#x is %q, want %q", midr, got, want)
		}
	}
}

func TestHybridCPUIDGivesNoCaches(t *testing.T) {
	cpu := cpuid.CPUInfo{BrandName: " Core  i7 "}
	cpu.Cache.L1D, cpu.Cache.L2, cpu.Cache.L3 = 1, 2, -1
	if got, want := fromCPUID(cpu), (profile.Machine{CPU: "Core i7", Arch: runtime.GOARCH, L1: 1, L2: 2}); !reflect.DeepEqual(got, want) {
		t.Errorf("an ordinary CPU is %+v, want %+v", got, want)
	}
	cpu.Enable(cpuid.HYBRID_CPU)
	if got, want := fromCPUID(cpu), (profile.Machine{CPU: "Core i7", Core: "hybrid", Arch: runtime.GOARCH}); !reflect.DeepEqual(got, want) {
		t.Errorf("a hybrid CPU is %+v, want %+v", got, want)
	}
}
