package kernels

import "github.com/convtune/convtune/kernels/internal/simd"

// span is the numbers from lo up to, but without, hi.
type span struct{ lo, hi int }

func (s span) len() int { return s.hi - s.lo }

// clip returns the part of s from 0 up to n.
func (s span) clip(n int) span {
	lo := min(max(s.lo, 0), n)
	return span{lo, max(lo, min(s.hi, n))}
}

// box is a part of a tensor.
type box struct{ images, rows, cols, channels span }

func (b box) pixels() int { return b.images.len() * b.rows.len() * b.cols.len() }

// tensor is a view of memory in which either channels or pixels are adjacent. A
// copy of a box keeps the coordinates that it had in the whole.
type tensor struct {
	data                               []float32
	origin, image, row, pixel, channel int
}

func (t *tensor) at(n, y, x, c int) int {
	return t.origin + n*t.image + y*t.row + x*t.pixel + c*t.channel
}

// corner returns the data from the first element of b on.
func (t *tensor) corner(b box) []float32 {
	return t.data[t.at(b.images.lo, b.rows.lo, b.cols.lo, b.channels.lo):]
}

func whole(data []float32, channels, h, w int, planar bool) tensor {
	if planar {
		return tensor{data: data, image: channels * h * w, row: w, pixel: 1, channel: h * w}
	}
	return tensor{data: data, image: channels * h * w, row: w * channels, pixel: channels, channel: 1}
}

// holding lays b out in buffer, with room for the given number of channels.
func holding(buffer []float32, b box, channels int, planar bool) tensor {
	t := whole(buffer, channels, b.rows.len(), b.cols.len(), planar)
	t.origin = -t.at(b.images.lo, b.rows.lo, b.cols.lo, b.channels.lo)
	return t
}

// staggered rounds n up to an odd number of cache lines. Places that far apart
// fall in different sets of the cache, where a power of two would share one.
func staggered(n int) int { return (ceilDiv(n, lineFloats) | 1) * lineFloats }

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
				w.transpose(to, from, dst.pixel, src.channel, channels, pixels, false)
			default:
				w.transpose(to, from, dst.channel, src.pixel, pixels, channels, true)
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

// transpose sets dst[j*dstRow+i] = src[i*srcRow+j]. It goes through src in order,
// or through dst if alongDst: whichever is further from the cache. Blocks at the
// edges overlap their neighbours.
func (w *workspace) transpose(dst, src []float32, dstRow, srcRow, rows, cols int, alongDst bool) {
	const blockCols = 4
	for _, kernel := range w.set.Transposers {
		// Sixteen rows that share a cache set would evict each other.
		if rows < kernel.Rows || cols < blockCols || kernel.Rows > 8 && srcRow%512 == 0 {
			continue
		}
		t := &w.transposeArgs
		t.DstRow, t.SrcRow = dstRow, srcRow
		outer, inner := blocks{rows, kernel.Rows, 1, srcRow}, blocks{cols, blockCols, dstRow, 1}
		if alongDst {
			outer, inner = inner, outer
		}
		t.DstStep, t.SrcStep = inner.size*inner.dst, inner.size*inner.src
		whole, last := inner.length/inner.size, inner.length-inner.size
		for i := 0; i < outer.length; i += outer.size {
			at := min(i, outer.length-outer.size)
			t.Dst, t.Src, t.Count = dst[at*outer.dst:], src[at*outer.src:], whole
			kernel.Run(t)
			if whole*inner.size < inner.length {
				t.Dst, t.Src, t.Count = t.Dst[last*inner.dst:], t.Src[last*inner.src:], 1
				kernel.Run(t)
			}
		}
		return
	}
	for i := range rows {
		for j, v := range src[i*srcRow:][:cols] {
			dst[j*dstRow+i] = v
		}
	}
}

// blocks is one direction of a transposition, with its steps in dst and src.
type blocks struct{ length, size, dst, src int }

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
