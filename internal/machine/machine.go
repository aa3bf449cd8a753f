// Package machine describes the hardware that the process runs on.
package machine

import (
	"cmp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/cpuid/v2"

	"github.com/convtune/convtune/profile"
)

// UnknownCPU stands for the machine of an imported timing table, which names none.
const UnknownCPU = "imported"

// vectorSets are the instruction sets that convolution kernels choose among.
// Other CPU flags come and go with microcode, and would split profiles for nothing.
var vectorSets = []cpuid.FeatureID{
	cpuid.SSE42, cpuid.AVX, cpuid.AVX2, cpuid.FMA3, cpuid.AVX512F, cpuid.AVX512BW, cpuid.AVX512VL,
	cpuid.AMXTILE, cpuid.ASIMD, cpuid.SVE,
}

// This returns the machine that the process runs on.
func This() profile.Machine { return detected() }

var detected = sync.OnceValue(func() profile.Machine {
	cpu := cpuid.CPU
	m := profile.Machine{
		CPU:  strings.Join(strings.Fields(cpu.BrandName), " "),
		Arch: runtime.GOARCH,
		L1:   max(cpu.Cache.L1D, 0), L2: max(cpu.Cache.L2, 0), L3: max(cpu.Cache.L3, 0),
	}
	for _, set := range vectorSets {
		if cpu.Has(set) {
			m.ISA = append(m.ISA, strings.ToLower(set.String()))
		}
	}
	slices.Sort(m.ISA)
	m.CPU = cmp.Or(m.CPU, runtime.GOARCH)
	return m
})
