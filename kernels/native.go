package kernels

import "github.com/convtune/convtune/internal/cpu/simd"

// The native backend is im2col and a matrix product, fused: it unfolds only as
// much of the input as the cache holds, straight into the order that the kernel
// reads. Vectors run along whatever is adjacent in the output, so each layout
// has its own form and neither reorders anything.
func newNative(p problem) algorithm {
	switch p = p.simplified(); {
	case p.skipsZeros():
		return newSparse(p)
	case p.y.upsampling*p.x.upsampling > 1, p.hasFewOutputs():
		return newNativeCol2im(p)
	case p.y.paddingFactor()*p.x.paddingFactor() > 8: // there would be little but zeros to unfold
		return newBlocked(p)
	case p.planarIn || p.planarOut:
		return newNativePlanar(p)
	}
	a := &nativeChannelsLast{problem: p, filter: p.denseFilter(p.groups, p.cin, p.cout, p.taps())}
	parts := partition{len(a.filter.panels), 1, p.groups}
	a.grid = newGrid(&p, 1, 1, p.patches(a.patchSize()), 1, parts).share(p.threads, p.cout > p.pixels())
	return a
}

// hasFewOutputs reports whether a layer's output channels leave most of a tile
// idle, where its taps could fill it and its depth would repay the col2im.
func (p *problem) hasFewOutputs() bool {
	return p.cout < p.set.Lanes && p.taps() > 1 && p.y.stride*p.x.stride == 1 && p.cin >= 2*p.set.Lanes
}

// nativeChannelsLast multiplies rows of patches by panels of weights.
type nativeChannelsLast struct {
	problem
	filter filter
	grid   grid
}

func (a *nativeChannelsLast) patchSize() int { return a.taps() * a.cin }

func (a *nativeChannelsLast) cost() cost {
	out := a.grid.largest()
	return cost{a.grid, a.filter.size(), scratchSize{
		in: a.paddedSize(out, a.cin), a: out.pixels()*a.patchSize() + a.set.Lanes,
		rows: out.pixels(), offsets: out.pixels(), pieces: a.taps() * ceilDiv(a.cin, a.set.Lanes),
	}}
}

func (a *nativeChannelsLast) pack(weights []float32) { a.filter.pack(&a.problem, weights) }

func (a *nativeChannelsLast) run(w *workspace, window box, part span) {
	to := w.stageOutput(window, 0)
	var unfolded span // input channels
	for i := part.lo; i < part.hi; i++ {
		s := a.filter.panels[i]
		if s.in != unfolded {
			unfolded = s.in
			a.unfold(w, window, s.in)
		}
		window.channels = s.out
		w.tile.Output = to.output(&window, a.activation)
		a.filter.multiplyRows(&w.tile, i, w.a, a.bias[s.out.lo:], w.rows)
	}
}

// unfold writes the window's patches to w.a, and their places to w.rows.
func (a *nativeChannelsLast) unfold(w *workspace, window box, channels span) {
	padded := a.receptiveField(window, channels)
	from, outputRows := a.withPadding(w, padded, false), w.outputRows(window, false)

	runs, length := a.x.taps, a.cin // of adjacent inputs in a row of taps
	if a.x.dilation*from.pixel == a.cin {
		runs, length = 1, a.x.taps*a.cin
	}
	w.pieces = w.pieces[:0]
	for ky := range a.y.taps {
		for kx := range runs {
			for i := 0; i < length; i += a.set.Lanes {
				w.pieces = append(w.pieces, simd.Piece{
					Src: ky*a.y.dilation*from.row + kx*a.x.dilation*from.pixel + i, Dst: (ky*a.x.taps+kx)*a.cin + i,
				})
			}
		}
	}
	w.rows, w.offsets = w.rows[:0], w.offsets[:0]
	for n := window.images.lo; n < window.images.hi; n++ {
		for y := window.rows.lo; y < window.rows.hi; y++ {
			first := simd.Row{A: len(w.rows) * a.patchSize(), C: outputRows.at(n, y, window.cols.lo, 0)}
			w.rows = appendRows(w.rows, window.cols.len(), simd.Row{A: a.patchSize(), C: 1}, first)
			at := from.at(n, y*a.y.stride-a.y.pad, padded.cols.lo, channels.lo)
			for i := range window.cols.len() {
				w.offsets = append(w.offsets, at+i*a.x.stride*from.pixel)
			}
		}
	}
	w.unfold(w.a, from.data, a.patchSize(), w.offsets, w.pieces, 1, 0)
}

// paddedSize returns the room that withPadding needs for a window of outputs.
func (p *problem) paddedSize(window box, channels int) int {
	if all := p.receptiveField(box{rows: span{0, p.y.out}, cols: span{0, p.x.out}}, span{}); p.inside(all) == all {
		return 0
	}
	field := p.receptiveField(window, span{})
	return product(field.images.len(), field.rows.len(), field.cols.len(), channels) + 2*p.set.Lanes
}

// withPadding returns a tensor that holds the whole box: the input itself, or a
// copy in w.in if the box has padding.
func (p *problem) withPadding(w *workspace, padded box, planar bool) tensor {
	inside := p.inside(padded)
	if inside == padded {
		return w.src
	}
	copied := packed(w.in, padded, padded.channels.len(), planar)
	w.pad(&copied, &w.src, padded, inside)
	return copied
}
