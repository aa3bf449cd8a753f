package kernels

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/simd"
)

// region is the pixels of a window for which the same taps fall inside the input:
// a segment of each axis.
type region struct {
	rows         span // of the workspace's table
	down, across int  // taps in each direction
	tap          int  // the first
}

// regionScratch returns the tables that findRegions needs for a window of the given size.
func (p *problem) regionScratch(window box) scratchSize {
	across := p.x.maxSegments(window.cols.len())
	return scratchSize{rows: window.pixels(), segments: across, regions: across * p.y.maxSegments(window.rows.len())}
}

// findRegions lists the window's pixels in w.rows, region by region, with their
// places in a channel of the input and in the output's rows.
func (p *problem) findRegions(w *workspace, window box, outputRows, from *tensor, channel int) {
	step := simd.Row{A: p.x.stride * from.pixel, C: p.x.upsampling}
	w.rows, w.regions, w.segments = w.rows[:0], w.regions[:0], w.segments[:0]
	for across := range p.x.segments(window.cols) {
		w.segments = append(w.segments, across)
	}
	for down := range p.y.segments(window.rows) {
		for _, across := range w.segments {
			start := len(w.rows)
			for n := window.images.lo; n < window.images.hi; n++ {
				first := simd.Row{A: from.at(n, down.in, across.in, channel), C: outputRows.at(n, down.out, across.out, 0)}
				for range down.count {
					w.rows = appendRows(w.rows, across.count, step, first)
					first.A, first.C = first.A+p.y.stride*from.row, first.C+p.y.upsampling*outputRows.row
				}
			}
			r := region{rows: span{start, len(w.rows)}}
			if down.taps > 0 && across.taps > 0 {
				r.down, r.across, r.tap = down.taps, across.taps, down.tap*p.x.taps+across.tap
			}
			w.regions = append(w.regions, r)
		}
	}
}

// appendRows appends count evenly spaced rows.
func appendRows(rows []simd.Row, count int, step, first simd.Row) []simd.Row {
	rows = slices.Grow(rows, count)
	added := rows[len(rows) : len(rows)+count]
	for i := range added {
		added[i] = first
		first.A, first.C = first.A+step.A, first.C+step.C
	}
	return rows[:len(rows)+count]
}
