package graph

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

func (c *Call) subgraph(name string) *Graph {
	c.Require(c.attributes[name] != nil && c.attributes[name].Graph != nil, "has no %s", name)
	return c.attributes[name].Graph
}

func (c *Call) enter(g *Graph, s *scope) []*Tensor {
	c.Require(c.depth < maxDepth, "nests more than %d deep", maxDepth)
	return c.run(g, s)
}

// expand evaluates a call of one of the model's own functions.
func (c *Call) expand(body *function) []*Tensor {
	s := &scope{
		values: map[string]*Tensor{}, prefix: fmt.Sprintf("%.200s/", c.scope.prefix+c.Name),
		attributes: map[string]*Attribute{}, err: c.scope.err,
	}
	maps.Copy(s.attributes, body.defaults)
	maps.Copy(s.attributes, c.attributes)
	c.steps += len(body.Inputs) + len(body.defaults)
	for i, in := range body.Inputs {
		s.values[in.Name] = nil
		if i < len(c.Args) {
			s.values[in.Name] = c.Args[i]
		}
	}
	return c.requireOutputs(c.enter(&body.Graph, s))
}

func (c *Call) requireOutputs(outputs []*Tensor) []*Tensor {
	c.Require(!slices.Contains(outputs, nil), "returns an input that it was not given")
	return outputs
}

// branch follows an If. Where the data decides, both branches' layers are
// listed, and the outputs are known if the branches agree on their sizes.
func (c *Call) branch() []*Tensor {
	run := func(name string) []*Tensor {
		return c.requireOutputs(c.enter(c.subgraph(name), c.scope.inner()))
	}
	if c.visit != nil || c.Has(0) && len(c.Args[0].Values) == 1 {
		if c.scalar(0) != 0 {
			return run("then_branch")
		}
		return run("else_branch")
	}
	results, others := run("then_branch"), run("else_branch")
	c.Require(len(results) == len(others), "has branches with different outputs")
	for i, t := range results {
		err := cmp.Or(t.err, others[i].err)
		if err == nil && (t.isSequence || !slices.Equal(t.Dims, others[i].Dims)) {
			err = c.errorf(dependsOnData)
		}
		results[i] = &Tensor{Dims: t.Dims, DType: t.DType, err: err}
	}
	return results
}

// unroll follows a Loop, whose count and conditions must not depend on the data.
func (c *Call) unroll() []*Tensor {
	body, carried := c.subgraph("body"), c.Args[min(2, len(c.Args)):]
	c.Require(len(body.Inputs) == 2+len(carried) && len(body.Outputs) == 1+len(carried), "has scan outputs, which are not supported")
	count, again := maxSteps, !c.Has(1) || c.scalar(1) != 0
	if c.Has(0) {
		count = toInt(c.scalar(0))
	}
	for i := 0; i < count && again; i++ {
		s := c.scope.inner()
		for j, t := range append([]*Tensor{{DType: Int64, Values: []float64{float64(i)}}, {DType: Bool, Values: []float64{1}}}, carried...) {
			s.values[body.Inputs[j].Name] = t
		}
		outputs := c.requireOutputs(c.enter(body, s))
		c.Require(outputs != nil && c.steps <= maxSteps, "runs for too long")
		c.Require(!c.Has(1) || len(outputs[0].Values) == 1, "has a condition that depends on the data")
		carried, again = outputs[1:], !c.Has(1) || outputs[0].Values[0] != 0
	}
	return c.requireOutputs(carried)
}
