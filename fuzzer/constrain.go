package fuzzer

import (
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/stats"
)

// constrain moves s towards bounds that plain draws rarely meet. The result may
// still be invalid, or outside them.
func (r sampler) constrain(s conv.Shape, b Bounds) conv.Shape {
	if s, err := s.Normalize(); err == nil {
		return r.constrainWork(r.constrainFields(s, b), b)
	}
	return s
}

func (r sampler) constrainFields(s conv.Shape, b Bounds) conv.Shape {
	depthwise := s.Groups > 1 && s.Groups == s.C
	all := fields(&s)
	for i, field := range all {
		if limit := b.fields[i]; limit != nil && !limit.contains(*field) {
			*field = r.LogUniform(limit.lo, min(limit.hi, max(4*limit.lo, *field)))
		}
	}
	if s.Transposed = *all[len(all)-1] == 1; !s.Transposed {
		s.OPH, s.OPW = 0, 0
	}
	if depthwise && r.Chance(50) {
		s.M, s.Groups = s.C, s.C
	}
	if r.Chance(50) { // the padding may no longer suit the kernel
		s.PH, s.PW, s.ExtraB, s.ExtraR = min(s.PH, s.KH/2*s.DH), min(s.PW, s.KW/2*s.DW), 0, 0
	}
	s.C, s.M = stats.RoundTo(s.C, s.Groups), stats.RoundTo(s.M, s.Groups)
	return s
}

// constrainWork halves or doubles sizes until the multiply-adds are within bounds.
func (r sampler) constrainWork(s conv.Shape, b Bounds) conv.Shape {
	work := b.work()
	for range 40 {
		next := s
		sizes := [...]*int{&next.N, &next.C, &next.H, &next.W, &next.M}
		switch size := sizes[r.IntN(len(sizes))]; {
		case s.MACs() > float64(work.hi):
			*size = (*size + 1) / 2
		case s.MACs() < float64(work.lo):
			*size *= 2
		default:
			return s
		}
		if next, err := next.Normalize(); err == nil && b.containsFields(next) {
			s = next
		}
	}
	return s
}
