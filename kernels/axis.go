package kernels

import "iter"

// axis relates outputs to inputs in one direction. Tap t of output o reads
//
//	(o*stride + t*dilation - pad) / upsampling
//
// if that is a whole number within the input. Only a transposed layer has an
// upsampling above 1, and then its stride is 1.
type axis struct {
	in, out, taps                     int
	stride, dilation, pad, upsampling int

	// The taps that one output uses are tapStep apart, and read inputs inStep apart.
	tapStep, inStep int
}

func newAxis(in, out, taps, stride, dilation, pad int, transposed bool) axis {
	if !transposed {
		return axis{in, out, taps, stride, dilation, pad, 1, 1, dilation}
	}
	divisor, rest := stride, dilation
	for rest != 0 {
		divisor, rest = rest, divisor%rest
	}
	return axis{in, out, taps, 1, dilation, (taps-1)*dilation - pad, stride, stride / divisor, dilation / divisor}
}

// isIdentity reports whether each output reads just the input in its place.
func (a *axis) isIdentity() bool {
	return a.taps == 1 && a.stride == 1 && a.upsampling == 1 && a.pad == 0 && a.in == a.out
}

// usedTaps leaves out the first and last taps that only ever fall in the padding,
// but keeps one.
func (a *axis) usedTaps() span {
	used := span{
		-floorDiv((a.out-1)*a.stride-a.pad, a.dilation),
		floorDiv((a.in-1)*a.upsampling+a.pad, a.dilation) + 1,
	}.clip(a.taps)
	if used.len() == 0 {
		return span{0, 1}
	}
	return used
}

// only returns the axis of a part of the kernel.
func (a axis) only(taps span) axis {
	a.taps, a.pad = taps.len(), a.pad-taps.lo*a.dilation
	return a
}

// receptiveField returns the inputs, padding included, that the given outputs may read.
func (a *axis) receptiveField(out span) span {
	first := out.lo*a.stride - a.pad
	last := (out.hi-1)*a.stride + (a.taps-1)*a.dilation - a.pad
	return span{floorDiv(first, a.upsampling), floorDiv(last, a.upsampling) + 1}
}

// paddingFactor returns how many times longer than the input its padded form is.
func (a *axis) paddingFactor() float64 {
	return float64(a.receptiveField(span{0, a.out}).len()) / float64(a.in)
}

// maxInputs bounds the inputs, without padding, that n adjacent outputs read.
func (a *axis) maxInputs(n int) int { return min(a.receptiveField(span{0, n}).len()+1, a.in) }

// segment is a series of outputs, the upsampling apart, for which the same taps
// fall inside the input. Working segment by segment needs neither padding nor
// inserted zeros.
type segment struct {
	out, count int // the first output, and how many there are
	tap, taps  int // the first tap inside the input, and how many there are
	in         int // what that tap of the first output reads
}

// segments divides a span of outputs into segments.
func (a *axis) segments(out span) iter.Seq[segment] {
	return func(yield func(segment) bool) {
		for phase := range min(a.upsampling, out.len()) {
			for o := out.lo + phase; o < out.hi; {
				s := a.segmentFrom(o, out.hi)
				if !yield(s) {
					return
				}
				o += s.count * a.upsampling
			}
		}
	}
}

// maxSegments bounds the segments of n adjacent outputs. In each phase, a tap
// can enter the input once and leave it once.
func (a *axis) maxSegments(n int) int { return min(n, 2*a.taps+a.upsampling) }

func (a *axis) segmentFrom(out, end int) segment {
	s, in, taps := segment{out: out, count: end - out}, out*a.stride-a.pad, a.taps
	if a.upsampling > 1 {
		s.count = ceilDiv(s.count, a.upsampling)
		if s.tap = a.firstTap(in); s.tap >= a.taps {
			return s
		}
		in, taps = (in+s.tap*a.dilation)/a.upsampling, ceilDiv(a.taps-s.tap, a.tapStep)
	}
	// The segment ends where the tap before lo enters the input, or the one before hi leaves it.
	lo, hi := 0, taps
	if in < 0 {
		lo = min(ceilDiv(-in, a.inStep), taps)
		s.count = min(s.count, ceilDiv(-in-(lo-1)*a.inStep, a.stride))
	}
	if in+(taps-1)*a.inStep >= a.in {
		hi = max(floorDiv(a.in-1-in, a.inStep)+1, 0)
	}
	if hi > 0 {
		s.count = min(s.count, ceilDiv(a.in-in-(hi-1)*a.inStep, a.stride))
	}
	s.tap, s.taps, s.in = s.tap+lo*a.tapStep, max(hi-lo, 0), in+lo*a.inStep
	return s
}

// firstTap returns the first tap that meets an input, when tap 0 is at the given
// place in the upsampled input. It returns a.taps or more if none does.
func (a *axis) firstTap(at int) int {
	if a.dilation == 1 {
		return -at - floorDiv(-at, a.upsampling)*a.upsampling
	}
	for tap := range min(a.taps, a.tapStep) {
		if (at+tap*a.dilation)%a.upsampling == 0 {
			return tap
		}
	}
	return a.taps
}

func ceilDiv(a, b int) int {
	if b == 1 { // the usual stride or dilation, and a division is slow
		return a
	}
	return (a + b - 1) / b
}

func floorDiv(a, b int) int {
	if a < 0 {
		return -ceilDiv(-a, b)
	}
	return ceilDiv(a-b+1, b)
}

func roundUp(a, b int) int { return ceilDiv(a, b) * b }
