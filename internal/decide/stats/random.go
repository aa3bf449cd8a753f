package stats

import (
	"math/bits"
	"math/rand/v2"

	"github.com/convtune/convtune/conv"
)

// Rand adds to a generator the choices that the fuzzer and the learner draw shapes
// with. They use integers only, so a seed gives the same ones on every platform.
type Rand struct{ *rand.Rand }

// Chance is true the given percentage of the time.
func (r Rand) Chance(percent int) bool { return r.IntN(100) < percent }

// OneOf picks a value; repeating one makes it likelier.
func (r Rand) OneOf(values ...int) int { return values[r.IntN(len(values))] }

// LogUniform picks from lo to hi, each doubling about as likely as the next.
func (r Rand) LogUniform(lo, hi int) int {
	first, last := bits.Len(uint(lo)), bits.Len(uint(hi))
	if last-first < 2 {
		return lo + r.IntN(hi-lo+1)
	}
	for {
		octave := 1 << (first + r.IntN(last-first+1)) / 2
		if v := octave + r.IntN(max(octave, 1)); lo <= v && v <= hi {
			return v
		}
	}
}

// RoundTo returns the positive multiple of step that is nearest to v.
func RoundTo(v, step int) int { return max((v+step/2)/step, 1) * step }

func scale(v, percent int) int { return max((v*percent+50)/100, 1) }

// Resize changes a count by up to a factor of two. One that vector code divides evenly mostly stays so.
func (r Rand) Resize(count int) int {
	if count%8 == 0 && r.Chance(85) {
		return RoundTo(scale(count, r.LogUniform(50, 200)), 8)
	}
	return scale(count, r.LogUniform(50, 200))
}

// Perturb changes the sizes of a normalized shape by up to a factor of two, and keeps
// its kind. The result may be s itself, or invalid.
func (r Rand) Perturb(s conv.Shape) conv.Shape {
	if percent := r.LogUniform(50, 200); r.Chance(60) {
		s.W = scale(s.W, percent)
		if s.H > 1 {
			s.H = max(scale(s.H, percent), 2)
		}
	}
	cin, cout := s.C/s.Groups, s.M/s.Groups
	if s.Groups > 1 && cin == 1 {
		s.Groups = max(r.Resize(s.Groups), 2)
	} else {
		if cin > 4 && r.Chance(60) { // fewer are an image's colours
			cin = r.Resize(cin)
		}
		if r.Chance(60) {
			cout = r.Resize(cout)
		}
	}
	s.C, s.M = cin*s.Groups, cout*s.Groups
	if r.Chance(10) {
		s.N = scale(s.N, r.OneOf(50, 200))
	}
	return s
}
