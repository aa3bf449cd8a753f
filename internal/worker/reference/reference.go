// Package reference computes convolutions from their definition, in float64.
// It is what every backend is checked against.
package reference

import "github.com/convtune/convtune/conv"

// Problem is a convolution whose tensors are read by flat index, so that they
// can be formulas as well as slices.
type Problem struct {
	Shape               conv.Shape
	Layout              conv.Layout
	Input, Weight, Bias func(i int) float32
	Gradient            func(i int) float32 // of the output, for the backward passes
}

// At returns element i of the output.
func (p Problem) At(i int) float64 {
	s := p.Shape
	oh, ow := s.OutH(), s.OutW()
	n, m, pixel := i/(s.M*oh*ow), i/(oh*ow)%s.M, i%(oh*ow)
	channelStep, pixelStep := s.H*s.W, 1
	if p.Layout == conv.NHWC {
		m, pixel = i%s.M, i/s.M%(oh*ow)
		channelStep, pixelStep = 1, s.C
	}
	cin, cout, taps := s.C/s.Groups, s.M/s.Groups, s.KH*s.KW
	firstC := m / cout * cin
	firstWeight, weightStep := m*cin*taps, taps
	if s.Transposed {
		firstWeight, weightStep = (firstC*cout+m%cout)*taps, cout*taps
	}

	sum := float64(p.Bias(m))
	for ky := range s.KH {
		y, ok := source(pixel/ow, ky*s.DH-s.PH, s.SH, s.H, s.Transposed)
		if !ok {
			continue
		}
		for kx := range s.KW {
			x, ok := source(pixel%ow, kx*s.DW-s.PW, s.SW, s.W, s.Transposed)
			if !ok {
				continue
			}
			in := n*s.C*s.H*s.W + firstC*channelStep + (y*s.W+x)*pixelStep
			weight := firstWeight + ky*s.KW + kx
			for c := range cin {
				sum += float64(p.Input(in+c*channelStep)) * float64(p.Weight(weight+c*weightStep))
			}
		}
	}
	return sum
}

// source returns the input position that a tap at the given offset connects to
// an output position, if there is one.
func source(out, offset, stride, size int, transposed bool) (int, bool) {
	in := out*stride + offset
	if transposed {
		if (out-offset)%stride != 0 {
			return 0, false
		}
		in = (out - offset) / stride
	}
	return in, in >= 0 && in < size
}
