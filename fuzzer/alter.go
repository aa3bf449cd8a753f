package fuzzer

import "github.com/convtune/convtune/conv"

// nudge changes the sizes of s by up to a factor of two, and keeps its kind.
func (d dice) nudge(s conv.Shape) conv.Shape {
	scale := func(v, percent int) int { return max((v*percent+50)/100, 1) }
	// A count that vector code divides evenly mostly stays one.
	channels := func(c int) int {
		if c%8 == 0 && d.chance(85) {
			return roundTo(scale(c, d.between(50, 200)), 8)
		}
		return scale(c, d.between(50, 200))
	}
	if percent := d.between(50, 200); d.chance(60) {
		s.W = scale(s.W, percent)
		if s.H > 1 {
			s.H = max(scale(s.H, percent), 2)
		}
	}
	cin, cout := s.C/s.Groups, s.M/s.Groups
	if s.Groups > 1 && cin == 1 {
		s.Groups = max(channels(s.Groups), 2)
	} else {
		if cin > 4 && d.chance(60) { // fewer are an image's colours
			cin = channels(cin)
		}
		if d.chance(60) {
			cout = channels(cout)
		}
	}
	s.C, s.M = cin*s.Groups, cout*s.Groups
	if d.chance(10) {
		s.N = scale(s.N, d.oneOf(50, 200))
	}
	return s
}

// bend moves s towards bounds that plain draws rarely meet. The result may
// still be invalid, or outside them.
func (d dice) bend(s conv.Shape, b Bounds) conv.Shape {
	if s, err := s.Normalize(); err == nil {
		return d.bendWork(d.bendFields(s, b), b)
	}
	return s
}

func (d dice) bendFields(s conv.Shape, b Bounds) conv.Shape {
	depthwise := s.Groups > 1 && s.Groups == s.C
	transposed := 0
	if s.Transposed {
		transposed = 1
	}
	for i, field := range fields(&s, &transposed) {
		if r := b.fields[i]; r != nil && !r.contains(*field) {
			*field = d.between(r.lo, min(r.hi, max(4*r.lo, *field)))
		}
	}
	if s.Transposed = transposed == 1; !s.Transposed {
		s.OPH, s.OPW = 0, 0
	}
	if depthwise && d.chance(50) {
		s.M, s.Groups = s.C, s.C
	}
	if d.chance(50) { // the padding may no longer suit the kernel
		s.PH, s.PW, s.ExtraB, s.ExtraR = min(s.PH, s.KH/2*s.DH), min(s.PW, s.KW/2*s.DW), 0, 0
	}
	s.C, s.M = roundTo(s.C, s.Groups), roundTo(s.M, s.Groups)
	return s
}

// bendWork halves or doubles sizes until the multiply-adds are within bounds.
func (d dice) bendWork(s conv.Shape, b Bounds) conv.Shape {
	work := b.work()
	for range 40 {
		next := s
		sizes := [...]*int{&next.N, &next.C, &next.H, &next.W, &next.M}
		switch size := sizes[d.IntN(len(sizes))]; {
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
