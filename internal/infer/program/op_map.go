package program

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
)

// mapping applies one function to each element, a rowMapping one to each row, and an expression several of either.
type (
	mapping    struct{ *vector.Function }
	rowMapping struct{ mapping }
	expression struct{ vector.Expression }
)

// Map applies a function to each element of its operands, which are broadcast.
func (b *Builder) Map(f *vector.Function, operands ...*Value) *Value {
	if !f.Takes(len(operands)) {
		b.fail("%d is the wrong number of inputs", len(operands))
	}
	var inputs [3]*Value
	dims := operands[0].Dims
	for i, x := range operands {
		dims, inputs[i] = b.Broadcast(dims, x.Dims), b.floats(x)
	}
	var op operation = mapping{f}
	if f.OfRows() {
		op = rowMapping{mapping{f}}
	}
	return b.add(op, vector.Float32, dims, inputs[:len(operands)]...)
}

// function returns the function that v is of its inputs, or nil.
func (v *Value) function() *vector.Function {
	m, _ := v.op.(mapping)
	return m.Function
}

// instruction is function for those of rows too.
func (v *Value) instruction() *vector.Function {
	if m, ok := v.op.(rowMapping); ok {
		return m.Function
	}
	return v.function()
}

func (m mapping) lower(p *planner, v *Value, in []vector.View) vector.View {
	return (&expression{[]vector.Instruction{{Function: m.Function, Operands: rowMajor(len(in))}}}).lower(p, v, in)
}

func (e *expression) lower(p *planner, v *Value, in []vector.View) vector.View {
	order := p.resultOrder(v.Dims, in)
	if e.OfRows() {
		order = withInnermost(order, v.Rank()-1)
	} else if p.isNarrow(v.Dims, order, in...) {
		order = alongLongest(v.Dims, order)
	}
	dst := p.vectorDestination(v, order)
	if !e.OfRows() && p.isNarrow(v.Dims, order, dst) {
		dst = p.temporary(v.Type, v.Dims, order)
	}
	p.conform(v.Dims, dst.Order(), in)
	p.loop(vector.Map(dst, in, e.Expression...), dst, in...)
	p.allowInPlace(dst, in, len(in))
	return dst
}

// fuseExpressions makes one step of mappings whose results no other step reads, and of a reduction with those before it.
func fuseExpressions(g *dag) {
	for _, root := range slices.Backward(g.values) {
		r, reduces := root.op.(*reduction)
		if root.uses == 0 || root.instruction() == nil && (!reduces || root.inputs[0].function() == nil || root.inputs[0].uses > 1) {
			continue
		}
		var members []*Value
		if reduces {
			members, root.inputs = expressionOf(root.inputs[0], (*Value).function)
			r.expression, members = compile(members, root.inputs), append(members, root)
		} else {
			var inputs []*Value
			members, inputs = expressionOf(root, (*Value).instruction)
			root.op, root.inputs = &expression{compile(members, inputs)}, inputs
		}
		for _, v := range members[:len(members)-1] {
			v.uses = 0
		}
	}
}

// expressionOf returns the mappings that can be fused into root, each after its
// inputs, and the other values that they read.
func expressionOf(root *Value, function func(*Value) *vector.Function) (members, inputs []*Value) {
	members, inputs = append(make([]*Value, 0, 4), root), union(make([]*Value, 0, len(root.inputs)), root.inputs)
	for i := 0; i < len(inputs) && len(members) < vector.MaxInstructions; i++ {
		v := inputs[i]
		if function(v) == nil || !slices.Equal(v.Dims, root.Dims) || usesIn(members, v) < v.uses {
			continue
		}
		if grown := union(slices.Concat(inputs[:i], inputs[i+1:]), v.inputs); len(grown) <= vector.MaxInputs {
			members, inputs, i = append(members, v), grown, -1
		}
	}
	slices.Reverse(members)
	return members, inputs
}

func usesIn(users []*Value, v *Value) (n int) {
	for _, user := range users {
		for _, in := range user.inputs {
			if in == v {
				n++
			}
		}
	}
	return n
}

func union(set, more []*Value) []*Value {
	for _, v := range more {
		if !slices.Contains(set, v) {
			set = append(set, v)
		}
	}
	return set
}

// compile gives each member an instruction, except that a sum and a product that only it reads share one.
func compile(members, inputs []*Value) (e vector.Expression) {
	productIn := func(sum *Value) int {
		if sum.function() != vector.Add {
			return -1
		}
		return slices.IndexFunc(sum.inputs, func(v *Value) bool {
			return v.function() == vector.Mul && v.uses == 1 && slices.Contains(members, v)
		})
	}
	numbered := append(make([]*Value, 0, vector.MaxInputs+vector.MaxInstructions), inputs...)
	for _, v := range members {
		f, operands := v.instruction(), v.inputs
		if i := productIn(v); i >= 0 {
			f, operands = vector.MulAdd, append(slices.Clone(operands[i].inputs), operands[1-i])
		} else if slices.ContainsFunc(members, func(sum *Value) bool { return productIn(sum) >= 0 && sum.inputs[productIn(sum)] == v }) {
			continue
		}
		instruction := vector.Instruction{Function: f, Operands: make([]int, 0, len(operands))}
		for _, x := range operands {
			instruction.Operands = append(instruction.Operands, slices.Index(numbered, x))
		}
		e, numbered = append(e, instruction), append(numbered, v)
	}
	return e
}
