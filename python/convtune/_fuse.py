"""Finds the convolutions among recorded calls, and moves into each what follows it.

That is, in this order: scales and shifts of its channels, such as BatchNorm; a residual sum; an activation.
"""

import collections
import dataclasses
import math
from collections.abc import Callable
from typing import Any

import torch

from ._arguments import PARAMETERS, TRANSPOSED, shape_of
from ._convolution import IDENTITY, Activation, Kind, Layer
from ._guards import NOT_FLOAT32, decline
from ._shape import Shape
from ._trace import Op, Value, find, is_float32, substitute

ADDS = {"add", "iadd", "radd"}
AFFINE = ADDS | {"sub", "isub", "rsub", "mul", "imul", "rmul"}
DIVISIONS = {"div", "truediv", "itruediv"}
MIN_LINEAR_ROWS = 16  # with fewer, reading the weights takes all the time, in any library

Prepare = Callable[[Layer], Callable[..., torch.Tensor] | None]


def fuse(ops: list[Op], outputs: list[Any], layout: str, prepare: Prepare) -> list[Op]:
    """Return ops in which each layer that prepare takes is one call."""
    users: dict[Value, list[Op | None]] = collections.defaultdict(list)
    for op in ops:
        for value in op.inputs():
            users[value].append(op)
    for value in find(Value, outputs):
        users[value].append(None)
    replaced: dict[Op, Op | None] = {}
    position = {op: i for i, op in enumerate(ops)}

    def follower(op: Op) -> Op | None:
        """Return the only reader of a result, if the op can wait for it: nothing in between may write in place."""
        match users[op.result]:
            case [Op(result=Value(is_float32=True, shape=op.result.shape)) as user] if user not in replaced:
                return None if any(o.mutates for o in ops[position[op] + 1 : position[user]]) else user
        return None

    for op in ops:
        if not (layer := _layer_of(op, layout)):
            continue
        chain, inputs = [op], [op.argument(0, "input")]
        while (user := follower(chain[-1])) and (scaled := _rescaled(layer, user, chain[-1].result)):
            layer, chain = scaled, [*chain, user]
        if user and (residual := _residual(user, chain[-1].result)):
            inputs, chain, user = [*inputs, residual], [*chain, user], follower(user)
        if user and (activation := _activation(user)) != IDENTITY:
            layer, chain = dataclasses.replace(layer, activation=activation), [*chain, user]
        if call := prepare(layer):
            replaced |= dict.fromkeys(chain) | {chain[-1]: Op(call, tuple(inputs), {}, chain[-1].result)}
    return [kept for op in ops if (kept := replaced.get(op, op))]


def _layer_of(op: Op, layout: str) -> Layer | None:
    is_linear = op.function is torch.nn.functional.linear
    if not is_linear and op.function not in PARAMETERS:
        return None
    x, weight, bias = op.argument(0, "input"), op.argument(1, "weight"), op.argument(2, "bias")
    if (computed := find(Value, (weight, bias))) or not (x.is_float32 and is_float32(weight)):
        if not is_linear:
            decline("the weights depend on the input" if computed else NOT_FLOAT32)
        return None
    if not x.shape.numel() or not op.result.shape.numel():
        return None
    if is_linear:
        rows = x.shape[:-1].numel()
        if layout != "nhwc" or rows < MIN_LINEAR_ROWS or weight.ndim != 2:
            return None
        s, channels = Shape(1, x.shape[-1], 1, rows, len(weight), 1, 1), len(x.shape) - 1
    else:
        call = dict(zip(PARAMETERS[op.function], op.args, strict=False), **op.kwargs)
        s, channels = shape_of(call, PARAMETERS[op.function] is TRANSPOSED), len(x.shape) - weight.ndim + 1
    shift = torch.zeros(s.m, dtype=torch.float64, device="cpu") + (0 if bias is None else bias)
    return Layer(s, x.shape, op.result.shape, channels, weight, torch.ones_like(shift), shift)


def _rescaled(layer: Layer, op: Op, x: Value) -> Layer | None:
    """Fold in an op that scales and shifts each channel. Running it on zeros and on ones shows by how much."""
    is_norm = op.function is torch.nn.functional.batch_norm and not op.argument(5, "training")
    divides = op.name in DIVISIONS and not op.kwargs
    if op.inputs() != [x] or not (op.name in AFFINE or op.args[0] is x and (is_norm or divides)):
        return None
    size = [layer.shape.m if axis == layer.channels else 1 for axis in range(len(x.shape))]

    def at(number: float) -> torch.Tensor:
        probe = torch.full(size, number, dtype=torch.float64, device="cpu")
        args, kwargs = substitute(
            (op.args, op.kwargs), lambda a: probe if a is x else a.double() if isinstance(a, torch.Tensor) else a
        )
        result: torch.Tensor = op.function(*args, **kwargs)
        return result.view(size).flatten()

    try:
        shift = at(0)
        scale = at(1) - shift
    except RuntimeError:  # its constants lie along another axis
        return None
    if not scale.isfinite().all():
        return None
    return dataclasses.replace(layer, scale=layer.scale * scale, shift=layer.shift * scale + shift)


def _residual(op: Op, x: Value) -> Value | None:
    if op.name not in ADDS or op.kwargs or len(op.args) != 2 or op.mutates and op.args[0] is not x:
        return None
    other = op.args[op.args[0] is x]
    return other if isinstance(other, Value) and other.is_float32 and other.shape == x.shape else None


def _activation(op: Op) -> Activation:
    match op.name:
        case "relu" | "hardswish" | "silu":
            return Activation(Kind[op.name.upper()])
        case "gelu" if op.argument(1, "approximate", "none") == "none":
            return Activation(Kind.GELU)
        case "leaky_relu" if math.isfinite(slope := op.argument(1, "negative_slope", 0.01)):
            return Activation(Kind.LEAKY_RELU, slope)
        case "relu6":
            return Activation(Kind.CLAMP, 0, 6)
        case "hardtanh":
            return _clamp(op.argument(1, "min_val", -1.0), op.argument(2, "max_val", 1.0))
        case "clamp" | "clip":
            return _clamp(op.argument(1, "min"), op.argument(2, "max"))
    return IDENTITY


def _clamp(low: object, high: object) -> Activation:
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    if isinstance(low, int | float) and isinstance(high, int | float) and low <= high:
        return Activation(Kind.CLAMP, low, high)
    return IDENTITY
