package kernels

import "github.com/convtune/convtune/internal/cpu/simd"

// span is the numbers from lo up to, but without, hi.
type span struct{ lo, hi int }

func (s span) len() int { return s.hi - s.lo }

func (s span) plus(n int) span { return span{s.lo + n, s.hi + n} }

// clip returns the part of s from 0 up to n.
func (s span) clip(n int) span {
	lo := min(max(s.lo, 0), n)
	return span{lo, max(lo, min(s.hi, n))}
}

// within returns the part of s that lies in outer, counted from outer's start.
func (s span) within(outer span) span {
	return span{s.lo - outer.lo, s.hi - outer.lo}.clip(outer.len())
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

// from returns the data from an element on, or nil if t has none.
func (t *tensor) from(n, y, x, c int) []float32 {
	if t.data == nil {
		return nil
	}
	return t.data[t.at(n, y, x, c):]
}

// matrix returns the pixels of a channels-last tensor as rows, from b's first element on.
func (t *tensor) matrix(b *box) simd.Matrix {
	return simd.Matrix{Data: t.from(b.images.lo, b.rows.lo, b.cols.lo, b.channels.lo), Stride: t.pixel}
}

func whole(data []float32, channels, h, w int, planar bool) tensor {
	if planar {
		return tensor{data: data, image: channels * h * w, row: w, pixel: 1, channel: h * w}
	}
	return tensor{data: data, image: channels * h * w, row: w * channels, pixel: channels, channel: 1}
}

// packed lays b out in buffer, with room for the given number of channels.
func packed(buffer []float32, b box, channels int, planar bool) tensor {
	t := whole(buffer, channels, b.rows.len(), b.cols.len(), planar)
	t.origin = -t.at(b.images.lo, b.rows.lo, b.cols.lo, b.channels.lo)
	return t
}

// oddLines rounds n up to an odd number of cache lines. Places that far apart
// fall in different sets of the cache, where a power of two would share one.
func oddLines(n int) int { return (ceilDiv(n, lineFloats) | 1) * lineFloats }
