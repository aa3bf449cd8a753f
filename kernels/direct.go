package kernels

import "github.com/convtune/convtune/kernels/internal/simd"

// direct computes the convolution as it is defined, on tiles of a few pixels by
// a block of output channels. It reads channels-last data where it lies, and
// reorders planar data a window at a time, while it is in the cache.
//
// With the dense kernel it is the blocked backend. With the lanewise one, whose
// vectors run across groups, it is the depthwise backend.
type direct struct {
	geometry
	filter      filter
	grid        grid
	runs        runs
	bundleLimit int // output channels in one kernel call
	inChannels  int // room in a reordered pixel
	outChannels int
}

// Block sizes, in float32s or pixels. Speed is flat within a factor of two of each.
const (
	bundleWeights = 1 << 13 // strips this small share a kernel call, and the first-level cache
	leastPixels   = 128     // in a window, to repay reading the weights again
	usualPixels   = 1024
)

// mostReordered is the input, in float32s, past which a window is cut smaller.
const mostReordered = 1 << 22

func newBlocked(p problem) algorithm {
	if p.cin > 1 && p.cin == p.cout && p.Groups > 1 && p.set.Lanewise[p.cin] != nil {
		return newLanewise(p)
	}
	width := p.set.Vectors * p.set.Lanes
	chunk := newCut(p.cin, lineFloats, p.set.Cache/4/(width*p.taps()*lineFloats)).longest()
	d := &direct{geometry: p.geometry, filter: packDense(&p, chunk)}
	strips := len(d.filter.strips)
	parts, channels := newCut(strips, 1, strips), p.C
	if p.Groups > 1 && p.planar {
		parts = newCut(strips, strips/p.Groups, width/p.cout)
		channels = d.filter.mostInputs(parts)
	}
	area := p.SH * p.SW // input pixels that enter the cache for each output pixel
	if p.Transposed || p.taps() == 1 && !p.planar {
		area = 1
	}
	fitting := p.set.Cache / 4 / (channels * area)
	return d.cut(min(max(fitting, min(leastPixels, p.set.Cache/2/channels)), usualPixels), parts)
}

func newLanewise(p problem) algorithm {
	d := &direct{geometry: p.geometry, filter: packLanewise(&p)}
	strips := len(d.filter.strips)
	if p.planar {
		return d.cut(usualPixels/(p.SH*p.SW), newCut(strips, 1, 1))
	}
	return d.cut(usualPixels, newCut(strips, 1, strips))
}

func (d *direct) cut(pixels int, parts cut) *direct {
	d.runs, d.bundleLimit = newRuns(&d.geometry), bundleWeights/(d.cin*d.taps())
	d.grid = d.windows(pixels, parts).share(d.threads, d.cout > d.N*d.oh*d.ow || d.Groups > 1)
	d.grid.refine(&d.grid.parts, d.threads, 1)
	if d.planar {
		widest := d.filter.strips[0].width
		d.bundleLimit = min(d.bundleLimit, widest)
		d.outChannels = staggered(widest)
		if d.inChannels = d.filter.mostInputs(d.grid.parts); d.inChannels >= lineFloats {
			d.inChannels = staggered(d.inChannels)
		}
	}
	return d
}

func (d *direct) windows(pixels int, parts cut) grid {
	down, across := d.vertical().spread, d.horizontal().spread
	pixels = min(max(pixels, 1)*down*across, mostPixels)
	if !d.planar {
		return newGrid(&d.geometry, 1, pixels, down, parts)
	}
	leastRows := down * min(d.KH, 4) // or most of the reordering is of rows that neighbours share
	reordered := func(g grid) int {
		return d.mostInputPixels(g.largest()) * roundUp(d.filter.mostInputs(parts), lineFloats)
	}
	// With a long stride, or a kernel as large as the image, a few outputs read a
	// great deal. Halving doesn't repay where it is the kernel's own reach that is large.
	g := newGrid(&d.geometry, 1, pixels, leastRows, parts)
	for ; pixels > 1 && reordered(g) > mostReordered; pixels /= 2 {
		if smaller := newGrid(&d.geometry, 1, pixels/2, leastRows, parts); reordered(smaller) <= reordered(g)/3*2 {
			g = smaller
		} else if reordered(smaller) < reordered(g) {
			break
		}
	}
	return g
}

func (d *direct) plan() (int, needs) {
	out := d.grid.largest()
	return d.grid.tasks(), needs{
		set: d.set, in: d.mostInputPixels(out) * d.inChannels, out: out.pixels() * d.outChannels,
		rows: out.pixels(), regions: d.runs.mostRegions(out), runs: d.runs.mostAcross(out),
	}
}

func (d *direct) run(w *workspace, dst, src []float32, task int) {
	window, part := d.grid.at(task)
	strips := d.filter.strips[part.lo:part.hi]
	input, output := d.input(src), d.output(dst)
	from, to := input, output
	var first int // input channel in from
	if d.planar {
		inputs, _ := channels(strips)
		in := d.inside(d.reach(window, inputs))
		from, to = holding(w.in, in, d.inChannels, false), holding(w.out, window, d.outChannels, false)
		first = inputs.lo
		if w.prepared != in {
			w.prepared = in
			w.copy(&from, &input, in)
		}
	}
	d.runs.findRegions(w, &to, &from, window, 0, first)

	for len(strips) > 0 {
		b := bundle(strips, d.bundleLimit)
		strips = strips[len(b):]
		if !d.planar {
			d.multiply(w, dst[b[0].out.lo:], src[b[0].in.lo:], &from, b)
			continue
		}
		d.multiply(w, w.out, w.in[b[0].in.lo-first:], &from, b)
		_, window.channels = channels(b)
		to = holding(w.out, window, d.outChannels, false)
		w.copy(&output, &to, window)
	}
}

// multiply computes one bundle of strips on every region. The slices start at
// the bundle's first channels.
func (d *direct) multiply(w *workspace, dst, src []float32, from *tensor, b []strip) {
	f, t, s := &d.filter, &w.tile, b[0]
	kernels := f.aim(t, b)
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
			if !f.lanewise && t.Inner.A == depth && tapsSide == 1 { // a row of taps is one run of input
				t.Inner.Count, t.Depth = 1, depth*r.side
			}
			multiply(t, kernels, w.rows[r.rows.lo:r.rows.hi])
		}
		t.Start, t.Resume = dst, -1
	}
}
