package kernels

import "github.com/convtune/convtune/kernels/internal/simd"

// filter is weights packed for tiles whose vectors run along output channels.
type filter struct {
	set          *simd.Set
	microkernels simd.Microkernels
	panels       []panel
	data         []float32
	taps         int
	depth        int // input channels that each output sums over
	chunk        int // how many of them are multiplied in one pass

	depthwise bool
}

// panel is the output channels of one tile. Its weights are laid out as
// [chunk][tap][input channel][width], in the order that the kernel reads them.
type panel struct {
	in, out span
	width   int // out, rounded up to whole vectors
	at      int // where its weights start, over taps*depth
}

// dividePanels divides the output channels of each group among panels of
// near-equal width.
func dividePanels(set *simd.Set, microkernels simd.Microkernels, groups, cin, cout int) (panels []panel, width int) {
	vectors := ceilDiv(cout, set.Lanes)
	count := ceilDiv(vectors, min(set.Vectors, len(microkernels)))
	if count > 1 && ceilDiv(vectors, count-1) <= len(microkernels) && vectors%set.Vectors != 0 {
		count-- // one wider panel beats a narrow one
	}
	for g := range groups {
		out := g * cout
		for i := range count {
			w := (vectors + count - 1 - i) / count * set.Lanes
			panels = append(panels, panel{span{g * cin, (g + 1) * cin}, span{out, min(out+w, (g+1)*cout)}, w, width})
			out, width = out+w, width+w
		}
	}
	return panels, width
}

// denseFilter makes room for p's weights, with the given number of taps.
func denseFilter(p *problem, taps, chunk int) filter {
	panels, width := dividePanels(p.set, p.set.Dense, p.Groups, p.cin, p.cout)
	return filter{p.set, p.set.Dense, panels, aligned(width * taps * p.cin), taps, p.cin, chunk, false}
}

// packDense packs p's weights.
func packDense(p *problem, chunk int) filter {
	f := denseFilter(p, p.taps(), chunk)
	for _, s := range f.panels {
		p.pack(f.weights(s, 0), s, chunk)
	}
	return f
}

// pack writes the weights of one dense panel.
func (p *problem) pack(dst []float32, s panel, chunk int) {
	w := &p.weights
	first := w.first(s.out.lo, p.cout)
	for c0 := 0; c0 < p.cin; c0 += chunk {
		depth := min(chunk, p.cin-c0)
		for c := range depth { // outside the taps, which are adjacent in the source
			for tap := range p.taps() {
				row, from := dst[(c0*p.taps()+tap*depth+c)*s.width:][:s.out.len()], first+(c0+c)*w.in+tap*w.tap
				for m := range row {
					row[m] = w.data[from+m*w.out]
				}
			}
		}
	}
}

// packDepthwise packs the weights of a layer whose groups are so small that a
// vector holds several, with as many channels in as out.
func packDepthwise(p *problem) filter {
	microkernels := p.set.Depthwise[p.cin]
	panels, width := dividePanels(p.set, microkernels, 1, p.C, p.M)
	f := filter{p.set, microkernels, panels, aligned(width * p.taps() * p.cin), p.taps(), p.cin, p.cin, true}
	w := &p.weights
	for i, s := range panels {
		panels[i].in = s.out
		dst := f.weights(s, 0)
		for x := range s.out.len() {
			for k := range p.cin {
				from := w.first(s.out.lo+(x^k), p.cout) + x%p.cin*w.in
				for tap := range f.taps {
					dst[(tap*p.cin+k)*s.width+x] = w.data[from+tap*w.tap]
				}
			}
		}
	}
	return f
}

// weights returns s's weights from the chunk that starts at input channel c on.
func (f *filter) weights(s panel, c int) []float32 {
	return f.data[(s.at*f.depth+c*s.width)*f.taps:]
}

// channels returns the input and output channels of adjacent panels.
func channels(panels []panel) (in, out span) {
	first, last := panels[0], panels[len(panels)-1]
	return span{first.in.lo, last.in.hi}, span{first.out.lo, last.out.hi}
}

// maxInputs returns the most input channels that any part reads.
func (f *filter) maxInputs(parts partition) (n int) {
	for i := range parts.pieces {
		part, _ := parts.take(i)
		in, _ := channels(f.panels[part.lo:part.hi])
		n = max(n, in.len())
	}
	return n
}

// bundle returns the leading panels that one kernel call can take: alike, evenly
// spaced, and within the given number of channels unless there is only one.
func bundle(panels []panel, limit int) []panel {
	n, size := 1, panels[0].out.len()
	for n < len(panels) && (n+1)*size <= limit && panels[n].out.len() == size &&
		panels[n].in.lo-panels[n-1].in.lo == panels[1].in.lo-panels[0].in.lo {
		n++
	}
	return panels[:n]
}

// configure sets the parts of t that depend on a bundle alone, and returns its kernels.
func (f *filter) configure(t *simd.Tile, bundle []panel) []func(*simd.Tile) {
	s := bundle[0]
	t.Blocks = simd.Loop{Count: len(bundle), B: s.width * f.taps * f.depth}
	if len(bundle) > 1 {
		t.Blocks.A = bundle[1].in.lo - s.in.lo
	}
	t.BlockC, t.Tail = s.out.len(), s.out.len()-s.width+f.set.Lanes
	return f.microkernels[s.width/f.set.Lanes-1]
}

// prefetch has t fetch the weights from next on while it works through the
// given number of rows, at the pace that gets as many as it reads. Large layers
// would otherwise wait for memory on each first tile, and leave it idle after.
func (f *filter) prefetch(t *simd.Tile, next []float32, rows, tileRows int) {
	if len(next) == 0 {
		next = f.data
	}
	const fourVectors = 4 * floatSize // bytes a lane
	t.Ahead = address(next)
	t.AheadStep = min(ceilDiv(f.set.Lanes*fourVectors, ceilDiv(rows, tileRows)), lineFloats*floatSize)
}

// multiplyRows computes panel i for rows of src that each hold all that it
// multiplies, side by side. The filter must be one chunk.
func (f *filter) multiplyRows(t *simd.Tile, i int, dst, src, bias []float32, rows []simd.Row) {
	s := f.panels[i]
	kernels := f.configure(t, f.panels[i:i+1])
	t.A, t.B, t.C, t.Start, t.Resume = src, f.weights(s, 0), dst[s.out.lo:], bias[s.out.lo:], 0
	t.Outer, t.Inner, t.Depth = simd.Loop{Count: 1}, simd.Loop{Count: 1}, f.taps*f.depth
	f.prefetch(t, t.B[t.Depth*s.width:], len(rows), len(kernels))
	multiply(t, kernels, rows)
}

// multiply runs t on the rows, in tiles of near-equal height: a last tile of one
// row would run at a fraction of the speed.
func multiply(t *simd.Tile, kernels []func(*simd.Tile), rows []simd.Row) {
	if len(rows) <= len(kernels) {
		t.Rows, t.Tiles = rows, 1
		kernels[len(rows)-1](t)
		return
	}
	tiles := ceilDiv(len(rows), len(kernels))
	height, taller := len(rows)/tiles, len(rows)%tiles
	start := t.Start
	if taller > 0 {
		t.Rows, t.Tiles = rows, taller
		kernels[height](t)
	}
	done := taller * (height + 1)
	t.Rows, t.Tiles, t.Start = rows[done:], tiles-taller, start[done*t.PerRow:]
	kernels[height-1](t)
	t.Start = start
}
