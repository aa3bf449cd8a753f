package kernels

import "github.com/convtune/convtune/internal/cpu/simd"

// pad copies the box inside from src to dst, and zeroes the rest of the box
// padded, which is all that dst holds.
func (w *workspace) pad(dst, src *tensor, padded, inside box) {
	switch {
	case padded == inside:
	case dst.channel != 1 || inside.pixels() == 0:
		clear(dst.data[:padded.images.len()*dst.image])
	default: // each row's right edge adjoins the next row's left
		from := 0
		for n := inside.images.lo; n < inside.images.hi; n++ {
			for y := inside.rows.lo; y < inside.rows.hi; y++ {
				start := dst.at(n, y, inside.cols.lo, inside.channels.lo)
				clear(dst.data[from:start])
				from = start + inside.cols.len()*dst.pixel
			}
		}
		clear(dst.data[from : padded.images.len()*dst.image])
	}
	w.copy(dst, src, inside)
}

// copy copies a box between tensors of any two layouts.
func (w *workspace) copy(dst, src *tensor, b box) {
	if b.pixels() == 0 {
		return
	}
	pixels, channels := b.cols.len(), b.channels.len()
	if dst.row == pixels*dst.pixel && src.row == pixels*src.pixel {
		pixels *= b.rows.len()
		b.rows.hi = b.rows.lo + 1
	}
	for n := b.images.lo; n < b.images.hi; n++ {
		for y := b.rows.lo; y < b.rows.hi; y++ {
			to, from := dst.data[dst.at(n, y, b.cols.lo, b.channels.lo):], src.data[src.at(n, y, b.cols.lo, b.channels.lo):]
			switch {
			case dst.channel == 1 && src.channel == 1:
				copyRows(to, from, dst.pixel, src.pixel, pixels, channels)
			case dst.pixel == 1 && src.pixel == 1:
				copyRows(to, from, dst.channel, src.channel, channels, pixels)
			case dst.channel == 1 && src.pixel == 1:
				w.set.Transpose(&w.transposeArgs, to, from, dst.pixel, src.channel, channels, pixels, false)
			default:
				w.set.Transpose(&w.transposeArgs, to, from, dst.channel, src.pixel, pixels, channels, true)
			}
		}
	}
}

func copyRows(dst, src []float32, dstRow, srcRow, rows, cols int) {
	if dstRow == cols && srcRow == cols {
		rows, cols = 1, rows*cols
	}
	for i := range rows {
		copy(dst[i*dstRow:][:cols], src[i*srcRow:])
	}
}

// unfold runs the im2col kernel on the workspace's rows and the given pieces,
// both ascending. Rows that would read past src take the portable kernel.
func (w *workspace) unfold(dst, src []float32, dstRow int, rows []int, pieces []simd.Piece, stride, ahead int) {
	u := &w.unfoldArgs
	safe := 0
	if stride <= len(w.set.Unfold) {
		limit := len(src) - pieces[len(pieces)-1].Src - stride*w.set.Lanes
		for safe = len(rows); safe > 0 && rows[safe-1] > limit; {
			safe--
		}
	}
	*u = simd.Unfold{Dst: dst, Src: src, Rows: rows[:safe], Pieces: pieces, DstRow: dstRow, Ahead: ahead}
	if safe > 0 {
		w.set.Unfold[stride-1](u)
	}
	u.Dst, u.Rows = dst[safe*dstRow:], rows[safe:]
	u.Portable(w.set.Lanes, stride)
}
