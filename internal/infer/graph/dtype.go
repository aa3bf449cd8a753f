package graph

import (
	"fmt"
	"strings"

	"github.com/convtune/convtune/internal/cpu/vector"
)

// DType is a TensorProto.DataType.
type DType int

const (
	Float32 DType = iota + 1
	Uint8
	Int8
	Uint16
	Int16
	Int32
	Int64
	_ // string
	Bool
	Float16
	Float64
	Uint32
	Uint64

	BFloat16 DType = 16
	Uint4    DType = 21
	Int4     DType = 22

	dtypeSparse DType = -1
)

// dtypeNames are in the order of the numbers.
var dtypeNames = strings.Fields(`undefined float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64 uint32 uint64
	complex64 complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4 float4e2m1 float8e8m0 uint2 int2`)

func (dtype DType) String() string {
	switch {
	case dtype == dtypeSparse:
		return "sparse"
	case dtype >= 0 && int(dtype) < len(dtypeNames):
		return dtypeNames[dtype]
	}
	return fmt.Sprint("number ", int(dtype))
}

// Bits returns the width of an element in a file, or 0 for a dtype that cannot be read.
func (dtype DType) Bits() int {
	switch dtype {
	case Int4, Uint4:
		return 4
	case Bool, Int8, Uint8:
		return 8
	case Int16, Uint16, Float16, BFloat16:
		return 16
	case Int32, Uint32, Float32:
		return 32
	case Int64, Uint64, Float64:
		return 64
	}
	return 0
}

// IsUnsigned reports whether the dtype is one of the unsigned integers.
func (dtype DType) IsUnsigned() bool {
	return dtype == Uint4 || dtype == Uint8 || dtype == Uint16 || dtype == Uint32 || dtype == Uint64
}

// IsInteger is false for Bool.
func (dtype DType) IsInteger() bool {
	return dtype == Int64 || dtype == Int32 || dtype == Int16 || dtype == Int8 || dtype == Int4 || dtype.IsUnsigned()
}

// Type returns how the dtype is held. A float32 holds a bool as 0 or 1, and every
// integer of up to 16 bits exactly. An int64 holds the bits of a uint64.
func (dtype DType) Type() vector.Type {
	if dtype.IsInteger() && dtype.Bits() > 16 {
		return vector.Int64
	}
	return vector.Float32
}

// Wrap returns what is left of x in an integer dtype.
func (dtype DType) Wrap(x int64) int64 {
	unused := 64 - dtype.Bits()
	if dtype.IsUnsigned() {
		return int64(uint64(x) << unused >> unused)
	}
	return x << unused >> unused
}

// Range returns the least and the greatest value of an integer dtype of up to 32 bits.
func (dtype DType) Range() (low, high int64) {
	if dtype.IsUnsigned() {
		return 0, 1<<dtype.Bits() - 1
	}
	return -1 << (dtype.Bits() - 1), 1<<(dtype.Bits()-1) - 1
}
