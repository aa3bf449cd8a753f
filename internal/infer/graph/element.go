package graph

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/x448/float16"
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

var elementBytes = map[DType]int{
	Bool: 1, Int8: 1, Uint8: 1, Int16: 2, Uint16: 2, Float16: 2,
	Int32: 4, Uint32: 4, Float32: 4, Int64: 8, Uint64: 8, Float64: 8,
}

func (dtype DType) isReadable() bool { return elementBytes[dtype] > 0 }

// round returns v as an element of this dtype holds it. Sizes depend on that:
// 7/2 is 3 in integers, and 10*0.7 reaches 7 only in float32.
func (dtype DType) round(v float64) float64 {
	switch dtype {
	case Float64:
		return v
	case Float32:
		return float64(float32(v))
	case Float16:
		return float64(float16.Fromfloat32(float32(v)).Float32())
	case Bool:
		return truth(v != 0)
	}
	return math.Trunc(v)
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// decode reads raw_data, which is little-endian.
func (dtype DType) decode(raw []byte) (values []float64) {
	width := elementBytes[dtype]
	if width == 0 || len(raw)%width != 0 {
		return nil
	}
	for element := range slices.Chunk(raw, width) {
		var padded [8]byte
		copy(padded[:], element)
		bits, unused := binary.LittleEndian.Uint64(padded[:]), 64-8*width
		switch dtype {
		case Float16:
			values = append(values, fromFloat16(uint16(bits)))
		case Float32:
			values = append(values, float64(math.Float32frombits(uint32(bits))))
		case Float64:
			values = append(values, math.Float64frombits(bits))
		case Int8, Int16, Int32, Int64:
			values = append(values, float64(int64(bits<<unused)>>unused))
		default:
			values = append(values, float64(bits))
		}
	}
	return values
}

func fromFloat16(bits uint16) float64 { return float64(float16.Frombits(bits).Float32()) }
