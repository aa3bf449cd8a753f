package machine

import (
	"math"
	"slices"
	"strings"

	"github.com/convtune/convtune/profile"
)

// Distance says how unlike two machines are as far as convolution goes; it is 0
// for machines of one kind. The architecture counts most, then the instruction
// sets, then the sizes of the caches and the model's name.
func Distance(a, b profile.Machine) float64 {
	d := 8*unshared(a.ISA, b.ISA) + unshared(nameWords(a), nameWords(b)) +
		sizeGap(a.L1, b.L1) + sizeGap(a.L2, b.L2) + sizeGap(a.L3, b.L3)/4
	if a.Arch != b.Arch {
		d += 16
	}
	return d
}

func nameWords(m profile.Machine) []string { return strings.Fields(strings.ToLower(m.CPU)) }

// unshared is the share of all the words that only one list has.
func unshared(a, b []string) float64 {
	lonely := 0
	for _, word := range slices.Concat(a, b) {
		if !slices.Contains(a, word) || !slices.Contains(b, word) {
			lonely++
		}
	}
	return float64(lonely) / float64(max(len(a)+len(b), 1))
}

// sizeGap grows from 0 for equal sizes to 1 for a factor of four or more.
func sizeGap(a, b int) float64 {
	return min(math.Abs(math.Log2(float64(max(a, 1))/float64(max(b, 1))))/2, 1)
}
