package network

import (
	"fmt"
	"math"
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
)

// Tensor is an input or an output. The field of its dtype holds its elements.
type Tensor struct {
	Shape   []int
	Float32 []float32 // for every floating-point dtype
	Int64   []int64   // for every integer dtype but uint8
	Bool    []bool
	Uint8   []uint8
}

// Field names the field of a [Tensor] that holds a dtype.
func Field(dtype graph.DType) string {
	name, _ := new(Tensor).field(dtype)
	return name
}

// Open stands for a size that a model leaves open.
const Open = -1

// Sizes returns those that a model declares.
func Sizes(d graph.Declaration) []int {
	var sizes []int
	for _, dim := range d.Dims {
		if dim.Size == 0 {
			dim.Size = Open
		}
		sizes = append(sizes, dim.Size)
	}
	return sizes
}

func isInteger(dtype graph.DType) bool { return dtype == graph.Int64 || dtype == graph.Int32 }

// field returns the name and the length of the field for a dtype.
func (t *Tensor) field(dtype graph.DType) (string, int) {
	switch {
	case isInteger(dtype):
		return "Int64", len(t.Int64)
	case dtype == graph.Uint8:
		return "Uint8", len(t.Uint8)
	case dtype == graph.Bool:
		return "Bool", len(t.Bool)
	}
	return "Float32", len(t.Float32)
}

func (t *Tensor) check(in graph.Declaration) error {
	fits := func(d graph.Dimension, size int) bool { return d.Size == 0 || d.Size == size }
	if in.HasShape && !slices.EqualFunc(in.Dims, t.Shape, fits) || !graph.ValidDims(t.Shape) {
		return fmt.Errorf("input %s has the shape %v, but must be %s", graph.Quote(in.Name), t.Shape, Describe(in))
	}
	if field, length := t.field(in.DType); length != vector.Size(t.Shape) {
		return fmt.Errorf("input %s has %d elements in %s, but its shape %v needs %d", graph.Quote(in.Name), length, field, t.Shape, vector.Size(t.Shape))
	}
	return nil
}

// Describe writes a declaration as: float32 of {batch}x3x224x224, that is [-1 3 224 224].
func Describe(d graph.Declaration) string {
	if !d.HasShape {
		return fmt.Sprint(d.DType, " of any shape")
	}
	return fmt.Sprintf("%v of %s, that is %v", d.DType, graph.FormatDims(d.Dims), Sizes(d))
}

// Element returns one of whatever dtype the tensor has.
func (t *Tensor) Element(i int) float64 {
	switch {
	case len(t.Float32) > 0:
		return float64(t.Float32[i])
	case len(t.Int64) > 0:
		return float64(t.Int64[i])
	}
	return float64(truth(t.Bool[i]))
}

// A program has only float32s. They hold a bool as 0 or 1, and an integer up to
// maxInteger exactly. Arithmetic that passes that gives NaN, and never a wrong number.
const maxInteger = 1 << 24

func exactInteger(x float64) float32 {
	if math.Abs(x) > maxInteger {
		return float32(math.NaN())
	}
	return float32(x)
}

func truth(b bool) float32 {
	if b {
		return 1
	}
	return 0
}

// toFloats returns an input's elements, converted in the buffer if they must be.
func (t *Tensor) toFloats(dtype graph.DType, buffer *[]float32) []float32 {
	if dtype == graph.Float32 {
		return t.Float32
	}
	*buffer = (*buffer)[:0]
	if dtype == graph.Bool {
		for _, b := range t.Bool {
			*buffer = append(*buffer, truth(b))
		}
		return *buffer
	}
	for _, i := range t.Int64 {
		*buffer = append(*buffer, exactInteger(float64(i)))
	}
	return *buffer
}

// fromFloats sets an output's elements, and reports whether they are exact.
func (t *Tensor) fromFloats(dtype graph.DType, floats []float32) bool {
	switch {
	case dtype == graph.Bool:
		t.Bool = make([]bool, len(floats))
		for i, x := range floats {
			t.Bool[i] = x != 0
		}
	case isInteger(dtype):
		t.Int64 = make([]int64, len(floats))
		for i, x := range floats {
			if t.Int64[i] = int64(x); math.IsNaN(float64(x)) {
				return false
			}
		}
	default:
		t.Float32 = floats
	}
	return true
}
