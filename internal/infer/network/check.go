package network

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/text"
)

const (
	firstOpset = 7
	// maxFaults keeps the error of a file that is nothing like a model readable.
	maxFaults = 100
)

func isSupported(dtype graph.DType) bool {
	return dtype == graph.Float32 || dtype == graph.Bool || isInteger(dtype)
}

// checker collects all that a model uses and the runner lacks.
type checker struct {
	model     *graph.Model
	faults    []string
	places    map[string][]string // where each fault is
	functions map[*graph.Graph]bool
}

func check(m *graph.Model) error {
	c := checker{model: m, places: map[string][]string{}, functions: map[*graph.Graph]bool{}}
	if m.Opset < firstOpset {
		c.add(fmt.Sprintf("opset %d, as the oldest is %d", m.Opset, firstOpset), "")
	}
	data := map[string]bool{}
	for _, in := range m.Graph.Inputs {
		data[in.Name] = true
		c.dtype(in.DType, "input "+graph.Quote(in.Name))
	}
	for _, out := range m.Graph.Outputs {
		if out.DType != 0 {
			c.dtype(out.DType, "output "+graph.Quote(out.Name))
		}
	}
	c.graph(m.Graph, data)
	return c.err()
}

func (c *checker) add(fault, place string) {
	if c.places[fault] == nil {
		c.faults = append(c.faults, fault)
	}
	c.places[fault] = append(c.places[fault], place)
}

func (c *checker) err() error {
	if c.faults == nil {
		return nil
	}
	lines := []string{"the model uses what is not supported:"}
	for _, fault := range c.faults[:min(len(c.faults), maxFaults)] {
		switch places := c.places[fault]; {
		case len(places) > 1:
			fault += fmt.Sprintf(", in %s and %d more", places[0], len(places)-1)
		case places[0] != "":
			fault += ", in " + places[0]
		}
		lines = append(lines, fault)
	}
	if more := len(c.faults) - maxFaults; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return classified{errors.New(strings.Join(lines, "\n  ")), ErrUnsupported}
}

func (c *checker) dtype(dtype graph.DType, place string) {
	if !isSupported(dtype) {
		c.add(fmt.Sprint("the dtype ", dtype), place)
	}
}

// constant lets a few numbers have any dtype, since sizes are computed in all of them.
func (c *checker) constant(t *graph.Tensor, place string) {
	if !t.Known() {
		c.dtype(t.DType, place)
	}
}

// graph checks a graph. Data holds the names of the values that depend on the elements of the model's inputs.
func (c *checker) graph(g *graph.Graph, data map[string]bool) {
	for _, name := range slices.Sorted(maps.Keys(g.Constants)) {
		c.constant(g.Constants[name], "tensor "+graph.Quote(name))
	}
	read := map[string]bool{}
	for _, name := range g.Reads() {
		read[name] = name != ""
	}
	for _, n := range g.Nodes {
		onData := n.Op != "Shape" && n.Op != "Size" && slices.ContainsFunc(n.Reads(), func(name string) bool { return data[name] })
		for _, name := range n.Outputs {
			data[name] = onData
		}
		if body := c.model.Function(n); body == nil {
			c.node(n, onData, read)
		} else if !c.functions[body] {
			c.functions[body] = true
			c.graph(body, map[string]bool{})
		}
		for body := range n.Graphs() {
			c.graph(body, data)
		}
	}
}

func (c *checker) node(n *graph.Node, onData bool, read map[string]bool) {
	name, place := fmt.Sprintf("%.100s", text.Line(n.Operator())), "node "+graph.Quote(n.Name)
	op, ok := operators[n.Operator()]
	if !ok || op.onlySizes && onData {
		c.add("the operator "+name, place)
		return
	}
	for _, key := range slices.Sorted(maps.Keys(n.Attributes)) {
		a := n.Attributes[key]
		if fault := op.refuses(key, a); fault != "" {
			c.add(fmt.Sprintf("%s with the attribute %.100s", name, text.Line(fault)), place)
		}
		if a.Tensor != nil {
			c.constant(a.Tensor, place)
		}
		if key == "to" && onData && len(a.Numbers) == 1 {
			c.dtype(graph.DType(a.Numbers[0]), place)
		}
	}
	for i, output := range n.Outputs {
		if i >= max(op.outputs, 1) && read[output] {
			c.add(fmt.Sprintf("output %d of %s", i+1, name), place)
		}
	}
	if n.Op == "Loop" && len(n.Outputs) > len(n.Inputs)-2 {
		c.add("Loop with scan outputs", place)
	}
	if strings.HasPrefix(n.Op, "Conv") && c.kernelAxes(n) > 2 {
		c.add("3-D "+name, place)
	}
}

func (c *checker) kernelAxes(n *graph.Node) int {
	if a := n.Attributes["kernel_shape"]; a != nil {
		return len(a.Numbers)
	}
	if len(n.Inputs) > 1 && c.model.Graph.Constants[n.Inputs[1]] != nil {
		return c.model.Graph.Constants[n.Inputs[1]].Rank() - 2
	}
	return 0
}

// refuses returns an attribute, with its value if that is at fault, or "" if the operator takes it.
func (op operator) refuses(key string, a *graph.Attribute) string {
	for spec := range strings.FieldsSeq(op.attributes) {
		name, choices, limited := strings.Cut(spec, "=")
		if name != key {
			continue
		}
		value := a.Text
		if len(a.Numbers) > 0 {
			value = fmt.Sprint(a.Numbers[0])
		}
		if limited && value != "" && !slices.Contains(strings.Split(choices, "|"), value) {
			return key + "=" + value
		}
		return ""
	}
	return key
}
