package main

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/decide/stats"
)

// maxElements keeps a tensor within 128 MB.
const maxElements = 1 << 25

// fuzz takes one shape in rareOneIn from kinds that the tuner's fuzzer seldom
// draws, and the rest from that fuzzer.
func fuzz(seed uint64, n, rareOneIn int, minMACs, maxMACs float64) (shapes []conv.Shape, err error) {
	bounds, err := fuzzer.ParseBounds(fmt.Sprintf("macs=%.0f..%.0f", minMACs, maxMACs))
	if err != nil {
		return nil, err
	}
	usual, r := fuzzer.New(seed, bounds), random{stats.Rand{Rand: rand.New(rand.NewPCG(seed, 2))}}
	rare := []func() conv.Shape{r.audio, r.segmentation, r.audio, r.segmentation, r.tinyMap}
	for len(shapes) < n {
		var s conv.Shape
		if len(shapes)%rareOneIn > 0 {
			if s, err = usual.Next(); err != nil {
				return nil, err
			}
		} else if s, err = rare[len(shapes)/rareOneIn%len(rare)]().Normalize(); err != nil {
			continue
		}
		if s.MACs() >= minMACs && s.MACs() <= maxMACs && max(s.InputLen(), s.OutputLen(), s.WeightLen()) <= maxElements {
			shapes = append(shapes, s)
		}
	}
	return shapes, nil
}

type random struct{ stats.Rand }

// between is uniform on a logarithmic scale.
func (r random) between(low, high int) int {
	return int(math.Round(float64(low) * math.Pow(float64(high)/float64(low), r.Float64())))
}

func (r random) channels() int {
	return r.OneOf(16, 32, 32, 48, 64, 64, 80, 128, 128, 192, 256, 384, 512, 1024)
}

// audio draws from vocoders, codecs, separators and speech encoders.
func (r random) audio() conv.Shape {
	c := r.channels()
	s := conv.Shape{C: c, M: r.OneOf(c, c, 2*c, r.channels()), H: 1, W: r.between(100, 48000), KH: 1, KW: r.OneOf(3, 3, 5, 7, 11), DW: 1}
	switch r.IntN(9) {
	case 0: // a residual stack
		s.DW = r.OneOf(1, 3, 5, 9)
	case 1: // WaveNet
		s.KW, s.DW = r.OneOf(2, 3), 1<<r.IntN(13)
	case 2: // an encoder's first layer, or a short-time Fourier transform
		s.C, s.SW = r.OneOf(1, 1, 2), r.OneOf(1, 2, 4, 5, 8, 16, 160, 256)
		s.KW = max(s.SW*r.OneOf(2, 4), r.OneOf(7, 15))
	case 3: // the last layer
		s.M = r.OneOf(1, 1, 2)
	case 4: // down
		s.SW = r.OneOf(2, 4, 5, 8)
		s.KW = 2 * s.SW
	case 5: // up
		s.SW, s.M, s.Transposed = r.OneOf(2, 4, 5, 8), c/2, true
		s.KW = 2 * s.SW
	case 6: // a decoder's last layer, or an inverse transform
		s.SW, s.M, s.Transposed = r.OneOf(4, 8, 16, 64, 256), r.OneOf(1, 1, 2), true
		s.KW, s.W = s.SW*r.OneOf(2, 4), r.between(50, 4000)
	case 7: // separable
		s.M, s.Groups, s.KW, s.DW = c, c, r.OneOf(2, 3, 3, 7, 15, 31, 33, 63, 87), r.OneOf(1, 1, 1, 2, 16, 128)
	case 8: // a discriminator, or a positional encoding
		s.Groups, s.KW, s.SW = r.OneOf(4, 16), r.OneOf(41, 128), r.OneOf(1, 2, 4)
	}
	s.PW = (s.KW - 1) * s.DW / 2 * r.OneOf(0, 1, 1, 1)
	if s.Transposed {
		s.PW = (s.KW - s.SW) / 2 * r.IntN(2)
	}
	return s
}

// segmentation draws from U-Nets, atrous heads and super-resolution.
func (r random) segmentation() conv.Shape {
	c, side := r.channels(), r.between(16, 512)
	s := conv.Shape{C: c, M: r.OneOf(c, c/2, r.channels()), H: side, W: r.OneOf(side, side, 2*side), KH: 3, DH: 1}
	switch r.IntN(7) {
	case 0: // an atrous pyramid
		s.C, s.DH = r.OneOf(c, 960, 2048), r.OneOf(2, 4, 6, 12, 18, 24, 36)
	case 1:
		s.M, s.Groups, s.DH = c, c, r.OneOf(2, 4, 6, 12, 18)
	case 2: // a head
		s.M, s.KH = r.OneOf(1, 2, 3, 4, 12, 19, 21, 150), r.OneOf(1, 1, 3, 3, 9)
	case 3: // up
		s.SH, s.KH, s.Transposed = 2, r.OneOf(2, 3, 4), true
	case 4: // bilinear, or a learned last layer
		s.C, s.SH, s.Transposed = r.OneOf(3, 19, 21, c), r.OneOf(2, 4, 8), true
		s.M, s.Groups, s.KH = s.C, r.OneOf(1, s.C), 2*s.SH
	case 5: // separable, on a large map
		s.M, s.Groups, s.KH, s.SH = c, c, r.OneOf(3, 3, 5, 7, 13, 21, 31), r.OneOf(1, 1, 2)
	}
	s.PH = (s.KH - 1) * s.DH / 2
	s.KW, s.SW, s.DW, s.PW = s.KH, s.SH, s.DH, s.PH
	return s
}

// tinyMap draws the last stages of detectors, where padding is much of a layer.
func (r random) tinyMap() conv.Shape {
	side, k, stride := 1+r.IntN(6), r.OneOf(3, 3, 3, 5, 7), r.OneOf(1, 1, 2)
	return conv.Shape{
		N: r.OneOf(1, 1, 1, 4, 100), C: r.channels(), M: r.channels(), H: side, W: side, Groups: r.OneOf(1, 1, 1, 2),
		KH: k, KW: k, SH: stride, SW: stride, PH: k / 2, PW: k / 2,
	}
}
