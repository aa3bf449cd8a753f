package network

import (
	"bufio"
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/testutil/onnxtest"
	"google.golang.org/protobuf/encoding/protowire"
)

var (
	message, str              = onnxtest.Message, onnxtest.Text
	modelOf, op, nodeFields   = onnxtest.Model, onnxtest.Op, onnxtest.NodeFields
	input, output, int64s     = onnxtest.Input, onnxtest.Output, onnxtest.Int64s
	attr, textAttr, graphAttr = onnxtest.Attr, onnxtest.TextAttr, onnxtest.GraphAttr
)

func declare(number protowire.Number, name, dims string) []byte {
	return onnxtest.Declare(number, name, onnxtest.Float32, dims)
}

func weights(name string, dims ...int) []byte { return onnxtest.Tensor(name, onnxtest.Float32, dims) }

func float32s(name string, values ...float32) []byte { return onnxtest.Float32s(name, values) }

func decode(file []byte) (*graph.Model, error) {
	source := bytes.NewReader(file)
	return graph.Read(bufio.NewReader(source), source)
}

// summary prints a model's layers, then what is unresolved, then the warnings.
func summary(t *testing.T, file []byte, inputs map[string][]int, batch int) string {
	t.Helper()
	m, err := decode(file)
	if err != nil {
		t.Fatal(err)
	}
	listing, err := List(m, inputs, batch)
	if err != nil {
		return err.Error()
	}
	var parts []string
	for _, l := range listing.Layers {
		parts = append(parts, fmt.Sprint(strings.Join(l.Names, ","), " ", l.Shape))
	}
	for _, h := range listing.Unresolved {
		parts = append(parts, fmt.Sprint(h.Cause, " ", h.Layers))
	}
	return strings.Join(append(parts, listing.Warnings...), "|")
}
