package fuzzer

import (
	"math/bits"
	"math/rand/v2"
)

// dice makes the random choices.
type dice struct{ *rand.Rand }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

// oneOf picks a value; repeating one makes it likelier.
func (d dice) oneOf(values ...int) int { return values[d.IntN(len(values))] }

// between picks from lo to hi, each doubling about as likely as the next.
func (d dice) between(lo, hi int) int {
	first, last := bits.Len(uint(lo)), bits.Len(uint(hi))
	if last-first < 2 {
		return lo + d.IntN(hi-lo+1)
	}
	for {
		octave := 1 << (first + d.IntN(last-first+1)) / 2
		if v := octave + d.IntN(max(octave, 1)); lo <= v && v <= hi {
			return v
		}
	}
}

// roundTo returns the positive multiple of step that is nearest to v.
func roundTo(v, step int) int { return max((v+step/2)/step, 1) * step }
