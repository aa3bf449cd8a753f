# Reads PyTorch's convolutional layers, and the arguments of its functions.

from collections.abc import Sequence
from typing import Any

import torch

if "_BUNDLED" not in globals():
    from ._shape import Shape

FORWARD = ("input", "weight", "bias", "stride", "padding", "dilation", "groups")
TRANSPOSED = ("input", "weight", "bias", "stride", "padding", "output_padding", "groups", "dilation")
PARAMETERS: dict[object, tuple[str, ...]] = {
    torch.conv1d: FORWARD,
    torch.conv2d: FORWARD,
    torch.conv_transpose1d: TRANSPOSED,
    torch.conv_transpose2d: TRANSPOSED,
}
LAYERS = (torch.nn.Conv1d, torch.nn.Conv2d, torch.nn.ConvTranspose1d, torch.nn.ConvTranspose2d)


def pair(value: int | Sequence[int]) -> tuple[int, int]:
    """Spell out an argument that PyTorch lets stand for both axes."""
    return (value[0], value[-1]) if isinstance(value, Sequence) else (value, value)


def conv2d_shape(
    x: Sequence[int],
    weight: Sequence[int],
    stride: int | Sequence[int],
    padding: int | Sequence[int] | str,
    dilation: int | Sequence[int],
    groups: int,
) -> Shape:
    """Describe a call of conv2d, given the sizes of its input and weight."""
    (n, c, h, w), (m, _, kh, kw) = x, weight
    (sh, sw), (dh, dw) = pair(stride), pair(dilation)
    ph, pw = pair(0 if isinstance(padding, str) else padding)
    extra_b = extra_r = 0
    if padding == "same":
        (ph, extra_b), (pw, extra_r) = divmod(dh * (kh - 1), 2), divmod(dw * (kw - 1), 2)
    return Shape(n, c, h, w, m, kh, kw, sh, sw, ph, pw, groups, dh, dw, extra_b, extra_r)


def shape_of(call: dict[str, Any], transposed: bool) -> Shape:
    """Describe a 1-D or 2-D convolution from its arguments."""
    x, weight, groups = list(call["input"].shape), list(call["weight"].shape), call.get("groups", 1)
    if len(x) < len(weight):
        x.insert(0, 1)  # it has no batch
    one_axis = len(weight) == 3
    if one_axis:
        x.insert(2, 1)
        weight.insert(2, 1)

    def axes(name: str, default: int) -> Any:
        value = call.get(name, default)
        return (default, pair(value)[1]) if one_axis and not isinstance(value, str) else value

    s = conv2d_shape(x, weight, axes("stride", 1), axes("padding", 0), axes("dilation", 1), groups)
    if not transposed:
        return s
    oph, opw = pair(axes("output_padding", 0))
    return s._replace(m=weight[1] * groups, transposed=True, oph=oph, opw=opw)


def columns(s: Shape) -> dict[str, int]:
    """Return s as a row of a timing table."""
    row = {field: int(value) for field, value in s._asdict().items()}
    row["pb"], row["pr"] = s.ph + row.pop("extra_b"), s.pw + row.pop("extra_r")
    return row


def patchable(layer: torch.nn.Module) -> bool:
    """Say whether the torch export takes a layer: not one that is patched, or whose class PyTorch itself swaps."""
    return (
        isinstance(layer, LAYERS)
        and not hasattr(layer, "_convtune_plans")
        and type(layer._parameters.get("weight")) is torch.nn.Parameter
        and not torch.nn.utils.parametrize.is_parametrized(layer)
    )
