package graph

import (
	"cmp"
	"strings"
)

// quantize is the rule of QuantizeLinear, whose output has the dtype of its zero point.
func quantize(c *Call) *Tensor {
	return &Tensor{Dims: c.In(0).Dims, DType: cmp.Or(DType(c.Int("output_dtype", 0)), c.inputDType(2), Uint8)}
}

// dynamicQuantize also gives the scale and the zero point.
func dynamicQuantize(c *Call) []*Tensor {
	return []*Tensor{{Dims: c.In(0).Dims, DType: Uint8}, {DType: Float32}, {DType: Uint8}}
}

// dequantize is the rule of DequantizeLinear, whose output has the dtype of its scale.
func dequantize(c *Call) *Tensor {
	return &Tensor{Dims: c.In(0).Dims, DType: cmp.Or(DType(c.Int("output_dtype", 0)), c.inputDType(1), Float32)}
}

// inputDType returns the dtype of input i, or 0 if that is unknown.
func (c *Call) inputDType(i int) DType {
	if !c.Has(i) {
		return 0
	}
	return max(c.Args[i].DType, 0) // not dtypeSparse
}

// dequantizedFrom returns the dtype that the node's output had before a
// DequantizeLinear, or 0. Runtimes move that operator past those that compute nothing.
func (c *Call) dequantizedFrom() DType {
	switch c.Op {
	case "DequantizeLinear":
		return cmp.Or(c.inputDType(2), c.inputDType(0), Uint8)
	case "Cast", "Identity", "MaxPool", "Pad", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze":
		if c.Has(0) {
			return c.Args[0].dequantizedFrom
		}
	}
	return 0
}

// computeDType names what a convolution computes in. Signed and unsigned integers share a name.
func (c *Call) computeDType() string {
	if c.Op == "ConvInteger" || c.Op == "QLinearConv" {
		return Int8.String()
	}
	dtype := cmp.Or(c.inputDType(1), c.inputDType(0), Float32) // input and weights have the same
	if from := c.In(0).dequantizedFrom; from != 0 && c.In(1).dequantizedFrom != 0 {
		dtype = from
	}
	return strings.TrimPrefix(dtype.String(), "u")
}
