package main

import (
	"errors"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"

	"github.com/convtune/convtune/benchmarks/internal/trial"
	"github.com/convtune/convtune/conv"
)

// im2col is what a Go program would do without convtune.
type im2col struct {
	conv.Shape
	weights, bias, patches []float32
}

func newIm2col(s conv.Shape, weights, bias []float32, layout conv.Layout) (trial.Runner, error) {
	if layout != conv.NCHW || s.Transposed {
		return nil, errors.New("the gonum peer takes only -layouts nchw, and no transposed layers")
	}
	return &im2col{s, weights, bias, trial.Floats(s.C / s.Groups * s.KH * s.KW * s.OutH() * s.OutW())}, nil
}

func (c *im2col) Run(dst, src []float32) error {
	cin, cout, pixels := c.C/c.Groups, c.M/c.Groups, c.OutH()*c.OutW()
	depth := cin * c.KH * c.KW
	matrix := func(data []float32, rows, cols int) blas32.General {
		return blas32.General{Rows: rows, Cols: cols, Stride: cols, Data: data}
	}
	for i := range c.N * c.M {
		for p := range pixels {
			dst[i*pixels+p] = c.bias[i%c.M]
		}
	}
	for i := range c.N * c.Groups {
		c.unfold(src[i*cin*c.H*c.W:], depth)
		weights := matrix(c.weights[i%c.Groups*cout*depth:], cout, depth)
		blas32.Gemm(blas.NoTrans, blas.NoTrans, 1, weights, matrix(c.patches, depth, pixels), 1, matrix(dst[i*cout*pixels:], cout, pixels))
	}
	return nil
}

// unfold leaves the padding's places at the zero that they started with.
func (c *im2col) unfold(src []float32, depth int) {
	oh, ow := c.OutH(), c.OutW()
	for k := range depth {
		channel, ky, kx := k/(c.KH*c.KW), k/c.KW%c.KH, k%c.KW
		for oy := range oh {
			y := oy*c.SH + ky*c.DH - c.PH
			if y < 0 || y >= c.H {
				continue
			}
			from, to := src[(channel*c.H+y)*c.W:][:c.W], c.patches[(k*oh+oy)*ow:][:ow]
			for ox := range to {
				if x := ox*c.SW + kx*c.DW - c.PW; x >= 0 && x < c.W {
					to[ox] = from[x]
				}
			}
		}
	}
}
