package vector

import (
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/convtune/convtune/internal/cpu/simd"
)

const fence = -12345

// trial is one random case: its buffers, whose gaps hold the fence.
type trial struct {
	*testing.T
	*rand.Rand
	set     *simd.Set
	buffers [][]float32
}

func eachTrial(t *testing.T, trials int, check func(c *trial)) {
	for _, set := range simd.Available() {
		for seed := range uint64(trials) {
			if !t.Run(fmt.Sprint(set.Name, "/", seed), func(t *testing.T) {
				check(&trial{T: t, Rand: rand.New(rand.NewPCG(seed, 1)), set: set})
			}) {
				return
			}
		}
	}
}

// dims has a long axis now and then, so that a loop takes several tasks.
func (c *trial) dims(rank int) []int {
	dims := make([]int, rank)
	for axis := range dims {
		dims[axis] = 1 + c.IntN(5)
	}
	dims[c.IntN(rank)] = 1 + c.IntN(70)
	if c.IntN(8) == 0 {
		dims[c.IntN(rank)] = 1 + c.IntN(40_000/Size(dims)+1)
	}
	return dims
}

// view returns random elements in a new buffer, in the given order, perhaps with gaps.
func (c *trial) view(dims, order []int) View {
	whole := slices.Clone(dims)
	if c.IntN(2) == 0 {
		whole[c.IntN(len(dims))] += 3
	}
	v := Dense(len(c.buffers), whole, order)
	v.Dims, v.Offset = dims, 1+c.IntN(20)
	c.buffers = append(c.buffers, slices.Repeat([]float32{fence}, v.End()+20))
	for at := range places(dims) {
		*c.element(v, at) = float32(3 * c.NormFloat64())
	}
	return v
}

func (c *trial) element(v View, at []int) *float32 {
	offset := v.Offset
	for axis, i := range at {
		offset += i * v.Strides[axis]
	}
	return &c.buffers[v.Buffer][offset]
}

func (c *trial) at(v View, at []int) float64 { return float64(*c.element(v, at)) }

func places(dims []int) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		at := make([]int, len(dims))
		for rest := range Size(dims) {
			for axis, d := range dims {
				at[axis], rest = rest%d, rest/d
			}
			if !yield(at) {
				return
			}
		}
	}
}

func with(at []int, axis, i int) []int {
	at = slices.Clone(at)
	at[axis] = i
	return at
}

// check runs a loop's tasks in any order. It must set dst to what is wanted, and write nothing else.
func (c *trial) check(l Loop, dst View, tolerance float64, want func(at []int) float64) {
	thread := NewThread(c.set, c.buffers)
	for _, task := range c.Perm(l.Tasks()) {
		l.Run(thread, task)
	}
	for at := range places(dst.Dims) {
		got, want := c.at(dst, at), want(at)
		if math.IsNaN(got) != math.IsNaN(want) || got != want && (math.IsInf(want, 0) || math.Abs(got-want) > tolerance*(1+math.Abs(want))) {
			c.Fatalf("%+v has %g at %v, want %g", dst, got, at, want)
		}
		*c.element(dst, at) = fence
	}
	if i := slices.IndexFunc(c.buffers[dst.Buffer], func(x float32) bool { return x != fence }); i >= 0 {
		c.Fatalf("element %d, outside %+v, was written", i, dst)
	}
}

func choose(test bool, yes, no float64) float64 {
	if test {
		return yes
	}
	return no
}

var definitions = []struct {
	*Function
	operands int
	value    func(a, b, c float64) float64
}{
	{Add, 2, func(a, b, _ float64) float64 { return a + b }},
	{Sub, 2, func(a, b, _ float64) float64 { return a - b }},
	{Mul, 2, func(a, b, _ float64) float64 { return a * b }},
	{Div, 2, func(a, b, _ float64) float64 { return a / b }},
	{Max, 2, func(a, b, _ float64) float64 { return max(a, b) }},
	{Min, 2, func(a, b, _ float64) float64 { return min(a, b) }},
	{PReLU, 2, func(a, b, _ float64) float64 { return max(a, 0) + b*min(a, 0) }},
	{MulAdd, 3, func(a, b, c float64) float64 { return a*b + c }},
	{RectifiedMulAdd, 3, func(a, b, c float64) float64 { return max(a*b+c, 0) }},
	{Identity, 1, func(a, _, _ float64) float64 { return a }},
	{Log, 1, func(a, _, _ float64) float64 { return math.Log(a) }},
	{Softplus, 1, func(a, _, _ float64) float64 { return max(a, 0) + math.Log1p(math.Exp(-math.Abs(a))) }},
	{Sqrt, 1, func(a, _, _ float64) float64 { return math.Sqrt(a) }},
	{Exp, 1, func(a, _, _ float64) float64 { return math.Exp(a) }},
	{ReLU, 1, func(a, _, _ float64) float64 { return max(a, 0) }},
	{Clamp(-1, 2), 1, func(a, _, _ float64) float64 { return min(max(a, -1), 2) }},
	{LeakyReLU(0.25), 1, func(a, _, _ float64) float64 { return max(a, a/4) }},
	{Sigmoid, 1, func(a, _, _ float64) float64 { return 1 / (1 + math.Exp(-a)) }},
	{SiLU, 1, func(a, _, _ float64) float64 { return a / (1 + math.Exp(-a)) }},
	{Mish, 1, func(a, _, _ float64) float64 { return a * math.Tanh(math.Log1p(math.Exp(a))) }},
	{HardSwish, 1, func(a, _, _ float64) float64 { return a * min(max(a/6+0.5, 0), 1) }},
	{Tanh, 1, func(a, _, _ float64) float64 { return math.Tanh(a) }},
	{UnitAtan, 1, func(a, _, _ float64) float64 { return min(max(math.Atan(a), -1), 1) }},
	{Erf, 1, func(a, _, _ float64) float64 { return math.Erf(a) }},
	{GELU, 1, func(a, _, _ float64) float64 { return a * (1 + math.Erf(a/math.Sqrt2)) / 2 }},
	{TanhGELU, 1, func(a, _, _ float64) float64 { return a * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(a+0.044715*a*a*a))) / 2 }},
	{Round, 1, func(a, _, _ float64) float64 { return math.RoundToEven(a) }},
	{Truncate, 1, func(a, _, _ float64) float64 { return math.Trunc(a) }},
	{Binade, 1, func(a, _, _ float64) float64 { return choose(math.IsNaN(a), math.Inf(1), math.Exp2(math.Logb(a))) }},
	{Floor, 1, func(a, _, _ float64) float64 { return math.Floor(a) }},
	{Ceil, 1, func(a, _, _ float64) float64 { return math.Ceil(a) }},
	{Equal, 2, func(a, b, _ float64) float64 { return choose(a == b, 1, 0) }},
	{Less, 2, func(a, b, _ float64) float64 { return choose(a < b, 1, 0) }},
	{LessOrEqual, 2, func(a, b, _ float64) float64 { return choose(a <= b, 1, 0) }},
	{Where, 3, func(a, b, c float64) float64 { return choose(a != 0, b, c) }},
	{Dequantize, 3, func(a, b, c float64) float64 { return (a - c) * b }},
	{Quantize(-3, 4), 3, func(a, b, c float64) float64 {
		return min(max(choose(math.IsNaN(a/b), 0, math.RoundToEven(float64(float32(a/b))))+c, -3), 4)
	}},
	{Scalar(func(a, b, c float32) float32 { return a - b*c }), 3, func(a, b, c float64) float64 { return a - b*c }},
}

func TestMapAppliesEachFunctionAndKeepsNaNs(t *testing.T) {
	next := 0
	eachTrial(t, 8*len(definitions), func(c *trial) {
		f, dims, order := definitions[next%len(definitions)], c.dims(3), c.Perm(3)
		next++
		var inputs []View
		for range f.operands {
			own := slices.Clone(dims)
			if c.IntN(3) == 0 {
				own[c.IntN(3)] = 1
			}
			if c.IntN(8) == 0 {
				order = c.Perm(3)
			}
			inputs = append(inputs, c.view(own, order).Expand(dims))
		}
		for _, in := range inputs {
			*c.element(in, []int{dims[0] - 1, dims[1] - 1, dims[2] - 1}) = float32(choose(f.Function == Where, 0, 2.5))
		}
		*c.element(inputs[c.IntN(f.operands)], []int{0, 0, 0}) = float32(math.NaN())
		dst := c.view(dims, order)
		c.check(Map(dst, inputs, Instruction{f.Function, RowMajor(f.operands)}), dst, 1e-5, func(at []int) float64 {
			return f.value(c.at(inputs[0], at), c.at(inputs[1%f.operands], at), c.at(inputs[2%f.operands], at))
		})
	})
}

func TestFunctionsSaturate(t *testing.T) {
	eachTrial(t, 1, func(c *trial) {
		for _, f := range definitions {
			if f.operands > 1 {
				continue
			}
			values := []float32{-3e38, -1e4, -200, -89, -20, 0, 20, 80}
			if f.Function != Exp {
				values = append(values, 200, 1e4, 3e38)
			}
			if f.Function == Log || f.Function == Softplus {
				values = append(values, 1.2e-38, 1e-9, 1, 1.41, 1.42, float32(math.Inf(1)), float32(math.Inf(-1)))
			}
			src, dst := c.view([]int{len(values)}, []int{0}), c.view([]int{len(values)}, []int{0})
			copy(c.buffers[src.Buffer][src.Offset:], values)
			c.check(Map(dst, []View{src}, Instruction{f.Function, []int{0}}), dst, 1e-5, func(at []int) float64 { return f.value(c.at(src, at), 0, 0) })
		}
	})
}

func TestMapChainsInstructions(t *testing.T) {
	eachTrial(t, 40, func(c *trial) {
		dims, order := c.dims(3), c.Perm(3)
		inputs, dst := []View{c.view(dims, order), c.view(with(dims, 1, 1), order).Expand(dims)}, c.view(dims, order)
		var instructions []Instruction
		for i := range 1 + c.IntN(MaxInstructions) {
			instructions = append(instructions, Instruction{[]*Function{Sub, Max}[c.IntN(2)], []int{1 + i, c.IntN(2 + i)}})
		}
		c.check(Map(dst, inputs, instructions...), dst, 0, func(at []int) float64 {
			values := []float32{*c.element(inputs[0], at), *c.element(inputs[1], at)}
			for _, in := range instructions {
				if a, b := values[in.Operands[0]], values[in.Operands[1]]; in.Function == Sub {
					values = append(values, a-b)
				} else {
					values = append(values, max(a, b))
				}
			}
			return float64(values[len(values)-1])
		})
	})
}

func TestCopyReordersAnyView(t *testing.T) {
	eachTrial(t, 200, func(c *trial) {
		rank := 1 + c.IntN(4)
		dims := c.dims(rank)
		dims[c.IntN(rank)] = 1 + c.IntN(40)
		src := c.view(dims, c.Perm(rank))
		src = src.Slice(0, 0, CeilDiv(dims[0], 2), 2)
		dst := c.view(src.Dims, c.Perm(rank))
		c.check(Copy(c.set, dst, src), dst, 0, func(at []int) float64 { return c.at(src, at) })
	})
}

func TestCopyInterleavesAFewLines(t *testing.T) {
	eachTrial(t, 80, func(c *trial) {
		dims := []int{1 + c.IntN(4), 2 + c.IntN(2), 1 + c.IntN(1<<c.IntN(14))}
		src, dst := c.view(dims, []int{0, 1, 2}), c.view(dims, []int{0, 2, 1})
		c.check(Copy(c.set, dst, src), dst, 0, func(at []int) float64 { return c.at(src, at) })
	})
}

func combine(maximum bool) (start float64, add func(total, weight, x float64) float64) {
	if maximum {
		return math.Inf(-1), func(total, _, x float64) float64 { return max(total, x) }
	}
	return 0, func(total, weight, x float64) float64 { return total + weight*x }
}

func TestReduceTakesRunsOfAnExpression(t *testing.T) {
	eachTrial(t, 240, func(c *trial) {
		dims, order, along, maximum := c.dims(3), c.Perm(3), c.IntN(3), c.IntN(2) == 0
		places := CeilDiv(dims[along], 1+c.IntN(200))
		inputs, dst, run := []View{c.view(dims, order)}, c.view(with(dims, along, places), order), CeilDiv(dims[along], places)
		var e Expression
		if c.IntN(2) == 0 {
			inputs, e = append(inputs, c.view(with(dims, c.IntN(3), 1), order).Expand(dims)), Expression{{Sub, []int{0, 1}}, {Mul, []int{2, 0}}}
		}
		*c.element(inputs[0], []int{c.IntN(dims[0]), c.IntN(dims[1]), c.IntN(dims[2])}) = float32(choose(c.IntN(4) == 0, math.NaN(), 1))
		c.check(Reduce(dst, inputs, along, maximum, e...), dst, 1e-5*float64(run), func(at []int) float64 {
			total, add := combine(maximum)
			for i := at[along] * run; i < min((at[along]+1)*run, dims[along]); i++ {
				x := c.at(inputs[0], with(at, along, i))
				if e != nil {
					x *= x - c.at(inputs[1], with(at, along, i))
				}
				total = add(total, 1, x)
			}
			return total
		})
	})
}

func TestFunctionsOfRows(t *testing.T) {
	eachTrial(t, 80, func(c *trial) {
		dims, order := []int{1 + c.IntN(3), 1 + c.IntN(5), 2 + c.IntN(1<<c.IntN(9))}, append(c.Perm(2), 2)
		x, y, dst := c.view(dims, order), c.view(with(dims, c.IntN(3), 1), order).Expand(dims), c.view(dims, order)
		softmax, inputs := c.IntN(2) == 0, []View{x, y}
		*c.element(x, []int{0, 0, c.IntN(dims[2])}) = []float32{50, float32(math.Inf(-1)), float32(math.NaN())}[c.IntN(3)]
		f := Instruction{Normalize(dims[2], 0.5), []int{2, 1, 0}}
		if softmax {
			f = Instruction{Softmax, []int{2}}
		}
		sum := func(at []int) float64 { return float64(*c.element(x, at) + *c.element(y, at)) }
		c.check(Map(dst, inputs, Instruction{Add, []int{0, 1}}, f), dst, 1e-5, func(at []int) float64 {
			var mean, square, powers float64
			for i := range dims[2] {
				v := sum(with(at, 2, i))
				mean, square, powers = mean+v/float64(dims[2]), square+v*v/float64(dims[2]), powers+math.Exp(v)
			}
			if softmax {
				return math.Exp(sum(at)) / powers
			}
			return (sum(at)-mean)/math.Sqrt(square-mean*mean+0.5)*c.at(y, at) + c.at(x, at)
		})
	})
}

func TestResample(t *testing.T) {
	eachTrial(t, 120, func(c *trial) {
		dims, order, maximum := c.dims(4), c.Perm(4), c.IntN(2) == 0
		var tables []*Table
		out := slices.Clone(dims)
		for _, axis := range c.Perm(4)[:1+c.IntN(2)] {
			table := &Table{Axis: axis}
			for out[axis] = 1 + c.IntN(9); table.Len() < out[axis]; {
				table.Next()
				for range c.IntN(4) {
					table.Add(c.IntN(dims[axis]), c.Float32())
				}
			}
			tables = append(tables, table)
		}
		src, dst := c.view(dims, order), c.view(out, order)
		start, add := combine(maximum)
		var resample func(tables []*Table, at []int) float64
		resample = func(tables []*Table, at []int) float64 {
			if len(tables) == 0 {
				return c.at(src, at)
			}
			table, total := tables[0], start
			taps := table.taps
			for _, count := range table.counts[:at[table.Axis]] {
				taps = taps[count:]
			}
			for _, tap := range taps[:table.counts[at[table.Axis]]] {
				total = add(total, float64(tap.Weight), resample(tables[1:], with(at, table.Axis, tap.Offset)))
			}
			return total
		}
		var copies []*Table
		for _, table := range tables {
			copies = append(copies, &Table{table.Axis, table.counts, slices.Clone(table.taps)})
		}
		var l Loop
		if len(tables) == 1 && src.IsDense(order) && dst.IsDense(order) {
			l = ResampleLines(c.set, dst, src, maximum, copies[0])
		} else {
			l = Resample(c.set, dst, src, maximum, copies...)
		}
		c.check(l, dst, 1e-5, func(at []int) float64 { return resample(tables, at) })
	})
}

func TestShortInnerAxesMakeNoTinyTasks(t *testing.T) {
	dims := []int{64, 64, 2, 2, 3} // as in SpaceToDepth
	l := Copy(simd.Available()[0], Dense(0, dims, RowMajor(5)), Dense(1, dims, []int{4, 0, 2, 1, 3}))
	if l.Tasks() > Size(dims)/256 {
		t.Errorf("%d elements take %d tasks", Size(dims), l.Tasks())
	}
}

func TestMatMul(t *testing.T) {
	eachTrial(t, 60, func(c *trial) {
		sizes := []int{1 + c.IntN(20), 1 + c.IntN(20), 1 + c.IntN(20)}
		sizes[c.IntN(3)] = 1 + c.IntN(700)
		stack, m, n, k := 1+c.IntN(2), sizes[0], sizes[1], sizes[2]
		a, dst := c.view([]int{stack, m, k}, RowMajor(3)), c.view([]int{stack, m, n}, RowMajor(3))
		b := c.view([]int{1, k, n}, [][]int{{0, 1, 2}, {0, 2, 1}}[c.IntN(2)]).Expand([]int{stack, k, n})
		c.check(MatMul(c.set, dst, a, b), dst, 1e-5*float64(k), func(at []int) (sum float64) {
			for i := range k {
				sum += c.at(a, with(at, 2, i)) * c.at(b, with(at, 1, i))
			}
			return sum
		})
	})
}

func TestReshapeKeepsTheRowMajorOrder(t *testing.T) {
	reshaped := 0
	eachTrial(t, 100, func(c *trial) {
		dims := []int{2, 6, 1 + c.IntN(2), 4}
		v := c.view(dims, c.Perm(4))
		r, ok := v.Reshape([][]int{{12, dims[2], 2, 2}, {2, 2, 3, 4 * dims[2]}, {1, 4, 3, dims[2], 4}}[c.IntN(3)])
		flat := func(v View) []float32 {
			elements, dense := make([]float32, Size(v.Dims)), Dense(0, v.Dims, RowMajor(len(v.Dims)))
			for at := range places(v.Dims) {
				*(&trial{buffers: [][]float32{elements}}).element(dense, at) = *c.element(v, at)
			}
			return elements
		}
		if ok {
			if reshaped++; !slices.Equal(flat(r), flat(v)) {
				c.Errorf("%+v became %+v", v, r)
			}
		}
	})
	if reshaped < 10 {
		t.Errorf("only %d views could be reshaped", reshaped)
	}
}

func TestMultiplyByPanels(t *testing.T) {
	eachTrial(t, 40, func(c *trial) {
		rows, cols, depth := max(c.IntN(18)-3, 1), 1+c.IntN(150), 1+c.IntN(20)
		width := PanelWidth(c.set, rows)
		a, start, dst := c.view([]int{rows, depth}, RowMajor(2)), c.view([]int{rows, cols}, RowMajor(2)), c.view([]int{rows, cols}, RowMajor(2))
		panels := make([]float32, CeilDiv(cols, width)*depth*width)
		for i := range panels {
			panels[i] = c.Float32()
		}
		matrix := func(v View) Matrix { return Matrix{Data: c.buffers[v.Buffer][v.Offset:], Stride: v.Strides[0]} }
		c.check(Custom(dst, nil, 1, 1, func(t Task) {
			t.Multiply(matrix(dst), matrix(start), matrix(a), panels, rows, cols, depth, width, c.IntN(2) == 0)
		}), dst, 1e-4, func(at []int) float64 {
			sum := c.at(start, at)
			for k := range depth {
				sum += c.at(a, with(at, 1, k)) * float64(panels[(at[1]/width*depth+k)*width+at[1]%width])
			}
			return sum
		})
	})
}
