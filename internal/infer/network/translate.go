package network

import (
	"maps"
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
)

type value = *program.Value

// operator is how an ONNX operator runs. Package graph has inferred its sizes.
type operator struct {
	// attributes lists those that it takes, each as a name or as name=one|other.
	attributes string
	// translate returns the first output. It is nil for an operator that only inference evaluates.
	translate func(node) value
	outputs   int  // that it can give, if more than one
	onlySizes bool // it is refused where its inputs depend on the data
}

// operators holds every supported operator. Each family is in a file of its own.
var operators = func() map[string]operator {
	all := map[string]operator{}
	for _, family := range []map[string]operator{layers, pools, resizes, normalizations, reductions, activations, arithmetic, moves, control} {
		maps.Copy(all, family)
	}
	return all
}()

// translator builds a program as inference walks a model.
type translator struct {
	b      *program.Builder
	values map[*graph.Tensor]value
}

// value returns the value of a tensor, or nil if it has none.
func (t translator) value(x *graph.Tensor) value {
	if t.values[x] == nil {
		elements, ok := x.Elements()
		if !ok {
			return nil
		}
		if isInteger(x.DType) {
			elements = slices.Clone(elements)
			for i, e := range elements {
				elements[i] = exactInteger(float64(e))
			}
		}
		t.values[x] = t.b.Constant(x.Dims, elements)
	}
	return t.values[x]
}

func (t translator) translate(c *graph.Call, results []*graph.Tensor) {
	if !slices.ContainsFunc(results, func(r *graph.Tensor) bool { return !r.Known() }) {
		return
	}
	n, op := node{c, t, results}, operators[c.Operator()]
	c.Require(op.translate != nil, "is supported only where it computes sizes")
	c.Require(isSupported(results[0].DType), "has the dtype %v, which is not supported", results[0].DType)
	t.b.Origin = program.Origin{Name: c.Path(), Operator: c.Op}
	if v := op.translate(n); v != nil {
		n.set(results[0], v)
	}
}

// node is one use of an operator.
type node struct {
	*graph.Call
	translator
	results []*graph.Tensor
}

func (n node) set(result *graph.Tensor, v value) {
	n.Require(slices.Equal(v.Dims, result.Dims), "has inputs that make %v, where %v is needed", v.Dims, result.Dims)
	if n.values[result] = v; v.Constant() != nil && !result.Known() {
		result.Learn(v.Constant())
	}
}

func (n node) dims() []int { return n.results[0].Dims }

func (n node) in(i int) value {
	v := n.value(n.In(i))
	n.Require(v != nil, "needs input %d, which cannot be computed", i)
	return v
}

// optional returns input i, or nil if it is left out.
func (n node) optional(i int) value {
	if !n.Has(i) {
		return nil
	}
	return n.in(i)
}

// parameter returns a number that old opsets give as an attribute, and new ones as input i.
func (n node) parameter(name string, i int, fallback float32) value {
	if n.Has(i) {
		return n.b.Reshape(n.in(i))
	}
	return n.b.Scalar(n.Float(name, fallback))
}

func (n node) apply(f *vector.Function, operands ...value) value { return n.b.Map(f, operands...) }

func (n node) add(x, y value) value           { return n.apply(vector.Add, x, y) }
func (n node) sub(x, y value) value           { return n.apply(vector.Sub, x, y) }
func (n node) mul(x, y value) value           { return n.apply(vector.Mul, x, y) }
func (n node) div(x, y value) value           { return n.apply(vector.Div, x, y) }
func (n node) plus(x value, c float32) value  { return n.add(x, n.b.Scalar(c)) }
func (n node) times(x value, c float32) value { return n.mul(x, n.b.Scalar(c)) }
func (n node) reciprocal(x value) value       { return n.div(n.b.Scalar(1), x) }

// axesFrom returns the axes of x from the given one on.
func axesFrom(x value, first int) []int { return vector.RowMajor(len(x.Dims))[first:] }
