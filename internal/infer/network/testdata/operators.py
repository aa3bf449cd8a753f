"""Graphs for what ONNX's conformance cases leave out: constant weights, larger sizes, and ONNX Runtime's operators."""

import re

import numpy as np
from onnx import helper, numpy_helper, parser

CASES = []
random = np.random.default_rng(1)
f32 = np.float32


def normal(*shape):
    return random.standard_normal(shape, "float32")


def whole(dtype, *shape, bound=None):
    limits = np.iinfo(dtype)
    return random.integers(max(limits.min, -(bound or 2**63)), bound or limits.max, shape, dtype)


def case(body, inputs, opset=19, tolerance=0, **constants):
    """Add a graph. Its inputs are x or by name, and its outputs are the names that start with y."""
    inputs = {name: np.asarray(x) for name, x in (inputs if isinstance(inputs, dict) else {"x": inputs}).items()}
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
    model = parser.parse_model(f"{header} g () => () {{ {body.replace('ms.', 'com.microsoft.')} }}")
    for name, x in inputs.items():
        dtype = helper.np_dtype_to_tensor_dtype(x.dtype)
        model.graph.input.append(helper.make_tensor_value_info(name, dtype, [None] * x.ndim))
    outputs = sorted(set(re.findall(r"\by\d*\b", body)))
    model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in outputs)
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items())
    CASES.append((" ".join(body.split())[:150], model, inputs, tolerance))


# Integers
case("m = Mul(x, x) y = Greater(m, c) y1 = Less(x, d)", [5000, 7], c=100, d=2**31 - 1)
case(
    "y = Equal(x, c) y1 = ArgMax(x) y2 = CumSum(x, a) y3 = ReduceProd(x)",
    [20_000_003, 40_000_000, -9],
    c=20_000_003,
    a=0,
)
case("m = Mod(x, c) y = Cast<to=1>(m) y1 = Mul(x, x) y2 = Div(x, c)", np.int32([1_700_000_123, -5]), c=np.int32(86400))
case("p = Mul(a, a) m = Mod(p, c) y = Add(x, m) y1 = Cast<to=2>(x) y2 = Cast<to=3>(c)", [300], a=1_234_567_891, c=1000)
case("y = Clip(x, a, b) y1 = Abs(x) y2 = Sign(x) y3 = Pow(x, t) y4 = Neg(x)", [7, -5, 2**20 + 1], a=0, b=2**31 - 1, t=3)
case(
    "y = Gather(t, x) y1 = Pad(x, p, v) y2 = Slice(t, s, e, z, s)",
    [3, -1],
    t=whole("int64", 999),
    p=[1, 2],
    v=2**60 + 1,
    s=[-1],
    e=[-9999],
    z=[0],
)
case(
    "y = MatMul(x, w) y1 = ReduceSum(x) y2, y3 = TopK(x, k)",
    whole("int32", 2, 3, 4, bound=9999),
    w=whole("int32", 4, 5, bound=9999),
    k=[2],
)
case("y = Max(x, c) y1 = Less(x, c) y2 = Cast<to=1>(x)", np.uint64([3, 2**63 + 5]), c=np.uint64(9))
case("s = Shape(x) d = Cast<to=11>(s) m = Mul(d, r) f = Floor(m) y = Cast<to=7>(f)", normal(100), r=0.29)
case(
    'y = Resize<mode="linear">(x, , s) y1 = MaxPool<kernel_shape=[2, 2]>(x)',
    whole("uint8", 1, 2, 5, 6),
    tolerance=1,
    s=f32([1, 1, 2, 1.5]),
)

# Special values, and long axes
case("y = ArgMax(x) y1 = Sign(x)", f32([1, np.nan, 3]))
case("y = LpNormalization(x)", f32([1e-25, 1e-25]))
case("y = CumSum<reverse=1>(x, a)", normal(2, 20_000), tolerance=1e-4, a=1)
case("y = MaxPool<kernel_shape=[401], pads=[7, 300], strides=[2]>(x)", normal(1, 2, 8000))
case("y = AveragePool<kernel_shape=[400], pads=[100, 9], ceil_mode=1, strides=[3]>(x)", normal(1, 3, 8000))
case('y = Resize<mode="linear">(x, , s) y1 = Resize(x, , s)', normal(1, 1, 7, 8), s=f32([1, 1, 1.1, 1.1]))
case(
    "y = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(x) y1 = AveragePool<kernel_shape=[3, 2], strides=[3, 2]>(x)",
    normal(1, 2, 1, 6),
    opset=11,
)
case("y = AveragePool<count_include_pad=1, kernel_shape=[2], strides=[2]>(x)", normal(1, 2, 1), opset=17)
for opset in [17, 19]:
    case("y = AveragePool<count_include_pad=1, kernel_shape=[5], pads=[1, 1], strides=[2]>(x)", normal(1, 2, 2), opset=opset)
case(
    "y = ArgMax<axis=1>(x) y1 = ArgMin<axis=2, select_last_index=1>(x) y2 = ArgMax<axis=3>(x)",
    normal(2, 19, 300, 3).round(),
)
case("y = Softmax<axis=1>(x) y1 = Softmax(x) y2 = LogSoftmax<axis=2>(x) y3 = Softplus(x)", normal(2, 19, 300, 3))
case("y = LayerNormalization(x, g, b) y1 = LayerNormalization(x, g)", normal(3, 50, 77) + 1, g=normal(77), b=normal(77))
extremes = f32([0, 1, -1, 1e-9, 1e9, np.inf, -np.inf, np.nan])
case("y = Atan(x) y1 = Asin(x) y2 = Acos(x)", np.concatenate([normal(999), extremes]))
case("y = Sin(x) y1 = Cos(x)", normal(9, 500) * f32(10) ** np.arange(9, dtype=f32)[:, None])
case("y = Cast<to=2>(x) y1 = Cast<to=3>(x) y2 = Cast<to=5>(x)", normal(300) * 200)
case("y = InstanceNormalization(x, g, g)", normal(2, 3, 70, 300) + 9, g=normal(3))
case("y = Pow(x, p) y1 = Pow(x, q) y2 = Log(x)", f32([0, 1e-9, 0.3, 1, 77, -2]), p=f32(0.3), q=f32(2.2))
case("y, y1 = MaxPool<kernel_shape=[3, 2], pads=[1, 0, 1, 1], strides=[2, 2]>(x)", normal(2, 5, 9, 8).round())
for mode in ["reflect", "edge", "wrap"]:
    case(f'r = Relu(x) y = Pad<mode="{mode}">(r, p)', normal(2, 3, 20, 30), p=[0, 0, 2, 0, 0, 1, 3, 4])
case(
    'y = ScatterND(x, i, u) y1 = ScatterND<reduction="add">(x, i, u)',
    normal(9000, 4),
    i=np.r_[4400:4600, 7, -1][:, None],
    u=normal(202, 4),
)
case("y = ReduceMean<axes=[0]>(x)", normal(0, 3), opset=13)

# Convolutions
case("y = Conv<pads=[-1, 0, -1, 2]>(x, w)", normal(1, 3, 9, 10), w=normal(5, 3, 3, 3))
case("y = ConvTranspose<pads=[0, 0, 0, -1]>(x, w, b)", normal(1, 2, 3, 11), w=normal(2, 3, 3, 3), b=normal(3))
case("c = Conv(x, w) r = Reshape(c, s) y = Softmax(r)", normal(0, 3, 8, 8), w=normal(4, 3, 3, 3), s=[-1, 144])
for attributes, channels in [("", 6), (", strides=[2, 1, 2], dilations=[2, 1, 1], group=2", 3), (", group=6", 1)]:
    case(
        f"c = Conv<pads=[1, 1, 1, 2, 1, 1]{attributes}>(x, w, b) y = Relu(c)",
        normal(2, 6, 9, 23, 22),
        w=normal(6, channels, 3, 3, 3),
        b=normal(6),
    )
case(
    "c = Conv<pads=[1, 1, 1, 1, 1, 1]>(x, w) d = Conv<pads=[1, 1, 1, 1, 1, 1]>(c, w) a = Add(c, d) y = Concat<axis=1>(c, a)",
    normal(1, 16, 7, 40, 40),
    tolerance=1e-4,
    w=normal(16, 16, 3, 3, 3),
)
case("y = ConvTranspose<strides=[2, 2, 2]>(x, w, b)", normal(1, 8, 3, 4, 5), w=normal(8, 4, 2, 2, 2), b=normal(4))
case(
    "y = ConvTranspose<strides=[2, 1, 2], pads=[1, 1, 1, 1, 1, 1], output_padding=[1, 0, 1], group=2>(x, w)",
    normal(2, 4, 3, 4, 5),
    w=normal(4, 3, 3, 3, 3),
)
for activation in [
    '"Relu"',
    '"Clip", activation_params=[0.0, 6.0]',
    '"HardSigmoid", activation_params=[0.2, 0.5]',
    '"LeakyRelu", activation_params=[0.1]',
]:
    case(
        f"y = ms.FusedConv<activation={activation}>(x, w, b, x)", normal(1, 4, 5, 6), w=normal(4, 4, 1, 1), b=normal(4)
    )

# Recurrent layers
for op, gates, outputs in [("RNN", 1, "y, y1"), ("GRU", 3, "y, y1"), ("LSTM", 4, "y, y1, y2")]:
    for batch, hidden, lengths in [(1, 37, [6]), (30, 8, [6] * 30), (3, 50, [6, 2, 5])]:
        extra = {"GRU": f", linear_before_reset={batch % 3}", "LSTM": ", clip=2.0" * (batch == 3)}.get(op, "")
        case(
            f'{outputs} = {op}<hidden_size={hidden}, direction="bidirectional"{extra}>(x, w, r, b, l, h)',
            {"x": normal(6, batch, 5), "h": normal(2, batch, hidden), "l": np.int32(lengths)},
            tolerance=1e-4, w=normal(2, gates * hidden, 5), r=normal(2, gates * hidden, hidden) / 8, b=normal(2, 2 * gates * hidden),
        )  # fmt: skip
case(
    'y = LSTM<hidden_size=4, activations=["HardSigmoid", "Tanh", "Tanh"], activation_alpha=[0.3], activation_beta=[0.4], input_forget=1>(x, w, r)',
    normal(5, 2, 3),
    w=normal(1, 16, 3),
    r=normal(1, 16, 4),
)
case(
    'y = GRU<hidden_size=4, activations=["sigmoid", "Elu"], activation_alpha=[0.5]>(x, w, r)',
    normal(5, 2, 3),
    w=normal(1, 12, 3),
    r=normal(1, 12, 4),
)

# Sizes and jumps that depend on the data
BRANCH = """s = ReduceSum<keepdims=0>(x) t = Greater(s, z)
    y = If(t) <then_branch = a() => (float[] p) { n = NonZero(x) m = Transpose(n) p = GatherND(x, m) },
               else_branch = b() => (float[] q) { q = Neg(x) }>"""
for x in [[0, 2, 0, 5], [0, -2, 1]]:
    case(BRANCH, f32(x), z=f32(0))
LOOP = """y, y1 = Loop(n, t, x) <body = b(int64 i, bool c, float[3] v) => (bool more, float[3] w, float[3] out) {
    k = Cast<to=1>(i) w = Add(v, k) out = Mul(v, x) s = ReduceSum<keepdims=0>(w) more = Less(s, z) }>"""
for n, z in [(0, 9), (5, 1e9), (1000, 40), (3000, 1e9)]:
    case(LOOP, {"x": normal(3), "n": n}, t=True, z=f32(z))
case(
    "y = Loop(n, , x) <body = b(int64 i, bool c, float[3] v) => (bool d, float[3] w) { d = Identity(c) w = Add(v, x) }>",
    f32([1, 2, 3]),
    n=2500,
)
case(
    """e = SequenceEmpty() q = Loop(n, t, e) <body = b(int64 i, bool c, seq(float[]) l) => (bool d, seq(float[]) m) {
        d = Identity(c) r = Gather(x, i) g = Greater(r, z) k = Compress(r, g) m = SequenceInsert(l, k) }>
    y = ConcatFromSequence<axis=0>(q) y1 = SequenceLength(q) o = SequenceErase(q) y2 = SequenceAt(o, l1)""",
    normal(4, 9), n=4, t=True, z=f32(0), l1=-1,
)  # fmt: skip
case(
    "s = SplitToSequence<axis=1, keepdims=0>(x) a = SequenceAt(s, i) c = SequenceConstruct(a, a) y = ConcatFromSequence<axis=1, new_axis=1>(c)",
    normal(2, 3),
    i=1,
)
case(
    """y, y1 = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1], scan_output_axes=[1], scan_output_directions=[1],
        body = b(float[2] s, float[2] v) => (float[2] t, float[2] u) { t = Add(s, v) u = Neg(s) }>(z, x)""",
    normal(2, 900), tolerance=1e-4, z=f32([0, 0]),
)  # fmt: skip
case(
    "y = NonMaxSuppression(x, s, m, i, t)",
    {"x": normal(2, 300, 4), "s": normal(2, 3, 300).round(1)},
    m=[40],
    i=f32([0.3]),
    t=f32([0.1]),
)
case("y, y1 = TopK<axis=1, largest=0>(x, k)", normal(2, 500, 3).round(1), k=[70])

# Images and signals
for mode in ["linear", "nearest", "cubic"]:
    for padding in ["zeros", "border", "reflection"]:
        case(
            f'y = GridSample<mode="{mode}", padding_mode="{padding}">(x, g)',
            {"x": normal(2, 11, 6, 7), "g": normal(2, 30, 9, 2)},
            opset=20,
            tolerance=1e-4,
        )
case("y = ms.GridSample<align_corners=1>(x, g)", {"x": normal(1, 3, 6, 7), "g": normal(1, 4, 5, 2)})
case(
    "y = RoiAlign<output_height=3, output_width=2, spatial_scale=0.5>(x, r, i)",
    normal(2, 5, 9, 9),
    opset=13,
    r=f32([[0, 1, 9, 20], [-4, 3, 5, 4]]),
    i=[1, 0],
)
case(
    "y = MaxRoiPool<pooled_shape=[2, 3], spatial_scale=0.5>(x, r)",
    normal(2, 5, 9, 9),
    r=f32([[1, 0, 1, 9, 20], [0, -4, 3, 5, 4]]),
)
case("y = Det(x)", normal(3, 6, 6))
case("y = STFT(x, s, w)", normal(2, 1000, 1), tolerance=1e-3, s=160, w=normal(400))
for length in [20, 67, 131, 512]:
    case("y = DFT(x) y1 = DFT<inverse=1>(x)", normal(9, length, 2), tolerance=1e-3)
    case("y = DFT<onesided=1>(x)", normal(15, length, 1), tolerance=1e-3)
case("y = GlobalLpPool<p=3>(x)", normal(2, 3, 4, 5))
case('y = Einsum<equation="bhid,bhjd,j->bih">(x, x, w)', normal(2, 3, 4, 5), w=normal(4))
case(
    'y = Upsample<mode="linear", scales=[1.0, 1.0, 2.0, 2.0]>(x) y1 = ImageScaler<scale=0.5, bias=[1.0, 2.0]>(x)',
    normal(1, 2, 3, 4),
    opset=7,
)
case(
    "y = Affine<alpha=2.0, beta=1.0>(x) y1 = Crop<border=[1, 0, 0, 2]>(x) y2 = DynamicSlice(x, a, b)",
    normal(1, 2, 5, 4),
    opset=8,
    a=[0, 1],
    b=[1, 2],
)
case("y = Scatter(x, i, u) y1 = Not(t)", {"x": normal(3, 2), "t": [True, False]}, opset=10, i=[[2, 0]], u=normal(1, 2))
edges = f32([1 / 3, 7e4, 1e-6, 2049, 2051, 65519, 65520, 2**-25, 3 * 2**-25, 257, 259, 3.4e38, np.inf, np.nan, 0])
scattered = normal(999) * 2 ** random.integers(-30, 20, 999).astype(f32)
for half in 10, 16:
    case(f"h = Cast<to={half}>(x) y = Cast<to=1>(h)", np.concatenate([edges, -edges, scattered]))

# ONNX Runtime's fusions
case("y = ms.Gelu(x) y1 = ms.BiasGelu(x, b) y2 = ms.FastGelu(x, b) y3 = ms.QuickGelu(x)", normal(2, 3, 8), b=normal(8))
case(
    "y, , , y1 = ms.SkipLayerNormalization(x, x, g, b, g) y2 = SimplifiedLayerNormalization(x, g)",
    normal(2, 3, 8),
    g=normal(8),
    b=normal(8),
)
case(
    'y = ms.FusedGemm<activation="LeakyRelu", activation_alpha=0.2, transB=1>(x, w, b) y1 = ms.FusedMatMul<alpha=0.5, transA=1>(x, x)',
    normal(3, 4),
    w=normal(5, 4),
    b=normal(5),
)
case(
    "y = ms.SkipSimplifiedLayerNormalization(x, x, g, b) y1 = ms.Trilu<upper=0>(x)",
    normal(2, 3, 8),
    g=normal(8),
    b=normal(8),
)
for mask in [np.int32([5, 2]), np.int32([[1, 1, 0, 1, 0], [1, 0, 0, 0, 1]])]:
    case(
        """y = ms.Attention<num_heads=2>(x, w, b, m) y1 = ms.Attention<num_heads=4, unidirectional=1>(x, w, b)
        y2 = ms.MultiHeadAttention<num_heads=2, scale=0.3>(x, x, x, b, m, a)""",
        normal(2, 5, 8), w=normal(8, 24) / 3, b=normal(24), m=mask, a=normal(1, 2, 5, 5),
    )  # fmt: skip

# Quantised operators. On AVX2, ONNX Runtime's sums of unsigned times signed integers saturate, so signed weights are small.
Q = {"s": f32(0.02), "z": np.uint8(121), "t": f32(0.05), "u": np.uint8(99)}
case(
    "y = ConvInteger<pads=[1, 1, 1, 1]>(x, w, z)",
    255 - whole("uint8", 1, 300, 5, 5, bound=9),
    w=whole("uint8", 3, 300, 3, 3),
    z=np.uint8(1),
)
case(
    "y = ConvInteger<group=2, pads=[2, 1, 0, 1, 1, 1], strides=[2, 1, 1], dilations=[2, 1, 1]>(x, w, z, v)",
    whole("uint8", 2, 4, 6, 4, 5), w=whole("uint8", 6, 2, 2, 3, 2), z=np.uint8(7), v=np.uint8(200),
)  # fmt: skip
case(
    "q, s, z = DynamicQuantizeLinear(x) y = ConvInteger<group=6, pads=[2, 2]>(q, w, z, v)",
    normal(2, 6, 40), w=whole("uint8", 6, 1, 5), v=np.uint8(127),
)  # fmt: skip
case("y = MatMulInteger(x, w, z)", whole("int8", 2, 5, 700), w=whole("int8", 700, 9), z=np.int8(-3))
case("y = MatMulInteger(x, w)", {"x": whole("uint8", 2, 1500), "w": whole("uint8", 1500, 3)})
case(
    "q, s, z = DynamicQuantizeLinear(x) y = MatMulInteger(q, w, z, v)",
    normal(2, 3, 40),
    w=whole("uint8", 40, 7),
    v=whole("uint8", 7),
)
case("q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)", np.zeros(4, "float32"))
FILTERS = {
    "w": whole("int8", 6, 2, 3, 3, bound=60),
    "r": abs(normal(6)) / 500,
    "o": np.zeros(6, "int8"),
    "b": whole("int32", 6, bound=999),
}
case("y = QLinearConv<group=2>(x, s, z, w, r, o, t, u, b)", whole("uint8", 1, 4, 7, 7), **Q, **FILTERS)
case(
    "y = ms.QLinearConv<group=2, channels_last=1>(x, s, z, w, r, o, t, u, b)",
    whole("uint8", 1, 7, 7, 4),
    **Q,
    **FILTERS,
)
for body in [
    "y = ms.QLinearAdd(x, s, z, x, t, u, t, z) y1 = ms.QLinearMul(x, s, z, x, s, u, t, z)",
    "y = ms.QLinearSigmoid(x, s, z, s, u) y1 = ms.QLinearLeakyRelu<alpha=0.2>(x, s, z, t, u) y2 = ms.QLinearSoftmax<opset=13, axis=1>(x, s, z, s, u)",
    "y = ms.QLinearAveragePool<kernel_shape=[2, 2]>(x, s, z, t, u) y1 = ms.QLinearGlobalAveragePool<channels_last=1>(x, s, z, s, u)",
    "y = ms.QLinearConcat<axis=1>(t, u, x, s, z, x, t, u) c = Greater(f, s) y1 = ms.QLinearWhere(c, x, s, z, x, t, u, t, z)",
    "d = ms.DequantizeLinear(x, s, z) y = ms.QuantizeLinear(d, t, u)",
]:
    case(body, whole("uint8", 2, 3, 4, 5), tolerance=1, f=normal(5), **Q)
MATRIX = {"w": whole("int8", 9, 4, bound=60), "r": abs(normal(4)) / 200, "o": np.zeros(4, "int8"), "b": normal(4)}
case(
    "y = ms.QGemm(x, s, z, w, r, o, c, t, u) y1 = ms.QGemm(x, s, z, w, r, o)",
    whole("uint8", 3, 9),
    c=whole("int32", 4, bound=99),
    **Q,
    **MATRIX,
)
case("y = ms.MatMulIntegerToFloat(x, w, s, r, z, o, b)", whole("uint8", 2, 3, 9), **Q, **MATRIX)
case("y = ms.DynamicQuantizeMatMul(x, w, r, o, b)", normal(2, 3, 9), **MATRIX)
case(
    'y, y1, y2 = ms.DynamicQuantizeLSTM<hidden_size=8, direction="bidirectional">(x, w, r, b, , , , , s, z, s, z)',
    normal(6, 2, 5), tolerance=1e-4, w=whole("int8", 2, 5, 32, bound=60), r=whole("int8", 2, 8, 32, bound=60), b=normal(2, 64), s=f32([0.01, 0.02]), z=np.int8([0, 0]),
)  # fmt: skip
case(
    "y = ms.MatMulNBits<K=40, N=5, bits=4, block_size=16>(x, w, s, z) y1 = ms.MatMulNBits<K=40, N=5, bits=4, block_size=16>(x, w, s)",
    normal(2, 3, 40), w=whole("uint8", 5, 3, 8), s=normal(15), z=whole("uint8", 10),
)  # fmt: skip
