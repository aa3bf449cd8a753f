package vector

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/simd"
)

// The last offset of a reduceLoop is where its run starts in the line.
const runStart = maxViews - 1

// reduceLoop has an element of its grid for each run of each line of the input.
type reduceLoop struct {
	grid
	expression Expression
	inputs     int
	line       axis
	run        int
	maximum    bool
	taps       []simd.Tap // if vectors go across the lines
}

// Reduce divides each line along an axis into equal runs, one for each place of dst, but for a shorter last one.
// It sets dst to their sums or maxima. The lines are an expression of the inputs, or without one the only input.
func Reduce(dst View, inputs []View, along int, maximum bool, e ...Instruction) Loop {
	views := append([]View{dst}, inputs...)
	axes, line := nestWithout(along, views)
	l := &reduceLoop{expression: e, inputs: len(inputs), line: line, run: CeilDiv(line.size, dst.Dims[along]), maximum: maximum}
	runs := axis{dst.Dims[along], offsets{0: line.steps[0], runStart: l.run}}
	l.line.steps[0] = 0
	runs.steps.add(&l.line.steps, l.run)
	across := slices.Max(l.line.steps[:]) != 1
	outer, col := splitLast(axes, func(steps *offsets) bool {
		return !across || steps[0] == 1 && slices.Max(steps[:]) == 1 && (len(e) > 0 || steps[1] == 1)
	})
	size, wide := taskSize/l.run, 256
	if len(e) > 0 {
		size, wide = l.expression.blockSize()/l.run, 64
	}
	if size = max(size, 1); across {
		size = max(size, wide)
	}
	l.grid = newGrid(append(outer, runs, col), views, size, size)
	if across {
		stride := line.steps[1]
		if len(e) > 0 {
			stride = l.length[len(l.length)-1]
		}
		l.taps = make([]simd.Tap, l.run)
		for i := range l.taps {
			l.taps[i] = simd.Tap{Offset: i * stride, Weight: 1}
		}
	}
	return l
}

func (l *reduceLoop) Run(t *Thread, task int) {
	b := l.block(task)
	for range b.planes {
		at := b.at
		for range b.rows {
			l.reduce(t, &at, b.cols, min(l.run, l.line.size-at[runStart]))
			at.add(&l.row.steps, 1)
		}
		b.at.add(&l.plane.steps, 1)
	}
}

func (l *reduceLoop) reduce(t *Thread, at *offsets, lines, elements int) {
	dst, src := Matrix{Data: l.data(t, 0, at), Stride: l.col.steps[0]}, Matrix{Stride: l.col.steps[1]}
	if len(l.expression) == 0 {
		src.Data = l.data(t, 1, at)
	}
	along := rowSum
	if l.maximum {
		along = rowMax
	}
	if l.taps == nil {
		if len(l.expression) > 0 {
			src = l.expression.evaluate(t, Matrix{Stride: elements}, operands{&l.grid, l.inputs, &l.col.steps, &l.line.steps}, at, lines, elements)
		}
		m := &t.mapping
		m.Dst, m.A, m.Rows, m.Columns = dst, simd.Operand{Data: src.Data, Stride: src.Stride, Step: 1}, lines, t.set.Columns(elements)
		t.apply(along)
		return
	}
	if len(l.expression) > 0 {
		src = l.expression.evaluate(t, Matrix{Stride: l.length[len(l.length)-1]}, operands{&l.grid, l.inputs, &l.line.steps, &l.col.steps}, at, elements, lines)
	}
	across, start := resampler(t.kernels, l.maximum)
	t.table.counts = append(t.table.counts[:0], elements)
	t.resample = simd.Resample{Dst: dst.Data, Src: src.Data, Rows: oneRow.all, Taps: l.taps, Counts: t.table.counts, Columns: t.set.Columns(lines), Start: start}
	across(&t.resample)
}
