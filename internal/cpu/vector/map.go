package vector

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/simd"
)

// The limits of an expression.
const (
	MaxInputs       = maxViews - 2
	MaxInstructions = 16
)

// Instruction applies a function. Its operands number an expression's inputs, and
// then the results of the earlier instructions.
type Instruction struct {
	*Function
	Operands []int
}

// Expression is instructions whose last gives the result. The other results stay in the cache.
type Expression []Instruction

// OfRows reports whether any function is of whole rows.
func (e Expression) OfRows() bool {
	return slices.ContainsFunc(e, func(i Instruction) bool { return i.OfRows() })
}

// blockSize is how many elements to evaluate at a time.
func (e Expression) blockSize() int { return scratchSize / max(len(e)-1, 4) / 16 * 16 }

// operands are a grid's views from 1 on, as matrices.
type operands struct {
	*grid
	count              int
	rowSteps, colSteps *offsets
}

// evaluate returns dst, or the thread's scratch if that has no data.
func (e Expression) evaluate(t *Thread, dst Matrix, in operands, at *offsets, rows, cols int) Matrix {
	m, stride := &t.mapping, cols
	if dst.Data == nil {
		stride = dst.Stride
	}
	size := CeilDiv(rows*stride, 16) * 16
	if len(e) > 1 || dst.Data == nil {
		t.room(size*len(e) + simd.Slack)
	}
	m.Rows, m.Columns = rows, t.set.Columns(cols)
	for i := range e {
		f := &e[i]
		m.B.Data, m.C.Data = nil, nil
		for j, n := range f.Operands {
			if n < in.count {
				m.SetOperand(j, in.operand(t, 1+n, at, f.Bytes.Reads), in.rowSteps[1+n], in.colSteps[1+n])
			} else {
				m.SetOperand(j, t.scratch[(n-in.count)*size:], stride, 1)
			}
		}
		if m.Dst.Data, m.Dst.Stride = dst.Data, dst.Stride; i < len(e)-1 || dst.Data == nil {
			m.Dst.Data, m.Dst.Stride = t.scratch[i*size:], stride
		}
		t.apply(f.Function)
	}
	return m.Dst
}

func (t *Thread) apply(f *Function) {
	m := &t.mapping
	if m.Constants, m.Common = f.Activation, simd.CommonConstants; f.Bytes.Reads || f.Bytes.Writes {
		t.convert(&f.Bytes)
	} else if f.scalar == nil {
		t.kernels.Map[f.Kind](m)
	} else {
		m.Each(t.set.Lanes, f.scalar)
	}
}

type mapLoop struct {
	grid
	expression Expression
	inputs     int
}

// Map sets dst to an expression of the inputs, which have its sizes. One may be dst itself.
// For a function of rows, their elements must be adjacent, or in an input the same.
func Map(dst View, inputs []View, e ...Instruction) Loop {
	views, size := append(append(make([]View, 0, maxViews), dst), inputs...), taskSize
	if len(e) > 1 {
		size = Expression(e).blockSize()
	}
	var outer []axis
	var col axis
	if Expression(e).OfRows() {
		outer, col = nestWithout(len(dst.Dims)-1, views)
		size = max(size, col.size)
	} else {
		outer, col = splitLast(nest(views...), func(steps *offsets) bool { return steps[0] == 1 && slices.Max(steps[:]) == 1 })
	}
	return &mapLoop{newGrid(append(outer, col), views, size, size), e, len(inputs)}
}

// nestWithout is [nest] for all axes but one, which it returns apart.
func nestWithout(apart int, views []View) ([]axis, axis) {
	firsts, a := make([]View, len(views)), axis{size: views[len(views)-1].Dims[apart]}
	for i, v := range views {
		firsts[i], a.steps[i] = v, v.Strides[apart]
		firsts[i].Dims = With(v.Dims, apart, 1)
	}
	return nest(firsts...), a
}

func (l *mapLoop) Run(t *Thread, task int) {
	b, in := l.block(task), operands{&l.grid, l.inputs, &l.row.steps, &l.col.steps}
	bytes := l.expression[len(l.expression)-1].Bytes.Writes
	for range b.planes {
		l.expression.evaluate(t, Matrix{Data: l.operand(t, 0, &b.at, bytes), Stride: l.row.steps[0]}, in, &b.at, b.rows, b.cols)
		b.at.add(&l.plane.steps, 1)
	}
}

// eachLoop is for the types that have no kernels.
type eachLoop[A, R Element] struct {
	grid
	f func(a, b A) R
}

// Each sets dst to f of x and y, which have its sizes, one element at a time. Without f, it converts x.
func Each[A, R Element](dst, x, y View, f func(a, b A) R) Loop {
	return &eachLoop[A, R]{newGrid(nest(dst, x, y), []View{dst, x, y}, taskSize, taskSize), f}
}

func (l *eachLoop[A, R]) Run(t *Thread, task int) {
	b := l.block(task)
	dst, x, y := As[R](t.Buffers[l.buffers[0]]), As[A](t.Buffers[l.buffers[1]]), As[A](t.Buffers[l.buffers[2]])
	for range b.planes {
		at := b.at
		for range b.rows {
			l.eachInRow(dst[at[0]:], x[at[1]:], y[at[2]:], b.cols)
			at.add(&l.row.steps, 1)
		}
		b.at.add(&l.plane.steps, 1)
	}
}

// eachInRow has a loop with few variables for the usual steps, since each must be saved for the call.
func (l *eachLoop[A, R]) eachInRow(dst []R, x, y []A, n int) {
	switch f, step := l.f, &l.col.steps; {
	case f == nil:
		for i, to, from := 0, step[0], step[1]; i < n; i++ {
			dst[i*to] = R(x[i*from])
		}
	case step[0] == 1 && step[1] == 1 && step[2] <= 1:
		for i, a := range x[:n] {
			dst[i] = f(a, y[i*step[2]])
		}
	default:
		for i := range n {
			dst[i*step[0]] = f(x[i*step[1]], y[i*step[2]])
		}
	}
}
