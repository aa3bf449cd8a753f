package onnx

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// The numbers in this file's switches are the field numbers of onnx.proto.

type graph struct {
	nodes     []*node
	constants map[string]*tensor
	inputs    []declaration
	outputs   []string
	declared  map[string]declaration // the shapes that the file states for inner values
}

type node struct {
	name, op, domain, overload string
	inputs, outputs            []string
	attributes                 map[string]*attribute
}

type attribute struct {
	numbers   []float64 // one or many, whole or not
	text      string
	tensor    *tensor
	graph     *graph
	reference string // to an attribute of the enclosing function
}

// function is an operator that the model defines by a graph.
type function struct {
	graph
	defaults map[string]*attribute
}

type functionID struct{ domain, name, overload string }

type declaration struct {
	name     string
	dims     []dimension
	hasShape bool
}

// dimension is a fixed size, or else open and perhaps named.
type dimension struct {
	size   int
	symbol string
}

func (d *decoder) model() *Model {
	m := &Model{functions: map[functionID]*function{}}
	for f := range d.fields(wholeStream) {
		switch f.number {
		case 7:
			m.graph = d.graph(f)
		case 25:
			id, body := d.function(f)
			m.functions[id] = body
		}
	}
	return m
}

func (d *decoder) graph(message field) *graph {
	g := &graph{constants: map[string]*tensor{}, declared: map[string]declaration{}}
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			g.nodes = append(g.nodes, d.node(f))
		case 5:
			name, t := d.tensor(f)
			g.constants[name] = t
		case 15:
			name, t := d.sparseTensor(f)
			g.constants[name] = t
		case 11:
			g.inputs = append(g.inputs, d.declaration(f))
		case 12, 13:
			value := d.declaration(f)
			g.declared[value.name] = value
			if f.number == 12 {
				g.outputs = append(g.outputs, value.name)
			}
		}
	}
	// Old models list their weights among their inputs.
	g.inputs = slices.DeleteFunc(g.inputs, func(in declaration) bool { return g.constants[in.name] != nil })
	return g
}

func (d *decoder) function(message field) (id functionID, body *function) {
	body = &function{defaults: map[string]*attribute{}}
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			id.name = d.name(f)
		case 10:
			id.domain = d.name(f)
		case 13:
			id.overload = d.name(f)
		case 4:
			body.inputs = append(body.inputs, declaration{name: d.name(f)})
		case 5:
			body.outputs = append(body.outputs, d.name(f))
		case 7:
			body.nodes = append(body.nodes, d.node(f))
		case 11:
			name, a := d.attribute(f)
			body.defaults[name] = a
		}
	}
	return id, body
}

func (d *decoder) node(message field) *node {
	n := &node{attributes: map[string]*attribute{}}
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			n.inputs = append(n.inputs, d.name(f))
		case 2:
			n.outputs = append(n.outputs, d.name(f))
		case 3:
			n.name = d.name(f)
		case 4:
			n.op = d.name(f)
		case 5:
			name, a := d.attribute(f)
			n.attributes[name] = a
		case 7:
			n.domain = d.name(f)
		case 8:
			n.overload = d.name(f)
		}
	}
	if n.name == "" && len(n.outputs) > 0 {
		n.name = n.outputs[0]
	}
	return n
}

func (d *decoder) attribute(message field) (name string, a *attribute) {
	a = &attribute{}
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			name = d.name(f)
		case 2, 7:
			a.numbers = d.numbers(a.numbers, f, protowire.Fixed32Type)
		case 3, 8:
			a.numbers = d.numbers(a.numbers, f, protowire.VarintType)
		case 4:
			a.text = string(d.bytes(f, maxNameBytes))
		case 5:
			_, a.tensor = d.tensor(f)
		case 22:
			_, a.tensor = d.sparseTensor(f)
		case 6:
			a.graph = d.graph(f)
		case 21:
			a.reference = d.name(f)
		}
	}
	return name, a
}

func (d *decoder) tensor(message field) (name string, t *tensor) {
	var dims, values []float64
	var raw []byte
	var kind elementKind
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			dims = d.numbers(dims, f, protowire.VarintType)
		case 2:
			kind = elementKind(f.value)
		case 4:
			values = d.numbers(values, f, protowire.Fixed32Type)
		case 5, 7, 11:
			values = d.numbers(values, f, protowire.VarintType)
		case 10:
			values = d.numbers(values, f, protowire.Fixed64Type)
		case 8:
			name = d.name(f)
		case 9:
			raw = d.bytes(f, 8*maxValues)
		}
	}
	if t = stored(name, dims, kind); t.blocker != nil {
		return name, t
	}
	if raw != nil {
		values = t.kind.decode(raw)
	} else if t.kind == kindFloat16 {
		for i, bits := range values {
			values[i] = fromFloat16(uint16(bits))
		}
	}
	if t.kind.isReadable() && len(values) == t.size() && t.size() <= maxValues {
		t.values = append([]float64{}, values...)
	}
	return name, t
}

func (d *decoder) sparseTensor(message field) (name string, t *tensor) {
	var dims []float64
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			name, _ = d.tensor(f)
		case 3:
			dims = d.numbers(dims, f, protowire.VarintType)
		}
	}
	return name, stored(name, dims, 0)
}

func stored(name string, dims []float64, kind elementKind) *tensor {
	if !validDims(toInts(dims)) {
		return &tensor{blocker: &blocker{"the tensor " + quote(name) + " has an impossible size"}}
	}
	return &tensor{dims: toInts(dims), kind: kind}
}

func (d *decoder) declaration(message field) (value declaration) {
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			value.name = d.name(f)
		case 2: // type.tensor_type.shape
			d.descend(f, []protowire.Number{1, 2}, func(shape field) {
				value.hasShape = true
				d.descend(shape, []protowire.Number{1}, func(dim field) { value.dims = append(value.dims, d.dimension(dim)) })
			})
		}
	}
	return value
}

// descend visits the fields that a path of field numbers leads to.
func (d *decoder) descend(message field, path []protowire.Number, visit func(field)) {
	if len(path) == 0 {
		visit(message)
		return
	}
	for f := range d.fields(message) {
		if f.number == path[0] {
			d.descend(f, path[1:], visit)
		}
	}
}

func (d *decoder) dimension(message field) (dim dimension) {
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			dim.size = max(int(f.value), 0) // some exporters write -1 for an open size
		case 2:
			dim.symbol = d.name(f)
		}
	}
	return dim
}
