package onnx

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	maxSteps = 2_000_000
	maxDepth = 64 // of functions and branches within each other
)

// evaluator walks a model once, in the order of its nodes.
type evaluator struct {
	Listing
	model  *Model
	hidden map[*blocker]int // indices into Hidden

	symbols    map[string]int // open sizes of the inputs, by name
	varied     bool           // some open size is not 1
	overridden bool           // some fixed size was replaced

	steps, depth int
}

// scope holds the values of one graph. A branch also sees those around it.
type scope struct {
	values     map[string]*tensor
	outer      *scope
	prefix     string                // of layers' names: the calls that led here
	attributes map[string]*attribute // of the enclosing function
	blocker    *blocker              // hides every layer in the scope
}

func (s *scope) inner() *scope {
	return &scope{map[string]*tensor{}, s, s.prefix, s.attributes, s.blocker}
}

func (s *scope) lookup(name string) *tensor {
	for ; s != nil; s = s.outer {
		if t, ok := s.values[name]; ok {
			return t
		}
	}
	return &tensor{blocker: &blocker{"the value " + quote(name) + " is used before any node makes it"}}
}

// run evaluates a graph and returns its outputs.
func (e *evaluator) run(g *graph, s *scope) (outputs []*tensor) {
	e.depth++
	defer func() { e.depth-- }()
	e.steps += len(g.constants) + len(g.outputs)
	maps.Copy(s.values, g.constants)
	for _, n := range g.nodes {
		if e.steps += 1 + len(n.inputs) + len(n.outputs) + len(n.attributes); e.steps > maxSteps {
			return nil
		}
		e.step(g, newCall(e, n, s))
	}
	for _, name := range g.outputs {
		outputs = append(outputs, s.lookup(name))
	}
	return outputs
}

func (e *evaluator) step(g *graph, c *call) {
	results, stop := c.try()
	if stop != nil && c.isConvolution() {
		e.hide(c.scope.prefix+c.name, stop)
	}
	for i, name := range c.outputs {
		var t *tensor
		if i < len(results) {
			t = results[i]
		} else if t = e.declaredShape(g.declared[name]); t == nil {
			t = &tensor{blocker: cmp.Or(stop, c.blockerf("has an output whose size is not inferred"))}
		}
		c.scope.values[name] = t
	}
}

func (e *evaluator) hide(layer string, by *blocker) {
	i, ok := e.hidden[by]
	if !ok {
		i, e.hidden[by] = len(e.Hidden), len(e.Hidden)
		e.Hidden = append(e.Hidden, Hidden{Cause: by.cause})
	}
	e.Hidden[i].Layers = append(e.Hidden[i].Layers, layer)
}

// isConvolution is true of other domains' convolutions too, so that none goes
// missing without a warning.
func (c *call) isConvolution() bool {
	return strings.Contains(c.op, "Conv") && !strings.Contains(c.op, "Convert")
}

// try infers a node's outputs. An operator gives up by panicking with a
// *blocker, which keeps the many operators short.
func (c *call) try() (results []*tensor, stop *blocker) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case *blocker:
			results, stop = nil, r
		default:
			panic(r)
		}
	}()
	results = c.infer()
	for _, t := range results {
		if !validDims(t.dims) {
			return nil, c.blockerf("would have the impossible size %s", formatDims(t.dims))
		}
	}
	return results, nil
}

func (c *call) infer() []*tensor {
	if body := c.model.functions[functionID{c.domain, c.op, c.overload}]; body != nil {
		return c.expand(body)
	}
	name := c.op
	if c.domain != "" && c.domain != "ai.onnx" {
		name = c.domain + "." + c.op
	}
	if name == "If" {
		return c.branch()
	}
	operator := operators[name]
	if operator == nil {
		panic(c.unknown())
	}
	if c.scope.blocker != nil {
		panic(c.scope.blocker)
	}
	results := operator(c)
	c.traceValues(results)
	return results
}

// unknown gives up on an operator, and on the layers in its graphs.
func (c *call) unknown() *blocker {
	stop := c.blockerf("has outputs whose sizes are not inferred")
	if slices.Contains([]string{"NonMaxSuppression", "Compress", "Unique"}, c.op) {
		stop = c.blockerf(dependsOnData)
	}
	for _, name := range slices.Sorted(maps.Keys(c.attributes)) {
		if body := c.attributes[name].graph; body != nil {
			s := c.scope.inner()
			s.blocker = cmp.Or(s.blocker, stop)
			c.enter(body, s)
		}
	}
	for _, t := range c.args {
		if t != nil && t.blocker != nil {
			return cmp.Or(c.scope.blocker, t.blocker)
		}
	}
	return cmp.Or(c.scope.blocker, stop)
}

// traceValues remembers where values were lost, to name that operator if a size needs them.
func (c *call) traceValues(results []*tensor) {
	origin := c.describe()
	for _, t := range c.args {
		if t != nil && !t.known() {
			origin = t.origin
			break
		}
	}
	for i, t := range results {
		if !t.known() {
			traced := *t
			traced.origin = origin
			results[i] = &traced
		}
	}
}

func (c *call) enter(g *graph, s *scope) []*tensor {
	c.require(c.depth < maxDepth, "nests more than %d deep", maxDepth)
	return c.run(g, s)
}

// expand evaluates a call of one of the model's own functions.
func (c *call) expand(body *function) []*tensor {
	s := &scope{
		values: map[string]*tensor{}, prefix: fmt.Sprintf("%.200s/", c.scope.prefix+c.name),
		attributes: maps.Clone(body.defaults), blocker: c.scope.blocker,
	}
	maps.Copy(s.attributes, c.attributes)
	c.steps += len(body.inputs) + len(body.defaults)
	for i, in := range body.inputs {
		s.values[in.name] = nil
		if i < len(c.args) {
			s.values[in.name] = c.args[i]
		}
	}
	return c.requireOutputs(c.enter(&body.graph, s))
}

func (c *call) requireOutputs(outputs []*tensor) []*tensor {
	c.require(!slices.Contains(outputs, nil), "returns an input that it was not given")
	return outputs
}

// branch follows an If. Where the data decides, both branches' layers are
// listed, and the outputs are known if the branches agree on their sizes.
func (c *call) branch() []*tensor {
	run := func(name string) []*tensor {
		c.require(c.attributes[name] != nil && c.attributes[name].graph != nil, "has no %s", name)
		return c.requireOutputs(c.enter(c.attributes[name].graph, c.scope.inner()))
	}
	if c.has(0) && len(c.args[0].values) == 1 {
		if c.args[0].values[0] != 0 {
			return run("then_branch")
		}
		return run("else_branch")
	}
	results, others := run("then_branch"), run("else_branch")
	c.require(len(results) == len(others), "has branches with different outputs")
	for i, t := range results {
		stop := cmp.Or(t.blocker, others[i].blocker)
		if stop == nil && (t.isSequence || !slices.Equal(t.dims, others[i].dims)) {
			stop = c.blockerf(dependsOnData)
		}
		results[i] = &tensor{dims: t.dims, blocker: stop}
	}
	return results
}
