package graph

import (
	"bufio"
	"bytes"
	"slices"

	"github.com/convtune/convtune/internal/testutil/onnxtest"
)

var (
	message, str, varints   = onnxtest.Message, onnxtest.Text, onnxtest.Varints
	modelOf, op, nodeFields = onnxtest.Model, onnxtest.Op, onnxtest.NodeFields
	output, graphAttr       = onnxtest.Output, onnxtest.GraphAttr
)

func graphOf(parts ...[]byte) []byte {
	return modelOf(onnxtest.Input("x", "n 4 10 10"), slices.Concat(parts...))
}

func decode(file []byte) (*Model, error) {
	source := bytes.NewReader(file)
	return Read(bufio.NewReader(source), source)
}
