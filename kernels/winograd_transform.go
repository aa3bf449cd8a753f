package kernels

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/simd"
)

// A transform takes two passes, one for each direction, over a few tiles of a
// row at a time. Between them the data lies in w.c, as [row][column][channel].

// domain is transformed tiles: the steps to the next tile and to the next
// position in a tile. Channels are adjacent.
type domain struct {
	data           []float32
	tile, position int
}

// lines returns the rows of tiles from the given one on, as lines across.
func (a *winograd) lines(d domain, tile, channel int) simd.Lines {
	return simd.Lines{Data: d.data[tile*d.tile+channel:], Outer: a.across.N() * d.position, Inner: d.tile, Step: d.position}
}

// columns returns a tensor's columns from an element on, as lines down.
func columns(t *tensor, n, y, x, c int) simd.Lines {
	return simd.Lines{Data: t.from(n, y, x, c), Inner: t.pixel, Step: t.row}
}

// tilesAtOnce returns how many tiles of a row fit w.c, with so many channels.
func (a *winograd) tilesAtOnce(w *workspace, channels int) int {
	return (len(w.c)/(a.down.N()*channels) - a.across.K + 1) / a.across.M
}

// transformInput transforms the tiles whose input, padding included, is the field.
func (a *winograd) transformInput(w *workspace, to domain, from *tensor, field box) {
	t, down, across := &w.transform, &a.down, &a.across
	*t = simd.Transform{}
	tiles, channels := (field.cols.len()-across.K+1)/across.M, roundUp(field.channels.len(), a.set.Lanes)
	batch := ceilDiv(tiles, ceilDiv(tiles, a.tilesAtOnce(w, min(channels, 2*lineFloats))))
	width := batch*across.M + across.K - 1
	room := min(channels, len(w.c)/(down.N()*width)/a.set.Lanes*a.set.Lanes)

	done := 0 // tiles
	for n := field.images.lo; n < field.images.hi; n++ {
		for y := field.rows.lo; y+down.N() <= field.rows.hi; y += down.M {
			for first := 0; first < tiles; first += batch {
				count, x := min(batch, tiles-first), field.cols.lo+first*across.M
				padded := box{span{n, n + 1}, span{y, y + down.N()}, span{x, x + count*across.M + across.K - 1}, span{}}
				for c := 0; c < channels; c += room {
					t.Vectors = min(room, channels-c) / a.set.Lanes
					a.transformColumns(w, from, padded, field.channels.lo+c, width, room)

					t.Src, t.Dst = simd.Lines{Data: w.c, Outer: width * room, Inner: across.M * room, Step: room}, a.lines(to, done+first, c)
					t.Matrix, t.Outer, t.Inner, t.First, t.End = across.matrices.In, down.N(), count, 0, across.N()
					across.In(t)
				}
			}
			done += tiles
		}
	}
}

// transformColumns is the first pass of the input's transform, into w.c.
func (a *winograd) transformColumns(w *workspace, from *tensor, padded box, channel, width, room int) {
	t, inside := &w.transform, a.inside(padded)
	t.Matrix, t.Outer = a.down.matrices.In, 1
	transform := func(cols span, first, end int) {
		if t.Inner, t.First, t.End = cols.len(), first, end; t.Inner > 0 {
			t.Dst = simd.Lines{Data: w.c[(cols.lo-padded.cols.lo)*room:], Inner: room, Step: width * room}
			a.down.In(t)
		}
	}
	t.Src = simd.Lines{}
	if inside.pixels() == 0 {
		transform(padded.cols, 0, 0)
		return
	}
	transform(span{padded.cols.lo, inside.cols.lo}, 0, 0)
	transform(span{inside.cols.hi, padded.cols.hi}, 0, 0)
	t.Src = columns(from, inside.images.lo, inside.rows.lo, inside.cols.lo, channel)
	transform(inside.cols, inside.rows.lo-padded.rows.lo, inside.rows.hi-padded.rows.lo)
}

// transformOutput turns the products of a window's tiles into its outputs.
func (a *winograd) transformOutput(w *workspace, to *destination, from domain, window box, block []panel) {
	t, down, across := &w.transform, &a.down, &a.across
	*t = simd.Transform{Vectors: ceilDiv(window.channels.len(), a.set.Lanes)}
	tiles, room := ceilDiv(window.cols.len(), across.M), t.Vectors*a.set.Lanes
	batch := ceilDiv(tiles, ceilDiv(tiles, a.tilesAtOnce(w, room)))
	row := batch * across.M * room

	done := 0 // tiles
	for n := window.images.lo; n < window.images.hi; n++ {
		for y := window.rows.lo; y < window.rows.hi; y += down.M {
			for first, count := 0, 0; first < tiles; first += count {
				marks, x := w.uneven[done+first:done+min(first+batch, tiles)], window.cols.lo+first*across.M
				if count = slices.Index(marks, !marks[0]); count < 0 {
					count = len(marks)
				}
				part := box{span{n, n + 1}, span{y, min(y+down.M, window.rows.hi)}, span{x, min(x+count*across.M, window.cols.hi)}, window.channels}
				if marks[0] {
					a.multiplyDirectly(w, to, window, part, block)
					continue
				}
				t.Src, t.Dst = a.lines(from, done+first, 0), simd.Lines{Data: w.c, Outer: row, Inner: across.M * room, Step: room}
				t.Matrix, t.Outer, t.Inner, t.End = across.matrices.Out, down.N(), count, across.M
				t.Residual.Data, t.Activation = nil, nil
				across.Out(t)

				t.Src, t.Dst = simd.Lines{Data: w.c, Inner: room, Step: row}, columns(&to.to, n, y, x, window.channels.lo)
				t.Matrix, t.Outer, t.Inner, t.End = down.matrices.Out, 1, part.cols.len(), part.rows.len()
				t.Residual, t.Activation = columns(&to.residual, n, y, x, window.channels.lo), a.activation
				down.Out(t)
			}
			done += tiles
		}
	}
}
