package network

import (
	"fmt"
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/memory"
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

// field returns the name and the length of the field for a dtype.
func (t *Tensor) field(dtype graph.DType) (string, int) {
	switch {
	case dtype == graph.Uint8:
		return "Uint8", len(t.Uint8)
	case dtype.IsInteger():
		return "Int64", len(t.Int64)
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
	case len(t.Uint8) > 0:
		return float64(t.Uint8[i])
	}
	return float64(truth(t.Bool[i]))
}

// array returns an input as a run holds it, converted in the buffer if it must be.
func (t *Tensor) array(in graph.Declaration, buffer *[]float32) (vector.Array, error) {
	if err := t.check(in); err != nil {
		return vector.Array{}, err
	}
	if dtype := in.DType; dtype.IsInteger() && dtype != graph.Uint8 && dtype.Bits() < 64 {
		low, high := dtype.Range()
		if i := slices.IndexFunc(t.Int64, func(x int64) bool { return x < low || x > high }); i >= 0 {
			return vector.Array{}, fmt.Errorf("input %s has the element %d, which is no %v", graph.Quote(in.Name), t.Int64[i], dtype)
		}
	}
	field, length := t.field(in.DType)
	switch {
	case field == "Float32":
		return vector.ArrayOf(t.Float32, t.Shape...), nil
	case in.DType.Type() == vector.Int64:
		return vector.ArrayOf(t.Int64, t.Shape...), nil
	case length > cap(*buffer):
		if err := memory.Check(4 * length); err != nil {
			return vector.Array{}, err
		}
		*buffer = make([]float32, length)
	}
	floats := (*buffer)[:length]
	switch field {
	case "Uint8":
		convert(floats, t.Uint8)
	case "Int64":
		convert(floats, t.Int64)
	default:
		for i, b := range t.Bool {
			floats[i] = truth(b)
		}
	}
	return vector.ArrayOf(floats, t.Shape...), nil
}

func convert[To, From vector.Element | uint8](dst []To, src []From) []To {
	for i, x := range src {
		dst[i] = To(x)
	}
	return dst
}

// output returns a tensor that is the caller's alone.
func (e entry) output(name string) (t Tensor, err error) {
	if e.items != nil || !isExchanged(e.dtype) {
		return t, classified{fmt.Errorf("output %s is no tensor of a supported dtype", graph.Quote(name)), ErrUnsupported}
	}
	field, size := Field(e.dtype), e.Size()
	if t.Shape = slices.Clone(e.Dims); e.owned && e.Type == vector.Int64 {
		t.Int64 = vector.As[int64](e.Words)
		return t, nil
	} else if e.owned && e.Type == vector.Float32 && field == "Float32" {
		t.Float32 = e.Words
		return t, nil
	}
	if err := memory.Check(8 * size); err != nil {
		return t, err
	}
	switch {
	case e.Type == vector.Int64:
		t.Int64 = slices.Clone(vector.As[int64](e.Words))
	case e.Type == vector.Float64:
		t.Float32 = convert(make([]float32, size), vector.As[float64](e.Words))
	case field == "Int64":
		t.Int64 = convert(make([]int64, size), e.Words)
	case field == "Uint8":
		t.Uint8 = convert(make([]uint8, size), e.Words)
	case field == "Bool":
		t.Bool = make([]bool, size)
		for i, x := range e.Words {
			t.Bool[i] = x != 0
		}
	default:
		t.Float32 = slices.Clone(e.Words)
	}
	return t, nil
}
