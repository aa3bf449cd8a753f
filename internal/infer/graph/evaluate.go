package graph

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
)

const (
	maxSteps = 2_000_000
	maxDepth = 64 // of functions and branches within each other
)

var errTooManySteps = fmt.Errorf("the model has more than %d nodes and connections, with its functions expanded", maxSteps)

// evaluator walks a model once, in the order of its nodes.
type evaluator struct {
	Listing
	model      *Model
	layers     map[conv.Shape]int         // indices into Layers
	unresolved map[*unknownShapeError]int // indices into Unresolved

	symbols    map[string]int // open sizes of the inputs, by name
	batched    bool           // some batch is not 1
	resized    bool           // some other open size is not 1
	overridden bool           // some fixed size was replaced

	contradicted  bool   // the file states sizes that are not those of this input
	statedWarning string // is given if a layer follows

	batchAxes []batchAxis
	factors   map[batchAxis]int // multiply a batch; 0 leaves the size open
	probe     *probe            // if set, takes the layers in place of the listing

	steps, depth int

	visit   Visitor            // set for a walk
	failure *unknownShapeError // ends it
}

func newEvaluator(m *Model) (e *evaluator, top *scope) {
	e = &evaluator{model: m, layers: map[conv.Shape]int{}, unresolved: map[*unknownShapeError]int{}, symbols: map[string]int{}, factors: map[batchAxis]int{}}
	e.DTypes = map[string]int{}
	return e, &scope{values: map[string]*Tensor{}}
}

func (e *evaluator) checkSteps() error {
	if e.steps > maxSteps {
		return errTooManySteps
	}
	return nil
}

// scope holds the values of one graph. A branch also sees those around it.
type scope struct {
	values     map[string]*Tensor
	outer      *scope
	prefix     string                // of layers' names: the calls that led here
	attributes map[string]*Attribute // of the enclosing function
	err        *unknownShapeError    // leaves every layer in the scope unresolved
}

func (s *scope) inner() *scope {
	return &scope{map[string]*Tensor{}, s, s.prefix, s.attributes, s.err}
}

func (s *scope) lookup(name string) *Tensor {
	for ; s != nil; s = s.outer {
		if t, ok := s.values[name]; ok {
			return t
		}
	}
	return &Tensor{err: &unknownShapeError{cause: "the value " + Quote(name) + " is used before any node makes it"}}
}

// run evaluates a graph and returns its outputs.
func (e *evaluator) run(g *Graph, s *scope) (outputs []*Tensor) {
	e.depth++
	defer func() { e.depth-- }()
	e.steps += len(g.Constants) + len(g.Outputs)
	maps.Copy(s.values, g.Constants)
	for _, n := range g.Nodes {
		if e.steps += n.ownSteps(); e.steps > maxSteps || e.failure != nil {
			return nil
		}
		e.step(g, newCall(e, n, s))
	}
	for _, out := range g.Outputs {
		outputs = append(outputs, s.lookup(out.Name))
	}
	return outputs
}

func (e *evaluator) step(g *Graph, c *Call) {
	results, err := c.try()
	if e.visit != nil {
		e.failure = cmp.Or(e.failure, err)
	}
	if err != nil && c.isConvolution() {
		e.addUnresolved(c.scope.prefix+c.Name, err)
	}
	for i, name := range c.Outputs {
		var t *Tensor
		if i < len(results) {
			t = results[i]
			e.compareStated(g.declared[name], t)
		} else if t = c.statedShape(g.declared[name]); t == nil {
			if t = (&Tensor{err: err}); err == nil {
				t.err = c.errorf("has an output whose size is not inferred")
			}
		}
		if from := c.dequantizedFrom(); from != 0 {
			marked := *t
			marked.dequantizedFrom, t = from, &marked
		}
		c.scope.values[name] = t
	}
}

func (e *evaluator) addUnresolved(layer string, err *unknownShapeError) {
	i, ok := e.unresolved[err]
	if !ok {
		i, e.unresolved[err] = len(e.Unresolved), len(e.Unresolved)
		e.Unresolved = append(e.Unresolved, Unresolved{Cause: err.cause})
	}
	e.Unresolved[i].Layers = append(e.Unresolved[i].Layers, layer)
}

// isConvolution is true of other domains' convolutions too, so that none goes
// missing without a warning.
func (c *Call) isConvolution() bool {
	return strings.Contains(c.Op, "Conv") && !strings.Contains(c.Op, "Convert")
}

// try infers a node's outputs. An operator gives up by panicking with a
// *unknownShapeError, which keeps the many operators short.
func (c *Call) try() (results []*Tensor, err *unknownShapeError) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case *unknownShapeError:
			results, err = nil, r
		default:
			panic(r)
		}
	}()
	return c.infer(), nil
}

func (c *Call) infer() []*Tensor {
	if body := c.model.functions[c.functionID()]; body != nil {
		return c.expand(body)
	}
	name := c.Operator()
	switch {
	case name == "If":
		return c.branch()
	case name == "Loop" && c.visit != nil:
		return c.unroll()
	}
	operator := operators[name]
	if operator == nil {
		panic(c.unknown())
	}
	if c.scope.err != nil {
		panic(c.scope.err)
	}
	results := operator(c)
	for _, t := range results {
		if !ValidDims(t.Dims) {
			panic(c.errorf("would have the impossible size %s", FormatDims(t.Dims)))
		}
	}
	c.traceValues(results)
	if c.visit != nil {
		c.visit(c, results)
	}
	return results
}

// unknown gives up on an operator, and on the layers in its graphs.
func (c *Call) unknown() *unknownShapeError {
	err := c.errorf("has outputs whose sizes are not inferred")
	if slices.Contains([]string{"NonMaxSuppression", "Compress", "Unique"}, c.Op) {
		err = c.errorf(dependsOnData)
	}
	for body := range c.Graphs() {
		s := c.scope.inner()
		s.err = cmp.Or(s.err, err)
		c.enter(body, s)
	}
	for _, t := range c.Args {
		if t != nil && t.err != nil {
			return cmp.Or(c.scope.err, t.err)
		}
	}
	return cmp.Or(c.scope.err, err)
}

// traceValues remembers where values were lost, to name that operator or ask for
// those inputs if a size needs them. A result has its first input's dtype by default.
func (c *Call) traceValues(results []*Tensor) {
	origin, lost, sources, dtype := "", true, uint64(0), Float32
	for _, t := range slices.Backward(c.Args) {
		if t == nil {
			continue
		}
		if dtype = t.DType; !t.Known() {
			origin, lost, sources = t.origin, false, sources|t.sources
		}
	}
	for i, t := range results {
		if !t.Known() {
			if lost {
				origin = c.String()
			}
			traced := *t
			traced.origin, traced.sources, traced.DType = origin, sources, cmp.Or(t.DType, dtype)
			results[i] = &traced
		}
	}
}
