package network

import (
	"math"
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/program"
)

var reductions = map[string]*operator{
	"ReduceSum":       reduction(node.sum),
	"ReduceMean":      reduction(node.mean),
	"ReduceL1":        reduction(node.l1),
	"ReduceL2":        reduction(node.l2),
	"ReduceSumSquare": reduction(func(n node, x value, axes ...int) value { return n.sum(n.mul(x, x), axes...) }),
	"ReduceLogSum":    reduction(func(n node, x value, axes ...int) value { return n.inFloat64(n.sum(x, axes...), vector.Log, math.Log) }),
	"ReduceLogSumExp": reduction(node.logSumExp),
	"ReduceProd":      reduction(node.productAlong),
	"ReduceMax":       reduction(node.max),
	"ReduceMin":       reduction(node.min),

	"ArgMax": argExtreme(true),
	"ArgMin": argExtreme(false),
	"Hardmax": {attributes: "axis", build: func(n node) value {
		x := n.in(0)
		axes := n.softmaxAxes(n.opset)
		lines := n.b.Reshape(x, slices.Concat(x.Dims[:axes[0]], []int{vector.Size(x.Dims[axes[0]:][:len(axes)])}, x.Dims[axes[0]+len(axes):])...)
		places := n.along(n.counting(lines.Dims[axes[0]]), axes[0], lines.Rank())
		return n.b.Reshape(program.Each(n.b, equality.integers, n.argExtreme(lines, axes[0], true, false), places), x.Dims...)
	}},
	"CumSum":  cumulative(0, plus[float64], plus[int64]),
	"CumProd": cumulative(1, times[float64], times[int64]),
}

func reduction(reduce func(n node, x value, axes ...int) value) *operator {
	return &operator{attributes: "axes keepdims noop_with_empty_axes", build: numeric(func(n node) value {
		var axes []int
		if !n.flag("noop_with_empty_axes") || len(n.ints("axes", 1)) > 0 {
			axes = n.axes(1, n.in(0).Rank())
		}
		return n.keepDims(reduce(n, n.in(0), axes...), axes...)
	})}
}

// keepDims drops the axes that have been reduced, if the attribute says so.
func (n node) keepDims(y value, axes ...int) value {
	if n.int("keepdims", 1) != 0 {
		return y
	}
	return n.b.Reshape(y, without(y.Dims, axes)...)
}

// without returns a list less the given places.
func without(list, places []int) (rest []int) {
	for i, x := range list {
		if !slices.Contains(places, i) {
			rest = append(rest, x)
		}
	}
	return rest
}

// alongLines has a function make so many results of each line of x along some axes. They take the place of the first of those.
func alongLines[T, R vector.Element](n node, x value, axes []int, results int, f func(t vector.Task, dst []R, line []T)) value {
	others, length := without(vector.RowMajor(x.Rank()), axes), 1
	for _, axis := range axes {
		length *= x.Dims[axis]
	}
	dims := append(without(x.Dims, axes), results)
	y := n.b.Custom(vector.TypeOf[R](), dims, program.Loop{Items: vector.Size(dims[:len(others)]), Cost: length, Run: func(t vector.Task) {
		dst, src := vector.Out[R](t), vector.In[T](t, 0)
		for i := range t.Items() {
			f(t, dst[i*results:][:results], src[i*length:][:length])
		}
	}}, n.b.Transpose(n.b.Convert(x, vector.TypeOf[T]()), append(others, axes...)...))
	if len(axes) == 1 {
		return n.moveAxis(y, len(others), axes[0])
	}
	dims = slices.Clone(x.Dims)
	for _, axis := range axes {
		dims[axis] = 1
	}
	return n.b.Reshape(y, dims...)
}

// fold reduces by any function.
func fold[T vector.Element](n node, x value, axes []int, start T, f func(a, b T) T) value {
	if len(axes) == 0 {
		return x
	}
	return alongLines(n, x, axes, 1, func(_ vector.Task, dst, line []T) {
		total := start
		for _, v := range line {
			total = f(total, v)
		}
		dst[0] = total
	})
}

func (n node) sum(x value, axes ...int) value {
	if x.Type == vector.Int64 {
		return fold(n, x, axes, 0, plus[int64])
	}
	return n.b.Sum(x, axes...)
}

func (n node) productAlong(x value, axes ...int) value {
	if x.Type == vector.Int64 {
		return fold(n, x, axes, 1, times[int64])
	}
	return fold(n, x, axes, 1, times[float32])
}

// bounds returns the least and the greatest of the first input's integers.
func (n node) bounds() (low, high int64) {
	switch dtype := n.dtype(0); dtype {
	case graph.Uint64:
		return 0, -1
	case graph.Int64, 0:
		return math.MinInt64, math.MaxInt64
	default:
		return dtype.Range()
	}
}

func (n node) max(x value, axes ...int) value {
	switch {
	case x.Type == vector.Int64:
		low, _ := n.bounds()
		return fold(n, x, axes, low, maximum.onIntegers(n.dtype(0)))
	case n.dtype(0) == graph.Bool: // there may be no elements
		return n.apply(unitClamp, n.b.Max(x, axes...))
	}
	return n.b.Max(x, axes...)
}

func (n node) min(x value, axes ...int) value {
	switch {
	case x.Type == vector.Int64:
		_, high := n.bounds()
		return fold(n, x, axes, high, minimum.onIntegers(n.dtype(0)))
	case n.dtype(0) == graph.Bool:
		return n.not(n.max(n.not(x), axes...))
	}
	return n.sub(scalar(0), n.b.Max(n.times(x, -1), axes...))
}

func (n node) mean(x value, axes ...int) value {
	count := 1
	for _, axis := range axes {
		count *= x.Dims[axis]
	}
	if count = max(count, 1); x.Type == vector.Int64 { // the mean of nothing is 0, as in ONNX Runtime
		return n.div(n.sum(x, axes...), program.Scalar(int64(count)))
	}
	return n.div(n.b.Sum(x, axes...), scalar(float32(count)))
}

// inFloat64 applies a function to floats, or its twin to integers.
func (n node) inFloat64(x value, floats *vector.Function, doubles func(float64) float64) value {
	if x.Type == vector.Int64 {
		return each(n, x, doubles)
	}
	return n.apply(floats, x)
}

func (n node) l1(x value, axes ...int) value { return n.sum(n.abs(x), axes...) }

func (n node) l2(x value, axes ...int) value {
	return n.inFloat64(n.sum(n.mul(x, x), axes...), vector.Sqrt, math.Sqrt)
}

func (n node) logSumExp(x value, axes ...int) value {
	x = n.b.Convert(x, vector.Float32)
	largest := n.apply(vector.Clamp(-math.MaxFloat32, math.MaxFloat32), n.b.Max(x, axes...))
	return n.add(n.apply(vector.Log, n.b.Sum(n.apply(vector.Exp, n.sub(x, largest)), axes...)), largest)
}

func argExtreme(largest bool) *operator {
	return &operator{attributes: "axis keepdims select_last_index", build: func(n node) value {
		axis := n.axis(0, n.in(0).Rank())
		return n.give(0, graph.Int64, n.keepDims(n.argExtreme(n.ordered(0), axis, largest, n.flag("select_last_index")), axis))
	}}
}

// ordered returns input i as numbers that compare as its own do.
func (n node) ordered(i int) value {
	if n.dtype(i) == graph.Uint64 {
		return n.signed(n.in(i))
	}
	return n.in(i)
}

func (n node) argExtreme(x value, axis int, largest, last bool) value {
	if x.Dims[axis] == 0 && vector.Size(without(x.Dims, []int{axis})) > 0 {
		n.fail("has nothing to choose from")
	}
	if x.Type == vector.Int64 {
		return alongLines(n, x, []int{axis}, 1, findExtreme[int64](largest, last))
	}
	return alongLines(n, x, []int{axis}, 1, findExtreme[float32](largest, last))
}

// findExtreme takes the first NaN for it.
func findExtreme[T vector.Element](largest, last bool) func(vector.Task, []int64, []T) {
	return func(_ vector.Task, dst []int64, line []T) {
		at, best := 0, line[0]
		for i, x := range line {
			if largest && x < best || !largest && x > best || x == best && !last {
				continue
			}
			if at, best = i, x; math.IsNaN(float64(x)) {
				break
			}
		}
		dst[0] = int64(at)
	}
}

func cumulative(start int64, floats func(a, b float64) float64, integers func(a, b int64) int64) *operator {
	return &operator{attributes: "exclusive reverse", build: numeric(func(n node) value {
		x := n.in(0)
		axis, exclusive, reverse := n.index(n.count("axis", 1), x.Rank()), n.flag("exclusive"), n.flag("reverse")
		if x.Type == vector.Int64 {
			return alongLines(n, x, []int{axis}, x.Dims[axis], accumulate[int64](start, integers, exclusive, reverse))
		}
		return alongLines(n, x, []int{axis}, x.Dims[axis], accumulate[float32](float64(start), floats, exclusive, reverse))
	})}
}

func accumulate[T, Total vector.Element](start Total, f func(a, b Total) Total, exclusive, reverse bool) func(vector.Task, []T, []T) {
	return func(_ vector.Task, dst, line []T) {
		total := start
		for i := range line {
			if reverse {
				i = len(line) - 1 - i
			}
			dst[i] = T(total)
			if total = f(total, Total(line[i])); !exclusive {
				dst[i] = T(total)
			}
		}
	}
}
