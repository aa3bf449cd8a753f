package graph

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

// These helpers write just enough of onnx.proto for the tests.

func message(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

func text(number protowire.Number, s string) []byte { return message(number, []byte(s)) }

func varints(number protowire.Number, values ...int) (b []byte) {
	for _, v := range values {
		b = protowire.AppendVarint(protowire.AppendTag(b, number, protowire.VarintType), uint64(v))
	}
	return b
}

func modelOf(parts ...[]byte) []byte { return append(varints(1, 8), message(7, parts...)...) }

// declare states a value's shape, such as "n 3 8 8", in the given field of a graph.
func declare(number protowire.Number, name, dims string) []byte {
	var shape []byte
	for dim := range strings.FieldsSeq(dims) {
		if size, err := strconv.Atoi(dim); err == nil {
			shape = append(shape, message(1, varints(1, size))...)
		} else {
			shape = append(shape, message(1, text(2, dim))...)
		}
	}
	return message(number, text(1, name), message(2, message(1, message(2, shape))))
}

func input(name, dims string) []byte { return declare(11, name, dims) }
func output(name string) []byte      { return message(12, text(1, name)) }

func weights(name string, dims ...int) []byte {
	return message(5, varints(1, dims...), varints(2, int(Float32)), text(8, name))
}

func int64s(name string, values ...int) []byte {
	return message(5, varints(1, len(values)), varints(2, int(Int64)), text(8, name), varints(7, values...))
}

func float32s(name string, values ...float32) (b []byte) {
	for _, v := range values {
		b = binary.LittleEndian.AppendUint32(b, math.Float32bits(v))
	}
	return message(5, varints(1, len(values)), varints(2, int(Float32)), text(8, name), message(9, b))
}

func attr(name string, values ...int) []byte { return message(5, text(1, name), varints(8, values...)) }
func textAttr(name, value string) []byte     { return message(5, text(1, name), text(4, value)) }

func graphAttr(name string, parts ...[]byte) []byte {
	return message(5, text(1, name), message(6, parts...))
}

// nodeFields encodes "OUTPUTS = [DOMAIN:]OP INPUTS", where _ is an input left out.
func nodeFields(line string, attributes ...[]byte) (b []byte) {
	outputs, call, _ := strings.Cut(line, " = ")
	words := strings.Fields(call)
	for _, name := range words[1:] {
		b = append(b, text(1, strings.Trim(name, "_"))...)
	}
	for name := range strings.FieldsSeq(outputs) {
		b = append(b, text(2, name)...)
	}
	if domain, op, ok := strings.Cut(words[0], ":"); ok {
		b, words[0] = append(b, text(7, domain)...), op
	}
	return slices.Concat(b, text(4, words[0]), slices.Concat(attributes...))
}

func op(line string, attributes ...[]byte) []byte { return message(1, nodeFields(line, attributes...)) }

func decode(file []byte) (*Model, error) {
	source := bytes.NewReader(file)
	return Read(bufio.NewReader(source), source)
}

// summary prints a model's layers, then what is hidden, then the warnings.
func summary(t *testing.T, file []byte, inputs map[string][]int, batch int) string {
	t.Helper()
	m, err := decode(file)
	if err != nil {
		t.Fatal(err)
	}
	listing, err := m.List(inputs, batch)
	if err != nil {
		return err.Error()
	}
	var parts []string
	for _, l := range listing.Layers {
		parts = append(parts, fmt.Sprint(l.Names[0], " ", l.Shape))
	}
	for _, h := range listing.Hidden {
		parts = append(parts, fmt.Sprint(h.Cause, " ", h.Layers))
	}
	return strings.Join(append(parts, listing.Warnings...), "|")
}
