package kernels

import "github.com/convtune/convtune/internal/cpu/simd"

// Most kernels work on channels-last data. A planar tensor is staged for them: a
// window of it is reordered into scratch, or out of it, while it is in the cache.
// The room of a staged tensor is the channels that a pixel has space for, and a
// room of 0 means that the caller's tensor is used where it lies.

// stagedRoom returns the room for so many channels.
func stagedRoom(channels int) int {
	if channels < lineFloats {
		return channels
	}
	return oddLines(channels)
}

// operands are the tensors of one run. The residual may have no data.
type operands struct{ src, dst, residual tensor }

// stageInput returns a channels-last tensor that holds a box of the input.
func (w *workspace) stageInput(b box, room int) tensor {
	if room == 0 {
		return w.src
	}
	staged := packed(w.in, b, room, false)
	if w.staged != b {
		w.staged = b
		w.copy(&staged, &w.src, b)
	}
	return staged
}

// destination is where a box of the output is computed, in channels-last order.
type destination struct {
	to, residual tensor
	staged       bool
}

// stageOutput returns the destination of a box. Where that is scratch, the
// residual is copied there first, and added in place.
func (w *workspace) stageOutput(b box, room int) destination {
	if room == 0 {
		return destination{to: w.dst, residual: w.residual}
	}
	d := destination{to: packed(w.out, b, room, false), staged: true}
	if w.residual.data != nil {
		d.residual = d.to
		w.copy(&d.residual, &w.residual, b)
	}
	return d
}

// flush completes a box of the output that has been computed at d.
func (w *workspace) flush(d *destination, b box) {
	if d.staged {
		w.copy(&w.dst, &d.to, b)
	}
}

// output returns the kernels' form of d, in which b's first pixel is row 0.
func (d *destination) output(b *box, activation *simd.Activation) simd.Output {
	return simd.Output{C: d.to.matrix(b), Residual: d.residual.matrix(b), Activation: activation}
}

// outputRows returns a tensor whose offsets are the rows of the window's pixels
// in [destination.output].
func (w *workspace) outputRows(window box, staged bool) tensor {
	window.channels = span{}
	if !staged {
		window.rows.hi, window.cols.hi = window.rows.lo+w.dst.image/w.dst.row, window.cols.lo+w.dst.row/w.dst.pixel
	}
	return packed(nil, window, 1, false)
}
