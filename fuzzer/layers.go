package fuzzer

import (
	"math/bits"

	"github.com/convtune/convtune/conv"
)

const (
	maxChannels = 2048
	maxBatched  = 1 << 22 // input elements of a layer that is given a batch
)

// kinds lists the kinds of layer, with the percentage of draws that each gets.
var kinds = []struct {
	share int
	draw  func(dice) conv.Shape
}{
	{5, dice.stem},
	{24, dice.pointwise},
	{4, dice.gate},
	{22, dice.spatial},
	{4, dice.factorised},
	{2, dice.patchify},
	{7, dice.grouped},
	{15, dice.depthwise},
	{3, dice.dilated},
	{4, dice.transposed},
	{4, dice.sequence},
	{6, dice.oddity},
}

// layer draws a shape, which may be invalid.
func (d dice) layer() conv.Shape {
	kind, roll := 0, d.IntN(100)
	for ; roll >= kinds[kind].share; kind++ {
		roll -= kinds[kind].share
	}
	s := kinds[kind].draw(d)
	switch {
	case s.Transposed:
	case s.SW > 1 && d.chance(15):
		s = padAtEnd(s)
	case d.chance(8):
		s.PH, s.PW = 0, 0
	}
	if d.chance(15) {
		s.N = max(min(d.oneOf(2, 2, 3, 4, 4, 8, 8, 16, 32, 64), maxBatched/s.InputLen()), 1)
	}
	return s
}

// stage draws a 1×1 layer at some depth of a network. Each level halves the
// image, and about doubles the channels.
func (d dice) stage() conv.Shape {
	level := d.oneOf(0, 1, 1, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 4, 4, 5, 5, 5, 5, 6)
	s := d.image()
	s.H, s.W = (s.H-1)>>level+1, (s.W-1)>>level+1
	if d.chance(15) { // after layers without padding
		s.H, s.W = max(s.H-1, 1), max(s.W-1, 1)
	}
	width := func() int { return d.channels(d.between(max(12, 3<<level), min(80<<level, maxChannels))) }
	s.C = width()
	s.M = width()
	return s
}

// image draws a 1×1 layer on a network's input.
func (d dice) image() conv.Shape {
	side := func() int {
		if d.chance(60) {
			return 32 * d.oneOf(4, 6, 7, 7, 7, 7, 8, 8, 9, 10, 12, 16)
		}
		return d.between(64, 640)
	}
	h := side()
	w := h
	if d.chance(15) {
		w = side()
	}
	return conv.Shape{N: 1, C: 3, H: h, W: w, M: 3, KH: 1, KW: 1, SH: 1, SW: 1, Groups: 1, DH: 1, DW: 1}
}

// channels rounds a number of channels as designers do, or now and then doesn't.
func (d dice) channels(c int) int {
	switch roll := d.IntN(100); {
	case roll < 35:
		c = 1 << (bits.Len(uint(c+c/2)) - 1)
	case roll < 60 && c > 48:
		c = roundTo(c, 32)
	case roll < 88:
		c = roundTo(c, 8)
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

func (d dice) stem() conv.Shape {
	s := d.image()
	s.C, s.M = d.oneOf(1, 3, 3, 3, 3, 3, 3, 4), d.channels(d.between(16, 96))
	kernel := d.oneOf(3, 3, 3, 3, 5, 7, 7, 9, 11)
	if kernel > 7 {
		return window(s, kernel, d.oneOf(1, 2, 4, 4))
	}
	return window(s, kernel, d.oneOf(1, 2, 2, 2))
}

// pointwise expands, projects or mixes channels.
func (d dice) pointwise() conv.Shape {
	s := d.stage()
	switch narrow, ratio := min(s.C, s.M), d.oneOf(2, 3, 4, 4, 6); d.IntN(4) {
	case 0:
		s.C, s.M = narrow, min(narrow*ratio, maxChannels)
	case 1:
		s.C, s.M = min(narrow*ratio, maxChannels), narrow
	}
	if d.chance(10) {
		return window(s, 1, 2)
	}
	return s
}

// gate works on a pooled map, as squeeze-and-excitation and classifiers do.
func (d dice) gate() conv.Shape {
	s := d.stage()
	s.H, s.W, s.M = 1, 1, max(s.C/d.oneOf(1, 2, 4, 4, 8, 16, 24), 1)
	if d.chance(50) {
		s.C, s.M = s.M, s.C
	}
	return s
}

func (d dice) spatial() conv.Shape {
	s := d.stage()
	if d.chance(55) {
		s.C = min(s.C, s.M)
		s.M = min(s.C*d.oneOf(1, 1, 1, 2), maxChannels)
	}
	return window(s, d.oneOf(3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 5, 5, 7), d.oneOf(1, 1, 1, 2))
}

// factorised is one half of a k×k kernel split into 1×k and k×1.
func (d dice) factorised() conv.Shape {
	s := window(d.stage(), d.oneOf(3, 3, 5, 7, 7), 1)
	if d.chance(50) {
		s.KH, s.PH = 1, 0
	} else {
		s.KW, s.PW = 1, 0
	}
	return s
}

// patchify cuts an image or a map into tiles that don't overlap.
func (d dice) patchify() conv.Shape {
	s, patch := d.stage(), 2
	if d.chance(50) {
		s, patch = d.image(), d.oneOf(4, 4, 8, 14, 16, 32)
		s.M = d.channels(patch * d.between(16, 64))
	}
	s.KH, s.KW, s.SH, s.SW = patch, patch, patch, patch
	return s
}

func (d dice) grouped() conv.Shape {
	s := d.stage()
	s.Groups = d.oneOf(2, 3, 4, 8, 16, 32, 32, 64)
	if d.chance(40) { // a fixed width per group, rather than a fixed number of them
		s.Groups = max(s.C/d.oneOf(4, 8, 16, 24, 48), 2)
	}
	if d.chance(70) {
		s.M = s.C
	}
	s.C, s.M = roundTo(s.C, s.Groups), roundTo(s.M, s.Groups)
	return window(s, d.oneOf(1, 3, 3, 3, 3, 3, 5), d.oneOf(1, 1, 1, 2))
}

func (d dice) depthwise() conv.Shape {
	s := d.stage()
	s.M, s.Groups = s.C, s.C
	if d.chance(10) {
		s.M *= max(min(d.oneOf(2, 2, 3, 4, 8), maxChannels/s.C), 1)
	}
	return window(s, d.oneOf(3, 3, 3, 3, 3, 3, 5, 5, 5, 7, 7, d.oneOf(9, 11, 13)), d.oneOf(1, 1, 2))
}

func (d dice) dilated() conv.Shape {
	s := d.spatial()
	if d.chance(40) {
		s = d.depthwise()
	}
	s.DH = d.oneOf(2, 2, 2, 3, 4, 4, d.between(5, 36))
	s.DW = s.DH
	return window(s, min(s.KH, 5), 1)
}

// transposed upsamples, as decoders and generators do.
func (d dice) transposed() conv.Shape {
	s := d.stage()
	s.Transposed, s.M = true, max(s.C/d.oneOf(1, 2, 2, 4), 1)
	switch d.IntN(10) {
	case 0:
		s.M = d.oneOf(1, 3)
	case 1:
		s.M, s.Groups = s.C, s.C
	}
	s = window(s, d.oneOf(2, 2, 3, 3, 4, 4, 5), d.oneOf(1, 2, 2, 2, 2, 2, 3))
	s.OPH = s.KH % 2 * (s.SH - 1)
	s.OPW = s.OPH
	return s
}

// sequence is a 1-D layer, for audio or text.
func (d dice) sequence() conv.Shape {
	s := d.stage()
	s.H, s.W = 1, min(s.H*s.W, 16_000)
	s.KW = d.oneOf(1, 2, 3, 3, 3, 5, 7, 9, 15, 31)
	switch d.IntN(8) {
	case 0, 1:
		s.DW = 1 << d.between(1, 8)
	case 2:
		s.SW = d.oneOf(2, 2, 4, 5)
	case 3:
		s.M, s.Groups = s.C, s.C
	case 4:
		s.SW, s.Transposed = min(s.KW, d.oneOf(2, 4, 8)), true
	}
	s.PW = (s.KW - 1) / 2 * s.DW
	if !s.Transposed && d.chance(25) { // causal
		s.PW = (s.KW - 1) * s.DW
		s.ExtraR = -s.PW
	}
	return s
}

// oddity follows no convention, so that a model also meets what nobody planned for.
func (d dice) oddity() conv.Shape {
	groups := d.oneOf(1, 1, 1, d.between(2, 16))
	s := conv.Shape{
		N: 1, C: groups * d.between(1, 512/groups), M: groups * d.between(1, 512/groups), Groups: groups,
		H: d.between(1, 128), W: d.between(1, 128), KH: d.between(1, 9), KW: d.between(1, 9),
		SH: d.oneOf(1, 1, 2, 3), SW: d.oneOf(1, 1, 2, 3), DH: d.oneOf(1, 1, 1, 2), DW: d.oneOf(1, 1, 1, 3),
		Transposed: d.chance(10),
	}
	s.PH, s.PW = d.IntN(s.KH+1), d.IntN(s.KW+1)
	if d.chance(30) {
		s.ExtraB, s.ExtraR = d.IntN(s.KH)-s.PH, d.IntN(s.KW)-s.PW
	}
	return s
}
