package onnx

import (
	"math"
	"strings"
)

// An operator infers a node's outputs, or the first few of them.
type operator func(*call) []*tensor

// sizePreserving operators have an output as large as their first input.
const sizePreserving = `
	Acos Acosh Asin Asinh Atan Atanh BatchNormalization Bernoulli BitwiseNot Celu Cos Cosh CumSum
	DequantizeLinear Elu Erf Exp EyeLike Gelu GroupNormalization HardSigmoid HardSwish Hardmax
	ImageScaler InstanceNormalization IsInf IsNaN LRN LayerNormalization LeakyRelu Log LogSoftmax
	LpNormalization MeanVarianceNormalization Mish PRelu QuantizeLinear RMSNormalization
	RandomNormalLike RandomUniformLike ReverseSequence RotaryEmbedding Scatter ScatterElements ScatterND
	Selu Shrink Sigmoid Sin Sinh Softmax Softplus Softsign Swish Tan Tanh ThresholdedRelu Trilu
	com.microsoft.BiasGelu com.microsoft.DequantizeLinear com.microsoft.FastGelu com.microsoft.Gelu
	com.microsoft.QLinearLeakyRelu com.microsoft.QLinearSigmoid com.microsoft.QLinearSoftmax
	com.microsoft.QuantizeLinear com.microsoft.QuickGelu com.microsoft.SkipLayerNormalization`

// operators holds the rule of each operator, for every opset. Where opsets
// differ, the node itself shows which form it has.
var operators = withSizePreserving(map[string]operator{
	"Conv":                    one(convolution(1)),
	"ConvInteger":             one(convolution(1)),
	"QLinearConv":             one(convolution(3)),
	"com.microsoft.FusedConv": one(convolution(1)),
	"ConvTranspose":           one(transposedConvolution),
	"DeformConv":              one(deformableConvolution),

	"AveragePool":                            one(pool),
	"LpPool":                                 one(pool),
	"MaxPool":                                twice(pool),
	"com.microsoft.QLinearAveragePool":       one(pool),
	"GlobalAveragePool":                      one(globalPool),
	"GlobalLpPool":                           one(globalPool),
	"GlobalMaxPool":                          one(globalPool),
	"com.microsoft.QLinearGlobalAveragePool": one(globalPool),
	"MaxUnpool":                              one(unpool),

	"AffineGrid":   one(affineGrid),
	"Col2Im":       one(col2im),
	"DepthToSpace": one(depthToSpace),
	"GridSample":   one(gridSample),
	"Pad":          one(pad),
	"Resize":       one(resize),
	"RoiAlign":     one(roiAlign),
	"SpaceToDepth": one(spaceToDepth),
	"Upsample":     one(resize),

	"Constant":        one(constant),
	"ConstantOfShape": one(constantOfShape),
	"NonZero":         one(nonZero),
	"OneHot":          one(oneHot),
	"RandomNormal":    one(random),
	"RandomUniform":   one(random),
	"Range":           one(arange),
	"Shape":           one(shapeOf),
	"Size":            one(sizeOf),

	"Concat":                      one(func(c *call) *tensor { return concat(c, c.all()) }),
	"com.microsoft.QLinearConcat": one(quantizedConcat),
	"Expand":                      one(expand),
	"Flatten":                     one(flatten),
	"Gather":                      one(gather),
	"GatherElements":              one(func(c *call) *tensor { return shaped(c.in(1).dims...) }),
	"GatherND":                    one(gatherND),
	"Identity":                    one(func(c *call) *tensor { return c.arg(0) }),
	"Reshape":                     one(reshape),
	"Slice":                       one(slice),
	"Split":                       split,
	"Squeeze":                     one(squeeze),
	"Tile":                        one(tile),
	"Transpose":                   one(transpose),
	"Unsqueeze":                   one(unsqueeze),

	"ConcatFromSequence": one(concatFromSequence),
	"SequenceAt":         one(sequenceAt),
	"SequenceConstruct":  one(func(c *call) *tensor { return sequence(c, c.all()) }),
	"SequenceEmpty":      one(func(c *call) *tensor { return sequence(c, nil) }),
	"SequenceInsert":     one(sequenceInsert),
	"SplitToSequence":    one(splitToSequence),

	"Attention":     one(attention),
	"Einsum":        one(einsum),
	"Gemm":          one(gemm),
	"MatMul":        one(matMul(1)),
	"MatMulInteger": one(matMul(1)),
	"QLinearMatMul": one(matMul(3)),
	"GRU":           recurrent,
	"LSTM":          recurrent,
	"RNN":           recurrent,
	"STFT":          one(stft),

	"ArgMax": one(argExtreme), "ArgMin": one(argExtreme), "TopK": twice(topK),
	"ReduceMax": reduce(math.Max), "ReduceMin": reduce(math.Min), "ReduceProd": reduce(multiply), "ReduceSum": reduce(add),
	"ReduceL1": reduce(nil), "ReduceL2": reduce(nil), "ReduceLogSum": reduce(nil), "ReduceLogSumExp": reduce(nil),
	"ReduceMean": reduce(nil), "ReduceSumSquare": reduce(nil),

	"Abs": unary(math.Abs), "Ceil": unary(math.Ceil), "Floor": unary(math.Floor),
	"Round": unary(math.RoundToEven), "Sqrt": unary(math.Sqrt),
	"Neg":                   unary(func(x float64) float64 { return -x }),
	"Not":                   unary(func(x float64) float64 { return 1 - x }),
	"Reciprocal":            unary(func(x float64) float64 { return 1 / x }),
	"Relu":                  unary(func(x float64) float64 { return max(x, 0) }),
	"Sign":                  unary(func(x float64) float64 { return truth(x > 0) - truth(x < 0) }),
	"Cast":                  one(func(c *call) *tensor { return cast(c.in(0), elementKind(c.integer("to", 0))) }),
	"CastLike":              one(func(c *call) *tensor { return cast(c.in(0), c.in(1).kind) }),
	"Clip":                  one(clip),
	"Dropout":               twice(sameSize),
	"DynamicQuantizeLinear": func(c *call) []*tensor { return []*tensor{sameSize(c), shaped(), shaped()} },

	"Add": arithmetic(add), "Sum": arithmetic(add), "Mul": arithmetic(multiply), "Pow": arithmetic(math.Pow),
	"Max": arithmetic(math.Max), "Min": arithmetic(math.Min), "And": arithmetic(math.Min), "Or": arithmetic(math.Max),
	"Mean": arithmetic(nil), "BitShift": arithmetic(nil),
	"BitwiseAnd": arithmetic(nil), "BitwiseOr": arithmetic(nil), "BitwiseXor": arithmetic(nil),
	"Sub":                      arithmetic(func(a, b float64) float64 { return a - b }),
	"Div":                      arithmetic(func(a, b float64) float64 { return a / b }),
	"Mod":                      modulo,
	"Equal":                    comparison(func(a, b float64) bool { return a == b }),
	"Xor":                      comparison(func(a, b float64) bool { return a != b }),
	"Greater":                  comparison(func(a, b float64) bool { return a > b }),
	"GreaterOrEqual":           comparison(func(a, b float64) bool { return a >= b }),
	"Less":                     comparison(func(a, b float64) bool { return a < b }),
	"LessOrEqual":              comparison(func(a, b float64) bool { return a <= b }),
	"Where":                    one(where),
	"com.microsoft.QLinearAdd": one(quantizedArithmetic),
	"com.microsoft.QLinearMul": one(quantizedArithmetic),
})

func withSizePreserving(all map[string]operator) map[string]operator {
	for name := range strings.FieldsSeq(sizePreserving) {
		all[name] = one(sameSize)
	}
	return all
}

func sameSize(c *call) *tensor { return shaped(c.in(0).dims...) }

// one makes an operator of a rule for its only output.
func one(rule func(*call) *tensor) operator {
	return func(c *call) []*tensor { return []*tensor{rule(c)} }
}

// twice is for an operator whose second output, a mask or indices, is as large as its first.
func twice(rule func(*call) *tensor) operator {
	return func(c *call) []*tensor {
		t := rule(c)
		return []*tensor{t, t}
	}
}
