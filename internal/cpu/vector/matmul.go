package vector

import "github.com/convtune/convtune/internal/cpu/simd"

type matMulLoop struct {
	grid               // of the products, a row of blocks of dst's rows, and a row of panels
	set                *simd.Set
	rows               []simd.Row
	m, n, k            int
	width              int // of a panel of b
	dstRow, bRow, bCol int
}

// blockRows is enough rows to repay packing a panel of b.
const blockRows = 192

// The offsets of a matMulLoop are those of dst, a and b, and then its first row and column.
const firstRow, firstCol = 3, 4

// MatMul sets dst to the products of stacks of matrices, which are the last two axes.
// The elements of a row must be adjacent in dst and in a. In b, those of a row or a column must be.
func MatMul(set *simd.Set, dst, a, b View) Loop {
	row, col := len(dst.Dims)-2, len(dst.Dims)-1
	l := &matMulLoop{
		set: set, m: dst.Dims[row], n: dst.Dims[col], k: a.Dims[col], width: set.Vectors * set.Lanes,
		dstRow: dst.Strides[row], bRow: b.Strides[row], bCol: b.Strides[col],
	}
	for i := range min(l.m, blockRows) {
		l.rows = append(l.rows, simd.Row{A: i * a.Strides[row], C: i})
	}
	stack := func(v View) View { return v.Slice(row, 0, 1, 1).Slice(col, 0, 1, 1) }
	l.grid = newGrid(append(nest(stack(dst), stack(a), stack(b)),
		axis{CeilDiv(l.m, blockRows), offsets{0: blockRows * l.dstRow, 1: blockRows * a.Strides[row], firstRow: blockRows}},
		axis{CeilDiv(l.n, l.width), offsets{0: l.width, 2: l.width * l.bCol, firstCol: l.width}}, unitAxis,
	), []View{dst, a, b}, 1, 1)
	return l
}

var zeros [64]float32

func (l *matMulLoop) Run(t *Thread, task int) {
	at := l.block(task).at
	rows, cols := l.rows[:min(l.m-at[firstRow], blockRows)], min(l.n-at[firstCol], l.width)
	columns, once := l.set.Columns(cols), simd.Loop{Count: 1}
	width, tile := (columns.Vectors+1)*l.set.Lanes, &t.tile
	*tile = simd.Tile{
		B: t.scratch, Blocks: once, Outer: once, Inner: once, Tail: columns.Tail, Start: simd.FromColumnBias, Bias: zeros[:],
		Output: simd.Output{C: simd.Matrix{Data: l.data(t, 0, &at), Stride: l.dstRow}},
	}
	for k := 0; k < l.k; k += tile.Depth {
		tile.A, tile.Depth = l.data(t, 1, &at)[k:], min(l.k-k, scratchSize/width)
		if b := l.data(t, 2, &at)[k*l.bRow:]; l.bCol == 1 || cols == 1 {
			for i := range tile.Depth {
				copy(t.scratch[i*width:][:cols], b[i*l.bRow:])
			}
		} else {
			l.set.Transpose(&t.transpose, t.scratch, b, width, l.bCol, cols, tile.Depth, false)
		}
		tile.Multiply(l.set.Dense[columns.Vectors], rows)
		tile.Residual = tile.C // rather than going on from it, which would round more in a long sum
	}
}
