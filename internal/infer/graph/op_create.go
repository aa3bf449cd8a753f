package graph

import (
	"math"
	"slices"
)

func constant(c *Call) *Tensor {
	for name, a := range c.attributes {
		dtype := Float32
		if name == "value_int" || name == "value_ints" {
			dtype = Int64
		}
		switch {
		case len(c.attributes) > 1:
		case a.Tensor != nil:
			return a.Tensor
		case name == "value_int" || name == "value_float":
			return computed(nil, dtype, true, func([]int) float64 { return append(c.Numbers(name, NoInput), 0)[0] })
		case name == "value_ints" || name == "value_floats":
			if c.visit != nil && len(a.Numbers) > MaxValues {
				return &Tensor{Dims: []int{len(a.Numbers)}, DType: dtype, Data: toFloat32s(a.Numbers)}
			}
			return &Tensor{Dims: []int{len(a.Numbers)}, DType: dtype, Values: append([]float64{}, c.Numbers(name, NoInput)...)}
		}
	}
	panic(c.errorf("needs one numeric value"))
}

// Fill returns the value of a ConstantOfShape.
func (c *Call) Fill() *Tensor {
	if a := c.attributes["value"]; a != nil && a.Tensor != nil {
		return a.Tensor
	}
	return &Tensor{DType: Float32, Values: []float64{0}}
}

func constantOfShape(c *Call) *Tensor {
	fill := c.Fill()
	return computed(toInts(c.values(0)), fill.DType, len(fill.Values) == 1, func([]int) float64 { return fill.Values[0] })
}

func random(c *Call) *Tensor {
	return &Tensor{Dims: c.Ints("shape", NoInput), DType: DType(c.Int("dtype", 0))}
}

func arange(c *Call) *Tensor {
	start, limit, step := c.scalar(0), c.scalar(1), c.scalar(2)
	n := max(toInt(math.Ceil((limit-start)/step)), 0)
	return computed([]int{n}, c.In(0).DType, true, func(at []int) float64 { return start + float64(at[0])*step })
}

func shapeOf(c *Call) *Tensor {
	dims := c.In(0).Dims
	start, count := sliceRange(c.Int("start", 0), c.Int("end", len(dims)), 1, len(dims))
	return intVector(dims[start : start+count])
}

func sizeOf(c *Call) *Tensor { return intVector([]int{c.In(0).Size()}).reshaped(nil) }

// nonZero is how old exports count from 0 to n.
func nonZero(c *Call) *Tensor {
	x := c.In(0)
	c.Require(x.Known(), dependsOnData)
	var found [][]int
	for at := range indices(x.Dims) {
		if x.at(at) != 0 {
			found = append(found, slices.Clone(at))
		}
	}
	return computed([]int{x.Rank(), len(found)}, Int64, true, func(at []int) float64 { return float64(found[at[1]][at[0]]) })
}

func oneHot(c *Call) *Tensor {
	dims := c.ranked(0, 0)
	return shaped(slices.Insert(dims, c.Axis(-1, len(dims)+1), toInt(c.scalar(1)))...)
}
