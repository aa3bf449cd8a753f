package network

import (
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/program"
)

const recurrentAttributes = "activations activation_alpha activation_beta clip direction=forward|reverse|bidirectional hidden_size layout"

var recurrents = withMicrosoft(map[string]*operator{
	"RNN":  {attributes: recurrentAttributes, outputs: 2, build: func(n node) value { return n.recur(plainCell, false) }},
	"GRU":  {attributes: recurrentAttributes + " linear_before_reset", outputs: 2, build: func(n node) value { return n.recur(gruCell, false) }},
	"LSTM": {attributes: recurrentAttributes + " input_forget", outputs: 3, build: func(n node) value { return n.recur(lstmCell, false) }},
}, map[string]*operator{
	// Its weights are given by their columns. Their scales and zero points follow the LSTM's inputs.
	"DynamicQuantizeLSTM": {attributes: recurrentAttributes + " input_forget", outputs: 3, build: func(n node) value {
		weights := func(i, scale int) value {
			return n.b.Once("dequantized", func() []value {
				perColumn := func(v value) value { return n.b.Reshape(v, n.in(i).Dims[0], 1, v.Size()/max(n.in(i).Dims[0], 1)) }
				return []value{n.moveAxis(n.apply(vector.Dequantize, n.shaped(i, -1, -1, -1), perColumn(n.in(scale)), perColumn(n.in(scale+1))), 1, 2)}
			}, n.in(i), n.in(scale), n.in(scale+1))[0]
		}
		x, scale, zero := n.quantizeDynamically(n.in(0))
		input, state := weights(1, 8), weights(2, 10)
		n.args[0].Value, n.args[1].Value, n.args[2].Value = n.apply(vector.Dequantize, x, scale, zero), input, state
		return n.recur(lstmCell, true)
	}},
})

// cellKind is what tells the recurrent operators apart.
type cellKind struct {
	gates, states int
	activations   []string
}

var (
	plainCell = cellKind{1, 1, []string{"Tanh"}}
	gruCell   = cellKind{3, 1, []string{"Sigmoid", "Tanh"}}
	lstmCell  = cellKind{4, 2, []string{"Sigmoid", "Tanh", "Tanh"}}
)

// recur multiplies the input for all steps at once, and has a loop take the steps. Threads share the directions and the batch.
func (n node) recur(kind cellKind, quantized bool) value {
	batchFirst, directions, hidden := n.flag("layout"), n.shaped(2, -1, -1, -1).Dims[0], n.in(2).Dims[2]
	timeFirst := func(v value) value {
		if batchFirst {
			return n.moveAxis(v, 0, 1)
		}
		return v
	}
	x, bidirectional := timeFirst(n.shaped(0, -1, -1, -1)), n.text("direction", "") == "bidirectional"
	steps, batch := x.Dims[0], x.Dims[1]
	n.require(directions == 1+int(truth(bidirectional)) && hidden > 0, "has weights for %d directions and %d units", directions, hidden)
	n.shaped(1, directions, kind.gates*hidden, x.Dims[2])
	n.shaped(2, directions, kind.gates*hidden, hidden)
	lengths := n.b.Expand(program.Scalar(int64(steps)), []int{batch})
	if n.has(4) {
		lengths = n.b.Convert(n.shaped(4, batch), vector.Int64)
	}
	initial, inputs := []value{}, []value{lengths}
	for i := range kind.states {
		state := n.b.Expand(scalar(0), []int{directions, batch, hidden})
		if n.has(5 + i) {
			state = n.b.Expand(timeFirst(n.b.Convert(n.shaped(5+i, -1, -1, -1), vector.Float32)), state.Dims)
		}
		initial = append(initial, state)
	}
	functions := n.cellFunctions(kind, directions)
	cells := make([]*cell, directions)
	for d := range cells {
		c := &cell{
			cellKind: kind, steps: steps, batch: batch, hidden: hidden, direction: d, directions: directions, reverse: d == 1 || n.text("direction", "") == "reverse",
			functions: functions[d*len(kind.activations):], quantized: quantized,
			coupled: n.flag("input_forget"), peeps: n.has(7), resetsLater: n.flag("linear_before_reset"),
		}
		if c.rows = min(max(vector.CeilDiv(batch, vector.CeilDiv(n.b.Threads, directions)), 1), 24); quantized { // one range serves the whole batch
			c.rows = max(batch, 1)
		}
		if c.width = n.b.PanelWidth(c.rows); n.attributes["clip"] != nil {
			limit := n.float("clip", 0)
			n.require(limit >= 0, "has a clip of %v", limit)
			c.clip = vector.Clamp(-limit, limit)
		}
		w := n.cellWeights(c, d)
		cells[d], inputs = c, append(inputs, n.add(n.b.MatMul(x, w[0], true), w[1]), w[2], w[3], w[4], n.at(initial[0], 0, d), n.at(initial[kind.states-1], 0, d))
	}
	rows := cells[0].rows
	all := n.b.Custom(vector.Float32, []int{steps + kind.states, directions, batch, hidden}, program.Loop{
		Items: directions * vector.CeilDiv(batch, rows), Cost: steps * rows * (hidden*hidden/2 + 512), Run: func(t vector.Task) {
			for item := range t.Items() {
				cells[item%directions].run(t, item/directions*rows)
			}
		},
	}, inputs...)
	for i := range kind.states {
		n.give(1+i, n.dtype(0), timeFirst(n.at(all, 0, steps+i)))
	}
	y := n.b.Slice(all, 0, 0, steps, 1)
	if batchFirst {
		return n.moveAxis(y, 2, 0)
	}
	return y
}

// cellFunctions returns the activations of each direction in turn. Only those that have an alpha or a beta take one.
func (n node) cellFunctions(kind cellKind, directions int) (functions []*vector.Function) {
	names, alphas, betas := kind.activations, n.floats("activation_alpha", noInput), n.floats("activation_beta", noInput)
	if a := n.attributes["activations"]; a != nil && len(a.Texts) > 0 {
		names = a.Texts
	}
	n.require(len(names)%len(kind.activations) == 0, "has %d activations", len(names))
	next := func(list *[]float64, fallback float32) float32 {
		if len(*list) > 0 {
			fallback, *list = float32((*list)[0]), (*list)[1:]
		}
		return fallback
	}
	for _, name := range names {
		var alpha, beta float32
		switch strings.ToLower(name) {
		case "leakyrelu":
			alpha = next(&alphas, 0.01)
		case "elu", "thresholdedrelu":
			alpha = next(&alphas, 1)
		case "hardsigmoid":
			alpha, beta = next(&alphas, 0.2), next(&betas, 0.5)
		case "affine", "scaledtanh":
			alpha, beta = next(&alphas, 1), next(&betas, 0)
		}
		functions = append(functions, n.activation(name, alpha, beta))
	}
	return slices.Repeat(functions, directions)
}

// cellWeights returns a direction's weights for the input and their bias, and then the weights of its loop.
func (n node) cellWeights(c *cell, d int) []value {
	directions, size := n.in(2).Dims[0], c.gates*c.hidden
	input := n.b.Once(fmt.Sprint("input ", d), func() []value { return []value{n.at(n.real(1), 0, d)} }, n.in(1))
	return append(slices.Clip(input), n.b.Once(fmt.Sprint("state ", d, c.width), func() []value {
		weights, biases, extra := n.at(n.real(2), 0, d), n.b.Expand(scalar(0), []int{2, size}), scalar(0)
		if n.has(3) {
			biases = n.b.Reshape(n.at(n.shaped(3, directions, 2*size), 0, d), 2, size)
		}
		own, first := n.at(biases, 0, 1), size // first is how many gates are multiplied together
		switch {
		case c.gates == gruCell.gates && c.resetsLater:
			extra, own = own, scalar(0)
		case c.gates == gruCell.gates:
			first = 2 * c.hidden
		case c.peeps:
			extra = n.at(n.shaped(7, directions, 3*c.hidden), 0, d)
		}
		panels := func(first, count int) value {
			padded := n.b.Pad(n.b.Slice(weights, 0, first, count, 1), []int{0, 0}, []int{vector.CeilDiv(count, c.width)*c.width - count, 0}, scalar(0))
			return n.moveAxis(n.b.Reshape(padded, vector.CeilDiv(count, c.width), c.width, c.hidden), 1, 2)
		}
		return []value{n.add(n.at(biases, 0, 0), own), panels(0, first), panels(first, size-first), n.b.Convert(extra, vector.Float32)}
	}, n.in(2), n.optional(3), n.optional(7))...)
}
