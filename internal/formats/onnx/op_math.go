package onnx

import (
	"math"
	"slices"
)

func add(a, b float64) float64      { return a + b }
func multiply(a, b float64) float64 { return a * b }

func allKnown(tensors []*tensor) bool {
	return !slices.ContainsFunc(tensors, func(t *tensor) bool { return !t.known() })
}

func unary(f func(float64) float64) operator {
	return oneOutput(func(c *call) *tensor {
		x := c.in(0)
		return computed(x.dims, x.kind, x.known(), func(at []int) float64 { return f(x.at(at)) })
	})
}

func cast(x *tensor, to elementKind) *tensor { return computed(x.dims, to, x.known(), x.at) }

func clip(c *call) *tensor {
	x := c.in(0)
	known := !slices.ContainsFunc(c.args, func(t *tensor) bool { return t != nil && !t.known() })
	return computed(x.dims, x.kind, known, func(at []int) float64 {
		v := slices.Max(append([]float64{x.at(at)}, c.numbers("min", 1)...))
		return slices.Min(append([]float64{v}, c.numbers("max", 2)...))
	})
}

// arithmetic folds f over the inputs. A nil f gives only the size.
func arithmetic(f func(a, b float64) float64) operator {
	return oneOutput(func(c *call) *tensor { return combine(c, c.in(0).kind, f) })
}

func comparison(holds func(a, b float64) bool) operator {
	return oneOutput(func(c *call) *tensor {
		return combine(c, kindBool, func(a, b float64) float64 { return truth(holds(a, b)) })
	})
}

func combine(c *call, kind elementKind, f func(a, b float64) float64) *tensor {
	if c.integer("broadcast", 0) != 0 { // before opset 7, the second input stretches to the first
		return sameSize(c)
	}
	terms := c.all()
	var dims []int
	for _, t := range terms {
		dims = c.broadcast(dims, t.dims)
	}
	return computed(dims, kind, f != nil && allKnown(terms), func(at []int) float64 {
		v := terms[0].at(at)
		for _, t := range terms[1:] {
			v = f(v, t.at(at))
		}
		return v
	})
}

func modulo(c *call) []*tensor {
	followsDivisor := c.integer("fmod", 0) == 0
	return arithmetic(func(a, b float64) float64 {
		r := math.Mod(a, b)
		if followsDivisor && r*b < 0 {
			r += b
		}
		return r
	})(c)
}

func quantizedArithmetic(c *call) *tensor { return shaped(c.broadcast(c.in(0).dims, c.in(3).dims)...) }

func where(c *call) *tensor {
	test, yes, no := c.in(0), c.in(1), c.in(2)
	return computed(c.broadcast(test.dims, yes.dims, no.dims), yes.kind, allKnown(c.all()), func(at []int) float64 {
		if test.at(at) != 0 {
			return yes.at(at)
		}
		return no.at(at)
	})
}

// reduce folds f along some axes. A nil f gives only the size.
func reduce(f func(a, b float64) float64) operator {
	return oneOutput(func(c *call) *tensor {
		if c.integer("noop_with_empty_axes", 0) != 0 && len(c.ints("axes", 1)) == 0 {
			return reduceAlong(c, nil, f)
		}
		return reduceAlong(c, c.axes(1, c.in(0).rank()), f)
	})
}

func reduceAlong(c *call, axes []int, f func(a, b float64) float64) *tensor {
	x := c.in(0)
	kept, across := slices.Clone(x.dims), slices.Repeat([]int{1}, x.rank())
	for _, axis := range axes {
		kept[axis], across[axis] = 1, x.dims[axis]
	}
	out := computed(kept, x.kind, f != nil && len(x.values) > 0, func(at []int) float64 {
		v := x.at(at)
		for offset := range indices(across) {
			if index := slices.Clone(at); slices.ContainsFunc(offset, func(i int) bool { return i > 0 }) {
				for _, axis := range axes {
					index[axis] = offset[axis]
				}
				v = f(v, x.at(index))
			}
		}
		return v
	})
	if c.integer("keepdims", 1) != 0 {
		return out
	}
	var dims []int
	for axis, d := range x.dims {
		if !slices.Contains(axes, axis) {
			dims = append(dims, d)
		}
	}
	return out.reshaped(dims)
}

func argExtreme(c *call) *tensor { return reduceAlong(c, []int{c.axis(0, c.in(0).rank())}, nil) }

func topK(c *call) *tensor {
	x := c.in(0)
	return shaped(with(x.dims, c.axis(-1, x.rank()), c.list("k", 1, 1, -1)[0])...)
}
