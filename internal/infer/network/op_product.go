package network

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
)

const gemmAttributes = "alpha beta transA transB"

var products = withMicrosoft(map[string]*operator{
	"Gemm":   {attributes: gemmAttributes, build: numeric(gemm)},
	"MatMul": {build: numeric(func(n node) value { return n.product(n.in(0), n.in(1), n.matMul) })},
	"Det":    {build: determinant},
	"Einsum": {attributes: "equation", build: numeric(einsum)},
}, map[string]*operator{
	"FusedGemm": {attributes: gemmAttributes + " activation activation_alpha activation_beta activation_gamma", build: func(n node) value {
		return n.fusedActivation(gemm(n), n.float("activation_alpha", 0), n.float("activation_beta", 0))
	}},
	"FusedMatMul": {attributes: "alpha transA transB transBatchA=0 transBatchB=0", build: func(n node) value {
		return n.times(n.product(n.flipped(0, "transA"), n.flipped(1, "transB"), n.matMul), n.float("alpha", 1))
	}},
})

// flipped returns input i, with its matrices transposed if an attribute says so.
func (n node) flipped(i int, attribute string) value {
	if x := n.in(i); n.flag(attribute) && x.Rank() > 1 {
		return n.b.Once(attribute, func() []value { return []value{n.moveAxis(x, x.Rank()-1, x.Rank()-2)} }, x)[0]
	}
	return n.in(i)
}

func gemm(n node) value {
	if n.in(0).Rank() == 1 { // as ONNX Runtime allows
		n.args[0].Value = n.insertAxis(n.in(0), 0)
	}
	n.shaped(0, -1, -1)
	y := n.times(n.matMul(n.flipped(0, "transA"), n.shaped(1, -1, -1), n.flag("transB")), n.float("alpha", 1))
	if beta := n.float("beta", 1); n.has(2) && beta != 0 {
		return n.b.Expand(n.add(y, n.times(n.in(2), beta)), y.Dims)
	}
	return y
}

// product lets multiply take a list for a matrix, as NumPy does.
func (n node) product(x, y value, multiply func(x, y value, transposed bool) value) value {
	switch {
	case x.Rank() == 0 || y.Rank() == 0:
		n.fail("cannot multiply a scalar")
	case y.Rank() == 1:
		z := n.product(x, n.insertAxis(y, 1), multiply)
		return n.at(z, z.Rank()-1, 0)
	case x.Rank() == 1:
		z := multiply(n.insertAxis(x, 0), y, false)
		return n.at(z, z.Rank()-2, 0)
	}
	return multiply(x, y, false)
}

// matMul is that of the builder, for integers too.
func (n node) matMul(x, y value, transposed bool) value {
	if x.Type != vector.Int64 {
		return n.b.MatMul(x, y, transposed)
	}
	if !transposed {
		y = n.moveAxis(y, y.Rank()-1, y.Rank()-2)
	}
	stack, a, b := n.b.Broadcast(x.Dims[:x.Rank()-2], y.Dims[:y.Rank()-2]), x.Dims[x.Rank()-2:], y.Dims[y.Rank()-2:]
	n.require(a[1] == b[1], "cannot multiply rows of %d by columns of %d", a[1], b[1])
	dims := slices.Concat(stack, []int{a[0], b[0]})
	return n.b.Custom(vector.Int64, dims, program.Loop{Items: vector.Size(dims), Cost: a[1], Run: func(t vector.Task) {
		for i := range t.Items() {
			row, column, sum := vector.In[int64](t, 0)[i/b[0]*a[1]:][:a[1]], vector.In[int64](t, 1)[(i/b[0]/a[0]*b[0]+i%b[0])*a[1]:], int64(0)
			for k, v := range row {
				sum += v * column[k]
			}
			vector.Out[int64](t)[i] = sum
		}
	}}, n.b.Expand(x, slices.Concat(stack, a)), n.b.Expand(n.b.Convert(y, vector.Int64), slices.Concat(stack, b)))
}

// einsum gives every input an axis for each label, and then multiplies from the left.
func einsum(n node) value {
	terms, result := n.equation()
	var labels []rune
	for _, label := range slices.Concat(result, slices.Concat(terms...)) {
		if !slices.Contains(labels, label) {
			labels = append(labels, label)
		}
	}
	n.require(len(labels) <= graph.MaxRank, "has more than %d labels", graph.MaxRank)
	var x value
	for i, term := range terms {
		needed := func(axis int) bool {
			return axis < len(result) || slices.Contains(slices.Concat(terms[i+1:]...), labels[axis])
		}
		if y := n.aligned(n.in(i), term, labels); x == nil {
			x = n.sum(y, slices.DeleteFunc(vector.RowMajor(len(labels)), needed)...)
		} else {
			x = n.contract(x, y, needed)
		}
	}
	return n.b.Reshape(x, x.Dims[:len(result)]...)
}

// equation returns the labels of each input's axes and of the result's. Those of an ellipsis are negative.
func (n node) equation() (terms [][]rune, result []rune) {
	left, right, explicit := strings.Cut(strings.NewReplacer(" ", "", "...", ".").Replace(n.text("equation", "")), "->")
	expand := func(term string, dots int) (labels []rune) {
		for _, label := range term {
			if label != '.' {
				labels = append(labels, label)
				continue
			}
			for ; dots > 0; dots-- {
				labels = append(labels, rune(-dots))
			}
		}
		return labels
	}
	dots := 0
	for i, term := range strings.Split(left, ",") {
		spare := n.in(i).Rank() - len(expand(term, 0))
		terms, dots = append(terms, expand(term, spare)), max(dots, spare)
		n.require(len(terms[i]) == n.in(i).Rank(), "has not a label for each axis of input %d", i)
	}
	if !explicit {
		once := slices.DeleteFunc([]rune(left), func(r rune) bool { return r == ',' || r == '.' || strings.Count(left, string(r)) > 1 })
		right = "." + string(slices.Sorted(slices.Values(once)))
	}
	result = expand(right, dots)
	for i, label := range result {
		n.require(slices.Contains(slices.Concat(terms...), label) && !slices.Contains(result[:i], label), "cannot give its result the label %q", label)
	}
	return terms, result
}

// aligned returns x with an axis for each label. It takes the diagonal where its own repeat.
func (n node) aligned(x value, own, labels []rune) value {
	own = slices.Clone(own)
	for j := len(own) - 1; j > 0; j-- {
		if i := slices.Index(own, own[j]); i < j {
			size := x.Dims[i]
			n.require(x.Dims[j] == size, "has two sizes for the label %q", own[j])
			x, own = n.moveAxis(x, j, i+1), slices.Delete(own, j, j+1)
			x = n.b.Slice(n.b.Reshape(x, slices.Replace(slices.Clone(x.Dims), i, i+2, size*size)...), i, 0, size, size+1)
		}
	}
	order, dims := vector.RowMajor(len(own)), ones(len(labels))
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(slices.Index(labels, own[a]), slices.Index(labels, own[b])) })
	for axis, label := range own {
		dims[slices.Index(labels, label)] = x.Dims[axis]
	}
	return n.b.Reshape(n.b.Transpose(x, order...), dims...)
}

// contract sums the products of x and y along the axes that are not needed.
func (n node) contract(x, y value, needed func(axis int) bool) value {
	var stack, rows, cols, inner []int
	for axis, d := range n.b.Broadcast(x.Dims, y.Dims) {
		switch both := x.Dims[axis] == y.Dims[axis]; {
		case both && needed(axis):
			stack = append(stack, axis)
		case both:
			inner = append(inner, axis)
		case x.Dims[axis] == d && needed(axis):
			rows = append(rows, axis)
		case needed(axis):
			cols = append(cols, axis)
		default:
			x, y, stack = n.sum(x, axis), n.sum(y, axis), append(stack, axis)
		}
	}
	sizes := func(v value, axes []int) (dims []int) {
		for _, axis := range axes {
			dims = append(dims, v.Dims[axis])
		}
		return dims
	}
	if vector.Size(sizes(x, inner)) == 1 {
		return n.mul(x, y)
	}
	matrices := func(v value, own, others []int) value {
		ordered := n.b.Transpose(v, slices.Concat(stack, own, others, inner)...)
		return n.b.Reshape(ordered, vector.Size(sizes(v, stack)), vector.Size(sizes(v, own)), vector.Size(sizes(v, inner)))
	}
	z := n.matMul(matrices(x, rows, cols), matrices(y, cols, rows), true)
	z = n.b.Reshape(z, slices.Concat(sizes(x, stack), sizes(x, rows), sizes(y, cols), ones(len(inner)))...)
	back := make([]int, z.Rank())
	for i, axis := range slices.Concat(stack, rows, cols, inner) {
		back[axis] = i
	}
	return n.b.Transpose(z, back...)
}

// determinant eliminates in float64, with the largest pivot of each column.
func determinant(n node) value {
	x := n.ranked(0, 2)
	size := x.Dims[x.Rank()-1]
	n.require(x.Dims[x.Rank()-2] == size, "needs square matrices")
	return n.b.Reshape(alongLines(n, x, axesFrom(x, x.Rank()-2), 1, func(t vector.Task, dst, elements []float32) {
		m, product := convert(vector.Scratch[float64](t.Thread, len(elements)), elements), 1.0
		for k := 0; k < size && product != 0 && !t.Cancelled(); k++ {
			top := m[k*size:][:size]
			for row := range slices.Chunk(m[(k+1)*size:], size) {
				if math.Abs(row[k]) > math.Abs(top[k]) {
					for j := range row {
						row[j], top[j] = -top[j], row[j] // which keeps the sign
					}
				}
				for j := size - 1; j >= k && top[k] != 0; j-- {
					row[j] -= top[j] * (row[k] / top[k])
				}
			}
			product *= top[k]
		}
		dst[0] = float32(product)
	}), x.Dims[:x.Rank()-2]...)
}
