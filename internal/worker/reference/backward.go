package reference

import (
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/workload"
)

// Result returns the elements of the tensor that a pass computes, and their number.
func (p Problem) Result(pass string) (at func(i int) float64, size int) {
	switch pass {
	case workload.BackwardData:
		return p.dual().At, p.Shape.InputLen()
	case workload.BackwardWeights:
		return p.weightGradientAt, p.Shape.WeightLen()
	}
	return p.At, p.Shape.OutputLen()
}

// dual returns the convolution that computes p's input gradient. A transposed layer
// is the adjoint of an ordinary one, and both order their weights alike.
func (p Problem) dual() Problem {
	s := p.Shape
	d := s
	d.C, d.M, d.H, d.W = s.M, s.C, s.OutH(), s.OutW()
	d.Transposed, d.OPH, d.OPW = !s.Transposed, 0, 0
	// The far padding is whatever gives back the input's size.
	small, large := s, d
	if !s.Transposed {
		small, large = d, s
	}
	d.ExtraB = (small.H-1)*s.SH + (s.KH-1)*s.DH + 1 - 2*s.PH - large.H
	d.ExtraR = (small.W-1)*s.SW + (s.KW-1)*s.DW + 1 - 2*s.PW - large.W
	return Problem{Shape: d, Layout: p.Layout, Input: p.Gradient, Gradient: p.Input, Weight: p.Weight, Bias: func(int) float32 { return 0 }}
}

func (p Problem) weightGradientAt(i int) float64 {
	if p.Shape.Transposed {
		p = p.dual()
	}
	s := p.Shape
	oh, ow, cin, taps := s.OutH(), s.OutW(), s.C/s.Groups, s.KH*s.KW
	m, ky, kx := i/(cin*taps), i%taps/s.KW, i%s.KW
	c := m/(s.M/s.Groups)*cin + i/taps%cin
	sum := 0.0
	for n := range s.N {
		for oy := range oh {
			y, ok := source(oy, ky*s.DH-s.PH, s.SH, s.H, false)
			for ox := 0; ok && ox < ow; ox++ {
				if x, ok := source(ox, kx*s.DW-s.PW, s.SW, s.W, false); ok {
					sum += float64(p.Input(Index(p.Layout, s.C, s.H, s.W, n, c, y, x))) * float64(p.Gradient(Index(p.Layout, s.M, oh, ow, n, m, oy, ox)))
				}
			}
		}
	}
	return sum
}

// Index returns the place of an element in a tensor of images of the given size.
func Index(layout conv.Layout, channels, height, width, n, c, y, x int) int {
	if layout == conv.NHWC {
		return ((n*height+y)*width+x)*channels + c
	}
	return ((n*channels+c)*height+y)*width + x
}
