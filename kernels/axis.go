package kernels

import "sort"

// axis relates outputs to inputs in one direction. Tap t of output o reads
//
//	(o*stride + t*dilation - pad) / spread
//
// if that is a whole number within the input. Only a transposed layer has a
// spread above 1, and then its stride is 1.
type axis struct {
	in, out, taps                 int
	stride, dilation, pad, spread int
}

func newAxis(in, out, taps, stride, dilation, pad int, transposed bool) axis {
	if transposed {
		return axis{in, out, taps, 1, dilation, (taps-1)*dilation - pad, stride}
	}
	return axis{in, out, taps, stride, dilation, pad, 1}
}

// receptiveField returns the inputs, padding included, that the given outputs may read.
func (a axis) receptiveField(out span) span {
	first := out.lo*a.stride - a.pad
	last := (out.hi-1)*a.stride + (a.taps-1)*a.dilation - a.pad
	if a.spread == 1 {
		return span{first, last + 1}
	}
	return span{floorDiv(first, a.spread), floorDiv(last, a.spread) + 1}
}

// segment is a series of outputs, spread apart, for which the same taps fall inside
// the input. Working segment by segment needs neither padding nor inserted zeros.
type segment struct {
	out, count int // the first output, and how many there are
	tap, taps  int // the first tap inside the input, and how many there are
	in         int // what that tap of the first output reads
}

// tapSteps returns how far apart a segment's taps are, in the kernel and in the input.
func (a axis) tapSteps() (kernel, input int) {
	common, rest := a.spread, a.dilation
	for rest != 0 {
		common, rest = rest, common%rest
	}
	return a.spread / common, a.dilation / common
}

// segments divides all the outputs into segments.
func (a axis) segments() []segment {
	var segments []segment
	for phase := range min(a.spread, a.out) {
		for o := phase; o < a.out; {
			r := a.segmentFrom(o)
			segments = append(segments, r)
			o += r.count * a.spread
		}
	}
	return segments
}

func (a axis) segmentFrom(out int) segment {
	left := ceilDiv(a.out-out, a.spread)
	tapStep, inStep := a.tapSteps()
	tap := 0
	for tap < a.taps && (out*a.stride+tap*a.dilation-a.pad)%a.spread != 0 {
		tap++
	}
	if tap == a.taps {
		return segment{out: out, count: left}
	}
	in, taps := (out*a.stride+tap*a.dilation-a.pad)/a.spread, ceilDiv(a.taps-tap, tapStep)
	// Both ends of the usable taps only fall from one output to the next.
	usable := func(i int) span {
		at := in + i*a.stride
		return span{-floorDiv(at, inStep), floorDiv(a.in-1-at, inStep) + 1}.clip(taps)
	}
	first := usable(0)
	return segment{
		out: out, count: sort.Search(left, func(i int) bool { return usable(i) != first }),
		tap: tap + first.lo*tapStep, taps: first.len(), in: in + first.lo*inStep,
	}
}

// within returns the part of r whose outputs lie in the window.
func (a axis) within(r segment, window span) segment {
	keep := span{window.lo - r.out, window.hi - r.out}
	if a.spread > 1 {
		keep = span{-floorDiv(-keep.lo, a.spread), -floorDiv(-keep.hi, a.spread)}
	}
	keep = keep.clip(r.count)
	r.out, r.in, r.count = r.out+keep.lo*a.spread, r.in+keep.lo*a.stride, keep.len()
	return r
}

func floorDiv(a, b int) int {
	if a < 0 {
		return -ceilDiv(-a, b)
	}
	return a / b
}
