# Reads PyTorch's convolutional layers and calls, and writes their shapes.

from collections.abc import Sequence
from typing import Any

import torch

from ._shape import Shape


def shape_of(x: Sequence[int], weight: Sequence[int], call: dict[str, Any]) -> Shape:
    """Describe a 1-D or 2-D convolution from the sizes of its input and weight, and its other arguments."""
    (m, c, *kernel), groups = weight, call.get("groups", 1)

    def axes(value: int | Sequence[int] | str, default: int) -> tuple[int, int]:
        """Spell out an argument that PyTorch lets stand for both axes. A 1-D layer has the default for its height."""
        values = [default] if isinstance(value, str) else [value] if isinstance(value, int) else value
        return values[0] if len(kernel) == 2 else default, values[-1]

    *batch, channels = x[: -len(kernel)]
    (h, w), (kh, kw) = axes(x[-len(kernel) :], 1), axes(kernel, 1)
    stride, (dh, dw) = (axes(call.get(name, 1), 1) for name in ("stride", "dilation"))
    (ph, pw), (oph, opw) = (axes(call.get(name, 0), 0) for name in ("padding", "output_padding"))
    extra_b = extra_r = 0
    if call.get("padding") == "same":
        (ph, extra_b), (pw, extra_r) = divmod(dh * (kh - 1), 2), divmod(dw * (kw - 1), 2)
    s = Shape(batch[0] if batch else 1, channels, h, w, m, kh, kw, *stride, ph, pw, groups, dh, dw, extra_b, extra_r)
    return s._replace(m=c * groups, transposed=True, oph=oph, opw=opw) if call["transposed"] else s


def columns(s: Shape) -> dict[str, int]:
    """Return s as a row of a timing table."""
    row = {field: int(value) for field, value in s._asdict().items()}
    row["pb"], row["pr"] = s.ph + row.pop("extra_b"), s.pw + row.pop("extra_r")
    return row


def literal(s: Shape) -> str:
    """Return s as the command and the library parse it."""
    return ",".join(f"{name}={value}" for name, value in columns(s).items())


def patchable(layer: torch.nn.Module) -> bool:
    """Say whether the torch export takes a layer: not one that is patched, or whose class PyTorch itself swaps."""
    return (
        isinstance(layer, torch.nn.Conv1d | torch.nn.Conv2d | torch.nn.ConvTranspose1d | torch.nn.ConvTranspose2d)
        and not hasattr(layer, "_convtune_plans")
        and type(layer._parameters.get("weight")) is torch.nn.Parameter
        and not torch.nn.utils.parametrize.is_parametrized(layer)
    )
