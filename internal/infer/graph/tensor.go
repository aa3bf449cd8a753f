package graph

import (
	"fmt"
	"iter"
	"math"
	"strings"

	"github.com/convtune/convtune/internal/cpu/vector"
)

const (
	MaxValues   = 256 // a larger tensor is data, not shape arithmetic
	maxRank     = 16
	maxElements = 1 << 52 // a float64 counts exactly this far
)

// Tensor is what is known of one value in a graph.
type Tensor struct {
	Dims   []int
	DType  DType
	Values []float64 // the elements, if they are few and do not depend on the data
	Data   []float32 // the elements of a stored tensor, if they are many

	Items      []*Tensor
	isSequence bool

	// err, if set, is why not even dims is known.
	err *unknownShapeError
	// origin, if set, is the operator that lost the values although its inputs had theirs.
	origin string
	// sources has a bit for each input of the model on whose elements the tensor's depend.
	sources uint64
	// dequantizedFrom, if set, is the dtype that DequantizeLinear made the tensor from.
	dequantizedFrom DType
}

// unknownShapeError is the first cause of unknown sizes. All that depends on it shares it.
type unknownShapeError struct {
	cause   string
	sources uint64 // of the tensor whose elements were wanted, if that is the cause
}

func (e *unknownShapeError) Error() string { return e.cause }

func shaped(dims ...int) *Tensor { return &Tensor{Dims: dims} }

func intVector(values []int) *Tensor {
	return computed([]int{len(values)}, Int64, true, func(at []int) float64 { return float64(values[at[0]]) })
}

// computed returns a tensor that has its elements if they are known and few.
func computed(dims []int, dtype DType, known bool, element func(at []int) float64) *Tensor {
	t := &Tensor{Dims: dims, DType: dtype}
	if known && dtype.isReadable() && ValidDims(dims) && t.Size() <= MaxValues {
		t.Values = make([]float64, 0, t.Size())
		for at := range indices(dims) {
			t.Values = append(t.Values, dtype.round(element(at)))
		}
	}
	return t
}

// rearranged returns a tensor of t's elements; source gives the index in t of each.
func (t *Tensor) rearranged(dims []int, source func(at []int) []int) *Tensor {
	return computed(dims, t.DType, t.Known(), func(at []int) float64 { return t.at(source(at)) })
}

func (t *Tensor) reshaped(dims []int) *Tensor {
	return &Tensor{Dims: dims, DType: t.DType, Values: t.Values}
}

// Known reports whether the tensor has its Values.
func (t *Tensor) Known() bool { return t.Values != nil }

func (t *Tensor) Rank() int { return len(t.Dims) }
func (t *Tensor) Size() int { return vector.Size(t.Dims) }

// at returns an element. The index is broadcast: it may be longer than the
// rank, and wraps around each axis.
func (t *Tensor) at(index []int) float64 {
	offset := 0
	for axis, i := range index[len(index)-t.Rank():] {
		offset = offset*t.Dims[axis] + i%t.Dims[axis]
	}
	return t.Values[offset]
}

// indices yields every index of a shape in row-major order, in one reused slice.
func indices(dims []int) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		at := make([]int, len(dims))
		for offset := range vector.Size(dims) {
			for axis := len(dims) - 1; axis >= 0; axis-- {
				at[axis], offset = offset%dims[axis], offset/dims[axis]
			}
			if !yield(at) {
				return
			}
		}
	}
}

// mulSizes multiplies two sizes, and gives one that validDims refuses in place of an overflow.
func mulSizes(a, b int) int { return toInt(float64(a) * float64(b)) }

// ValidDims reports whether a tensor could have these sizes.
func ValidDims(dims []int) bool {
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

func convert[From, To any](values []From, f func(From) To) []To {
	converted := make([]To, len(values))
	for i, v := range values {
		converted[i] = f(v)
	}
	return converted
}

func toInts(values []float64) []int { return convert(values, toInt) }

func toFloat32s(values []float64) []float32 {
	return convert(values, func(v float64) float32 { return float32(v) })
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// FormatDims writes sizes as 1x3x224x224.
func FormatDims[T any](dims []T) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(dims), "[]"), " ", "x")
}

// Quote quotes a name from a file, and keeps it short.
func Quote(name string) string { return fmt.Sprintf("%.100q", name) }
