package kernels

import (
	"slices"
)

// Each output of a tile gets the rounding error of the tile's largest input, and any NaN
// in it. So a tile is computed directly if an output's own inputs are all far smaller.

// These are in the units of [simd.Peaks].
const (
	maxRange = 7 << 24           // a factor of 128
	maxPeak  = (127 + 100) << 24 // 2^100, beyond which a transform could overflow
)

func isEven(smallest, largest uint32) bool { return largest-smallest <= maxRange && largest <= maxPeak }

// markUneven sets w.uneven for each tile of a window.
func (a *winograd) markUneven(w *workspace, from *tensor, window box, channels span) {
	w.uneven = w.uneven[:a.tiles(window)]
	clear(w.uneven)
	perImage, one := len(w.uneven)/window.images.len(), window
	for n := window.images.lo; n < window.images.hi; n++ {
		one.images = span{n, n + 1}
		for c := channels.lo; c < channels.hi; c += a.cin {
			if in := a.inside(a.field(one, span{c, c + a.cin})); in.pixels() > 0 {
				a.findPeaks(w, from, in)
				a.markImage(w.uneven[(n-window.images.lo)*perImage:], w.peaks, in, one)
			}
		}
	}
}

// findPeaks lists in w.peaks the largest magnitude of each pixel of a box of one image.
func (a *winograd) findPeaks(w *workspace, from *tensor, in box) {
	k := &w.peaksArgs
	w.peaks, k.Src.Stride, k.Rows, k.Columns = w.peaks[:in.pixels()], from.pixel, in.cols.len(), a.set.Columns(a.cin)
	for y := range in.rows.len() {
		k.Dst, k.Src.Data = w.peaks[y*k.Rows:], from.from(in.images.lo, in.rows.lo+y, in.cols.lo, in.channels.lo)
		a.set.Peaks(k)
	}
}

// markImage marks the uneven tiles of one image's window, given the peaks of its input.
func (a *winograd) markImage(uneven []bool, peaks []uint32, in, window box) {
	if isEven(slices.Min(peaks), slices.Max(peaks)) && a.y.meetsInput(window.rows) && a.x.meetsInput(window.cols) {
		return
	}
	largest := func(rows, cols span) (peak uint32) {
		rows, cols = rows.within(in.rows), cols.within(in.cols)
		for y := rows.lo; y < rows.hi; y++ {
			for _, p := range peaks[y*in.cols.len():][cols.lo:cols.hi] {
				peak = max(peak, p)
			}
		}
		return peak
	}
	tile := 0
	for top := window.rows.lo; top < window.rows.hi; top += a.down.M {
		for left := window.cols.lo; left < window.cols.hi; left, tile = left+a.across.M, tile+1 {
			all := largest(a.down.tileField(span{top, top + 1}, a.y.pad), a.across.tileField(span{left, left + 1}, a.x.pad))
			for y := top; y < min(top+a.down.M, window.rows.hi); y++ {
				for x := left; x < min(left+a.across.M, window.cols.hi) && !uneven[tile]; x++ {
					uneven[tile] = !isEven(largest(a.y.receptiveField(span{y, y + 1}), a.x.receptiveField(span{x, x + 1})), all)
				}
			}
		}
	}
}

// meetsInput reports whether none of the outputs reads padding alone. The dilation must be 1.
func (a *axis) meetsInput(out span) bool {
	return a.receptiveField(span{out.lo, out.lo + 1}).hi > 0 && a.receptiveField(span{out.hi - 1, out.hi}).lo < a.in
}

// multiplyDirectly computes a block of panels for a part of a window, as the direct algorithm does.
func (a *winograd) multiplyDirectly(w *workspace, to *destination, window, part box, block []panel) {
	from, outputRows := w.stageInput(a.inside(w.listed), a.inRoom), w.outputRows(window, to.staged)
	a.findRegions(w, part, &outputRows, &from, block[0].in.lo)
	v := visit{&a.direct, &from, span{0, a.cin}, true, true}
	v.multiply(w, to.output(&window, a.activation), from.data, block)
}
