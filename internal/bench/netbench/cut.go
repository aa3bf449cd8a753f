package netbench

import (
	"iter"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/convtune/convtune/internal/infer/graph"
)

// The fields of onnx.proto that cutting needs.
const (
	modelGraph                                                     = 7
	graphNode, graphConstant, graphInput, graphOutput, graphValues = 1, 5, 11, 12, 13
	nodeInput, nodeOutput, nodeOperator                            = 1, 2, 4
	tensorDType                                                    = 2
)

// jumps are the operators whose result can jump when an input changes in its last bit, with how many inputs count.
var jumps = map[string]int{
	"ArgMax": 1, "ArgMin": 1, "Hardmax": 1, "TopK": 1, "NonMaxSuppression": 2, "NonZero": 1, "Unique": 1, "GridSample": 2,
	"Equal": 2, "Greater": 2, "GreaterOrEqual": 2, "Less": 2, "LessOrEqual": 2, "ThresholdedRelu": 1,
	"Cast": 1, "Ceil": 1, "Floor": 1, "Round": 1, "Sign": 1, "Mod": 2,
	"QuantizeLinear": 1, "DynamicQuantizeLinear": 1, "DynamicQuantizeMatMul": 1, "DynamicQuantizeLSTM": 1,
}

// partial are the operators that give NaN for some numbers.
var partial = []string{"Sqrt", "Log", "Pow", "Acos", "Asin", "Acosh", "Atanh"}

// cutter rewrites a model's file, to show or to replace the tensors at which rounding can change a result.
type cutter struct {
	file          []byte
	cuts          []string        // in the file's order
	quantised     map[string]bool // the cuts that their operator has rounded to integers
	float16, int8 bool            // whether any constant is
	quantises     bool
}

func newCutter(file []byte) *cutter {
	c, wanted := &cutter{file: file, quantised: map[string]bool{}}, map[string]bool{}
	var computed []string
	for number, part := range fields(value(file, modelGraph)) {
		if number == graphConstant {
			dtype, _ := protowire.ConsumeVarint(value(part.content, tensorDType))
			c.float16 = c.float16 || graph.DType(dtype) == graph.Float16
			c.int8 = c.int8 || graph.DType(dtype) == graph.Int8
		}
		operator := string(value(part.content, nodeOperator))
		if number != graphNode || operator == "Constant" {
			continue
		}
		inputs, outputs, deciding := names(part.content, nodeInput), names(part.content, nodeOutput), jumps[operator]
		c.quantises = c.quantises || operator == "QuantizeLinear"
		if operator == "MaxPool" && len(outputs) > 1 { // it gives indices too
			deciding = 1
		}
		for _, name := range inputs[:min(deciding, len(inputs))] {
			wanted[name] = true
		}
		for _, name := range outputs {
			c.quantised[name] = strings.HasPrefix(operator, "QLinear") || operator == "QGemm"
			wanted[name] = wanted[name] || c.quantised[name] || slices.Contains(partial, operator)
		}
		computed = append(computed, outputs...)
	}
	c.cuts = slices.DeleteFunc(computed, func(name string) bool { return name == "" || !wanted[name] })
	return c
}

// shown returns the model with the cuts as its only outputs.
func (c *cutter) shown() []byte {
	var g []byte
	for number, part := range fields(value(c.file, modelGraph)) {
		if number != graphOutput {
			g = append(g, part.whole...)
		}
	}
	for _, name := range c.cuts {
		g = append(g, message(graphOutput, message(1, []byte(name)))...)
	}
	return c.withGraph(g)
}

// replaced returns the model with each cut as a further input, which its readers take, and with what was
// computed for it as a further output.
func (c *cutter) replaced(dtypes []graph.DType, shapes [][]int) []byte {
	const suffix = " as computed"
	var g []byte
	for number, part := range fields(value(c.file, modelGraph)) {
		switch number {
		case graphValues: // they might contradict the new inputs
		case graphNode:
			var node []byte
			for number, f := range fields(part.content) {
				if number == nodeOutput && slices.Contains(c.cuts, string(f.content)) {
					f.whole = message(nodeOutput, f.content, []byte(suffix))
				}
				node = append(node, f.whole...)
			}
			g = append(g, message(graphNode, node)...)
		default:
			g = append(g, part.whole...)
		}
	}
	for i, name := range c.cuts {
		var dims []byte
		for _, size := range shapes[i] {
			dims = append(dims, message(1, varint(1, size))...)
		}
		tensorType := message(1, varint(1, int(dtypes[i])), message(2, dims))
		g = append(g, message(graphInput, message(1, []byte(name)), message(2, tensorType))...)
		g = append(g, message(graphOutput, message(1, []byte(name+suffix)))...)
	}
	return c.withGraph(g)
}

func (c *cutter) withGraph(g []byte) (file []byte) {
	for number, part := range fields(c.file) {
		if number != modelGraph {
			file = append(file, part.whole...)
		}
	}
	return append(file, message(modelGraph, g)...)
}

// field is a part of a message, with and without its tag and length.
type field struct{ whole, content []byte }

// fields stops at any damage, which loading the model has ruled out.
func fields(message []byte) iter.Seq2[protowire.Number, field] {
	return func(yield func(protowire.Number, field) bool) {
		for len(message) > 0 {
			number, kind, length := protowire.ConsumeField(message)
			if length < 0 {
				return
			}
			_, _, tag := protowire.ConsumeTag(message)
			f := field{message[:length], message[tag:length]}
			if kind == protowire.BytesType {
				f.content, _ = protowire.ConsumeBytes(f.content)
			}
			if message = message[length:]; !yield(number, f) {
				return
			}
		}
	}
}

func value(message []byte, wanted protowire.Number) (content []byte) {
	for number, f := range fields(message) {
		if number == wanted {
			content = f.content
		}
	}
	return content
}

func names(message []byte, wanted protowire.Number) (all []string) {
	for number, f := range fields(message) {
		if number == wanted {
			all = append(all, string(f.content))
		}
	}
	return all
}

func message(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

func varint(number protowire.Number, n int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), uint64(n))
}
