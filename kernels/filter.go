package kernels

import "github.com/convtune/convtune/internal/cpu/simd"

// filter is weights packed for tiles whose vectors run along output channels.
type filter struct {
	set          *simd.Set
	microkernels simd.Microkernels
	panels       []panel
	taps         int
	depth        int // input channels that each output sums over
	chunk        int // how many of them are multiplied at a time
	depthwise    bool
	beyondL2     bool

	data []float32 // nil until it is packed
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
func (t target) dividePanels(microkernels simd.Microkernels, groups, cin, cout int) []panel {
	vectors, usual := ceilDiv(cout, t.set.Lanes), min(t.vectors(), len(microkernels))
	count := ceilDiv(vectors, usual)
	if count > 1 && ceilDiv(vectors, count-1) <= len(microkernels) && vectors%usual != 0 {
		count-- // one wider panel beats a narrow one
	}
	return evenPanels(t.set, count, groups, cin, cout)
}

// evenPanels makes so many for each group.
func evenPanels(set *simd.Set, count, groups, cin, cout int) (panels []panel) {
	vectors, at := ceilDiv(cout, set.Lanes), 0
	for g := range groups {
		out := g * cout
		for i := range count {
			w := (vectors + count - 1 - i) / count * set.Lanes
			panels = append(panels, panel{span{g * cin, (g + 1) * cin}, span{out, min(out+w, (g+1)*cout)}, w, at})
			out, at = out+w, at+w
		}
	}
	return panels
}

func (t target) denseFilter(groups, cin, cout, taps int) filter {
	return filter{
		set: t.set, microkernels: t.set.Dense, panels: t.dividePanels(t.set.Dense, groups, cin, cout),
		taps: taps, depth: cin, chunk: cin, beyondL2: product(cin, cout, taps) > t.l2,
	}
}

// depthwiseFilter is for groups so small that a vector holds several, with as
// many channels in as out.
func depthwiseFilter(p *problem) filter {
	f := filter{set: p.set, microkernels: p.set.Depthwise[p.cin], taps: p.taps(), depth: p.cin, chunk: p.cin, depthwise: true}
	f.panels = p.dividePanels(f.microkernels, 1, p.inputs(), p.outputs())
	for i := range f.panels {
		f.panels[i].in = f.panels[i].out
	}
	return f
}

// size returns the length of the packed weights.
func (f *filter) size() int {
	last := f.panels[len(f.panels)-1]
	return (last.at + last.width) * f.taps * f.depth
}

func (f *filter) pack(p *problem, weights []float32) {
	type panels struct {
		chunk, count int
		depthwise    bool
	}
	f.data = p.packed(panels{f.chunk, len(f.panels), f.depthwise}, f.size(), func(dst []float32) {
		taps := p.tapOffsets()
		for _, s := range f.panels {
			if f.depthwise {
				p.packDepthwise(dst[f.offset(s, 0):], weights, s, taps)
			} else {
				p.packDense(dst[f.offset(s, 0):], weights, s, taps, f.chunk)
			}
		}
	})
}

func (p *problem) packDense(dst, weights []float32, s panel, taps []int, chunk int) {
	first, in, out := p.weight(s.out.lo, 0), p.weights.in, p.weights.out
	for c0 := 0; c0 < p.cin; c0 += chunk {
		depth := min(chunk, p.cin-c0)
		for c := range depth { // outside the taps, which are adjacent in the source
			for tap, offset := range taps {
				row, from := dst[(c0*len(taps)+tap*depth+c)*s.width:][:s.out.len()], first+(c0+c)*in+offset
				for m := range row {
					row[m] = weights[from+m*out]
				}
			}
		}
	}
}

func (p *problem) packDepthwise(dst, weights []float32, s panel, taps []int) {
	for x := range s.out.len() {
		for k := range p.cin {
			from := p.weight(s.out.lo+(x^k), x%p.cin)
			for tap, offset := range taps {
				dst[(tap*p.cin+k)*s.width+x] = weights[from+offset]
			}
		}
	}
}

// offset returns where s's weights for the chunk from input channel c on start.
func (f *filter) offset(s panel, c int) int { return (s.at*f.depth + c*s.width) * f.taps }

func (f *filter) weights(s panel, c int) []float32 { return f.data[f.offset(s, c):] }

// channels returns the input and output channels of adjacent panels.
func channels(panels []panel) (in, out span) {
	first, last := &panels[0], &panels[len(panels)-1]
	return span{first.in.lo, last.in.hi}, span{first.out.lo, last.out.hi}
}

// maxChannels returns the most input and output channels of any part.
func (f *filter) maxChannels(parts partition) (inputs, outputs int) {
	for i := range parts.pieces {
		part, _ := parts.take(i)
		in, out := channels(f.panels[part.lo:part.hi])
		inputs, outputs = max(inputs, in.len()), max(outputs, out.len())
	}
	return inputs, outputs
}

// firstBlock returns the leading panels that one kernel call can take: alike,
// evenly spaced, and within the given number of channels unless there is only one.
func firstBlock(panels []panel, limit int) []panel {
	n, size := 1, panels[0].out.len()
	for n < len(panels) && (n+1)*size <= limit && panels[n].out.len() == size &&
		panels[n].in.lo-panels[n-1].in.lo == panels[1].in.lo-panels[0].in.lo {
		n++
	}
	return panels[:n]
}

// tiles returns about how many tiles it takes to multiply so many rows by the panels.
func (f *filter) tiles(rows int, panels []panel) int {
	return ceilDiv(rows, len(f.microkernels[panels[0].width/f.set.Lanes-1])) * len(panels) * ceilDiv(f.depth, f.chunk)
}

// configure sets the parts of t that depend on a block of panels alone, and returns its kernels.
func (f *filter) configure(t *simd.Tile, block []panel) []func(*simd.Tile) {
	s := &block[0]
	t.Blocks = simd.Loop{Count: len(block), B: s.width * f.taps * f.depth}
	if len(block) > 1 {
		t.Blocks.A = block[1].in.lo - s.in.lo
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

// multiplyRows computes panel i into t's output, for rows of src that each hold
// all that it multiplies, side by side. The filter must be one chunk.
func (f *filter) multiplyRows(t *simd.Tile, i int, src, bias []float32, rows []simd.Row) {
	s := f.panels[i]
	kernels := f.configure(t, f.panels[i:i+1])
	t.A, t.B, t.Start, t.Bias = src, f.weights(s, 0), simd.FromColumnBias, bias
	t.Outer, t.Inner, t.Depth = simd.Loop{Count: 1}, simd.Loop{Count: 1}, f.taps*f.depth
	f.prefetch(t, t.B[t.Depth*s.width:], len(rows), len(kernels))
	f.interleave(t, len(rows), s.width)
	t.Multiply(kernels, rows)
}

// interleave has a lone row read its weights as four streams, with no prefetching. It does
// nothing but wait for them, and a core reads main memory faster that way.
func (f *filter) interleave(t *simd.Tile, rows, width int) {
	const streams, run = 4, 4
	if part := t.Depth / streams; rows == 1 && f.beyondL2 && t.Outer.Count*t.Inner.Count == 1 && t.Depth%(streams*run) == 0 {
		t.Outer, t.Inner = simd.Loop{Count: part / run, A: run, B: run * width}, simd.Loop{Count: streams, A: part, B: part * width}
		t.Depth, t.Ahead, t.AheadStep = run, address(t.B), 0
	}
}
