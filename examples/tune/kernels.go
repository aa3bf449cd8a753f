package main

import (
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/tuner"
)

// These stand for a runtime's own kernels. Both take NCHW tensors.

// direct sums each output's window straight from the input.
func direct(c tuner.Conv, dst, src []float32) {
	s := c.Shape
	pixels, depth := s.OutH()*s.OutW(), s.C*s.KH*s.KW
	for i := range dst {
		n, m, sum := i/pixels/s.M, i/pixels%s.M, float32(0)
		eachTap(s, n, i%pixels, func(k, at int) { sum += c.Weights[m*depth+k] * src[at] })
		dst[i] = sum + c.Bias[m]
	}
}

// im2col copies each window into a column once, for all output channels to share.
func im2col(c tuner.Conv) (func(dst, src []float32), error) {
	s := c.Shape
	pixels, column := s.OutH()*s.OutW(), make([]float32, s.C*s.KH*s.KW)
	return func(dst, src []float32) {
		for i := range s.N * pixels {
			n, pixel := i/pixels, i%pixels
			clear(column)
			eachTap(s, n, pixel, func(k, at int) { column[k] = src[at] })
			for m, sum := range c.Bias {
				for k, weight := range c.Weights[m*len(column):][:len(column)] {
					sum += weight * column[k]
				}
				dst[(n*s.M+m)*pixels+pixel] = sum
			}
		}
	}, nil
}

// eachTap visits the taps of an output pixel of image n that are not padding,
// with their index in a filter and in the input.
func eachTap(s conv.Shape, n, pixel int, visit func(k, at int)) {
	top, left := pixel/s.OutW()*s.SH-s.PH, pixel%s.OutW()*s.SW-s.PW
	for c := range s.C {
		for kh := range s.KH {
			for kw := range s.KW {
				if y, x := top+kh*s.DH, left+kw*s.DW; 0 <= y && y < s.H && 0 <= x && x < s.W {
					visit((c*s.KH+kh)*s.KW+kw, ((n*s.C+c)*s.H+y)*s.W+x)
				}
			}
		}
	}
}
