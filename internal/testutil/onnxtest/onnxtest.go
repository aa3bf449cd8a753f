// Package onnxtest writes just enough of onnx.proto for tests. A model is made of
// the parts of its graph, in any order.
package onnxtest

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/convtune/convtune/internal/testutil"
)

// The dtypes, as TensorProto numbers them.
const (
	Float32 = 1
	Int64   = 7
	Bool    = 9
	Float16 = 10
)

// Message, Text and Varints encode the field with the given number.
func Message(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

func Text(number protowire.Number, s string) []byte { return Message(number, []byte(s)) }

func Varints(number protowire.Number, values ...int) (b []byte) {
	for _, v := range values {
		b = protowire.AppendVarint(protowire.AppendTag(b, number, protowire.VarintType), uint64(v))
	}
	return b
}

// Model returns a file of opset 20.
func Model(parts ...[]byte) []byte {
	return slices.Concat(Varints(1, 8), Message(8, Varints(2, 20)), Message(7, parts...))
}

// Declare states a value's dtype and shape, such as "n 3 8 8", in the given field of a graph.
func Declare(number protowire.Number, name string, dtype int, dims string) []byte {
	var shape []byte
	for dim := range strings.FieldsSeq(dims) {
		if size, err := strconv.Atoi(dim); err == nil {
			shape = append(shape, Message(1, Varints(1, size))...)
		} else {
			shape = append(shape, Message(1, Text(2, dim))...)
		}
	}
	return Message(number, Text(1, name), Message(2, Message(1, Varints(1, dtype), Message(2, shape))))
}

func Input(name, dims string) []byte { return Declare(11, name, Float32, dims) }
func Output(name string) []byte      { return Message(12, Text(1, name)) }

// Tensor returns a constant, whose elements the other fields give, if any do.
func Tensor(name string, dtype int, dims []int, fields ...[]byte) []byte {
	return Message(5, Varints(1, dims...), Varints(2, dtype), Text(8, name), slices.Concat(fields...))
}

func Int64s(name string, values ...int) []byte {
	return Tensor(name, Int64, []int{len(values)}, Varints(7, values...))
}

// Float32s returns a constant of the given sizes, or a list if there are none.
func Float32s(name string, values []float32, dims ...int) []byte {
	if dims == nil {
		dims = []int{len(values)}
	}
	return Tensor(name, Float32, dims, Message(9, Raw(values)))
}

// Raw returns floats as a file stores them.
func Raw(values []float32) []byte {
	return testutil.Must(binary.Append(nil, binary.LittleEndian, values))
}

func Attr(name string, values ...int) []byte { return Message(5, Text(1, name), Varints(8, values...)) }
func TextAttr(name, value string) []byte     { return Message(5, Text(1, name), Text(4, value)) }

func GraphAttr(name string, parts ...[]byte) []byte {
	return Message(5, Text(1, name), Message(6, parts...))
}

// NodeFields encodes "OUTPUTS = [DOMAIN:]OP INPUTS", where _ is an input left out.
func NodeFields(line string, attributes ...[]byte) (b []byte) {
	outputs, call, _ := strings.Cut(line, " = ")
	words := strings.Fields(call)
	for _, name := range words[1:] {
		b = append(b, Text(1, strings.Trim(name, "_"))...)
	}
	for name := range strings.FieldsSeq(outputs) {
		b = append(b, Text(2, name)...)
	}
	if domain, op, ok := strings.Cut(words[0], ":"); ok {
		b, words[0] = append(b, Text(7, domain)...), op
	}
	return slices.Concat(b, Text(4, words[0]), slices.Concat(attributes...))
}

// Op returns a node of a graph; see [NodeFields].
func Op(line string, attributes ...[]byte) []byte { return Message(1, NodeFields(line, attributes...)) }
