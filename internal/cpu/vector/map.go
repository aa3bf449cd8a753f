package vector

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/simd"
)

// The limits of an expression.
const (
	MaxInputs       = maxViews - 1
	MaxInstructions = 16
)

// Instruction applies a function. Its operands number an expression's inputs, and
// then the results of the earlier instructions.
type Instruction struct {
	*Function
	Operands []int
}

type mapLoop struct {
	grid
	set          *simd.Set
	kernels      *simd.Loops
	inputs       int
	instructions []Instruction
}

// Map sets dst to the last result of an expression, whose other results stay in
// the cache. The inputs have dst's sizes, and one may be dst itself.
func Map(set *simd.Set, dst View, inputs []View, instructions ...Instruction) Loop {
	views := append(append(make([]View, 0, maxViews), dst), inputs...)
	outer, col := splitLast(nest(views...), func(steps *offsets) bool { return steps[0] == 1 && slices.Max(steps[:]) == 1 })
	size := taskSize
	if len(instructions) > 1 {
		size = min(scratchSize/(len(instructions)-1)/16*16, scratchSize/4)
	}
	return &mapLoop{newGrid(append(outer, col), views, size, size), set, set.Loops(), len(inputs), instructions}
}

func (l *mapLoop) Run(t *Thread, task int) {
	b, m := l.block(task), &t.mapping
	m.Rows, m.Columns = b.rows, l.set.Columns(b.cols)
	result := func(i int) []float32 { return t.scratch[i*CeilDiv(b.rows*b.cols, 16)*16:] }
	for range b.planes {
		for i := range l.instructions {
			f := &l.instructions[i]
			for j, operand := range [...]*simd.Operand{&m.A, &m.B, &m.C} {
				if j >= len(f.Operands) {
					operand.Data = nil
				} else if n := f.Operands[j]; n < l.inputs {
					*operand = simd.Operand{Data: l.data(t, 1+n, &b.at), Stride: l.row.steps[1+n], Step: l.col.steps[1+n]}
				} else {
					*operand = simd.Operand{Data: result(n - l.inputs), Stride: b.cols, Step: 1}
				}
			}
			if i < len(l.instructions)-1 {
				m.Dst = simd.Matrix{Data: result(i), Stride: b.cols}
			} else {
				m.Dst = simd.Matrix{Data: l.data(t, 0, &b.at), Stride: l.row.steps[0]}
			}
			f.apply(l.kernels, l.set.Lanes, m)
		}
		b.at.add(&l.plane.steps, 1)
	}
}

func (f *Function) apply(kernels *simd.Loops, lanes int, m *simd.Map) {
	if m.Constants = f.Activation; f.scalar == nil {
		kernels.Map[f.Kind](m)
	} else {
		m.Each(lanes, f.scalar)
	}
}

// eachLoop is for the types that have no kernels.
type eachLoop[A, R Element] struct {
	grid
	f func(a, b A) R
}

// Each sets dst to f of x and y, which have its sizes, one element at a time.
func Each[A, R Element](dst, x, y View, f func(a, b A) R) Loop {
	return &eachLoop[A, R]{newGrid(nest(dst, x, y), []View{dst, x, y}, taskSize, taskSize), f}
}

func (l *eachLoop[A, R]) Run(t *Thread, task int) {
	b, step := l.block(task), l.col.steps
	dst, x, y := As[R](t.Buffers[l.buffers[0]]), As[A](t.Buffers[l.buffers[1]]), As[A](t.Buffers[l.buffers[2]])
	for range b.planes {
		at := b.at
		for range b.rows {
			for i := range b.cols {
				dst[at[0]+i*step[0]] = l.f(x[at[1]+i*step[1]], y[at[2]+i*step[2]])
			}
			at.add(&l.row.steps, 1)
		}
		b.at.add(&l.plane.steps, 1)
	}
}
