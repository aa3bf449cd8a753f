package vector

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/simd"
)

// Copy sets dst to src, which has the same sizes.
func Copy(set *simd.Set, dst, src View) Loop {
	views, axes := []View{dst, src}, nest(dst, src)
	outer, col := splitLast(axes, func(steps *offsets) bool { return steps[0] == 1 })
	i := slices.IndexFunc(outer, func(a axis) bool { return a.steps[1] == 1 })
	switch {
	case col.size > 1 && col.steps[1] <= 1 && (col.size > 4 || Size(dst.Dims) < 64):
		return Map(dst, []View{src}, Instruction{Identity, []int{0}})
	case col.size > 1 && i >= 0:
		row := outer[i]
		axes = slices.Concat(outer[:i], outer[i+1:], []axis{row, col})
		return &copyLoop{newGrid(axes, views, scratchSize, max(256, scratchSize/row.size)), true, set.Loops().Interleave[col.size]}
	}
	return &copyLoop{grid: newGrid(axes, views, scratchSize/2, scratchSize/2)}
}

// copyLoop is for views that have no long rows in common.
type copyLoop struct {
	grid
	transposes bool                   // a block's columns are adjacent in dst, and its rows are in src
	interleave func(*simd.Interleave) // if there are only two or three columns
}

func (l *copyLoop) Run(t *Thread, task int) {
	switch b := l.block(task); {
	case l.interleave != nil && l.row.steps[0] == b.cols && b.rows >= 4:
		t.interleave = simd.Interleave{
			Dst: Matrix{Data: l.data(t, 0, &b.at), Stride: l.plane.steps[0]}, Src: Matrix{Data: l.data(t, 1, &b.at), Stride: l.plane.steps[1]},
			Rows: b.planes, Distance: l.col.steps[1], Length: b.rows,
		}
		l.interleave(&t.interleave)
	case l.transposes && min(b.rows, b.cols) >= 4:
		const few = 32 // channels, across which a kernel's call would be too short
		alongDst := (b.cols < b.rows) == (min(b.rows, b.cols) > few)
		for range b.planes {
			t.set.Transpose(&t.transpose, l.data(t, 0, &b.at), l.data(t, 1, &b.at), l.row.steps[0], l.col.steps[1], b.cols, b.rows, alongDst)
			b.at.add(&l.plane.steps, 1)
		}
	default:
		l.move(t, b)
	}
}

// move takes single elements, along the innermost axis that is long.
func (l *copyLoop) move(t *Thread, b block) {
	const long = 16
	planes, rows, cols := axis{b.planes, l.plane.steps}, axis{b.rows, l.row.steps}, axis{b.cols, l.col.steps}
	if cols.size < min(rows.size, long) {
		rows, cols = cols, rows
	}
	if cols.size < min(planes.size, long) {
		planes, cols = cols, planes
	}
	if rows.size < min(planes.size, 4) {
		planes, rows = rows, planes
	}
	operand := func(i int) simd.Operand {
		return simd.Operand{Data: l.data(t, i, &b.at), Stride: rows.steps[i], Step: cols.steps[i]}
	}
	for range planes.size {
		t.move = simd.Move{Dst: operand(0), Src: operand(1), Rows: rows.size, Length: cols.size}
		t.kernels.Move(&t.move)
		b.at.add(&planes.steps, 1)
	}
}
