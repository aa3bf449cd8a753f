package graph

import (
	"math"
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
)

func add(a, b float64) float64      { return a + b }
func multiply(a, b float64) float64 { return a * b }

func allKnown(tensors []*Tensor) bool {
	return !slices.ContainsFunc(tensors, func(t *Tensor) bool { return !t.Known() })
}

func unary(f func(float64) float64) operator {
	return oneOutput(func(c *Call) *Tensor {
		x := c.In(0)
		return computed(x.Dims, x.DType, x.Known(), func(at []int) float64 { return f(x.at(at)) })
	})
}

func cast(x *Tensor, to DType) *Tensor { return computed(x.Dims, to, x.Known(), x.at) }

func clip(c *Call) *Tensor {
	x := c.In(0)
	known := !slices.ContainsFunc(c.Args, func(t *Tensor) bool { return t != nil && !t.Known() })
	return computed(x.Dims, x.DType, known, func(at []int) float64 {
		v := slices.Max(append([]float64{x.at(at)}, c.Numbers("min", 1)...))
		return slices.Min(append([]float64{v}, c.Numbers("max", 2)...))
	})
}

// arithmetic folds f over the inputs. A nil f gives only the size.
func arithmetic(f func(a, b float64) float64) operator {
	return oneOutput(func(c *Call) *Tensor { return combine(c, c.In(0).DType, f) })
}

func comparison(holds func(a, b float64) bool) operator {
	return oneOutput(func(c *Call) *Tensor {
		return combine(c, Bool, func(a, b float64) float64 { return truth(holds(a, b)) })
	})
}

func combine(c *Call, dtype DType, f func(a, b float64) float64) *Tensor {
	if c.Int("broadcast", 0) != 0 { // before opset 7, the second input stretches to the first
		return sameSize(c)
	}
	terms := c.All()
	var dims []int
	for _, t := range terms {
		dims = c.broadcast(dims, t.Dims)
	}
	return computed(dims, dtype, f != nil && allKnown(terms), func(at []int) float64 {
		v := terms[0].at(at)
		for _, t := range terms[1:] {
			v = f(v, t.at(at))
		}
		return v
	})
}

func modulo(c *Call) []*Tensor { return arithmetic(c.Remainder())(c) }

// Remainder returns the function of a Mod.
func (c *Call) Remainder() func(a, b float64) float64 {
	followsDivisor := c.Int("fmod", 0) == 0
	return func(a, b float64) float64 {
		r := math.Mod(a, b)
		if followsDivisor && r*b < 0 {
			r += b
		}
		return r
	}
}

func quantizedArithmetic(c *Call) *Tensor { return shaped(c.broadcast(c.In(0).Dims, c.In(3).Dims)...) }

func where(c *Call) *Tensor {
	test, yes, no := c.In(0), c.In(1), c.In(2)
	return computed(c.broadcast(test.Dims, yes.Dims, no.Dims), yes.DType, allKnown(c.All()), func(at []int) float64 {
		if test.at(at) != 0 {
			return yes.at(at)
		}
		return no.at(at)
	})
}

// reduce folds f along some axes. A nil f gives only the size.
func reduce(f func(a, b float64) float64) operator {
	return oneOutput(func(c *Call) *Tensor {
		if c.Int("noop_with_empty_axes", 0) != 0 && len(c.Ints("axes", 1)) == 0 {
			return reduceAlong(c, nil, f)
		}
		return reduceAlong(c, c.Axes(1, c.In(0).Rank()), f)
	})
}

func reduceAlong(c *Call, axes []int, f func(a, b float64) float64) *Tensor {
	x := c.In(0)
	c.Reduced = axes
	kept, across := slices.Clone(x.Dims), slices.Repeat([]int{1}, x.Rank())
	for _, axis := range axes {
		kept[axis], across[axis] = 1, x.Dims[axis]
	}
	out := computed(kept, x.DType, f != nil && len(x.Values) > 0, func(at []int) float64 {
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
	if c.Int("keepdims", 1) != 0 {
		return out
	}
	var dims []int
	for axis, d := range x.Dims {
		if !slices.Contains(axes, axis) {
			dims = append(dims, d)
		}
	}
	return out.reshaped(dims)
}

func argExtreme(c *Call) *Tensor {
	return &Tensor{Dims: reduceAlong(c, []int{c.Axis(0, c.In(0).Rank())}, nil).Dims, DType: Int64}
}

// layerNorm also gives the mean and the inverse of the deviation.
func layerNorm(c *Call) []*Tensor {
	dims := c.ranked(0, 1)
	for axis := c.Axis(-1, len(dims)); axis < len(dims); axis++ {
		dims[axis] = 1
	}
	return []*Tensor{sameSize(c), shaped(dims...), shaped(dims...)}
}

// batchNorm also gives, when it is training, the new running mean and variance.
func batchNorm(c *Call) []*Tensor {
	channels := c.ranked(0, 1)[1:]
	statistics := shaped(channels[:min(len(channels), 1)]...)
	return []*Tensor{sameSize(c), statistics, statistics}
}

func dropout(c *Call) []*Tensor { return []*Tensor{sameSize(c), {Dims: c.In(0).Dims, DType: Bool}} }

func classify(c *Call) *Tensor { return &Tensor{Dims: c.In(0).Dims, DType: Bool} }

func topK(c *Call) *Tensor {
	x := c.In(0)
	return shaped(vector.With(x.Dims, c.Axis(-1, x.Rank()), c.list("k", 1, 1, -1)[0])...)
}
