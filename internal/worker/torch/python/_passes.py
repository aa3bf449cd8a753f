# A layer's passes as PyTorch itself runs them, by whichever backend its switches allow.

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from convtune._backends import LAYOUTS, even_padding, padded
from convtune._shape import Shape

# One run of a prepared pass, which returns its result.
Run = Callable[[], torch.Tensor]


class Operands(NamedTuple):
    """A layer's tensors. The gradient, of the output, is only for a backward pass."""

    shape: Shape
    x: torch.Tensor
    weight: torch.Tensor
    bias: torch.Tensor
    gradient: torch.Tensor | None


def geometry_of(s: Shape) -> tuple[Any, ...]:
    return (s.sh, s.sw), (s.ph, s.pw), (s.dh, s.dw), bool(s.transposed), (s.oph, s.opw), s.groups


def rule_choice(t: Operands) -> str:
    """Return PyTorch's name for the backend that its rule picks, which is the same for every pass."""
    try:
        s, rest = even_padding(t.shape) if not t.shape.transposed else (t.shape, [])
        return str(torch._C._select_conv_backend(padded(t.x, rest), t.weight, t.bias, *geometry_of(s), None).name)
    except RuntimeError:  # PyTorch has no such convolution
        return ""


def prepare_backward(name: str, t: Operands, layout: str, convert: Callable[[torch.Tensor], torch.Tensor]) -> Run:
    """Set up "backward-data" or "backward-weights". The input is converted once, and no run pays for that."""
    s, rest = even_padding(t.shape)
    x, weight, gradient = convert(padded(t.x, rest)), t.weight, t.gradient  # as the forward pass has saved it
    backward, geometry = torch.ops.aten.convolution_backward.default, geometry_of(s)
    if name == "backward-weights":
        return lambda: backward(gradient, x, weight, None, *geometry, (False, True, False))[1]
    crop, memory_format = [-size for size in rest], LAYOUTS[layout]

    def run() -> torch.Tensor:
        whole = backward(gradient, x, weight, None, *geometry, (True, False, False))[0]
        return padded(whole, crop).contiguous(memory_format=memory_format)

    return run
