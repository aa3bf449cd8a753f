package kernels

import "github.com/convtune/convtune/internal/cpu/simd"

// prefetch returns streams that keep a little ahead of a task in the course of so
// many tiles, or nil. The processor's own prefetching stops at each page, and loses
// track of a tile that goes back and forth over a few pixels. That costs little
// while the tensors fit the cache, and this would cost more.
func (p *problem) prefetch(w *workspace, window box, tiles int) *simd.Streams {
	if !p.streamed || window.channels.len() < p.outputs() {
		return nil
	}
	// Of the rows that the window reads, the earlier ones have been read before.
	field := p.inside(p.receptiveField(window, span{0, p.inputs()}))
	field.rows.lo = max(field.rows.lo, field.rows.hi-window.rows.len()*p.y.stride)
	w.streams = simd.Streams{
		Input: w.src.stream(field, tiles), Output: w.dst.stream(window, tiles), Residual: w.residual.stream(window, tiles),
	}
	if p.strip.cachedOutput {
		w.streams.Output.Step = 0
	}
	if p.strip.cachedInput || p.y.stride > p.y.taps { // in the second case, most of the input is skipped
		w.streams.Input.Step = 0
	} else { // with a stride, several new rows are read together
		w.streams.Input.At += uintptr((p.y.stride - 1) * w.src.row * floatSize)
	}
	return &w.streams
}

// stream goes once through a box of a channels-last tensor, unless that is mostly gaps.
func (t *tensor) stream(b box, tiles int) simd.Stream {
	if t.data == nil || b.pixels() == 0 {
		return simd.Stream{}
	}
	first := t.at(b.images.lo, b.rows.lo, b.cols.lo, b.channels.lo)
	length := t.at(b.images.hi-1, b.rows.hi-1, b.cols.hi-1, b.channels.hi) - first
	if length > 2*b.pixels()*b.channels.len() {
		return simd.Stream{}
	}
	return simd.Stream{At: address(t.data[first:]) + prefetchLead, Step: length * floatSize / tiles}
}
