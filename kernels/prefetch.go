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
	w.streams = simd.Streams{Residual: w.residual.stream(window, tiles)}
	if !p.strip.cachedOutput {
		w.streams.Output = w.dst.stream(window, tiles)
	}
	if !p.strip.cachedInput && p.y.stride <= p.y.taps { // or else most of the input is skipped
		w.streams.Input = w.src.stream(field, tiles)
		w.streams.Input.At += uintptr((p.y.stride - 1) * w.src.row * floatSize) // several new rows are read together
	}
	if w.streams.Input.Step|w.streams.Output.Step|w.streams.Residual.Step == 0 {
		return nil
	}
	return &w.streams
}

// stream goes once through a box of a channels-last tensor, unless its channels are mostly others'.
// It starts ahead: along the row if that is whole, and otherwise further down the same columns.
func (t *tensor) stream(b box, tiles int) simd.Stream {
	if t.data == nil || b.pixels() == 0 || t.pixel > 2*b.channels.len() {
		return simd.Stream{}
	}
	at := address(t.from(b.images.lo, b.rows.lo, b.cols.lo, b.channels.lo))
	run, row := b.cols.len()*t.pixel*floatSize, t.row*floatSize
	if run == row || t.row == t.image {
		return simd.Stream{At: at + prefetchLead, Step: ceilDiv(b.pixels()*t.pixel*floatSize, tiles)}
	}
	steps := max(tiles/b.rows.len(), 1)
	step := ceilDiv(run, steps)
	return simd.Stream{At: at + uintptr(ceilDiv(prefetchLead, run)*row), Step: step, Left: steps, Steps: steps, Skip: row - steps*step}
}
