package kernels

import "github.com/convtune/convtune/kernels/internal/simd"

// direct computes the convolution as it is defined, on tiles of a few pixels by
// a block of output channels. It reads channels-last data where it lies, and
// reorders planar data a window at a time, while it is in the cache.
//
// With the dense kernel it is the blocked backend. With the depthwise one, whose
// vectors run across groups, it is the depthwise backend.
type direct struct {
	geometry
	filter      filter
	grid        grid
	tapMap      tapMap
	bundleLimit int // output channels in one kernel call
	inChannels  int // room in a reordered pixel
	outChannels int
}

// Block sizes, in float32s or pixels. Speed is flat within a factor of two of each.
const (
	bundleWeights = 1 << 13 // panels this small share a kernel call, and the first-level cache
	minPixels     = 128     // in a window, to repay reading the weights again
	usualPixels   = 1024
)

// maxReordered is the input, in float32s, past which a window is cut smaller.
const maxReordered = 1 << 22

func newBlocked(p problem) algorithm {
	if p.cin > 1 && p.cin == p.cout && p.Groups > 1 && p.set.Depthwise[p.cin] != nil {
		return newDepthwise(p)
	}
	width := p.set.Vectors * p.set.Lanes
	chunk := newPartition(p.cin, lineFloats, p.set.Cache/4/(width*p.taps()*lineFloats)).longest()
	d := &direct{geometry: p.geometry, filter: packDense(&p, chunk)}
	panels := len(d.filter.panels)
	parts, channels := newPartition(panels, 1, panels), p.C
	if p.Groups > 1 && p.planar {
		parts = newPartition(panels, panels/p.Groups, width/p.cout)
		channels = d.filter.maxInputs(parts)
	}
	area := p.SH * p.SW // input pixels that enter the cache for each output pixel
	if p.Transposed || p.taps() == 1 && !p.planar {
		area = 1
	}
	fitting := p.set.Cache / 4 / (channels * area)
	return d.divide(min(max(fitting, min(minPixels, p.set.Cache/2/channels)), usualPixels), parts)
}

func newDepthwise(p problem) algorithm {
	d := &direct{geometry: p.geometry, filter: packDepthwise(&p)}
	panels := len(d.filter.panels)
	if p.planar {
		return d.divide(usualPixels/(p.SH*p.SW), newPartition(panels, 1, 1))
	}
	return d.divide(usualPixels, newPartition(panels, 1, panels))
}

func (d *direct) divide(pixels int, parts partition) *direct {
	d.tapMap, d.bundleLimit = newTapMap(&d.geometry), bundleWeights/(d.cin*d.taps())
	d.grid = d.windows(pixels, parts).share(d.threads, d.cout > d.N*d.oh*d.ow || d.Groups > 1)
	d.grid.refine(&d.grid.parts, d.threads, 1)
	if d.planar {
		widest := d.filter.panels[0].width
		d.bundleLimit = min(d.bundleLimit, widest)
		d.outChannels = oddLines(widest)
		if d.inChannels = d.filter.maxInputs(d.grid.parts); d.inChannels >= lineFloats {
			d.inChannels = oddLines(d.inChannels)
		}
	}
	return d
}

func (d *direct) windows(pixels int, parts partition) grid {
	down, across := d.vertical().spread, d.horizontal().spread
	pixels = min(max(pixels, 1)*down*across, maxPixels)
	if !d.planar {
		return newGrid(&d.geometry, 1, pixels, down, parts)
	}
	minRows := down * min(d.KH, 4) // or most of the reordering is of rows that neighbours share
	reordered := func(g grid) int {
		return d.maxInputPixels(g.largest()) * roundUp(d.filter.maxInputs(parts), lineFloats)
	}
	// With a long stride, or a kernel as large as the image, a few outputs read a
	// great deal. Halving doesn't repay where it is the kernel's own reach that is large.
	g := newGrid(&d.geometry, 1, pixels, minRows, parts)
	for ; pixels > 1 && reordered(g) > maxReordered; pixels /= 2 {
		if smaller := newGrid(&d.geometry, 1, pixels/2, minRows, parts); reordered(smaller) <= reordered(g)/3*2 {
			g = smaller
		} else if reordered(smaller) < reordered(g) {
			break
		}
	}
	return g
}

func (d *direct) plan() (int, scratchSize) {
	out := d.grid.largest()
	return d.grid.tasks(), scratchSize{
		set: d.set, in: d.maxInputPixels(out) * d.inChannels, out: out.pixels() * d.outChannels,
		rows: out.pixels(), regions: d.tapMap.maxRegions(out), segments: d.tapMap.maxAcross(out),
	}
}

func (d *direct) run(w *workspace, dst, src []float32, task int) {
	window, part := d.grid.at(task)
	panels := d.filter.panels[part.lo:part.hi]
	input, output := d.input(src), d.output(dst)
	from, to := input, output
	var first int // input channel in from
	if d.planar {
		inputs, _ := channels(panels)
		in := d.inside(d.receptiveField(window, inputs))
		from, to = packed(w.in, in, d.inChannels, false), packed(w.out, window, d.outChannels, false)
		first = inputs.lo
		if w.prepared != in {
			w.prepared = in
			w.copy(&from, &input, in)
		}
	}
	d.tapMap.findRegions(w, &to, &from, window, 0, first)

	for len(panels) > 0 {
		b := bundle(panels, d.bundleLimit)
		panels = panels[len(b):]
		if !d.planar {
			d.multiply(w, dst[b[0].out.lo:], src[b[0].in.lo:], &from, b)
			continue
		}
		d.multiply(w, w.out, w.in[b[0].in.lo-first:], &from, b)
		_, window.channels = channels(b)
		to = packed(w.out, window, d.outChannels, false)
		w.copy(&output, &to, window)
	}
}

// multiply computes one bundle of panels on every region. The slices start at
// the bundle's first channels.
func (d *direct) multiply(w *workspace, dst, src []float32, from *tensor, b []panel) {
	f, t, s := &d.filter, &w.tile, b[0]
	kernels := f.configure(t, b)
	tapsDown, rowsDown := d.vertical().tapSteps()
	tapsSide, colsSide := d.horizontal().tapSteps()
	t.C, t.Start, t.Resume = dst, d.bias[s.out.lo:], 0
	for c := 0; c < f.depth; c += f.chunk {
		depth := min(f.chunk, f.depth-c)
		tapSize, weights := depth*s.width, f.weights(s, c)
		t.A = src[c:]
		f.prefetch(t, weights[len(b)*f.taps*tapSize:], len(w.rows), len(kernels))
		for _, r := range w.regions {
			t.B, t.Depth = weights[r.tap*tapSize:], depth
			t.Outer = simd.Loop{Count: r.down, A: rowsDown * from.row, B: tapsDown * d.KW * tapSize}
			t.Inner = simd.Loop{Count: r.side, A: colsSide * from.pixel, B: tapsSide * tapSize}
			if !f.depthwise && t.Inner.A == depth && tapsSide == 1 { // a row of taps is one run of input
				t.Inner.Count, t.Depth = 1, depth*r.side
			}
			multiply(t, kernels, w.rows[r.rows.lo:r.rows.hi])
		}
		t.Start, t.Resume = dst, -1
	}
}
