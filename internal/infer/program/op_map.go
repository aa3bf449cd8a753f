package program

import (
	"cmp"
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
)

// mapping applies one function to each element, and an expression several.
type (
	mapping    struct{ *vector.Function }
	expression struct{ instructions []vector.Instruction }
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
	return b.add(mapping{f}, vector.Float32, dims, inputs[:len(operands)]...)
}

// function returns the function that v is of its inputs, or nil.
func (v *Value) function() *vector.Function {
	m, _ := v.op.(mapping)
	return m.Function
}

func (m mapping) lower(p *planner, v *Value, in []vector.View) vector.View {
	return (&expression{[]vector.Instruction{{Function: m.Function, Operands: rowMajor(len(in))}}}).lower(p, v, in)
}

func (e *expression) lower(p *planner, v *Value, in []vector.View) vector.View {
	dst := p.vectorDestination(v, p.resultOrder(v, in))
	for i, x := range in {
		in[i] = x.Expand(v.Dims)
		if axis := dst.Adjacent(); axis >= 0 && in[i].Strides[axis] > 1 {
			own := x.Expand(slices.Concat(slices.Repeat([]int{1}, v.Rank()-len(x.Dims)), x.Dims))
			in[i] = p.dense(own, dst.Order()).Expand(v.Dims)
		}
	}
	p.loop(vector.Map(p.set, dst, in, e.instructions...), dst, in...)
	p.allowInPlace(dst, in, len(in))
	return dst
}

// resultOrder returns that of the leader, unless the result is much larger, as in an outer product.
func (p *planner) resultOrder(v *Value, in []vector.View) []int {
	const long = 16
	leader := p.leader(in).Expand(v.Dims)
	if last := v.Rank() - 1; last >= 0 && leader.Strides[last] == 0 && v.Dims[last] >= long {
		return rowMajor(v.Rank())
	}
	return leader.Order()
}

// leader returns the input whose order a result should have: the largest, and of
// those one that a step has written.
func (p *planner) leader(in []vector.View) vector.View {
	weight := func(v vector.View) int {
		size := 2
		for axis, d := range v.Dims {
			if v.Strides[axis] != 0 {
				size *= d
			}
		}
		if p.buffer(v).inArena() {
			size++
		}
		return size
	}
	return slices.MaxFunc(in, func(a, b vector.View) int { return cmp.Compare(weight(a), weight(b)) })
}

// fuseExpressions makes one step of mappings whose results no other step reads.
func fuseExpressions(g *dag) {
	for _, root := range slices.Backward(g.values) {
		if root.uses == 0 || root.function() == nil {
			continue
		}
		members, inputs := expressionOf(root, make([]*Value, vector.MaxInstructions))
		root.op, root.inputs = compile(members, inputs), inputs
		for _, v := range members[:len(members)-1] {
			v.uses = 0
		}
	}
}

// expressionOf returns the mappings that can be fused into root, each after its
// inputs, and the other values that they read.
func expressionOf(root *Value, room []*Value) (members, inputs []*Value) {
	members, inputs = append(room[:0], root), union(make([]*Value, 0, len(root.inputs)), root.inputs)
	for i := 0; i < len(inputs) && len(members) < vector.MaxInstructions; i++ {
		v := inputs[i]
		if v.function() == nil || !slices.Equal(v.Dims, root.Dims) || usesIn(members, v) < v.uses {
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
func compile(members, inputs []*Value) *expression {
	productIn := func(sum *Value) int {
		if sum.function() != vector.Add {
			return -1
		}
		return slices.IndexFunc(sum.inputs, func(v *Value) bool {
			return v.function() == vector.Mul && v.uses == 1 && slices.Contains(members, v)
		})
	}
	e, numbered := new(expression), append(make([]*Value, 0, vector.MaxInputs+vector.MaxInstructions), inputs...)
	for _, v := range members {
		f, operands := v.function(), v.inputs
		if i := productIn(v); i >= 0 {
			f, operands = vector.MulAdd, append(slices.Clone(operands[i].inputs), operands[1-i])
		} else if slices.ContainsFunc(members, func(sum *Value) bool { return productIn(sum) >= 0 && sum.inputs[productIn(sum)] == v }) {
			continue
		}
		instruction := vector.Instruction{Function: f, Operands: make([]int, 0, len(operands))}
		for _, x := range operands {
			instruction.Operands = append(instruction.Operands, slices.Index(numbered, x))
		}
		e.instructions, numbered = append(e.instructions, instruction), append(numbered, v)
	}
	return e
}
