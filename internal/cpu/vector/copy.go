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
	case col.size > 1 && col.steps[1] <= 1:
		return Map(set, dst, []View{src}, Instruction{Identity, []int{0}})
	case col.size > 1 && i >= 0:
		row := outer[i]
		axes = slices.Concat(outer[:i], outer[i+1:], []axis{row, col})
		return &transposeLoop{newGrid(axes, views, scratchSize, max(64, scratchSize/row.size)), set, set.Loops().Interleave[col.size]}
	}
	return &stridedLoop{newGrid(axes, views, taskSize, taskSize)}
}

// transposeLoop copies blocks whose columns are adjacent in dst, and whose rows are in src.
type transposeLoop struct {
	grid
	set        *simd.Set
	interleave func(*simd.Interleave) // if there are only two or three columns
}

func (l *transposeLoop) Run(t *Thread, task int) {
	b := l.block(task)
	if l.interleave != nil && l.row.steps[0] == b.cols && b.rows >= 4 {
		t.interleave = simd.Interleave{
			Dst: simd.Matrix{Data: l.data(t, 0, &b.at), Stride: l.plane.steps[0]}, Src: simd.Matrix{Data: l.data(t, 1, &b.at), Stride: l.plane.steps[1]},
			Rows: b.planes, Distance: l.col.steps[1], Length: b.rows,
		}
		l.interleave(&t.interleave)
		return
	}
	for range b.planes {
		l.set.Transpose(&t.transpose, l.data(t, 0, &b.at), l.data(t, 1, &b.at), l.row.steps[0], l.col.steps[1], b.cols, b.rows, b.cols < b.rows)
		b.at.add(&l.plane.steps, 1)
	}
}

// stridedLoop copies one element at a time.
type stridedLoop struct{ grid }

func (l *stridedLoop) Run(t *Thread, task int) {
	b := l.block(task)
	rows, cols := axis{b.rows, l.row.steps}, axis{b.cols, l.col.steps}
	if cols.size < rows.size {
		rows, cols = cols, rows
	}
	for range b.planes {
		for i := range rows.size {
			dst, src := l.data(t, 0, &b.at)[i*rows.steps[0]:], l.data(t, 1, &b.at)[i*rows.steps[1]:]
			for x := range cols.size {
				dst[x*cols.steps[0]] = src[x*cols.steps[1]]
			}
		}
		b.at.add(&l.plane.steps, 1)
	}
}
