package onnx

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/x448/float16"
)

// elementKind is a TensorProto.DataType.
type elementKind int

const (
	kindFloat32 elementKind = iota + 1
	kindUint8
	kindInt8
	kindUint16
	kindInt16
	kindInt32
	kindInt64
	_ // string
	kindBool
	kindFloat16
	kindFloat64
	kindUint32
	kindUint64
)

var elementBytes = map[elementKind]int{
	kindBool: 1, kindInt8: 1, kindUint8: 1, kindInt16: 2, kindUint16: 2, kindFloat16: 2,
	kindInt32: 4, kindUint32: 4, kindFloat32: 4, kindInt64: 8, kindUint64: 8, kindFloat64: 8,
}

func (k elementKind) isReadable() bool { return elementBytes[k] > 0 }

// round returns v as an element of this kind holds it. Sizes depend on that:
// 7/2 is 3 in integers, and 10*0.7 reaches 7 only in float32.
func (k elementKind) round(v float64) float64 {
	switch k {
	case kindFloat64:
		return v
	case kindFloat32:
		return float64(float32(v))
	case kindFloat16:
		return float64(float16.Fromfloat32(float32(v)).Float32())
	case kindBool:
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
func (k elementKind) decode(raw []byte) (values []float64) {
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
		case kindFloat32:
			values = append(values, float64(math.Float32frombits(uint32(bits))))
		case kindFloat64:
			values = append(values, math.Float64frombits(bits))
		case kindInt8, kindInt16, kindInt32, kindInt64:
			values = append(values, float64(int64(bits<<unused)>>unused))
		default:
			values = append(values, float64(bits))
		}
	}
	return values
}

func fromFloat16(bits uint16) float64 { return float64(float16.Frombits(bits).Float32()) }
