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
	if f.OfRows() {
		return b.add(rowMapping{mapping{f}}, vector.Float32, dims, inputs[:len(operands)]...)
	}
	lead := slices.IndexFunc(inputs[:len(operands)], func(x *Value) bool {
		return len(x.inputs) == 1 && x.function() == nil && x.inputs[0].followsConvolution(2*longestForm)
	})
	return b.mapBeforeViews(f, dims, inputs[:len(operands)], lead)
}

// mapBeforeViews maps first and changes the view then, as far as the leading operand is a view of a
// convolution, which may then fuse the function. TensorFlow's exports and transformers have such transposes.
func (b *Builder) mapBeforeViews(f *vector.Function, dims []int, operands []*Value, lead int) *Value {
	x := operands[max(lead, 0)]
	t, transposed := x.op.(*transpose)
	if lead < 0 || !transposed && x == x.BeforeReshape() || !slices.Equal(x.Dims, dims) {
		return b.add(mapping{f}, vector.Float32, dims, operands...)
	}
	before, moved := x.inputs[0].Dims, make([]*Value, len(operands))
	for i, y := range operands {
		switch {
		case y == x:
			moved[i] = x.inputs[0]
		case y.Size() == 1:
			moved[i] = b.Reshape(y)
		case transposed && (!y.IsConstant() || y.Size() == slices.Max(y.Dims)):
			moved[i] = b.Transpose(b.Reshape(y, append(slices.Repeat([]int{1}, len(dims)-y.Rank()), y.Dims...)...), t.inverse()...)
		case !transposed && slices.Equal(y.Dims, dims) && slices.Equal(y.BeforeReshape().Dims, before):
			moved[i] = y.BeforeReshape()
		default:
			return b.add(mapping{f}, vector.Float32, dims, operands...)
		}
	}
	if transposed {
		return b.Transpose(b.mapBeforeViews(f, before, moved, lead), t.order...)
	}
	return b.Reshape(b.mapBeforeViews(f, before, moved, lead), dims...)
}

// followsConvolution reports whether at most so many mappings and views lie between v and one.
func (v *Value) followsConvolution(steps int) bool {
	switch v.op.(type) {
	case *convolution:
		return true
	case mapping, reshape, *transpose:
		return steps > 0 && v.inputs[max(slices.IndexFunc(v.inputs, func(x *Value) bool { return x.op != nil }), 0)].followsConvolution(steps-1)
	}
	return false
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
	} else if p.lengthenRows(v.Dims, order, in); p.isNarrow(v.Dims, order, in...) {
		if whole := v.plan.whole; whole != nil && whole.Rank() == v.Rank() && whole.Size() > 4*v.Size() { // a small part must not reorder the whole
			p.place(v, order)
		}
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

// compile gives each member an instruction, except that a sum and a product that only it reads share one,
// with a ReLU after them, as where a normalisation follows no convolution.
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
		} else if last := len(e) - 1; f == vector.ReLU && last >= 0 && e[last].Function == vector.MulAdd && numbered[len(numbered)-1] == operands[0] && operands[0].uses == 1 {
			e[last].Function, numbered[len(numbered)-1] = vector.RectifiedMulAdd, v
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
