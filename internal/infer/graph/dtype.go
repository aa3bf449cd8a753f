package graph

import (
	"cmp"
	"strings"
)

// quantize is the rule of QuantizeLinear, whose output has the dtype of its zero point.
func quantize(c *Call) *Tensor {
	return &Tensor{Dims: c.In(0).Dims, Kind: cmp.Or(Kind(c.Int("output_dtype", 0)), c.kind(2), kindUint8)}
}

// dynamicQuantize also gives the scale and the zero point.
func dynamicQuantize(c *Call) []*Tensor {
	return []*Tensor{{Dims: c.In(0).Dims, Kind: kindUint8}, {Kind: Float32}, {Kind: kindUint8}}
}

// dequantize is the rule of DequantizeLinear, whose output has the dtype of its scale.
func dequantize(c *Call) *Tensor {
	return &Tensor{Dims: c.In(0).Dims, Kind: cmp.Or(Kind(c.Int("output_dtype", 0)), c.kind(1), Float32)}
}

// kind returns the dtype of input i, or 0 if that is unknown.
func (c *Call) kind(i int) Kind {
	if !c.Has(i) {
		return 0
	}
	return max(c.Args[i].Kind, 0) // not kindSparse
}

// dequantizedFrom returns the dtype that the node's output had before a
// DequantizeLinear, or 0. Runtimes move that operator past those that compute nothing.
func (c *Call) dequantizedFrom() Kind {
	switch c.Op {
	case "DequantizeLinear":
		return cmp.Or(c.kind(2), c.kind(0), kindUint8)
	case "Cast", "Identity", "MaxPool", "Pad", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze":
		if c.Has(0) {
			return c.Args[0].dequantizedFrom
		}
	}
	return 0
}

// dtype names what a convolution computes in. Signed and unsigned integers share a name.
func (c *Call) dtype() string {
	if c.Op == "ConvInteger" || c.Op == "QLinearConv" {
		return kindInt8.String()
	}
	kind := cmp.Or(c.kind(1), c.kind(0), Float32) // input and weights have the same
	if from := c.In(0).dequantizedFrom; from != 0 && c.In(1).dequantizedFrom != 0 {
		kind = from
	}
	return strings.TrimPrefix(kind.String(), "u")
}
