package onnx

import (
	"math"
	"slices"
)

func constant(c *call) *tensor {
	for name, a := range c.attributes {
		kind := kindFloat32
		if name == "value_int" || name == "value_ints" {
			kind = kindInt64
		}
		switch {
		case len(c.attributes) > 1:
		case a.tensor != nil:
			return a.tensor
		case name == "value_int" || name == "value_float":
			return computed(nil, kind, true, func([]int) float64 { return append(c.numbers(name, noInput), 0)[0] })
		case name == "value_ints" || name == "value_floats":
			return &tensor{dims: []int{len(a.numbers)}, kind: kind, values: append([]float64{}, c.numbers(name, noInput)...)}
		}
	}
	panic(c.blockerf("needs one numeric value"))
}

func constantOfShape(c *call) *tensor {
	fill := &tensor{kind: kindFloat32, values: []float64{0}}
	if a := c.attributes["value"]; a != nil && a.tensor != nil {
		fill = a.tensor
	}
	return computed(toInts(c.values(0)), fill.kind, len(fill.values) == 1, func([]int) float64 { return fill.values[0] })
}

func random(c *call) *tensor { return shaped(c.ints("shape", noInput)...) }

func arange(c *call) *tensor {
	start, limit, step := c.scalar(0), c.scalar(1), c.scalar(2)
	n := max(toInt(math.Ceil((limit-start)/step)), 0)
	return computed([]int{n}, c.in(0).kind, true, func(at []int) float64 { return start + float64(at[0])*step })
}

func shapeOf(c *call) *tensor {
	dims := c.in(0).dims
	start, count := sliceRange(c.integer("start", 0), c.integer("end", len(dims)), 1, len(dims))
	return intVector(dims[start : start+count])
}

func sizeOf(c *call) *tensor { return intVector([]int{c.in(0).size()}).reshaped(nil) }

// nonZero is how old exports count from 0 to n.
func nonZero(c *call) *tensor {
	x := c.in(0)
	c.require(x.known(), dependsOnData)
	var found [][]int
	for at := range indices(x.dims) {
		if x.at(at) != 0 {
			found = append(found, slices.Clone(at))
		}
	}
	return computed([]int{x.rank(), len(found)}, kindInt64, true, func(at []int) float64 { return float64(found[at[1]][at[0]]) })
}

func oneHot(c *call) *tensor {
	dims := c.ranked(0, 0)
	return shaped(slices.Insert(dims, c.axis(-1, len(dims)+1), toInt(c.scalar(1)))...)
}
