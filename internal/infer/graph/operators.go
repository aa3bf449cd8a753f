package graph

import (
	"math"
	"strings"
)

// An operator infers a node's outputs, or the first few of them.
type operator func(*Call) []*Tensor

// sizePreserving operators have an output as large as their first input.
const sizePreserving = `
	Acos Acosh Asin Asinh Atan Atanh Bernoulli BitwiseNot Celu Cos Cosh CumSum
	Elu Erf Exp EyeLike Gelu GroupNormalization HardSigmoid HardSwish Hardmax
	ImageScaler InstanceNormalization LRN LeakyRelu Log LogSoftmax
	LpNormalization MeanVarianceNormalization Mish PRelu RMSNormalization
	RandomNormalLike RandomUniformLike ReverseSequence RotaryEmbedding Scatter ScatterElements ScatterND
	Selu Shrink Sigmoid Sin Sinh Softmax Softplus Softsign Swish Tan Tanh ThresholdedRelu Trilu
	com.microsoft.BiasGelu com.microsoft.FastGelu com.microsoft.Gelu
	com.microsoft.QLinearLeakyRelu com.microsoft.QLinearSigmoid com.microsoft.QLinearSoftmax
	com.microsoft.QuickGelu com.microsoft.SkipLayerNormalization`

// operators holds the rule of each operator, for every opset. Where opsets
// differ, the node itself shows which form it has.
var operators = withSizePreserving(map[string]operator{
	"Conv":                    oneOutput(convolution(1)),
	"ConvInteger":             oneOutput(convolution(1)),
	"QLinearConv":             oneOutput(convolution(3)),
	"com.microsoft.FusedConv": oneOutput(convolution(1)),
	"ConvTranspose":           oneOutput(transposedConvolution),
	"DeformConv":              oneOutput(deformableConvolution),

	"AveragePool":                            oneOutput(pool),
	"LpPool":                                 oneOutput(pool),
	"MaxPool":                                twoOutputs(pool),
	"com.microsoft.QLinearAveragePool":       oneOutput(pool),
	"GlobalAveragePool":                      oneOutput(globalPool),
	"GlobalLpPool":                           oneOutput(globalPool),
	"GlobalMaxPool":                          oneOutput(globalPool),
	"com.microsoft.QLinearGlobalAveragePool": oneOutput(globalPool),
	"MaxUnpool":                              oneOutput(unpool),

	"AffineGrid":   oneOutput(affineGrid),
	"Col2Im":       oneOutput(col2im),
	"DepthToSpace": oneOutput(depthToSpace),
	"GridSample":   oneOutput(gridSample),
	"Pad":          oneOutput(pad),
	"Resize":       oneOutput(resize),
	"RoiAlign":     oneOutput(roiAlign),
	"SpaceToDepth": oneOutput(spaceToDepth),
	"Upsample":     oneOutput(resize),

	"Constant":        oneOutput(constant),
	"ConstantOfShape": oneOutput(constantOfShape),
	"NonZero":         oneOutput(nonZero),
	"OneHot":          oneOutput(oneHot),
	"RandomNormal":    oneOutput(random),
	"RandomUniform":   oneOutput(random),
	"Range":           oneOutput(arange),
	"Shape":           oneOutput(shapeOf),
	"Size":            oneOutput(sizeOf),

	"Concat":                      oneOutput(func(c *Call) *Tensor { return concat(c, c.All()) }),
	"com.microsoft.QLinearConcat": oneOutput(quantizedConcat),
	"Expand":                      oneOutput(expand),
	"Flatten":                     oneOutput(flatten),
	"Gather":                      oneOutput(gather),
	"GatherElements":              oneOutput(func(c *Call) *Tensor { return shaped(c.In(1).Dims...) }),
	"GatherND":                    oneOutput(gatherND),
	"Identity":                    oneOutput(func(c *Call) *Tensor { return c.arg(0) }),
	"Reshape":                     oneOutput(reshape),
	"Slice":                       oneOutput(slice),
	"Split":                       split,
	"Squeeze":                     oneOutput(squeeze),
	"Tile":                        oneOutput(tile),
	"Transpose":                   oneOutput(transpose),
	"Unsqueeze":                   oneOutput(unsqueeze),

	"ConcatFromSequence": oneOutput(concatFromSequence),
	"SequenceAt":         oneOutput((*Call).Item),
	"SequenceConstruct":  oneOutput(func(c *Call) *Tensor { return sequence(c, c.All()) }),
	"SequenceEmpty":      oneOutput(func(c *Call) *Tensor { return sequence(c, nil) }),
	"SequenceInsert":     oneOutput(sequenceInsert),
	"SplitToSequence":    oneOutput(splitToSequence),

	"Attention":     oneOutput(attention),
	"Einsum":        oneOutput(einsum),
	"Gemm":          oneOutput(gemm),
	"MatMul":        oneOutput(matMul(1)),
	"MatMulInteger": oneOutput(matMul(1)),
	"QLinearMatMul": oneOutput(matMul(3)),
	"GRU":           recurrent,
	"LSTM":          recurrent,
	"RNN":           recurrent,
	"STFT":          oneOutput(stft),

	"ArgMax": oneOutput(argExtreme), "ArgMin": oneOutput(argExtreme), "TopK": twoOutputs(topK),
	"ReduceMax": reduce(math.Max), "ReduceMin": reduce(math.Min), "ReduceProd": reduce(multiply), "ReduceSum": reduce(add),
	"ReduceL1": reduce(nil), "ReduceL2": reduce(nil), "ReduceLogSum": reduce(nil), "ReduceLogSumExp": reduce(nil),
	"ReduceMean": reduce(nil), "ReduceSumSquare": reduce(nil),

	"Abs": unary(math.Abs), "Ceil": unary(math.Ceil), "Floor": unary(math.Floor),
	"Round": unary(math.RoundToEven), "Sqrt": unary(math.Sqrt),
	"Neg":                unary(func(x float64) float64 { return -x }),
	"Not":                unary(func(x float64) float64 { return 1 - x }),
	"Reciprocal":         unary(func(x float64) float64 { return 1 / x }),
	"Relu":               unary(func(x float64) float64 { return max(x, 0) }),
	"Sign":               unary(func(x float64) float64 { return truth(x > 0) - truth(x < 0) }),
	"Cast":               oneOutput(func(c *Call) *Tensor { return cast(c.In(0), DType(c.Int("to", 0))) }),
	"CastLike":           oneOutput(func(c *Call) *Tensor { return cast(c.In(0), c.In(1).DType) }),
	"Clip":               oneOutput(clip),
	"Dropout":            dropout,
	"BatchNormalization": batchNorm,
	"LayerNormalization": layerNorm,
	"IsInf":              oneOutput(classify),
	"IsNaN":              oneOutput(classify),

	"QuantizeLinear":                 oneOutput(quantize),
	"com.microsoft.QuantizeLinear":   oneOutput(quantize),
	"DequantizeLinear":               oneOutput(dequantize),
	"com.microsoft.DequantizeLinear": oneOutput(dequantize),
	"DynamicQuantizeLinear":          dynamicQuantize,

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
	"Where":                    oneOutput(where),
	"com.microsoft.QLinearAdd": oneOutput(quantizedArithmetic),
	"com.microsoft.QLinearMul": oneOutput(quantizedArithmetic),
})

func withSizePreserving(all map[string]operator) map[string]operator {
	for name := range strings.FieldsSeq(sizePreserving) {
		all[name] = oneOutput(sameSize)
	}
	return all
}

func sameSize(c *Call) *Tensor { return shaped(c.In(0).Dims...) }

// oneOutput makes an operator of a rule for its only output.
func oneOutput(rule func(*Call) *Tensor) operator {
	return func(c *Call) []*Tensor { return []*Tensor{rule(c)} }
}

// twoOutputs is for an operator whose second output is an index for each element of its first.
func twoOutputs(rule func(*Call) *Tensor) operator {
	return func(c *Call) []*Tensor {
		t := rule(c)
		return []*Tensor{t, {Dims: t.Dims, DType: Int64}}
	}
}
