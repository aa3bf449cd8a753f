"""Translates ATen's operators to ONNX's, which the compiler takes.

A translator gets the arguments of its operator's schema. A size among them is an int or a SymPy expression.
"""

import functools
import math
import operator
import types
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node
from torch.nn import functional

from . import _part
from ._backends import RefusedError
from ._requirements import require_torch

require_torch("2.7")  # before anything that uses TorchDynamo, whose older versions can miss a replaced parameter

END = 1 << 62  # of any axis
MAX_SCORES = 1 << 20  # for each head of attention; PyTorch's kernel never holds them all
ATTENTION = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default
DECOMPOSED = ["addcmul", "channel_shuffle", "glu", "pixel_shuffle", "pixel_unshuffle", "roll", "rsub", "stack"]
DECOMPOSED += ["new_empty", "new_full", "new_ones", "new_zeros"]  # which then read no tensor, and so are constants


def plain(x: Any) -> Any:
    """Return a size in a form whose comparison adds no guard to the graph, and anything else as it is."""
    x = x.meta["val"] if isinstance(x, Node) and isinstance(x.meta.get("val"), torch.SymInt) else x
    if isinstance(x, torch.SymInt):
        return int(x.node.expr) if x.node.expr.is_number else x.node.expr
    return list(map(plain, x)) if isinstance(x, list | tuple) else x


def hints(sizes: Any) -> list[int]:
    """Return the sizes of the call that was traced. One that depends on data has none, and any will do."""
    return [size.node.hint or 2 if isinstance(size, torch.SymInt) else size for size in sizes]


def shape(x: Node) -> list[Any]:
    return [plain(size) for size in x.meta["val"].shape]


def source(node: Node) -> Any:
    """Return the call that computes a node, which may be one of that call's several results."""
    return node.args[0] if node.target is operator.getitem else node


def is_view(node: Node) -> bool:
    return getattr(source(node).target, "is_view", False)


def draws(node: Node) -> bool:
    """Say whether a call draws random numbers. Attention is tagged so, but takes no dropout on the CPU."""
    tagged = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    return tagged and node.target is not ATTENTION


def require(condition: object, reason: str = "the compiler does not take these arguments") -> None:
    if not condition:
        raise RefusedError(reason)


def _require_float32(x: Node) -> None:
    t = x.meta.get("val")
    require(getattr(t, "dtype", None) is torch.float32, "the dtype is not float32")
    require(x.meta["val"].is_cpu and x.meta["val"].layout is torch.strided, "the input is not on the CPU")
    require(0 not in shape(x), "a tensor is empty")


def _needs_no_gaps(node: Node) -> bool:
    """Say whether a dense tensor will do for a result. That of a write to a slice has the slice's strides."""
    if all(user.target is torch.ops.aten.slice_scatter.default and user.args[0] is not node for user in node.users):
        return True
    sizes, strides = hints(node.meta["val"].shape), hints(node.meta["val"].stride())
    return sum((n - 1) * stride for n, stride in zip(sizes, strides, strict=True)) + 1 == math.prod(sizes)


class Translation:
    """The ONNX nodes that compute one node of an FX graph, with those of the views that it reads."""

    def __init__(self, node: Node, earlier: dict[Node, "Translation"], label: str = "") -> None:
        self.node, self.earlier, self.label, call = node, earlier, label, source(node)
        self.nodes: dict[str, _part.Json] = {}  # these four are by the names of their values
        self.tensors: dict[str, torch.Tensor] = {}
        self.reads: dict[str, Node] = {}
        self.sizes: dict[str, Any] = {}
        self.index: Any = 0 if call is node else node.args[1]
        translate = TRANSLATORS.get(str(call.target).partition(".")[2].removesuffix(".default"))
        if not translate or self.index and not is_view(node):
            raise RefusedError("the compiler lacks it")
        _require_float32(node)
        require(is_view(node) or _needs_no_gaps(node), "its result has gaps in memory")
        self.shape, schema = shape(node), call.target._schema.arguments
        rest = [call.kwargs.get(argument.name, argument.default_value) for argument in schema[len(call.args) :]]
        self.result: str = translate(self, *plain([*call.args, *rest]))
        require(any(map(shape, self.reads.values())), "it has only scalars")

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return its output. An input is an output, an FX node, a number, a list of sizes or None."""
        for value in attributes.values():
            require(all(type(x) in (int, float, str) for x in (value if isinstance(value, list) else [value])))
        names, output = list(map(self._name, inputs)), f"{self.node.name}.{len(self.nodes)}"
        self.nodes[output] = _part.node(kind, names, output, self.label, **attributes)
        return output

    def _name(self, x: Any) -> str:
        if x is None or isinstance(x, str):
            return x or ""
        if isinstance(x, Node):
            return self.read(x)
        if isinstance(x, list) and not all(isinstance(size, int) for size in x):
            self.sizes |= {f"size {size}": size for size in x if not isinstance(size, int)}
            return self.op("Concat", *([size] if isinstance(size, int) else f"size {size}" for size in x), axis=0)
        require(isinstance(x, torch.Tensor | list | int | float))
        name, dtype = f"{self.node.name}.t{len(self.tensors)}", torch.int64 if isinstance(x, list) else torch.float32
        self.tensors[name] = x if isinstance(x, torch.Tensor) else torch.tensor(x, dtype=dtype, device="cpu")
        return name

    def read(self, x: Node, index: bool = False) -> str:
        if not index:
            _require_float32(x)
        made = self.earlier.get(x)
        if made and is_view(x):
            self.include(made)
        else:
            self.reads[made.result if made else x.name] = x
        return made.result if made else x.name

    def include(self, other: "Translation") -> None:
        for table in ("nodes", "tensors", "reads", "sizes"):
            vars(self)[table] |= vars(other)[table]

    def reshape(self, x: Any, *_: object) -> str:
        sizes = [size if isinstance(size, int) else -1 for size in self.shape]  # quicker to plan than a formula
        return self.op("Reshape", x, sizes if sizes.count(-1) < 2 else self.shape)

    def slice(self, x: Any, axis: int, start: Any, end: Any, step: int = 1) -> str:
        return self.op("Slice", x, [start or 0], [END if end is None else end], [axis], [step])


def spread(values: Any, count: int) -> list[Any]:
    """Spell out an argument that PyTorch lets stand for every axis."""
    values = list(values) if isinstance(values, list | tuple) else [values]
    return values * count if len(values) == 1 else values


def _convolution(t: Translation, x: Node, weight: Node, bias: Node | None, *geometry: Any) -> str:
    stride, padding, dilation, transposed, extra, groups = geometry
    each = functools.partial(spread, count=len(t.shape) - 2)
    op = functools.partial(t.op, strides=each(stride), pads=each(padding) * 2, dilations=each(dilation), group=groups)
    return (
        op("ConvTranspose", x, weight, bias, output_padding=each(extra)) if transposed else op("Conv", x, weight, bias)
    )


def _linear(t: Translation, bias: Node | None, x: Node, y: Any, beta: float = 1, alpha: float = 1) -> str:
    require(beta == alpha == 1)
    by_rows = y.target is torch.ops.aten.t.default  # as a Linear's weights are, and as the compiler packs them
    return t.op("Gemm", x, y.args[0] if by_rows else y, bias, transB=int(by_rows))


def has_few_scores(q: Node, k: Node, *_: object) -> bool:
    """Say whether the compiler may hold an attention's scores. Asking this during a trace guards the answer."""
    return bool(q.meta["val"].shape[-2] * k.meta["val"].shape[-2] <= MAX_SCORES)


def _attention(t: Translation, q: Node, k: Node, v: Node, dropout: float, causal: bool, mask: Any, scale: Any) -> str:
    require(not dropout and shape(q)[0] == shape(k)[0])
    require(source(t.node).meta["few_scores"], "its scores may take much memory")
    y = t.op("Attention", q, k, v, mask, is_causal=int(causal), **({} if scale is None else {"scale": scale * 1.0}))
    return _unless_all_masked(t, y, mask, -1) if mask else y


def _unless_all_masked(t: Translation, y: str, scores: Node, axis: int) -> str:
    """PyTorch's attention gives 0 for such a row, where a softmax gives NaN."""
    return t.op("Where", t.op("Equal", t.op("ReduceMax", scores, [axis]), -math.inf), 0, y)


def _normalize(
    t: Translation, kind: str, x: Node, size: list[Any], scale: Any, bias: Any, *more: Any, **how: Any
) -> str:
    require(all(isinstance(length, int) for length in size))
    ones = torch.ones(size, dtype=torch.float32, device="cpu")
    return t.op(f"{kind}Normalization", x, scale or ones, bias or 0 * ones, *more, **how)


def _instance_norm(t: Translation, x: Node, scale: Any, bias: Any, training: bool, momentum: float, eps: float) -> str:
    require(t.shape[0] == 1)  # PyTorch has moved the batch into the channels
    return _normalize(t, "Instance", x, t.shape[1:2], scale, bias, epsilon=eps)


def _pool(t: Translation, kind: str, axes: int, x: Node, kernel: Any, stride: Any, padding: Any, **how: Any) -> str:
    require(len(t.shape) == axes + 2)
    kernel, stride, padding = (spread(values, axes) for values in (kernel, stride or kernel, padding))
    return t.op(kind, x, kernel_shape=kernel, strides=stride, pads=padding * 2, **how)


def _max_pool(axes: int, t: Translation, x: Node, kernel: Any, stride: Any, padding: Any, gaps: Any, ceil: bool) -> str:
    return _pool(t, "MaxPool", axes, x, kernel, stride, padding, dilations=spread(gaps, axes), ceil_mode=int(ceil))


def _average_pool(axes: int, t: Translation, x: Node, *arguments: Any) -> str:
    *window, ceil, with_padding, divisor = arguments
    require(divisor is None)
    return _pool(t, "AveragePool", axes, x, *window, ceil_mode=int(ceil), count_include_pad=int(with_padding))


def _adaptive_pool(reduction: str, pool: str, t: Translation, x: Node, _: object) -> str:
    pairs = list(zip(shape(x)[-2:], t.shape[-2:], strict=True))
    if all(after in (1, before) for before, after in pairs):
        return t.op(reduction, x, [axis for axis in (-2, -1) if t.shape[axis] == 1], noop_with_empty_axes=1)
    require(all(isinstance(a % b, int) and a % b == 0 for a, b in pairs), "its windows may differ in size")
    return _pool(t, pool, 2, x, [a // b for a, b in pairs], [], 0)


def _reduce(kind: str, t: Translation, x: Node, axes: Any = None, keep: bool = False, *_: object) -> str:
    return t.op(kind, x, None if axes in (None, []) else spread(axes, 1), keepdims=int(keep))


def _variance(t: Translation, x: Node, axes: Any, correction: float | None, keep: bool) -> str:
    count = math.prod(shape(x)[axis] for axis in axes or range(len(shape(x))))
    centred = t.op("Sub", x, _reduce("ReduceMean", t, x, axes, True))
    mean = _reduce("ReduceMean", t, t.op("Mul", centred, centred), axes, keep)  # type: ignore[arg-type]
    correction = 1 if correction is None else correction
    require(not correction or isinstance(count, int) and count > correction)
    return t.op("Mul", mean, count / (count - correction)) if correction else mean


def _norm(t: Translation, x: Node, order: float, *rest: Any) -> str:
    require(order in (1, 2))
    return _reduce(f"ReduceL{int(order)}", t, x, *rest)


def _pad(mode: str, t: Translation, x: Node, amounts: list[Any], value: float | None = None) -> str:
    require(mode == "constant" or all(isinstance(amount, int) and amount >= 0 for amount in amounts))
    amounts = amounts + [0] * (2 * len(t.shape) - len(amounts))
    return t.op("Pad", x, amounts[-2::-2] + amounts[::-2], value, mode=mode)


def _interpolate(t: Translation, x: Node, size: Any, scales: Any, mode: str, corners: bool | None) -> str:
    doubling = scales and all(math.log2(scale).is_integer() for scale in scales)
    factors = scales and torch.tensor([1, 1, *scales], dtype=torch.float32, device="cpu")
    if mode == "nearest" and doubling and min(scales) >= 1:
        return t.op("Resize", x, None, factors, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    if mode.startswith("nearest"):  # rounding decides which input is nearest, so PyTorch must say
        require(all(isinstance(length, int) for length in shape(x)[2:] + t.shape[2:]), "its sizes vary")
        for before, after, scale in zip(shape(x)[2:], t.shape[2:], scales or (), strict=False):
            require(after not in (before, 2 * before) or after == scale * before)  # or its kernels disagree
        y: Any = x
        for axis in reversed(range(len(t.shape) - 2)):
            places = torch.arange(shape(x)[2 + axis], dtype=torch.float32, device="cpu")[None, None]
            nearest = functional.interpolate(places, size and size[axis], scales and scales[axis], mode)
            y = t.op("Gather", y, nearest.flatten().long(), axis=2 + axis)
        return y
    require(size or doubling or all(scale > 1 and (2 * scale).is_integer() for scale in scales))  # exact in float32
    how = {"coordinate_transformation_mode": "align_corners" if corners else "half_pixel"}
    return t.op("Resize", x, None, factors, size and t.shape, mode="cubic" if mode == "bicubic" else "linear", **how)


def _transpose(t: Translation, x: Node, a: int = 0, b: int = -1) -> str:
    order = list(range(len(t.shape)))
    order[a], order[b] = order[b], order[a]
    return t.op("Transpose", x, perm=order)


def _select(t: Translation, x: Node, axis: int, index: Any) -> str:
    return t.reshape(t.slice(t.slice(x, axis, index, None), axis, 0, 1))


def _slice_scatter(t: Translation, x: Node, part: Node, axis: int, start: Any, end: Any, step: int) -> str:
    require(step == 1)
    after = t.slice(x, axis, END if end is None else end, None)
    return t.op("Concat", t.slice(x, axis, 0, start or 0), part, after, axis=axis)


def _as_strided(t: Translation, x: Node, size: list[Any], strides: list[Any], offset: Any) -> str:
    """PyTorch's pooling gives axes of length one other strides, which changes no element."""
    require(size == shape(x) and offset in (None, plain(x.meta["val"].storage_offset())))
    require(all(n == 1 or a == b for n, a, b in zip(size, strides, plain(x.meta["val"].stride()), strict=True)))
    return t.op("Identity", x)


def _sum(kind: str, t: Translation, x: Node, y: Any, alpha: float) -> str:
    return t.op(kind, x, y if alpha == 1 else t.op("Mul", y, alpha))


def _only(condition: object, result: str) -> str:
    require(condition)
    return result


def _same(kind: str) -> Callable[..., str]:
    return lambda t, *operands: t.op(kind, *operands)


# Those that PyTorch computes faster, such as sin, log and most powers, are left out.
SAME = {
    "abs": "Abs", "erf": "Erf", "exp": "Exp", "hardswish": "HardSwish", "maximum": "Max", "minimum": "Min",
    "mish": "Mish", "mul.Tensor": "Mul", "mul.Scalar": "Mul", "div.Tensor": "Div", "div.Scalar": "Div", "neg": "Neg",
    "reciprocal": "Reciprocal", "relu": "Relu", "sigmoid": "Sigmoid", "sqrt": "Sqrt", "tanh": "Tanh", "bmm": "MatMul",
    "alias": "Identity", "detach": "Identity", "clamp": "Clip", "clamp_min": "Clip", "hardtanh": "Clip",
    "_prelu_kernel": "PRelu",
}  # fmt: skip
RESHAPES = ["view", "_unsafe_view", "unsqueeze", "squeeze", "squeeze.dim", "squeeze.dims"]
REDUCTIONS = {"mean.dim": "Mean", "sum.dim_IntList": "Sum", "amax": "Max", "max.dim": "Max", "amin": "Min"}
PADS = {"constant_pad_nd": "constant", "reflection_pad1d": "reflect", "reflection_pad2d": "reflect"}
PADS |= {"replication_pad1d": "edge", "replication_pad2d": "edge"}

TRANSLATORS: dict[str, Callable[..., str]] = {
    **{name: _same(kind) for name, kind in SAME.items()},
    **dict.fromkeys(RESHAPES, Translation.reshape),
    **{name: functools.partial(_reduce, f"Reduce{kind}") for name, kind in REDUCTIONS.items()},
    **{name: functools.partial(_pad, mode) for name, mode in PADS.items()},
    **{f"max_pool{axes}d_with_indices": functools.partial(_max_pool, axes) for axes in (2, 3)},
    **{f"avg_pool{axes}d": functools.partial(_average_pool, axes) for axes in (2, 3)},
    "_adaptive_avg_pool2d": functools.partial(_adaptive_pool, "ReduceMean", "AveragePool"),
    "adaptive_max_pool2d": functools.partial(_adaptive_pool, "ReduceMax", "MaxPool"),
    "interpolate": _interpolate,
    "convolution": _convolution,
    "addmm": _linear,
    "mm": lambda t, x, y: _linear(t, None, x, y),
    "_scaled_dot_product_flash_attention_for_cpu": _attention,
    "_native_batch_norm_legit_no_training": lambda t, x, scale, bias, mean, variance, momentum, eps: _normalize(
        t, "Batch", x, shape(mean), scale, bias, mean, variance, epsilon=eps
    ),
    "_native_batch_norm_legit.no_stats": _instance_norm,
    "native_group_norm": lambda t, x, scale, bias, n, c, pixels, groups, eps: _normalize(
        t, "Group", x, [c], scale, bias, num_groups=groups, epsilon=eps
    ),
    "native_layer_norm": lambda t, x, size, scale, bias, eps: _normalize(
        t, "Layer", x, size, scale, bias, axis=-len(size), epsilon=eps
    ),
    "mean": lambda t, x, _: _reduce("ReduceMean", t, x),
    "sum": lambda t, x, _: _reduce("ReduceSum", t, x),
    "var.correction": _variance,
    "std.correction": lambda t, *arguments: t.op("Sqrt", _variance(t, *arguments)),
    "linalg_vector_norm": _norm,
    "_softmax": lambda t, x, axis, _: t.op("Softmax", x, axis=axis),
    "_safe_softmax": lambda t, x, axis, _: _unless_all_masked(t, t.op("Softmax", x, axis=axis), x, axis),
    "_log_softmax": lambda t, x, axis, _: t.op("LogSoftmax", x, axis=axis),
    **dict.fromkeys(["add.Tensor", "add.Scalar"], functools.partial(_sum, "Add")),
    **dict.fromkeys(["sub.Tensor", "sub.Scalar"], functools.partial(_sum, "Sub")),
    "pow.Tensor_Scalar": lambda t, x, power: _only(power in (-2, -1, -0.5, 0.5, 2, 3), t.op("Pow", x, power)),
    "rsqrt": lambda t, x: t.op("Reciprocal", t.op("Sqrt", x)),
    "silu": lambda t, x: t.op("Mul", x, t.op("Sigmoid", x)),
    "gelu": lambda t, x, approximate: t.op("Gelu", x, approximate=approximate),
    "hardsigmoid": lambda t, x: t.op("HardSigmoid", x, alpha=1 / 6),
    "leaky_relu": lambda t, x, slope: t.op("LeakyRelu", x, alpha=slope + 0.0),
    "elu": lambda t, x, alpha, scale, rate: _only(rate == 1, t.op("Selu", x, alpha=alpha + 0.0, gamma=scale + 0.0)),
    **dict.fromkeys(["clone", "_to_copy"], lambda t, x, *_: t.op("Identity", x)),
    "cat": lambda t, parts, axis: t.op("Concat", *parts, axis=axis),
    "expand": lambda t, x, *_: t.op("Expand", x, t.shape),
    "permute": lambda t, x, order: t.op("Transpose", x, perm=[axis % len(order) for axis in order]),
    "t": _transpose,
    "transpose.int": _transpose,
    "slice.Tensor": Translation.slice,
    "slice_scatter": _slice_scatter,
    "copy": lambda t, _, x, *rest: t.op("Expand", x, t.shape),
    "repeat": lambda t, x, counts: _only(len(counts) == len(shape(x)), t.op("Tile", x, counts)),
    "flip": lambda t, x, axes: t.op("Slice", x, [-1] * len(axes), [-END] * len(axes), axes, [-1] * len(axes)),
    "as_strided": _as_strided,
    "select.int": _select,
    "unbind.int": lambda t, x, axis: _select(t, x, axis, t.index),
    "split.Tensor": lambda t, x, size, axis: t.slice(x, axis, size * t.index, size * (t.index + 1)),
    "split_with_sizes": lambda t, x, sizes, axis: t.slice(x, axis, sum(sizes[: t.index]), sum(sizes[: t.index + 1])),
    "index_select": lambda t, x, axis, index: _only(
        index.meta["val"].dtype is torch.int64 and shape(index), t.op("Gather", x, t.read(index, True), axis=axis)
    ),
}

# AOTAutograd would take an interpolation apart into indexing, which is slow anywhere. It leaves this operator whole.
_SCHEMA = "(Tensor x, SymInt[]? size, float[]? scales, str mode, bool? corners) -> Tensor"
_whole: Any = torch.library.custom_op("convtune::interpolate", functional.interpolate, mutates_args=(), schema=_SCHEMA)
_whole.register_fake(functional.interpolate)


def interpolate(
    input: torch.Tensor, size: Any = None, scale_factor: Any = None, mode: str = "nearest", *more: Any, **rest: Any
) -> Any:
    """Stand in for PyTorch's function while a graph is traced."""
    rest |= zip(["align_corners", "recompute_scale_factor", "antialias"], more, strict=False)
    if mode == "area" or rest.get("recompute_scale_factor") or rest.get("antialias") or input.requires_grad:
        return functional.interpolate(input, size, scale_factor, mode, **rest)
    size, scales = (None if x is None else spread(x, input.ndim - 2) for x in (size, scale_factor))
    return _whole(input, size, scales, mode, rest.get("align_corners"))


# The functions in TorchDynamo's graphs that interpolate. The older ones are given a scope in which they call ours.
_SCOPE = vars(functional) | {"interpolate": interpolate}
_OLDER: Any = functional.upsample, functional.upsample_bilinear, functional.upsample_nearest
INTERPOLATIONS: dict[Any, Any] = {f: types.FunctionType(f.__code__, _SCOPE, argdefs=f.__defaults__) for f in _OLDER}
INTERPOLATIONS[functional.interpolate] = interpolate
