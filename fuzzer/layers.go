package fuzzer

import (
	"math/bits"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/stats"
)

const (
	maxChannels = 2048
	maxBatched  = 1 << 22 // input elements of a layer that is given a batch
)

// sampler draws layers as networks are designed.
type sampler struct{ stats.Rand }

// kinds lists the kinds of layer, with the percentage of draws that each gets.
var kinds = []struct {
	share int
	draw  func(sampler) conv.Shape
}{
	{5, sampler.stem},
	{24, sampler.pointwise},
	{4, sampler.pooled},
	{22, sampler.spatial},
	{4, sampler.factorised},
	{2, sampler.patchify},
	{7, sampler.grouped},
	{15, sampler.depthwise},
	{3, sampler.dilated},
	{4, sampler.transposed},
	{4, sampler.sequence},
	{6, sampler.irregular},
}

// layer draws a shape, which may be invalid.
func (r sampler) layer() conv.Shape {
	kind, percentile := 0, r.IntN(100)
	for ; percentile >= kinds[kind].share; kind++ {
		percentile -= kinds[kind].share
	}
	s := kinds[kind].draw(r)
	switch {
	case s.Transposed:
	case s.SW > 1 && r.Chance(15):
		s = padAtEnd(s)
	case r.Chance(8):
		s.PH, s.PW = 0, 0
	}
	if r.Chance(15) {
		s.N = max(min(r.OneOf(2, 2, 3, 4, 4, 8, 8, 16, 32, 64), maxBatched/s.InputLen()), 1)
	}
	return s
}

// stage draws a 1×1 layer at some depth of a network. Each level halves the
// image, and about doubles the channels.
func (r sampler) stage() conv.Shape {
	level := r.OneOf(0, 1, 1, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 4, 4, 5, 5, 5, 5, 6)
	s := r.image()
	s.H, s.W = (s.H-1)>>level+1, (s.W-1)>>level+1
	if r.Chance(15) { // after layers without padding
		s.H, s.W = max(s.H-1, 1), max(s.W-1, 1)
	}
	width := func() int { return r.channels(r.LogUniform(max(12, 3<<level), min(80<<level, maxChannels))) }
	s.C = width()
	s.M = width()
	return s
}

// image draws a 1×1 layer on a network's input.
func (r sampler) image() conv.Shape {
	side := func() int {
		if r.Chance(60) {
			return 32 * r.OneOf(4, 6, 7, 7, 7, 7, 8, 8, 9, 10, 12, 16)
		}
		return r.LogUniform(64, 640)
	}
	h := side()
	w := h
	if r.Chance(15) {
		w = side()
	}
	return conv.Shape{N: 1, C: 3, H: h, W: w, M: 3, KH: 1, KW: 1, SH: 1, SW: 1, Groups: 1, DH: 1, DW: 1}
}

// channels rounds a number of channels as designers do, or now and then doesn't.
func (r sampler) channels(c int) int {
	switch percentile := r.IntN(100); {
	case percentile < 35:
		c = 1 << (bits.Len(uint(c+c/2)) - 1)
	case percentile < 60 && c > 48:
		c = stats.RoundTo(c, 32)
	case percentile < 88:
		c = stats.RoundTo(c, 8)
	}
	return min(max(c, 1), maxChannels)
}

// window gives s a square kernel, with the padding that keeps its size at stride 1.
func window(s conv.Shape, kernel, stride int) conv.Shape {
	s.KH, s.KW, s.SH, s.SW = kernel, kernel, stride, stride
	s.PH, s.PW = (kernel-1)/2*s.DH, (kernel-1)/2*s.DW
	return s
}

// padAtEnd pads as TensorFlow's SAME does: the odd pixel goes at the far end.
func padAtEnd(s conv.Shape) conv.Shape {
	split := func(in, kernel, stride, dilation int) (pad, extra int) {
		total := max((in-1)/stride*stride+(kernel-1)*dilation+1-in, 0)
		return total / 2, total % 2
	}
	s.PH, s.ExtraB = split(s.H, s.KH, s.SH, s.DH)
	s.PW, s.ExtraR = split(s.W, s.KW, s.SW, s.DW)
	return s
}

func (r sampler) stem() conv.Shape {
	s := r.image()
	s.C, s.M = r.OneOf(1, 3, 3, 3, 3, 3, 3, 4), r.channels(r.LogUniform(16, 96))
	kernel := r.OneOf(3, 3, 3, 3, 5, 7, 7, 9, 11)
	if kernel > 7 {
		return window(s, kernel, r.OneOf(1, 2, 4, 4))
	}
	return window(s, kernel, r.OneOf(1, 2, 2, 2))
}

// pointwise expands, projects or mixes channels.
func (r sampler) pointwise() conv.Shape {
	s := r.stage()
	switch narrow, ratio := min(s.C, s.M), r.OneOf(2, 3, 4, 4, 6); r.IntN(4) {
	case 0:
		s.C, s.M = narrow, min(narrow*ratio, maxChannels)
	case 1:
		s.C, s.M = min(narrow*ratio, maxChannels), narrow
	}
	if r.Chance(10) {
		return window(s, 1, 2)
	}
	return s
}

// pooled works on a pooled map, as squeeze-and-excitation and classifiers do.
func (r sampler) pooled() conv.Shape {
	s := r.stage()
	s.H, s.W, s.M = 1, 1, max(s.C/r.OneOf(1, 2, 4, 4, 8, 16, 24), 1)
	if r.Chance(50) {
		s.C, s.M = s.M, s.C
	}
	return s
}

func (r sampler) spatial() conv.Shape {
	s := r.stage()
	if r.Chance(55) {
		s.C = min(s.C, s.M)
		s.M = min(s.C*r.OneOf(1, 1, 1, 2), maxChannels)
	}
	return window(s, r.OneOf(3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 5, 5, 7), r.OneOf(1, 1, 1, 2))
}

// factorised is one half of a k×k kernel split into 1×k and k×1.
func (r sampler) factorised() conv.Shape {
	s := window(r.stage(), r.OneOf(3, 3, 5, 7, 7), 1)
	if r.Chance(50) {
		s.KH, s.PH = 1, 0
	} else {
		s.KW, s.PW = 1, 0
	}
	return s
}

// patchify cuts an image or a map into tiles that don't overlap.
func (r sampler) patchify() conv.Shape {
	s, patch := r.stage(), 2
	if r.Chance(50) {
		s, patch = r.image(), r.OneOf(4, 4, 8, 14, 16, 32)
		s.M = r.channels(patch * r.LogUniform(16, 64))
	}
	s.KH, s.KW, s.SH, s.SW = patch, patch, patch, patch
	return s
}

func (r sampler) grouped() conv.Shape {
	s := r.stage()
	s.Groups = r.OneOf(2, 3, 4, 8, 16, 32, 32, 64)
	if r.Chance(40) { // a fixed width per group, rather than a fixed number of them
		s.Groups = max(s.C/r.OneOf(4, 8, 16, 24, 48), 2)
	}
	if r.Chance(70) {
		s.M = s.C
	}
	s.C, s.M = stats.RoundTo(s.C, s.Groups), stats.RoundTo(s.M, s.Groups)
	return window(s, r.OneOf(1, 3, 3, 3, 3, 3, 5), r.OneOf(1, 1, 1, 2))
}

func (r sampler) depthwise() conv.Shape {
	s := r.stage()
	s.M, s.Groups = s.C, s.C
	if r.Chance(10) {
		s.M *= max(min(r.OneOf(2, 2, 3, 4, 8), maxChannels/s.C), 1)
	}
	return window(s, r.OneOf(3, 3, 3, 3, 3, 3, 5, 5, 5, 7, 7, r.OneOf(9, 11, 13)), r.OneOf(1, 1, 2))
}

func (r sampler) dilated() conv.Shape {
	s := r.spatial()
	if r.Chance(40) {
		s = r.depthwise()
	}
	s.DH = r.OneOf(2, 2, 2, 3, 4, 4, r.LogUniform(5, 36))
	s.DW = s.DH
	return window(s, min(s.KH, 5), 1)
}

// transposed upsamples, as decoders and generators do.
func (r sampler) transposed() conv.Shape {
	s := r.stage()
	s.Transposed, s.M = true, max(s.C/r.OneOf(1, 2, 2, 4), 1)
	switch r.IntN(10) {
	case 0:
		s.M = r.OneOf(1, 3)
	case 1:
		s.M, s.Groups = s.C, s.C
	}
	s = window(s, r.OneOf(2, 2, 3, 3, 4, 4, 5), r.OneOf(1, 2, 2, 2, 2, 2, 3))
	s.OPH = s.KH % 2 * (s.SH - 1)
	s.OPW = s.OPH
	return s
}

// sequence is a 1-D layer, for audio or text.
func (r sampler) sequence() conv.Shape {
	s := r.stage()
	s.H, s.W = 1, min(s.H*s.W, 16_000)
	s.KW = r.OneOf(1, 2, 3, 3, 3, 5, 7, 9, 15, 31)
	switch r.IntN(8) {
	case 0, 1:
		s.DW = 1 << r.LogUniform(1, 8)
	case 2:
		s.SW = r.OneOf(2, 2, 4, 5)
	case 3:
		s.M, s.Groups = s.C, s.C
	case 4:
		s.SW, s.Transposed = min(s.KW, r.OneOf(2, 4, 8)), true
	}
	s.PW = (s.KW - 1) / 2 * s.DW
	if !s.Transposed && r.Chance(25) { // causal
		s.PW = (s.KW - 1) * s.DW
		s.ExtraR = -s.PW
	}
	return s
}

// irregular follows no convention, so that a model also sees unusual layers.
func (r sampler) irregular() conv.Shape {
	groups := r.OneOf(1, 1, 1, r.LogUniform(2, 16))
	s := conv.Shape{
		N: 1, C: groups * r.LogUniform(1, 512/groups), M: groups * r.LogUniform(1, 512/groups), Groups: groups,
		H: r.LogUniform(1, 128), W: r.LogUniform(1, 128), KH: r.LogUniform(1, 9), KW: r.LogUniform(1, 9),
		SH: r.OneOf(1, 1, 2, 3), SW: r.OneOf(1, 1, 2, 3), DH: r.OneOf(1, 1, 1, 2), DW: r.OneOf(1, 1, 1, 3),
		Transposed: r.Chance(10),
	}
	s.PH, s.PW = r.IntN(s.KH+1), r.IntN(s.KW+1)
	if r.Chance(30) {
		s.ExtraB, s.ExtraR = r.IntN(s.KH)-s.PH, r.IntN(s.KW)-s.PW
	}
	return s
}
