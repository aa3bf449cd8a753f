// Package machine describes the hardware that the process runs on.
package machine

import (
	"cmp"
	"os"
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

// This returns the machine that the process runs on. If that has several kinds
// of core, it describes the fastest that the process may use.
func This() profile.Machine { return this() }

var this = sync.OnceValue(func() profile.Machine { return Allowed()[0].Machine })

// Allowed returns the CPUs that the process may use.
func Allowed() Topology { return readTopology(os.DirFS("/sys"), fromCPUID(cpuid.CPU), allowedCPUs()) }

// fromCPUID describes the core that the process started on.
func fromCPUID(cpu cpuid.CPUInfo) profile.Machine {
	m := profile.Machine{
		CPU:  cmp.Or(strings.Join(strings.Fields(cpu.BrandName), " "), runtime.GOARCH),
		Arch: runtime.GOARCH,
	}
	for _, set := range vectorSets {
		if cpu.Has(set) {
			m.ISA = append(m.ISA, strings.ToLower(set.String()))
		}
	}
	slices.Sort(m.ISA)

	switch {
	case cpu.Has(cpuid.ARMCPUID): // Model is then the low half of MIDR
		m.Core = armCore(armVendors[cpu.VendorID]<<24 | uint64(cpu.Model))
	case cpu.Has(cpuid.HYBRID_CPU): // the caches would be those of a core picked by chance
		m.Core = "hybrid"
	default:
		m.L1, m.L2, m.L3 = max(cpu.Cache.L1D, 0), max(cpu.Cache.L2, 0), max(cpu.Cache.L3, 0)
	}
	return m
}
