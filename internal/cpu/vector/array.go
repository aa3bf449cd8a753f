package vector

import "unsafe"

// Type is how a tensor's elements lie in memory.
type Type uint8

// Only Float32 has vector kernels.
const (
	Float32 Type = iota
	Int64
	Float64
)

// Element is the Go types of the elements.
type Element interface{ float32 | int64 | float64 }

// TypeOf returns the type whose elements are Ts.
func TypeOf[T Element]() Type {
	switch any(T(0)).(type) {
	case int64:
		return Int64
	case float64:
		return Float64
	}
	return Float32
}

// Words returns how many of a buffer's float32s an element takes.
func (t Type) Words() int { return min(int(t), 1) + 1 }

// As returns a buffer's memory as elements.
func As[T Element](words []float32) []T { return cast[T](words) }

// cast is for types without pointers, in memory that is aligned for both.
func cast[To, From any](from []From) []To {
	var to To
	var one From
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(from))), uintptr(len(from))*unsafe.Sizeof(one)/unsafe.Sizeof(to))
}

// Array is a tensor's elements in row-major order. Words is nil only if they are unknown.
type Array struct {
	Type  Type
	Dims  []int
	Words []float32
}

// ArrayOf returns an array that shares the elements' memory.
func ArrayOf[T Element](elements []T, dims ...int) Array {
	if len(elements) == 0 {
		return Array{TypeOf[T](), dims, []float32{}}
	}
	return Array{TypeOf[T](), dims, cast[float32](elements)}
}

// NewArray returns zeros.
func NewArray(t Type, dims []int) Array {
	if t == Float32 {
		return Array{t, dims, make([]float32, Size(dims))}
	}
	return Array{t, dims, cast[float32](make([]int64, Size(dims)))}
}

// Rank returns the number of axes.
func (a *Array) Rank() int { return len(a.Dims) }

// Size returns the number of elements.
func (a *Array) Size() int { return Size(a.Dims) }

// Bytes returns the memory that the elements take.
func (a *Array) Bytes() int { return 4 * a.Type.Words() * a.Size() }
