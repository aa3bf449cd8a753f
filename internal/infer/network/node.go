package network

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
)

// node is an instruction with its inputs. Its methods give up on the instruction when
// what they are asked for is invalid or unknown, which keeps the many operators short.
// It holds only during build, so no table or loop may refer to it.
type node struct {
	*instruction
	*walker
	args []tensor
}

func (n node) fail(format string, args ...any) { program.Abort(n.errorf(format, args...)) }

// require is for rare operators, since it allocates its arguments even if ok.
func (n node) require(ok bool, format string, args ...any) {
	if !ok {
		n.fail(format, args...)
	}
}

func (n node) unsupported(what string) {
	program.Abort(classified{n.errorf("%s, which is not supported", what), ErrUnsupported})
}

// with returns the node with other inputs, in float32. They may be nil.
func (n node) with(inputs ...value) node {
	n.args = nil
	for _, v := range inputs {
		n.args = append(n.args, tensor{Value: v, dtype: graph.Float32})
	}
	return n
}

// has reports whether input i is given.
func (n node) has(i int) bool { return i >= 0 && i < len(n.args) && n.args[i].exists() }

// filled is has for an input that exporters also leave out by making it empty.
func (n node) filled(i int) bool { return n.has(i) && n.in(i).Size() > 0 }

// arg returns input i, a tensor or a sequence.
func (n node) arg(i int) tensor {
	if !n.has(i) {
		n.fail("lacks input %d", i)
	}
	return n.args[i]
}

func (n node) tensor(i int) tensor {
	if n.arg(i).Value == nil {
		n.fail("needs a tensor as input %d", i)
	}
	return n.args[i]
}

func (n node) in(i int) value          { return n.tensor(i).Value }
func (n node) dtype(i int) graph.DType { return n.arg(i).dtype }

// real returns input i in float32, even if it has integers.
func (n node) real(i int) value { return n.b.Convert(n.in(i), vector.Float32) }

// optional returns input i, or nil if it is left out.
func (n node) optional(i int) value {
	if !n.has(i) {
		return nil
	}
	return n.in(i)
}

// ranked returns input i, which needs at least so many axes.
func (n node) ranked(i, axes int) value {
	x := n.in(i)
	if x.Rank() < axes {
		n.fail("needs %d axes in input %d, which is %s", axes, i, graph.FormatDims(x.Dims))
	}
	return x
}

// shaped returns input i, which must have the given sizes, but for any that are -1.
func (n node) shaped(i int, dims ...int) value {
	x := n.in(i)
	if !slices.EqualFunc(x.Dims, dims, func(got, want int) bool { return got == want || want < 0 }) {
		n.fail("needs %s as input %d, which is %s", graph.FormatDims(slices.Clone(dims)), i, graph.FormatDims(x.Dims))
	}
	return x
}

func (n node) all() []value {
	values := make([]value, max(len(n.args), 1))
	for i := range values {
		values[i] = n.in(i)
	}
	return values
}

// known returns input i as a constant. If it depends on the data, the segment ends before the node.
func (n node) known(i int) value {
	x := n.in(i)
	if !x.IsConstant() && n.specialize != nil {
		x = n.specialize(x)
	}
	if x == nil || !x.IsConstant() {
		program.Abort(&dataError{n.instruction, dependsOnData + " or on external weights"})
	}
	return x
}

// numbers returns a constant's elements as another type.
func numbers[T int | float64](x value) []T {
	list := make([]T, x.Size())
	for i := range list {
		switch x.Type {
		case vector.Float32:
			list[i] = T(x.Words[i])
		case vector.Int64:
			list[i] = T(vector.As[int64](x.Words)[i])
		default:
			list[i] = T(vector.As[float64](x.Words)[i])
		}
	}
	return list
}

// noInput is for a parameter that is only ever an attribute.
const noInput = -1

// ints returns a parameter that old opsets give as an attribute and new ones as input i. It is empty if
// neither is there. Its numbers saturate well before they could overflow, as the largest int64 means "all".
func (n node) ints(name string, i int) (list []int) {
	if a := n.attributes[name]; a != nil {
		list = slices.Clone(a.Ints)
	} else if n.has(i) {
		list = numbers[int](n.known(i))
	}
	for j, x := range list {
		list[j] = saturate(x)
	}
	return list
}

func saturate(x int) int { return max(-2*graph.MaxElements, min(x, 2*graph.MaxElements)) }

// floats is ints for any numbers.
func (n node) floats(name string, i int) []float64 {
	if a := n.attributes[name]; a != nil {
		return numbers[float64](program.Constant(vector.ArrayOf(a.Floats, len(a.Floats))))
	} else if n.has(i) {
		return numbers[float64](n.known(i))
	}
	return nil
}

// list returns a parameter of so many numbers, which all default to fill.
func (n node) list(name string, i, count, fill int) []int {
	list := n.ints(name, i)
	if len(list) == 0 {
		return slices.Repeat([]int{fill}, count)
	} else if len(list) != count {
		n.fail("has %d numbers in %s, but needs %d", len(list), name, count)
	}
	return list
}

// count returns input i, one whole number on which a size depends.
func (n node) count(name string, i int) int {
	n.tensor(i)
	return n.list(name, i, 1, 0)[0]
}

func (n node) int(name string, fallback int) int {
	switch a := n.attributes[name]; {
	case a == nil:
		return fallback
	case len(a.Ints) == 0: // an encoder may leave out a zero
		return 0
	default:
		return saturate(a.Ints[0])
	}
}

func (n node) flag(name string) bool { return n.int(name, 0) != 0 }

func (n node) float(name string, fallback float32) float32 {
	switch a := n.attributes[name]; {
	case a == nil:
		return fallback
	case len(a.Floats) == 0:
		return float32(n.int(name, 0))
	default:
		return a.Floats[0]
	}
}

func (n node) text(name, fallback string) string {
	if a := n.attributes[name]; a != nil && len(a.Texts) > 0 && a.Texts[0] != "" {
		return a.Texts[0]
	}
	return fallback
}

// parameter returns a number that old opsets give as an attribute, and new ones as input i.
func (n node) parameter(name string, i int, fallback float32) value {
	if n.filled(i) {
		return n.b.Reshape(n.in(i))
	}
	return scalar(n.float(name, fallback))
}

// index checks a position among so many, which counts from the end if negative.
func (n node) index(i, count int) int {
	if i < -count || i >= count {
		n.fail("has the axis or index %d, but only %d to choose from", i, count)
	}
	return (i + count) % count
}

// axis returns the attribute of that name, counted from the start.
func (n node) axis(fallback, rank int) int { return n.index(n.int("axis", fallback), rank) }

// axes returns the parameter of that name, or every axis if it is empty.
func (n node) axes(i, rank int) []int {
	axes := n.ints("axes", i)
	for j, axis := range axes {
		if axes[j] = n.index(axis, rank); slices.Contains(axes[:j], axes[j]) {
			n.fail("repeats axis %d", axis)
		}
	}
	if len(axes) == 0 {
		return vector.RowMajor(rank)
	}
	return axes
}

func scalar(x float32) value { return program.Scalar(x) }

// integers returns a list of int64s.
func integers(list []int) value {
	elements := make([]int64, len(list))
	for i, x := range list {
		elements[i] = int64(x)
	}
	return program.Constant(vector.ArrayOf(elements, len(list)))
}

// tabulate returns the tensor whose element i, in row-major order, is f(i).
func tabulate[T vector.Element](n node, dims []int, f func(i int) T) value {
	return n.b.Custom(vector.TypeOf[T](), dims, program.Loop{Items: vector.Size(dims), Cost: 1, Run: func(t vector.Task) {
		out := vector.Out[T](t)
		for i := range t.Items() {
			out[i] = f(i)
		}
	}})
}

// axesFrom returns the axes of x from the given one on.
func axesFrom(x value, first int) []int { return vector.RowMajor(x.Rank())[first:] }

func ones(count int) []int { return slices.Repeat([]int{1}, count) }

// along lays a list along one axis of a tensor of the given rank.
func (n node) along(list value, axis, rank int) value {
	dims := ones(rank - axis)
	dims[0] = list.Size()
	return n.b.Reshape(list, dims...)
}

// moveAxis keeps the order of the other axes.
func (n node) moveAxis(x value, from, to int) value {
	return n.b.Transpose(x, slices.Insert(slices.Delete(vector.RowMajor(x.Rank()), from, from+1), to, from)...)
}

// at returns one place of x along an axis, without that axis.
func (n node) at(x value, axis, i int) value {
	return n.b.Reshape(n.b.Slice(x, axis, i, 1, 1), slices.Delete(slices.Clone(x.Dims), axis, axis+1)...)
}

func (n node) insertAxis(x value, axis int) value {
	return n.b.Reshape(x, slices.Insert(slices.Clone(x.Dims), axis, 1)...)
}

func truth(b bool) float32 {
	if b {
		return 1
	}
	return 0
}
