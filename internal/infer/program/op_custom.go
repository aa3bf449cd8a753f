package program

import (
	"math"

	"github.com/convtune/convtune/internal/cpu/vector"
)

// Loop is an operation that the caller has written; see [vector.Custom].
type Loop struct {
	Items, Cost int
	Run         func(vector.Task)
	Random      bool // its result differs from run to run
}

// Custom returns the result of a loop, which finds it and the inputs in row-major order.
// The loop should refer to no value, as the program would keep that.
func (b *Builder) Custom(t vector.Type, dims []int, l Loop, inputs ...*Value) *Value {
	return b.add(&l, t, dims, inputs...)
}

func (l *Loop) work(*Value) float64 {
	const perStep = 32 // as it uses no vectors
	if l.Random {
		return math.Inf(1)
	}
	return perStep * float64(l.Items) * float64(l.Cost)
}

func (l *Loop) lower(p *planner, v *Value, in []vector.View) vector.View {
	for i := range in {
		in[i] = p.rowMajor(in[i])
	}
	dst := p.denseDestination(v, rowMajor(v.Rank()))
	p.loop(vector.Custom(dst, in, l.Items, l.Cost, l.Run), dst, in...)
	return dst
}

// each applies a function of the types that have no kernels.
type each[A, R vector.Element] func(x, y A) R

// Each applies a function to each pair of elements of x and y, which are broadcast, and converted to A; see [vector.Each].
func Each[A, R vector.Element](b *Builder, f func(x, y A) R, x, y *Value) *Value {
	t := vector.TypeOf[A]()
	if x == y {
		x = b.Convert(x, t)
		y = x
	}
	return b.add(each[A, R](f), vector.TypeOf[R](), b.Broadcast(x.Dims, y.Dims), b.Convert(x, t), b.Convert(y, t))
}

func (f each[A, R]) lower(p *planner, v *Value, in []vector.View) vector.View {
	dst := p.vectorDestination(v, p.resultOrder(v.Dims, in))
	p.loop(vector.Each(dst, in[0].Expand(v.Dims), in[1].Expand(v.Dims), f), dst, in...)
	return dst
}

// Convert gives x another type, as Go's conversions do.
func (b *Builder) Convert(x *Value, to vector.Type) *Value {
	if sums, ok := x.op.(integers); ok && to == vector.Float32 {
		return sums.floats
	}
	switch x.Type {
	case to:
		return x
	case vector.Float32:
		return convert[float32](b, x, to)
	case vector.Int64:
		return convert[int64](b, x, to)
	}
	return convert[float64](b, x, to)
}

func convert[From vector.Element](b *Builder, x *Value, to vector.Type) *Value {
	switch to {
	case vector.Float32:
		return Each[From, float32](b, nil, x, x)
	case vector.Int64:
		return Each[From, int64](b, nil, x, x)
	}
	return Each[From, float64](b, nil, x, x)
}

// floats returns an operand of an operation that only has kernels for float32.
func (b *Builder) floats(x *Value) *Value {
	if x.Type == vector.Int64 {
		b.fail("%w: it takes no integers", ErrUnsupported)
	}
	return b.Convert(x, vector.Float32)
}

// PanelWidth is [vector.PanelWidth] for the builder's instruction set.
func (b *Builder) PanelWidth(rows int) int { return vector.PanelWidth(b.set, rows) }
