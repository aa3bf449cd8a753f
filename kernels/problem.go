package kernels

import (
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/kernels/internal/simd"
)

// macsPerThread is the least work that repays handing it to another thread.
const macsPerThread = 1 << 17

// geometry is what every algorithm keeps of its problem.
type geometry struct {
	conv.Shape
	set       *simd.Set
	oh, ow    int
	cin, cout int  // channels in one group
	planar    bool // NCHW
	threads   int
	bias      []float32
}

// problem is what an algorithm is built from.
type problem struct {
	geometry
	weights weights
}

// weights finds the weight for a group, an output and an input channel within
// it, and a tap. Taps of a transposed layer run backwards, which makes it an
// ordinary convolution of its input spread out by the stride.
type weights struct {
	data                        []float32
	origin, group, out, in, tap int
}

// first returns the index of output channel m's first weight.
func (w *weights) first(m, cout int) int { return w.origin + m/cout*w.group + m%cout*w.out }

func newProblem(set *simd.Set, s conv.Shape, data, bias []float32, o Options) problem {
	g := geometry{
		Shape: s, set: set, oh: s.OutH(), ow: s.OutW(), cin: s.C / s.Groups, cout: s.M / s.Groups,
		threads: int(max(1, min(float64(o.Threads), s.MACs()/macsPerThread))),
		bias:    make([]float32, s.M),
	}
	copy(g.bias, bias)
	// With one pixel in and out, the layouts are the same.
	g.planar = o.Layout == conv.NCHW && (s.H*s.W > 1 || g.oh*g.ow > 1)
	if g.pointwise() { // rows don't matter, and one long row is easier to cut up
		g.H, g.W, g.oh, g.ow = 1, s.H*s.W, 1, s.H*s.W
	}
	taps := s.KH * s.KW
	w := weights{data: data, group: g.cin * g.cout * taps, out: g.cin * taps, in: taps, tap: 1}
	if s.Transposed {
		w.origin, w.out, w.in, w.tap = taps-1, taps, g.cout*taps, -1
	}
	return problem{g, w}
}

func (g *geometry) taps() int { return g.KH * g.KW }

func (g *geometry) pointwise() bool {
	return g.taps() == 1 && g.SH*g.SW == 1 && g.PH+g.PW == 0 && g.oh == g.H && g.ow == g.W
}

func (g *geometry) vertical() axis { return newAxis(g.H, g.oh, g.KH, g.SH, g.DH, g.PH, g.Transposed) }

func (g *geometry) horizontal() axis { return newAxis(g.W, g.ow, g.KW, g.SW, g.DW, g.PW, g.Transposed) }

func (g *geometry) input(src []float32) tensor { return whole(src, g.C, g.H, g.W, g.planar) }

func (g *geometry) output(dst []float32) tensor { return whole(dst, g.M, g.oh, g.ow, g.planar) }

// receptiveField returns the input, padding included, that a box of outputs reads in the
// given channels.
func (g *geometry) receptiveField(out box, channels span) box {
	return box{out.images, g.vertical().receptiveField(out.rows), g.horizontal().receptiveField(out.cols), channels}
}

// inside returns the part of a box of inputs that is not padding.
func (g *geometry) inside(in box) box {
	return box{in.images, in.rows.clip(g.H), in.cols.clip(g.W), in.channels}
}

// maxInputPixels bounds the input, without padding, that a window of the given
// size reads wherever it lies.
func (g *geometry) maxInputPixels(window box) int {
	in := g.receptiveField(window, span{})
	return in.images.len() * min(in.rows.len()+1, g.H) * min(in.cols.len()+1, g.W)
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func roundUp(a, b int) int { return ceilDiv(a, b) * b }
