package kernels

import "github.com/convtune/convtune/internal/cpu/simd"

// direct computes the convolution as it is defined, on tiles of a few pixels by
// a panel of output channels. It never multiplies padding.
type direct struct {
	problem
	passes []pass
	panels []panel
	grid   grid

	blockChannels   int // output channels in one kernel call
	inRoom, outRoom int
	// stagedDepth is how many of a group's input channels are staged at a time.
	stagedDepth int
	// stagedByPass is set where the whole kernel's input would be too large.
	stagedByPass bool
	// stagedByBlock keeps outputs that are complete after one visit in L1, until they are flushed.
	stagedByBlock bool
}

// pass adds a part of the kernel to the output. One pass is usual.
type pass struct {
	problem
	filter filter
}

// task is the part of the output that a task computes.
type task struct {
	window box // with the output channels
	inputs span
	panels []panel
	to     destination
}

func (d *direct) run(w *workspace, window box, part span) {
	t := task{window: window, panels: d.panels[part.lo:part.hi]}
	t.inputs, t.window.channels = channels(t.panels)
	if !d.accumulates() {
		w.tile.Streams = d.prefetch(w, t.window, d.passes[0].filter.tiles(t.window.pixels(), t.panels))
	}
	if !d.stagedByBlock {
		t.to = w.stageOutput(t.window, d.outRoom)
	}
	for i := range d.passes {
		for c := 0; c < d.cin; c += d.stagedDepth {
			d.runPass(w, &t, i, span{c, min(c+d.stagedDepth, d.cin)})
		}
	}
	if !d.stagedByBlock {
		w.flush(&t.to, t.window)
	}
}

// runPass adds pass i, over the given input channels of each group.
func (d *direct) runPass(w *workspace, t *task, i int, depth span) {
	p, window := &d.passes[i], t.window
	field := p.inside(d.stager(p).receptiveField(window, span{t.inputs.lo + depth.lo, t.inputs.hi - d.cin + depth.hi}))
	from := w.stageInput(field, d.inRoom)
	origin := 0 // the channel that the rows point at
	if d.planarIn {
		origin = field.channels.lo
	}
	if key := (box{window.images, window.rows, window.cols, span{i, i + 1}}); w.listed != key {
		w.listed = key
		outputRows := w.outputRows(window, d.planarOut)
		p.findRegions(w, window, &outputRows, &from, origin)
	}
	v := visit{p, &from, depth, i == 0, i == len(d.passes)-1}
	for panels := t.panels; len(panels) > 0; {
		block := firstBlock(panels, d.blockChannels)
		panels = panels[len(block):]
		if _, window.channels = channels(block); d.stagedByBlock {
			t.to = w.stageOutput(window, d.outRoom)
		}
		v.multiply(w, t.to.output(&window, d.activation), from.data[block[0].in.lo+depth.lo-origin:], block)
		if d.stagedByBlock {
			w.flush(&t.to, window)
		}
	}
}

// visit is one pass over some of the input channels.
type visit struct {
	*pass
	from                *tensor
	depth               span
	firstPass, lastPass bool
}

// multiply computes one block of panels on every region. The input starts at the
// first channel that the block reads.
func (v *visit) multiply(w *workspace, out simd.Output, src []float32, block []panel) {
	f, t, s := &v.filter, &w.tile, block[0]
	kernels := f.configure(t, block)
	t.C, t.Bias = out.C, v.bias[s.out.lo:]
	for c := v.depth.lo; c < v.depth.hi; c += f.chunk {
		depth := min(f.chunk, f.depth-c)
		// The residual goes in first, since it may lie where the partial sums do.
		first, last := v.firstPass && c == 0, v.lastPass && c+depth == f.depth
		t.Start, t.Residual.Data, t.Activation = simd.FromOutput, nil, nil
		if first {
			t.Start, t.Residual = simd.FromColumnBias, out.Residual
		}
		if last {
			t.Activation = out.Activation
		}
		tapSize, weights := depth*s.width, f.weights(s, c)
		t.A = src[c-v.depth.lo:]
		f.prefetch(t, weights[len(block)*f.taps*tapSize:], len(w.rows), len(kernels))
		t.Outer = simd.Loop{A: v.y.inStep * v.from.row, B: v.y.tapStep * v.x.taps * tapSize}
		t.Inner = simd.Loop{A: v.x.inStep * v.from.pixel, B: v.x.tapStep * tapSize}
		adjacent := !f.depthwise && t.Inner.A == depth && v.x.tapStep == 1 // a row of taps reads one run of input
		for _, r := range w.regions {
			if r.down == 0 && !first && (!last || t.Activation == nil) {
				continue
			}
			if r.down == 0 && first && t.BlockC*len(block) == 1 && t.Activation == nil && t.Residual.Data == nil {
				for _, row := range w.rows[r.rows.lo:r.rows.hi] { // a tile is a slow way to copy one number
					t.C.Data[row.C*t.C.Stride] = t.Bias[0]
				}
				continue
			}
			t.B, t.Outer.Count, t.Inner.Count, t.Depth = weights[r.tap*tapSize:], r.down, r.across, depth
			if adjacent {
				t.Inner.Count, t.Depth = 1, depth*r.across
			}
			f.interleave(t, len(w.rows), s.width)
			t.Multiply(kernels, w.rows[r.rows.lo:r.rows.hi])
		}
	}
}
