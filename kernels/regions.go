package kernels

import (
	"slices"

	"github.com/convtune/convtune/kernels/internal/simd"
)

// region is the pixels of a window for which the same taps fall inside the input.
type region struct {
	rows       span // of the workspace's table
	down, side int  // taps in each direction
	tap        int  // the first
}

// tapMap holds the segments of both axes. Each pair of them is a region.
type tapMap struct {
	vertical, horizontal axis
	down, side           []segment
}

func newTapMap(g *geometry) tapMap {
	vertical, horizontal := g.vertical(), g.horizontal()
	return tapMap{vertical, horizontal, vertical.segments(), horizontal.segments()}
}

func (all *tapMap) maxRegions(window box) int {
	return min(window.pixels(), len(all.down)*len(all.side))
}

func (all *tapMap) maxAcross(window box) int { return min(window.cols.len(), len(all.side)) }

// findRegions lists the window's pixels in w.rows, region by region, with their
// places in the given channels of the output and the input.
func (all *tapMap) findRegions(w *workspace, to, from *tensor, window box, toChannel, fromChannel int) {
	vertical, horizontal := all.vertical, all.horizontal
	step := simd.Row{A: horizontal.stride * from.pixel, C: horizontal.spread * to.pixel}
	rows, regions, across := w.rows[:0], w.regions[:0], w.segments[:0]
	for _, side := range all.side {
		if side = horizontal.within(side, window.cols); side.count > 0 {
			across = append(across, side)
		}
	}
	for _, down := range all.down {
		if down = vertical.within(down, window.rows); down.count == 0 {
			continue
		}
		for _, side := range across {
			start := len(rows)
			for n := window.images.lo; n < window.images.hi; n++ {
				for i := range down.count {
					rows = appendRows(rows, side.count, step, simd.Row{
						A: from.at(n, down.in+i*vertical.stride, side.in, fromChannel),
						C: to.at(n, down.out+i*vertical.spread, side.out, toChannel),
					})
				}
			}
			r := region{rows: span{start, len(rows)}}
			if down.taps > 0 && side.taps > 0 {
				r.down, r.side, r.tap = down.taps, side.taps, down.tap*horizontal.taps+side.tap
			}
			regions = append(regions, r)
		}
	}
	w.rows, w.regions = rows, regions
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
