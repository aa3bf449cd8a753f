package kernels

import (
	"slices"

	"github.com/convtune/convtune/kernels/internal/simd"
)

// direct computes the convolution as it is defined, on tiles of a few pixels by
// a block of output channels. It reads channels-last data where it lies, and
// reorders planar data a window at a time, while it is in the cache.
//
// It is both the blocked backend and, with the lanewise kernel, the depthwise one.
type direct struct {
	geometry
	filter           filter
	grid             grid
	rowRuns, colRuns []run
	bundleLimit      int // output channels in one kernel call
	inChannels       int // room in a reordered pixel
	outChannels      int
}

// region is the pixels of a window for which the same taps fall inside the input.
type region struct {
	rows       span // of the workspace's table
	down, side int  // taps in each direction
	tap        int  // the first
}

func newBlocked(p problem) algorithm {
	set := p.set
	width := set.Vectors * set.Lanes
	chunk := newCut(p.cin, lineFloats, K("chunk", set.Cache/8)/(width*p.taps()*lineFloats)).longest()
	d := &direct{geometry: p.geometry, filter: packDense(&p, chunk)}
	d.bundleLimit = K("bundle", 4096) / (p.cin * p.taps())
	strips := len(d.filter.strips)
	parts := newCut(strips, 1, strips)
	channels := p.C
	if p.Groups > 1 && p.planar {
		perGroup := strips / p.Groups
		parts = newCut(strips, perGroup, width/p.cout)
		channels = d.filter.mostInputs(parts)
	}
	area := p.SH * p.SW
	if p.Transposed || p.taps() == 1 && !p.planar {
		area = 1
	}
	pixels := min(max(K("window", set.Cache/4)/(channels*area), K("least", 100)), K("most", 1024))
	return d.cut(pixels, parts)
}

func newDepthwise(p problem) algorithm {
	d := &direct{geometry: p.geometry, filter: packLanewise(&p), bundleLimit: K("dwbundle", 1<<20)}
	strips := len(d.filter.strips)
	if p.planar {
		return d.cut(K("dwplanar", 1024)/(p.SH*p.SW), newCut(strips, 1, 1))
	}
	return d.cut(K("dwwindow", 1024), newCut(strips, 1, strips))
}

func (d *direct) cut(pixels int, parts cut) *direct {
	vertical, horizontal := d.vertical(), d.horizontal()
	d.rowRuns, d.colRuns = vertical.runs(), horizontal.runs()
	pixels = min(max(pixels, 1)*vertical.spread*horizontal.spread, 8192)
	leastRows := vertical.spread
	if d.planar {
		leastRows *= min(d.KH, 4) // or most of the reordering is of rows that neighbours share
	}
	d.grid = newGrid(&d.geometry, 1, pixels, leastRows, parts).share(d.threads, d.cout > d.N*d.oh*d.ow || d.Groups > 1)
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

func (d *direct) plan() (int, needs) {
	out := d.grid.largest()
	in := d.reach(out, span{})
	inPixels := in.images.len() * min(in.rows.len()+1, d.H) * min(in.cols.len()+1, d.W)
	return d.grid.tasks(), needs{
		set: d.set, in: inPixels * d.inChannels, out: out.pixels() * d.outChannels,
		rows: out.pixels(), regions: min(out.pixels(), len(d.rowRuns)*len(d.colRuns)),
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
		w.copy(&from, &input, in)
	}
	d.findRegions(w, &to, &from, window, first)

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

// findRegions lists the window's pixels in w.rows, region by region.
func (d *direct) findRegions(w *workspace, to, from *tensor, window box, channel int) {
	vertical, horizontal := d.vertical(), d.horizontal()
	step := simd.Row{A: horizontal.stride * from.pixel, C: horizontal.spread * to.pixel}
	rows, regions := w.rows[:0], w.regions[:0]
	for _, down := range d.rowRuns {
		if down = vertical.within(down, window.rows); down.count == 0 {
			continue
		}
		for _, side := range d.colRuns {
			if side = horizontal.within(side, window.cols); side.count == 0 {
				continue
			}
			start := len(rows)
			for n := window.images.lo; n < window.images.hi; n++ {
				for i := range down.count {
					rows = appendRows(rows, side.count, step, simd.Row{
						A: from.at(n, down.in+i*vertical.stride, side.in, channel),
						C: to.at(n, down.out+i*vertical.spread, side.out, 0),
					})
				}
			}
			r := region{rows: span{start, len(rows)}}
			if down.taps > 0 && side.taps > 0 {
				r.down, r.side, r.tap = down.taps, side.taps, down.tap*d.KW+side.tap
			}
			regions = append(regions, r)
		}
	}
	w.rows, w.regions = rows, regions
}

// appendRows appends count evenly spaced rows.
func appendRows(rows []simd.Row, count int, step, first simd.Row) []simd.Row {
	rows = slices.Grow(rows, count)
	added := rows[len(rows) : len(rows)+count]
	for i := range added {
		added[i] = first
		first.A, first.C = first.A+step.A, first.C+step.C
	}
	return rows[:len(rows)+count]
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
