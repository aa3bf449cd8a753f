package vector

import (
	"iter"
	"math"
	"slices"

	"github.com/convtune/convtune/internal/cpu/simd"
)

// Task is a share of a [Custom] loop: its items from First up to End.
type Task struct {
	*Thread
	First, End int
	views      []View
}

type customLoop struct {
	views       []View
	items, each int
	run         func(Task)
}

// Custom returns a loop that the caller has written, over items that each take about
// cost steps and write disjoint elements. The views must be dense and row-major.
func Custom(dst View, inputs []View, items, cost int, run func(Task)) Loop {
	return &customLoop{append([]View{dst}, inputs...), items, max(taskSize/max(cost, 1), 1), run}
}

func (l *customLoop) Tasks() int { return CeilDiv(l.items, l.each) }

func (l *customLoop) Run(t *Thread, task int) {
	l.run(Task{t, task * l.each, min((task+1)*l.each, l.items), l.views})
}

// Items yields the task's items.
func (t Task) Items() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := t.First; i < t.End && yield(i); i++ {
		}
	}
}

// Elements returns those of a dense view.
func Elements[T Element](t *Thread, v View) []T {
	return As[T](t.Buffers[v.Buffer])[v.Offset:][:Size(v.Dims)]
}

// Out returns all the elements of a task's result, and In those of an input.
func Out[T Element](t Task) []T       { return Elements[T](t.Thread, t.views[0]) }
func In[T Element](t Task, i int) []T { return Elements[T](t.Thread, t.views[1+i]) }

// Scratch returns n elements of any value, which hold no pointers. They last until the next call.
func Scratch[T any](t *Thread, n int) []T {
	for len(cast[T](t.spare)) < n {
		t.spare = make([]int64, max(2*len(t.spare), n))
	}
	return cast[T](t.spare)[:n]
}

// Matrix is rows that start Stride apart. With a Stride of 0, it repeats one.
type Matrix = simd.Matrix

// Apply sets dst to a function of the operands, which all have so many rows and columns.
func (t *Thread) Apply(f *Function, rows, cols int, dst Matrix, operands ...Matrix) {
	m, last := &t.mapping, func(m Matrix) { _ = m.Data[(rows-1)*m.Stride+cols-1] } // the kernels check no bounds
	last(dst)
	m.Dst, m.Rows, m.Columns = dst, rows, t.set.Columns(cols)
	for i, operand := range [...]*simd.Operand{&m.A, &m.B, &m.C} {
		if operand.Data = nil; i < len(operands) {
			last(operands[i])
			*operand = simd.Operand{Data: operands[i].Data, Stride: operands[i].Stride, Step: 1}
		}
	}
	t.apply(f)
}

// Table returns an empty table, for one call of [Thread.Blend].
func (t *Thread) Table() *Table {
	t.table.counts, t.table.taps = t.table.counts[:0], t.table.taps[:0]
	return &t.table
}

// Blend sets each pixel of dst to the sum of the weighted pixels of src that a table
// names, or to the largest of those terms. A pixel is so many adjacent channels.
func (t *Thread) Blend(dst, src []float32, channels int, table *Table, maximum bool) {
	_ = dst[table.Len()*channels-1]
	for i := range table.taps {
		table.taps[i].Offset *= channels
		_ = src[table.taps[i].Offset:len(src):len(src)][channels-1]
	}
	if maximum {
		table.largestTerms(dst, src, channels)
		return
	}
	t.resample = simd.Resample{
		Dst: dst, Src: src, Rows: oneRow.all, Taps: table.taps, Counts: table.counts, DstStep: channels, Columns: t.set.Columns(channels),
	}
	t.kernels.ResampleSum(&t.resample)
}

func (t *Table) largestTerms(dst, src []float32, channels int) {
	taps := t.taps
	for i, count := range t.counts {
		for c := range channels {
			largest := float32(math.Inf(-1))
			for _, tap := range taps[:count] {
				largest = max(largest, tap.Weight*src[tap.Offset+c])
			}
			dst[i*channels+c] = largest
		}
		taps = taps[count:]
	}
}

// PanelWidth returns the columns of a panel for [Thread.Multiply]: as many as the
// registers hold, since a few rows alone would leave the processor waiting for each sum.
func PanelWidth(set *simd.Set, rows int) int {
	if rows == 1 {
		return simd.RowVectors * set.Lanes
	}
	vectors := slices.IndexFunc(set.Dense, func(kernels []func(*simd.Tile)) bool { return len(kernels) < rows })
	if vectors < 0 {
		vectors = len(set.Dense)
	}
	return max(vectors, set.Vectors) * set.Lanes
}

// Multiply sets dst, of so many rows and cols, to start + a*b. The panels are b's columns, width
// at a time, each with its depth rows and filled up with zeros. Start may be dst itself.
// One row takes them in reverse if told to, so that every other product starts with those that are still in the cache.
func (t *Thread) Multiply(dst, start, a Matrix, panels []float32, rows, cols, depth, width int, reverse bool) {
	_, _ = a.Data[(rows-1)*a.Stride+depth-1], panels[CeilDiv(cols, width)*width*depth-1]
	if width == simd.RowVectors*t.set.Lanes {
		t.multiplyRow(dst, start, a.Data, panels, cols, depth, width, reverse)
		return
	}
	if t.Apply(Identity, rows, cols, dst, start); len(t.rows) != rows || t.rows[rows-1].A != (rows-1)*a.Stride {
		t.rows = t.rows[:0]
		for i := range rows {
			t.rows = append(t.rows, simd.Row{A: i * a.Stride, C: i})
		}
	}
	once := simd.Loop{Count: 1}
	t.tile = simd.Tile{A: a.Data, Blocks: once, Outer: once, Inner: once, Depth: depth, Start: simd.FromOutput}
	for first := 0; first < cols; first += width {
		// The kernel for a narrower last panel expects its rows that much closer, so it takes them as a loop.
		columns := t.set.Columns(min(cols-first, width))
		if (columns.Vectors+1)*t.set.Lanes < width {
			t.tile.Depth, t.tile.Inner = 1, simd.Loop{Count: depth, A: 1, B: width}
		}
		t.tile.B, t.tile.Tail, t.tile.C = panels[first*depth:], columns.Tail, Matrix{Data: dst.Data[first:], Stride: dst.Stride}
		t.tile.Multiply(t.set.Dense[columns.Vectors], t.rows)
	}
}

func (t *Thread) multiplyRow(dst, start Matrix, a, panels []float32, cols, depth, width int, reverse bool) {
	count := CeilDiv(cols, width)
	products := t.room(count * width)
	for i := range count {
		if reverse {
			i = count - 1 - i
		}
		t.product = simd.RowProduct{Dst: products[i*width:], A: a, B: panels[i*width*depth:], Depth: depth}
		t.kernels.RowProduct(&t.product)
	}
	t.Apply(Add, 1, cols, dst, start, Matrix{Data: products})
}
