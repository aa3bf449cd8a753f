package network

import (
	"math"

	"github.com/convtune/convtune/internal/cpu/vector"
)

var reductions = map[string]operator{
	"ReduceSum":       reduction(func(n node, x value, axes ...int) value { return n.b.Sum(x, axes...) }),
	"ReduceMean":      reduction(node.mean),
	"ReduceL1":        reduction(node.l1),
	"ReduceL2":        reduction(node.l2),
	"ReduceSumSquare": reduction(func(n node, x value, axes ...int) value { return n.b.Sum(n.mul(x, x), axes...) }),
	"ReduceLogSum":    reduction(func(n node, x value, axes ...int) value { return n.apply(logarithm, n.b.Sum(x, axes...)) }),
	"ReduceLogSumExp": reduction(node.logSumExp),
	"ReduceProd":      reduction(func(n node, x value, axes ...int) value { return n.b.ReduceFunc(x, product, 1, axes...) }),
	"ReduceMax":       reduction(func(n node, x value, axes ...int) value { return n.b.Max(x, axes...) }),
	"ReduceMin": reduction(func(n node, x value, axes ...int) value {
		return n.times(n.b.Max(n.times(x, -1), axes...), -1)
	}),
	"ArgMax": argExtreme(1),
	"ArgMin": argExtreme(-1),
	"CumSum": {attributes: "exclusive reverse", translate: cumulativeSum},
}

func reduction(reduce func(n node, x value, axes ...int) value) operator {
	return operator{attributes: "axes keepdims noop_with_empty_axes", translate: func(n node) value {
		return n.b.Reshape(n.keepIntegers(reduce(n, n.in(0), n.Reduced...)), n.dims()...)
	}}
}

// keepIntegers makes y integers, if the first input is.
func (n node) keepIntegers(y value) value {
	if isInteger(n.In(0).DType) {
		return n.apply(toInteger, y)
	}
	return y
}

func (n node) mean(x value, axes ...int) value {
	count := 1
	for _, axis := range axes {
		count *= x.Dims[axis]
	}
	return n.div(n.b.Sum(x, axes...), n.b.Scalar(float32(count)))
}

func (n node) l1(x value, axes ...int) value { return n.b.Sum(n.abs(x), axes...) }

func (n node) l2(x value, axes ...int) value {
	return n.apply(vector.Sqrt, n.b.Sum(n.mul(x, x), axes...))
}

func (n node) logSumExp(x value, axes ...int) value {
	largest := n.apply(vector.Clamp(-math.MaxFloat32, math.MaxFloat32), n.b.Max(x, axes...))
	return n.add(n.apply(logarithm, n.b.Sum(n.apply(vector.Exp, n.sub(x, largest)), axes...)), largest)
}

func product(line []float32, count, step int) float32 {
	p := float32(1)
	for i := range count {
		p *= line[i*step]
	}
	return p
}

// argExtreme finds where sign times the input is largest.
func argExtreme(sign float32) operator {
	return operator{attributes: "axis keepdims select_last_index", translate: func(n node) value {
		last := n.Int("select_last_index", 0) != 0
		return n.b.Reshape(n.b.ReduceFunc(n.in(0), func(line []float32, count, step int) float32 {
			best, largest := 0, sign*line[0]
			for i := 1; i < count; i++ {
				if x := sign * line[i*step]; x > largest || last && x == largest {
					best, largest = i, x
				}
			}
			return exactInteger(float64(best))
		}, 0, n.Reduced...), n.dims()...)
	}}
}

// cumulativeSum suits the short axes of positional embeddings: its work grows with the square.
func cumulativeSum(n node) value {
	n.Require(n.Has(1) && n.In(0).Rank() > 0, "needs an axis")
	x, axis := n.in(0), n.Axes(1, n.In(0).Rank())[0]
	length, exclusive := x.Dims[axis], min(max(n.Int("exclusive", 0), 0), 1)
	return n.keepIntegers(n.b.Resample(x, false, n.b.Table(axis, length, length, func(t *vector.Table, place int) {
		first, end := 0, place+1-exclusive
		if n.Int("reverse", 0) != 0 {
			first, end = place+exclusive, length
		}
		for i := first; i < end; i++ {
			t.Add(i, 1)
		}
	})))
}
