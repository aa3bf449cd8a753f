package kernels

import "github.com/convtune/convtune/kernels/internal/simd"

// The native backend is im2col and a matrix product, fused: it unfolds only as
// much of the input as the cache holds, straight into the order that the kernel
// reads. Vectors run along whatever is adjacent in the output, so each layout
// has its own form and neither reorders anything.
func newNative(p problem) algorithm {
	if p.Transposed {
		return newNativeTransposed(p)
	}
	if p.planar {
		return newNativePlanar(p)
	}
	a := &nativeChannelsLast{geometry: p.geometry, filter: packDense(&p, p.cin)}
	panels := len(a.filter.panels)
	parts := newPartition(panels, panels/p.Groups, 1)
	parts.unit = 1
	pixels := min(max(p.set.Cache/4/a.patchSize(), minPatches), maxPatches)
	a.grid = newGrid(&a.geometry, 1, pixels, 1, parts).share(p.threads, p.cout > p.N*p.oh*p.ow)
	return a
}

const minPatches, maxPatches = 48, 512 // unfolded at a time

// nativeChannelsLast multiplies rows of patches by panels of weights.
type nativeChannelsLast struct {
	geometry
	filter filter
	grid   grid
}

func (a *nativeChannelsLast) patchSize() int { return a.taps() * a.cin }

func (a *nativeChannelsLast) plan() (int, scratchSize) {
	out := a.grid.largest()
	return a.grid.tasks(), scratchSize{
		set: a.set, in: a.paddedSize(out, a.cin), a: out.pixels()*a.patchSize() + a.set.Lanes,
		rows: out.pixels(), offsets: out.pixels(), pieces: a.taps() * ceilDiv(a.cin, a.set.Lanes),
	}
}

func (a *nativeChannelsLast) run(w *workspace, dst, src []float32, task int) {
	window, part := a.grid.at(task)
	var unfolded span // input channels
	for i := part.lo; i < part.hi; i++ {
		if in := a.filter.panels[i].in; in != unfolded {
			unfolded = in
			a.unfold(w, a.output(dst), a.input(src), window, in)
		}
		a.filter.multiplyRows(&w.tile, i, dst, w.a, a.bias, w.rows)
	}
}

// unfold writes the window's patches to w.a, and their places to w.rows.
func (a *nativeChannelsLast) unfold(w *workspace, to, from tensor, window box, channels span) {
	padded := a.receptiveField(window, channels)
	from = a.withPadding(w, from, padded)

	runs, length := a.KW, a.cin // of adjacent inputs in a row of taps
	if a.DW*from.pixel == a.cin {
		runs, length = 1, a.KW*a.cin
	}
	w.pieces = w.pieces[:0]
	for ky := range a.KH {
		for kx := range runs {
			for i := 0; i < length; i += a.set.Lanes {
				w.pieces = append(w.pieces, simd.Piece{Src: ky*a.DH*from.row + kx*a.DW*from.pixel + i, Dst: (ky*a.KW+kx)*a.cin + i})
			}
		}
	}
	w.rows, w.offsets = w.rows[:0], w.offsets[:0]
	for n := window.images.lo; n < window.images.hi; n++ {
		for y := window.rows.lo; y < window.rows.hi; y++ {
			first := simd.Row{A: len(w.rows) * a.patchSize(), C: to.at(n, y, window.cols.lo, 0)}
			w.rows = appendRows(w.rows, window.cols.len(), simd.Row{A: a.patchSize(), C: to.pixel}, first)
			at := from.at(n, y*a.SH-a.PH, padded.cols.lo, channels.lo)
			for i := range window.cols.len() {
				w.offsets = append(w.offsets, at+i*a.SW*from.pixel)
			}
		}
	}
	w.unfold(w.a, from.data, a.patchSize(), w.offsets, w.pieces, 1, 0)
}

// paddedSize returns the room that withPadding needs for a window of outputs.
func (g *geometry) paddedSize(window box, channels int) int {
	if all := g.receptiveField(box{rows: span{0, g.oh}, cols: span{0, g.ow}}, span{}); g.inside(all) == all {
		return 0
	}
	return g.receptiveField(window, span{}).pixels()*channels + 2*g.set.Lanes
}

// withPadding returns a tensor that holds the whole box: the input itself, or a
// copy in w.in if the box has padding.
func (g *geometry) withPadding(w *workspace, input tensor, padded box) tensor {
	inside := g.inside(padded)
	if inside == padded {
		return input
	}
	copied := packed(w.in, padded, padded.channels.len(), g.planar)
	w.pad(&copied, &input, padded, inside)
	return copied
}
