package kernels

import "github.com/convtune/convtune/internal/cpu/simd"

// nativePlanar multiplies rows of weights by panels of unfolded pixels. A panel
// is one tile wide, with a row for each tap of each input channel.
type nativePlanar struct {
	problem
	matrix []float32 // [group][chunk][output channel][input channel][tap]
	chunk  int       // input channels unfolded at a time
	panel  int       // pixels in a full panel
	grid   grid
	// inPlace reads the full panels of a pointwise layer where they lie.
	inPlace bool
}

func newNativePlanar(p problem) algorithm {
	a := &nativePlanar{problem: p, panel: p.tileWidth(), chunk: p.unfoldedChannels(p.cin, p.taps())}
	// A window is a run of adjacent outputs. It may cross rows unless they are
	// so long that copying them to add padding would be the larger cost.
	panels := p.unfoldedPanels(a.chunk*p.taps(), a.panel)
	if a.inPlace = p.y.isIdentity() && p.x.isIdentity() && !repaysUnfolding(p.cout, p.x.in); a.inPlace {
		chunk, pixels := p.inPlaceWindow(p.cin, p.cout)
		a.chunk, panels = chunk, pixels/a.panel
	}
	a.grid = grid{
		images: newPartition(p.images, 1, 1), rows: newPartition(1, 1, 1), cols: newPartition(p.y.out*p.x.out, a.panel, panels),
		parts: newPartition(p.outputs(), len(p.set.Dense[p.set.Vectors-1]), p.outputs()),
	}
	if a.longRows() {
		a.grid.rows, a.grid.cols = newPartition(p.y.out, 1, 1), newPartition(p.x.out, a.panel, panels)
	}
	a.grid = a.grid.share(p.threads, p.groups > 1 || p.cout > p.pixels())
	// Finer than this, and unfolding or reading the weights again would show.
	a.grid.refine(&a.grid.cols, p.threads, 2)
	a.grid.refine(&a.grid.parts, p.threads, 40)
	return a
}

func (a *nativePlanar) longRows() bool { return a.x.out > 512 }

// panelSize leaves room for the excess of a panel's last vector.
func (a *nativePlanar) panelSize(depth int) int { return depth*a.panel + a.set.Lanes }

func (a *nativePlanar) cost() cost {
	pixels, depth := a.grid.cols.longest(), a.chunk*a.taps()
	out := box{images: span{0, 1}, rows: span{0, min(pixels/a.x.out+2, a.y.out)}, cols: span{0, a.x.out}}
	if a.longRows() {
		out.rows.hi, out.cols.hi = 1, pixels
	}
	return cost{a.grid, a.outputs() * a.cin * a.taps(), scratchSize{
		in: a.paddedSize(out, a.chunk), b: pixels / a.panel * a.panelSize(depth),
		rows: a.cout, offsets: depth, pieces: pixels/a.set.Lanes + out.rows.len(),
	}}
}

func (a *nativePlanar) pack(weights []float32) {
	type rows struct{ chunk int }
	a.matrix = a.packed(rows{a.chunk}, a.cost().weights, func(dst []float32) { a.packRows(dst[:0], weights) })
}

func (a *nativePlanar) packRows(dst, weights []float32) {
	taps := a.tapOffsets()
	for g := range a.groups {
		for c0 := 0; c0 < a.cin; c0 += a.chunk {
			for m := range a.cout {
				first := a.weight(g*a.cout+m, c0)
				for c := range min(a.chunk, a.cin-c0) {
					for _, offset := range taps {
						dst = append(dst, weights[first+c*a.weights.in+offset])
					}
				}
			}
		}
	}
}

func (a *nativePlanar) run(w *workspace, window box, outputs span) {
	width := a.x.out
	first := window.rows.lo*width + window.cols.lo
	pixels := span{first, first + window.cols.len()}
	window.rows, window.cols = span{pixels.lo / width, (pixels.hi-1)/width + 1}, span{0, width}
	if window.rows.len() == 1 {
		window.cols = span{pixels.lo % width, (pixels.hi-1)%width + 1}
	}

	t := &w.tile
	for g := outputs.lo / a.cout; g*a.cout < outputs.hi; g++ {
		own := span{outputs.lo - g*a.cout, outputs.hi - g*a.cout}.clip(a.cout)
		m := g*a.cout + own.lo
		planes := func(t *tensor) simd.Matrix {
			return simd.Matrix{Data: t.from(window.images.lo, 0, first, m), Stride: t.channel}
		}
		out := simd.Output{C: planes(&w.dst), Residual: planes(&w.residual)}
		t.Start, t.Bias = simd.FromRowBias, a.bias[m:]
		for c := 0; c < a.cin; c += a.chunk {
			inputs := span{g*a.cin + c, g*a.cin + min(c+a.chunk, a.cin)}
			if c+a.chunk >= a.cin {
				out.Activation = a.activation
			}
			t.Depth = inputs.len() * a.taps()
			t.A = a.matrix[inputs.lo*a.cout*a.taps()+own.lo*t.Depth:]
			w.rows = appendRows(w.rows[:0], own.len(), simd.Row{A: t.Depth, C: 1}, simd.Row{})
			a.multiply(w, out, a.receptiveField(window, inputs), pixels)
			t.Start, out.Residual.Data = simd.FromOutput, nil
		}
	}
}

// unfold fills w.b with panels for the given output pixels, which read the box padded.
func (a *nativePlanar) unfold(w *workspace, padded box, pixels span) {
	from, width := a.withPadding(w, padded, true), a.x.out
	w.offsets = w.offsets[:0]
	for c := range padded.channels.len() {
		for ky := range a.y.taps {
			for kx := range a.x.taps {
				w.offsets = append(w.offsets, c*from.channel+ky*a.y.dilation*from.row+kx*a.x.dilation)
			}
		}
	}
	size, y, x := a.panelSize(len(w.offsets)), pixels.lo/width, pixels.lo%width
	origin := from.at(padded.images.lo, -a.y.pad, -a.x.pad, padded.channels.lo)
	unfoldPanels := func(dst []float32, panels, count int) {
		w.pieces = w.pieces[:0]
		for panel := range panels {
			for i := 0; i < count; {
				w.pieces = append(w.pieces, simd.Piece{Src: origin + y*a.y.stride*from.row + x*a.x.stride, Dst: panel*size + i})
				taken := min(a.set.Lanes, count-i, width-x)
				if i, x = i+taken, x+taken; x == width {
					y, x = y+1, 0
				}
			}
		}
		if len(w.pieces) > 0 {
			w.unfold(dst, from.data, roundUp(count, a.set.Lanes), w.offsets, w.pieces, a.x.stride, from.channel)
		}
	}
	full := pixels.len() / a.panel
	unfoldPanels(w.b, full, a.panel)
	unfoldPanels(w.b[full*size:], 1, pixels.len()%a.panel)
}

// multiply computes the product of the tile's weights and the panels of the given
// output pixels, which read the box padded.
func (a *nativePlanar) multiply(w *workspace, out simd.Output, padded box, pixels span) {
	t, size := &w.tile, a.panelSize(w.tile.Depth)
	t.Outer, t.Inner, t.BlockC = simd.Loop{Count: 1}, simd.Loop{Count: 1}, a.panel
	full, rest := pixels.len()/a.panel, pixels.len()%a.panel
	kernels, panels, step, last := a.set.Dense[a.set.Vectors-1], w.b, size, w.b[full*size:]
	if a.inPlace {
		kernels, panels, step, last = a.set.Strided, w.src.from(padded.images.lo, 0, pixels.lo, padded.channels.lo), a.panel, w.b
		t.DepthStep, pixels.lo = w.src.channel, pixels.hi-rest
	}
	if pixels.len() > 0 {
		a.unfold(w, padded, pixels)
	}
	if full > 0 {
		t.B, t.Output, t.Blocks, t.Tail = panels, out, simd.Loop{Count: full, B: step}, a.set.Lanes
		a.multiplyPanels(w, kernels, a.set.Vectors)
	}
	if rest > 0 {
		vectors := ceilDiv(rest, a.set.Lanes)
		t.B, t.Output, t.Blocks, t.Tail = last, out, simd.Loop{Count: 1}, rest-(vectors-1)*a.set.Lanes
		if t.C.Data = t.C.Data[full*a.panel:]; t.Residual.Data != nil {
			t.Residual.Data = t.Residual.Data[full*a.panel:]
		}
		a.multiplyPanels(w, a.set.Dense[vectors-1], vectors)
	}
}

// multiplyPanels keeps two tiles ahead in the weights.
func (a *nativePlanar) multiplyPanels(w *workspace, kernels []func(*simd.Tile), vectors int) {
	t := &w.tile
	t.Ahead = address(t.A) + uintptr(2*len(kernels)*t.Depth*floatSize)
	t.AheadStep = ceilDiv(len(kernels)*floatSize*4, t.Blocks.Count*vectors)
	t.Multiply(kernels, w.rows)
}
