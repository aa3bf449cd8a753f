package graph

import (
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// The numbers in this file's switches are the field numbers of onnx.proto.

// Graph is nodes, each after those that make its inputs.
type Graph struct {
	Nodes     []*Node
	Constants map[string]*Tensor
	Inputs    []Declaration
	Outputs   []Declaration
	Declared  map[string]Declaration // the shapes that the file states for inner values
}

// Node is one use of an operator.
type Node struct {
	Name, Op, Domain, overload string
	Inputs, Outputs            []string
	Attributes                 map[string]*Attribute
}

// Attribute is a node's parameter.
type Attribute struct {
	Ints      []int // one or many, as are the next two
	Floats    []float32
	Texts     []string
	Tensor    *Tensor
	Graph     *Graph
	Reference string // to an attribute of the enclosing function
}

// Function is an operator that the model defines by a graph.
type Function struct {
	Graph
	Defaults map[string]*Attribute
}

type functionID struct{ domain, name, overload string }

func (d *decoder) model() *Model {
	m := &Model{}
	for f := range d.fields(wholeStream) {
		switch f.number {
		case 7:
			m.Graph = d.graph(f)
		case 8:
			if domain, version := d.opset(f); isStandard(domain) {
				m.Opset = version
			}
		case 14:
			key, value := d.entry(f)
			put(d, &m.Metadata, key, value)
		case 25:
			id, body := d.function(f)
			put(d, &m.functions, id, body)
		}
	}
	m.tensors = d.tensors
	return m
}

// entry reads a key and its value, which may be a long list of labels.
func (d *decoder) entry(message field) (key, value string) {
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			key = d.name(f)
		case 2:
			value = string(d.bytes(f, maxKeptBytes))
		}
	}
	return key, value
}

func isStandard(domain string) bool { return domain == "" || domain == "ai.onnx" }

func (d *decoder) opset(message field) (domain string, version int) {
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			domain = d.name(f)
		case 2:
			version = int(f.value)
		}
	}
	return domain, version
}

func (d *decoder) graph(message field) *Graph {
	g := &Graph{}
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			g.Nodes = append(g.Nodes, d.node(f))
		case 5:
			d.step()
			name, t := d.tensor(f)
			put(d, &g.Constants, name, t)
		case 15:
			d.step()
			name, t := d.sparseTensor(f)
			put(d, &g.Constants, name, t)
		case 11:
			g.Inputs = append(g.Inputs, d.declaration(f))
		case 12, 13:
			value := d.declaration(f)
			put(d, &g.Declared, value.Name, value)
			if f.number == 12 {
				d.step()
				g.Outputs = append(g.Outputs, value)
			}
		}
	}
	// Old models list their weights among their inputs.
	g.Inputs = slices.DeleteFunc(g.Inputs, func(in Declaration) bool { return g.Constants[in.Name] != nil })
	return g
}

func (d *decoder) function(message field) (id functionID, body *Function) {
	d.step()
	body = &Function{}
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			id.name = d.name(f)
		case 10:
			id.domain = d.name(f)
		case 13:
			id.overload = d.name(f)
		case 4:
			d.step()
			body.Inputs = append(body.Inputs, Declaration{Name: d.name(f)})
		case 5:
			d.step()
			body.Outputs = append(body.Outputs, Declaration{Name: d.name(f)})
		case 7:
			body.Nodes = append(body.Nodes, d.node(f))
		case 11:
			name, a := d.attribute(f)
			put(d, &body.Defaults, name, a)
		}
	}
	return id, body
}

func (d *decoder) node(message field) *Node {
	d.step()
	n := &Node{}
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			d.step()
			n.Inputs = append(n.Inputs, d.name(f))
		case 2:
			d.step()
			n.Outputs = append(n.Outputs, d.name(f))
		case 3:
			n.Name = d.name(f)
		case 4:
			n.Op = d.name(f)
		case 5:
			name, a := d.attribute(f)
			put(d, &n.Attributes, name, a)
		case 7:
			n.Domain = d.name(f)
		case 8:
			n.overload = d.name(f)
		}
	}
	if n.Name == "" && len(n.Outputs) > 0 {
		n.Name = n.Outputs[0]
	}
	return n
}

func (d *decoder) attribute(message field) (name string, a *Attribute) {
	d.step()
	a = &Attribute{}
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			name = d.name(f)
		case 2, 7:
			d.numbers(f, protowire.Fixed32Type, func(bits uint64) { a.Floats = append(a.Floats, math.Float32frombits(uint32(bits))) })
		case 3, 8:
			a.Ints = d.ints(a.Ints, f)
		case 4, 9:
			a.Texts = append(a.Texts, string(d.bytes(f, maxNameBytes)))
		case 5:
			_, a.Tensor = d.tensor(f)
		case 22:
			_, a.Tensor = d.sparseTensor(f)
		case 6:
			a.Graph = d.graph(f)
		case 21:
			a.Reference = d.name(f)
		}
	}
	a.Ints, a.Floats = slices.Clone(a.Ints), slices.Clone(a.Floats) // without the spare capacity, which keep has not counted
	return name, a
}

func (d *decoder) declaration(message field) (value Declaration) {
	d.keep(fieldCost)
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			value.Name = d.name(f)
		case 2: // type
			d.eachFirst(f, func(tensorType field) { d.tensorType(tensorType, &value) })
		}
	}
	return value
}

func (d *decoder) tensorType(message field, value *Declaration) {
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			value.DType = DType(f.value)
		case 2:
			value.HasShape = true
			d.eachFirst(f, func(dim field) {
				// One axis too many is enough to refuse the value.
				value.Dims = append(value.Dims[:min(len(value.Dims), MaxRank)], d.dimension(dim))
			})
		}
	}
}

// eachFirst visits a message's fields of number 1.
func (d *decoder) eachFirst(message field, visit func(field)) {
	for f := range d.fields(message) {
		if f.number == 1 {
			visit(f)
		}
	}
}

func (d *decoder) dimension(message field) (dim Dimension) {
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			dim.Size = max(int(f.value), 0) // some exporters write -1 for an open size
		case 2:
			dim.Symbol = d.name(f)
		}
	}
	return dim
}
