package vector

import (
	"unsafe"

	"github.com/convtune/convtune/internal/cpu/simd"
)

// Type is how a tensor's elements lie in memory.
type Type uint8

// Float32 has vector kernels, and Uint8 those of [Bytes].
const (
	Float32 Type = iota
	Int64
	Float64
	Uint8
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

// Bytes returns the size of an element.
func (t Type) Bytes() int { return [...]int{4, 8, 8, 1}[t] }

// Words returns how many of a buffer's float32s so many elements take. Bytes have the slack that their kernels read.
func (t Type) Words(elements int) int {
	if t == Uint8 {
		return CeilDiv(elements+simd.Slack+3, 4)
	}
	return elements * t.Bytes() / 4
}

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
	if t.Bytes() <= 4 {
		return Array{t, dims, make([]float32, t.Words(Size(dims)))}
	}
	return Array{t, dims, cast[float32](make([]int64, Size(dims)))}
}

// Rank returns the number of axes.
func (a *Array) Rank() int { return len(a.Dims) }

// Size returns the number of elements.
func (a *Array) Size() int { return Size(a.Dims) }

// Bytes returns the memory that the elements take.
func (a *Array) Bytes() int { return a.Type.Bytes() * a.Size() }
