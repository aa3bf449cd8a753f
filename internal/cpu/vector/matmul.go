package vector

import "github.com/convtune/convtune/internal/cpu/simd"

type matMulLoop struct {
	grid                          // of the products, a row of blocks of dst's rows, and a row of blocks of its columns
	rows               []simd.Row // of a block
	cols               int        // of a block
	m, n, k            int
	dstRow, bRow, bCol int
}

// blockRows is enough rows to repay packing a panel of b.
const blockRows = 256

// The offsets of a matMulLoop are those of dst, a and b, and then its first row and column.
const firstRow, firstCol = 3, 4

// MatMul sets dst to the products of stacks of matrices, which are the last two axes.
// The elements of a row must be adjacent in dst and in a. In b, those of a row or a column must be.
func MatMul(set *simd.Set, dst, a, b View) Loop {
	row, col := len(dst.Dims)-2, len(dst.Dims)-1
	l := &matMulLoop{m: dst.Dims[row], n: dst.Dims[col], k: a.Dims[col], dstRow: dst.Strides[row], bRow: b.Strides[row], bCol: b.Strides[col]}
	rows, width := CeilDiv(l.m, CeilDiv(l.m, blockRows)), set.Vectors*set.Lanes
	for i := range rows {
		l.rows = append(l.rows, simd.Row{A: i * a.Strides[row], C: i})
	}
	l.cols = CeilDiv(16*taskSize, rows*l.k*width) * width
	stack := func(v View) View { return v.Slice(row, 0, 1, 1).Slice(col, 0, 1, 1) }
	l.grid = newGrid(append(nest(stack(dst), stack(a), stack(b)),
		axis{CeilDiv(l.m, rows), offsets{0: rows * l.dstRow, 1: rows * a.Strides[row], firstRow: rows}},
		axis{max(CeilDiv(l.n-set.Lanes, l.cols), 1), offsets{0: l.cols, 2: l.cols * l.bCol, firstCol: l.cols}}, unitAxis,
	), []View{dst, a, b}, 1, 1)
	return l
}

var zeros [64]float32

// Run gives a last lone vector of columns to the panel before it, if a kernel is that wide.
func (l *matMulLoop) Run(t *Thread, task int) {
	at, lanes := l.block(task).at, t.set.Lanes
	left := l.n - at[firstCol]
	if left > l.cols+lanes {
		left = l.cols
	}
	for left > 0 {
		cols := left
		if left > min(t.set.Vectors+1, len(t.set.Dense))*lanes {
			cols = t.set.Vectors * lanes
		}
		l.panel(t, &at, cols)
		at[0], at[2], left = at[0]+cols, at[2]+cols*l.bCol, left-cols
	}
}

func (l *matMulLoop) panel(t *Thread, at *offsets, cols int) {
	rows, columns, once := l.rows[:min(l.m-at[firstRow], len(l.rows))], t.set.Columns(cols), simd.Loop{Count: 1}
	width, tile := (columns.Vectors+1)*t.set.Lanes, &t.tile
	*tile = simd.Tile{
		B: t.scratch, Blocks: once, Outer: once, Inner: once, Tail: columns.Tail, Start: simd.FromColumnBias, Bias: zeros[:],
		Output: simd.Output{C: simd.Matrix{Data: l.data(t, 0, at), Stride: l.dstRow}},
	}
	for k := 0; k < l.k; k += tile.Depth {
		tile.A, tile.Depth = l.data(t, 1, at)[k:], min(l.k-k, scratchSize/width)
		if b := l.data(t, 2, at)[k*l.bRow:]; l.bCol == 1 || cols == 1 {
			t.Apply(Identity, tile.Depth, cols, Matrix{Data: t.scratch, Stride: width}, Matrix{Data: b, Stride: l.bRow})
		} else {
			t.set.Transpose(&t.transpose, t.scratch, b, width, l.bCol, cols, tile.Depth, false)
		}
		tile.Multiply(t.set.Dense[columns.Vectors], rows)
		tile.Residual = tile.C // rather than going on from it, which would round more in a long sum
	}
}
