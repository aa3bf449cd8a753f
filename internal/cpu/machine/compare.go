package machine

import (
	"math"
	"slices"
	"strings"

	"github.com/convtune/convtune/profile"
)

// Same reports whether times measured on a hold for b.
//
// A machine recorded without its Core is the same as any kind of core of that
// CPU, so Same is not transitive. Its caches are not compared then: on Arm none
// were recorded, and on a hybrid CPU they are those of either kind of core.
func Same(a, b profile.Machine) bool {
	if a.CPU != b.CPU || a.Arch != b.Arch || a.Device != b.Device || !slices.Equal(a.ISA, b.ISA) {
		return false
	}
	if (a.Core == "") != (b.Core == "") {
		return true
	}
	return coreName(a.Core) == coreName(b.Core) && a.L1 == b.L1 && a.L2 == b.L2 && a.L3 == b.L3
}

// minDistance sets apart machines that differ in nothing that Distance weighs.
const minDistance = 0.01

// Distance says how unlike two machines are as far as convolution goes. It is 0
// only if they are the [Same], or if one is [Named] after the other. The architecture
// and the device count most, then the instruction sets, then the sizes of the caches and the names.
func Distance(a, b profile.Machine) float64 {
	if Same(a, b) {
		return 0
	}
	if a.Arch == UnknownArch || b.Arch == UnknownArch {
		return nameDistance(a, b)
	}
	d := minDistance + 8*unshared(a.ISA, b.ISA) + unshared(nameWords(a), nameWords(b)) +
		sizeGap(a.L1, b.L1) + sizeGap(a.L2, b.L2) + sizeGap(a.L3, b.L3)/4
	if a.Arch != b.Arch || a.Device != b.Device {
		d += 16
	}
	return d
}

func nameWords(m profile.Machine) []string { return strings.Fields(strings.ToLower(cpuName(m))) }

// unshared is the share of all the words that only one list has.
func unshared(a, b []string) float64 {
	n := 0
	for _, word := range slices.Concat(a, b) {
		if !slices.Contains(a, word) || !slices.Contains(b, word) {
			n++
		}
	}
	return float64(n) / float64(max(len(a)+len(b), 1))
}

// sizeGap grows from 0 for equal sizes to 1 for a factor of four or more.
func sizeGap(a, b int) float64 {
	return min(math.Abs(math.Log2(float64(max(a, 1))/float64(max(b, 1))))/2, 1)
}
