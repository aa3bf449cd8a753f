package kernels

import (
	"cmp"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/simd"
)

// problem is a convolution as the algorithms see it.
type problem struct {
	target
	images, groups int
	cin, cout      int // channels in one group
	inPixel        int // from one pixel of a channels-last input to the next
	y, x           axis
	// A tensor is planar if it is NCHW, unless that is the same as NHWC.
	planarIn, planarOut bool
	streamed            bool // the tensors are channels-last, and outgrow the cache
	sparse              bool
	threads             int
	strip               strip

	weights    weightIndex
	shared     *Packed
	bias       []float32
	activation *simd.Activation
}

// strip is the part of a layer that a chain computes at a time. The zero value is a layer on its own.
type strip struct {
	cols                      int
	cachedInput, cachedOutput bool
}

// target is the processor that a plan is made for.
type target struct {
	set *simd.Set
	caches
	sizes sizes
}

// vectors returns the width of the tiles whose vectors run along output channels.
func (t target) vectors() int { return cmp.Or(t.sizes.vectors, t.set.Vectors) }

// banded scales a window's size.
func (t target) banded(n int) int { return max(n*cmp.Or(t.sizes.band, 100)/100, 1) }

// weightIndex finds the caller's weight for a group, an output and an input channel
// within it, and a tap. Taps of a transposed layer run backwards, which makes it
// an ordinary convolution of its upsampled input.
type weightIndex struct{ origin, group, out, in, y, x int }

func newProblem(t target, s conv.Shape, bias []float32, o Options) problem {
	p := problem{
		target: t, images: s.N, groups: s.Groups, cin: s.C / s.Groups, cout: s.M / s.Groups, inPixel: max(o.Input.Total, s.C),
		threads: usefulThreads(s, o.Threads), shared: o.Packed, bias: make([]float32, s.M), activation: o.Activation.kernel(), strip: o.strip, sparse: o.Sparse,
	}
	p.y, p.x = axesOf(&s)
	copy(p.bias, bias)
	if o.Layout == conv.NCHW {
		p.planarIn, p.planarOut = s.C > 1 && s.H*s.W > 1, s.M > 1 && p.y.out*p.x.out > 1
	}
	p.streamed = !p.planarIn && !p.planarOut && s.InputLen()+s.OutputLen() > t.l3
	taps := p.taps()
	p.weights = weightIndex{group: p.cin * p.cout * taps, out: p.cin * taps, in: taps, y: s.KW, x: 1}
	if s.Transposed {
		p.weights = weightIndex{origin: taps - 1, group: p.weights.group, out: taps, in: p.cout * taps, y: -s.KW, x: -1}
	}
	return p
}

func axesOf(s *conv.Shape) (y, x axis) {
	return newAxis(s.H, s.OutH(), s.KH, s.SH, s.DH, s.PH, s.Transposed), newAxis(s.W, s.OutW(), s.KW, s.SW, s.DW, s.PW, s.Transposed)
}

// simplified drops the taps that only meet padding. A layer that is then
// pointwise becomes one long row, which is easier to divide.
func (p problem) simplified() problem {
	if p = p.only(p.y.usedTaps(), p.x.usedTaps()); p.y.isIdentity() && p.x.isIdentity() && p.strip.cols == 0 {
		pixels := p.y.in * p.x.in
		p.y.in, p.y.out, p.x.in, p.x.out = 1, 1, pixels, pixels
	}
	return p
}

// only returns the convolution with a part of the kernel.
func (p problem) only(rows, cols span) problem {
	p.weights.origin += rows.lo*p.weights.y + cols.lo*p.weights.x
	p.y, p.x = p.y.only(rows), p.x.only(cols)
	return p
}

func (p *problem) taps() int    { return p.y.taps * p.x.taps }
func (p *problem) inputs() int  { return p.groups * p.cin }
func (p *problem) outputs() int { return p.groups * p.cout }
func (p *problem) pixels() int  { return p.images * p.y.out * p.x.out }

// inputsPerOutput returns how many input pixels there are for each output pixel, or 1.
func (p *problem) inputsPerOutput() int { return max(p.y.in*p.x.in/(p.y.out*p.x.out), 1) }

// kernelPixels returns how many outputs of an image it takes to span the kernel.
func (p *problem) kernelPixels() int {
	side := func(a *axis) int { return min(a.receptiveField(span{0, 1}).len()/a.stride+1, a.out) }
	return side(&p.y) * side(&p.x)
}

// weight returns the index of output channel m's weight for an input channel of its group.
func (p *problem) weight(m, c int) int {
	return p.weights.origin + m/p.cout*p.weights.group + m%p.cout*p.weights.out + c*p.weights.in
}

// tapOffsets returns how far each tap's weight lies from the first's.
func (p *problem) tapOffsets() []int {
	offsets := make([]int, 0, p.taps())
	for y := range p.y.taps {
		for x := range p.x.taps {
			offsets = append(offsets, y*p.weights.y+x*p.weights.x)
		}
	}
	return offsets
}

// receptiveField returns the input, padding included, that a box of outputs
// reads in the given channels.
func (p *problem) receptiveField(out box, channels span) box {
	return box{out.images, p.y.receptiveField(out.rows), p.x.receptiveField(out.cols), channels}
}

// inside returns the part of a box of inputs that is not padding.
func (p *problem) inside(in box) box {
	return box{in.images, in.rows.clip(p.y.in), in.cols.clip(p.x.in), in.channels}
}

// maxInputPixels bounds the input, without padding, that a window of the given
// size reads wherever it lies.
func (p *problem) maxInputPixels(window box) int {
	return window.images.len() * p.y.maxInputs(window.rows.len()) * p.x.maxInputs(window.cols.len())
}

// tileWidth returns the width at which the microkernels run best.
func (p *problem) tileWidth() int { return p.set.Vectors * p.set.Lanes }
