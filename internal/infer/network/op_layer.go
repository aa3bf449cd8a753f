package network

const convAttributes = "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID dilations group kernel_shape pads strides"

var layers = map[string]operator{
	"Conv":          {attributes: convAttributes, translate: convolution},
	"ConvTranspose": {attributes: convAttributes + " output_padding output_shape", translate: convolution},
	"Gemm":          {attributes: "alpha beta transA transB", translate: gemm},
	"MatMul":        {translate: matMul},
}

func convolution(n node) value { return n.b.Conv(n.Shape, n.dims(), n.in(0), n.in(1), n.optional(2)) }

func gemm(n node) value {
	x := n.in(0)
	if n.Int("transA", 0) != 0 {
		x = n.b.Transpose(x, 1, 0)
	}
	y := n.times(n.b.MatMul(x, n.in(1), n.Int("transB", 0) != 0), n.Float("alpha", 1))
	if beta := n.Float("beta", 1); n.Has(2) && beta != 0 {
		y = n.add(y, n.times(n.in(2), beta))
	}
	return y
}

func matMul(n node) value {
	n.Require(!isInteger(n.In(0).DType), "multiplies integers, which is not supported")
	x, y := n.in(0), n.in(1)
	if len(x.Dims) == 1 {
		x = n.b.Reshape(x, 1, x.Size())
	}
	if len(y.Dims) == 1 {
		y = n.b.Reshape(y, y.Size(), 1)
	}
	return n.b.Reshape(n.b.MatMul(x, y, false), n.dims()...)
}
