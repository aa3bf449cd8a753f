package graph

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/x448/float16"
)

// Kind is a TensorProto.DataType.
type Kind int

const (
	Float32 Kind = iota + 1
	kindUint8
	kindInt8
	kindUint16
	kindInt16
	Int32
	Int64
	_ // string
	Bool
	kindFloat16
	kindFloat64
	kindUint32
	kindUint64

	kindSparse Kind = -1
)

// kindNames are in the order of the numbers.
var kindNames = strings.Fields(`undefined float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64 uint32 uint64
	complex64 complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4 float4e2m1 float8e8m0 uint2 int2`)

func (k Kind) String() string {
	switch {
	case k == kindSparse:
		return "sparse"
	case k >= 0 && int(k) < len(kindNames):
		return kindNames[k]
	}
	return fmt.Sprint("number ", int(k))
}

var elementBytes = map[Kind]int{
	Bool: 1, kindInt8: 1, kindUint8: 1, kindInt16: 2, kindUint16: 2, kindFloat16: 2,
	Int32: 4, kindUint32: 4, Float32: 4, Int64: 8, kindUint64: 8, kindFloat64: 8,
}

func (k Kind) isReadable() bool { return elementBytes[k] > 0 }

// round returns v as an element of this kind holds it. Sizes depend on that:
// 7/2 is 3 in integers, and 10*0.7 reaches 7 only in float32.
func (k Kind) round(v float64) float64 {
	switch k {
	case kindFloat64:
		return v
	case Float32:
		return float64(float32(v))
	case kindFloat16:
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
func (k Kind) decode(raw []byte) (values []float64) {
	width := elementBytes[k]
	if width == 0 || len(raw)%width != 0 {
		return nil
	}
	for element := range slices.Chunk(raw, width) {
		var padded [8]byte
		copy(padded[:], element)
		bits, unused := binary.LittleEndian.Uint64(padded[:]), 64-8*width
		switch k {
		case kindFloat16:
			values = append(values, fromFloat16(uint16(bits)))
		case Float32:
			values = append(values, float64(math.Float32frombits(uint32(bits))))
		case kindFloat64:
			values = append(values, math.Float64frombits(bits))
		case kindInt8, kindInt16, Int32, Int64:
			values = append(values, float64(int64(bits<<unused)>>unused))
		default:
			values = append(values, float64(bits))
		}
	}
	return values
}

func fromFloat16(bits uint16) float64 { return float64(float16.Frombits(bits).Float32()) }
