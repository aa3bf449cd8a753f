package onnx

import (
	"fmt"
	"iter"
	"math"
	"strings"
)

const (
	maxValues   = 256 // a larger tensor is data, not shape arithmetic
	maxRank     = 16
	maxElements = 1 << 52 // a float64 counts exactly this far
)

// tensor is what is known of one value in a graph.
type tensor struct {
	dims   []int
	kind   elementKind // matters only with values
	values []float64   // the elements, if they are few and do not depend on the data

	items      []*tensor
	isSequence bool

	// blocker, if set, is why not even dims is known.
	blocker *blocker
	// origin, if set, is the operator that lost the values although its inputs had theirs.
	origin string
}

// blocker is the first cause of unknown sizes. All that depends on it shares it.
type blocker struct{ cause string }

func shaped(dims ...int) *tensor { return &tensor{dims: dims} }

func intVector(values []int) *tensor {
	return computed([]int{len(values)}, kindInt64, true, func(at []int) float64 { return float64(values[at[0]]) })
}

// computed returns a tensor that has its elements if they are known and few.
func computed(dims []int, kind elementKind, known bool, element func(at []int) float64) *tensor {
	t := &tensor{dims: dims, kind: kind}
	if known && kind.isReadable() && validDims(dims) && t.size() <= maxValues {
		t.values = make([]float64, 0, t.size())
		for at := range indices(dims) {
			t.values = append(t.values, kind.round(element(at)))
		}
	}
	return t
}

// rearranged returns a tensor of t's elements; source gives the index in t of each.
func (t *tensor) rearranged(dims []int, source func(at []int) []int) *tensor {
	return computed(dims, t.kind, t.known(), func(at []int) float64 { return t.at(source(at)) })
}

func (t *tensor) reshaped(dims []int) *tensor {
	return &tensor{dims: dims, kind: t.kind, values: t.values}
}

func (t *tensor) known() bool { return t.values != nil }
func (t *tensor) rank() int   { return len(t.dims) }
func (t *tensor) size() int   { return product(t.dims) }

// at returns an element. The index is broadcast: it may be longer than the
// rank, and wraps around each axis.
func (t *tensor) at(index []int) float64 {
	offset := 0
	for axis, i := range index[len(index)-t.rank():] {
		offset = offset*t.dims[axis] + i%t.dims[axis]
	}
	return t.values[offset]
}

// indices yields every index of a shape in row-major order, in one reused slice.
func indices(dims []int) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		at := make([]int, len(dims))
		for offset := range product(dims) {
			for axis := len(dims) - 1; axis >= 0; axis-- {
				at[axis], offset = offset%dims[axis], offset/dims[axis]
			}
			if !yield(at) {
				return
			}
		}
	}
}

func product(dims []int) int {
	p := 1
	for _, d := range dims {
		p *= d
	}
	return p
}

// mulSizes multiplies two sizes, and gives one that validDims refuses in place of an overflow.
func mulSizes(a, b int) int { return toInt(float64(a) * float64(b)) }

func validDims(dims []int) bool {
	size := 1
	for _, d := range dims {
		if size = mulSizes(size, max(d, 1)); d < 0 || size > maxElements {
			return false
		}
	}
	return len(dims) <= maxRank
}

// toInt saturates, since slices end at the largest int64 to mean "all".
func toInt(v float64) int {
	if math.IsNaN(v) {
		return 2 * maxElements
	}
	return int(max(-2*maxElements, min(v, 2*maxElements)))
}

func toInts(values []float64) []int {
	ints := make([]int, len(values))
	for i, v := range values {
		ints[i] = toInt(v)
	}
	return ints
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func formatDims[T any](dims []T) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(dims), "[]"), " ", "x")
}

func quote(name string) string { return fmt.Sprintf("%.100q", name) }
