package program

import (
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/kernels"
)

// A 3-D convolution is a 2-D one for each slice of its output. That one's input is the
// slices under the kernel's taps, stacked as channels. A few slices are stacked at a time.

// Depth is the first spatial axis of a 3-D convolution.
type Depth struct {
	In, Out, Kernel, Stride, Dilation int
	Before                            int // padding
	Transposed                        bool
}

// source returns the slice of the input that a tap reads for one of the output, if there is one.
func (d *Depth) source(out, tap int) (in int, ok bool) {
	if d.Transposed {
		at := out + d.Before - tap*d.Dilation
		return at / d.Stride, at >= 0 && at%d.Stride == 0 && at/d.Stride < d.In
	}
	in = out*d.Stride - d.Before + tap*d.Dilation
	return in, in >= 0 && in < d.In
}

// stackTaps returns the 2-D convolution and its weights. Its channels go by group, by tap, and then as the input's.
func (b *Builder) stackTaps(g Geometry, weights *Value) (conv.Shape, *Value) {
	s, taps := g.Shape, g.Depth.Kernel
	weights = b.Once("stacked", func() []*Value {
		if s.Transposed {
			return []*Value{b.Transpose(b.Reshape(weights, s.Groups, s.C/s.Groups, s.M/s.Groups, taps, s.KH*s.KW), 0, 3, 1, 2, 4)}
		}
		return []*Value{b.Transpose(b.Reshape(weights, s.M, s.C/s.Groups, taps, s.KH*s.KW), 0, 2, 1, 3)}
	}, weights)[0]
	s.N, s.C = s.N*g.Depth.Out, s.C*taps
	s, err := s.Normalize()
	b.check(err)
	return s, weights
}

// slicing is how a 3-D convolution runs.
type slicing struct {
	Depth
	shape    conv.Shape       // for the slices that are stacked at a time
	channels kernels.Channels // of the source
	all      int              // slices of the output
	stack    int              // the buffer
}

// stacker fills the input of some slices of the output, a row of pixels in each task.
type stacker struct {
	*slicing
	dst, src     []float32
	first, count int // slices of the output, counted through the batch
}

func (l *stacker) Tasks() int { return l.count * l.shape.H }

func (l *stacker) Run(_ *vector.Thread, task int) {
	s, slice, row := &l.shape, l.first+task/l.shape.H, task%l.shape.H
	run := s.C / s.Groups / l.Kernel // adjacent in both
	for tap := range l.Kernel {
		in, ok := l.source(slice%l.Out, tap)
		for group := range s.Groups {
			dst := l.dst[task*s.W*s.C+(group*l.Kernel+tap)*run:]
			if !ok {
				for x := range s.W {
					clear(dst[x*s.C:][:run])
				}
				continue
			}
			src := l.src[((slice/l.Out*l.In+in)*s.H+row)*s.W*l.channels.Total+l.channels.First+group*run:]
			for x := range s.W {
				if run == 1 {
					dst[x*s.C] = src[x*l.channels.Total]
				} else {
					copy(dst[x*s.C:][:run], src[x*l.channels.Total:])
				}
			}
		}
	}
}

func (c *convolution) newSlicing(p *planner, source kernels.Channels) *slicing {
	// So many pixels repay reading the weights, and give each thread its share.
	const pixelsPerThread = 4096
	s, all := c.shape, c.shape.N
	s.N = vector.CeilDiv(all, vector.CeilDiv(all, vector.CeilDiv(pixelsPerThread*p.program.threads, s.OutH()*s.OutW())))
	stack := p.temporary(vector.Float32, []int{s.InputLen()}, []int{0})
	p.touch(stack)
	return &slicing{*c.depth, s, source, all, stack.Buffer}
}

func (t *task) runSlices(w *Workspace, dst, src, residual []float32) (err error) {
	defer func() { w.stacker = stacker{} }()
	s, all := &t.slices.shape, t.slices.all
	for first := 0; first < all && err == nil && w.ctx.Err() == nil; first += s.N {
		plan, count := t.plan, min(s.N, all-first)
		if count < s.N {
			plan = t.rest
		}
		part := func(tensor []float32) []float32 { return tensor[len(tensor)/all*first:][:len(tensor)/all*count] } // nil stays nil
		w.stacker = stacker{t.slices, w.buffers[t.slices.stack][:s.InputLen()/s.N*count], src, first, count}
		if err = w.runLoop(&w.stacker); err == nil {
			err = t.runPlan(w, plan, part(dst), w.stacker.dst, part(residual))
		}
	}
	return err
}
