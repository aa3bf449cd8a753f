package machine

import (
	"runtime"
	"slices"
	"testing"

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
