# PyTorch's CPU convolutions, each reached without flipping a process-wide switch.
#
# The worker times these very calls, and optimize() makes them.

from collections.abc import Callable
from typing import Any

import torch

from ._shape import Shape

# A prepared convolution takes the input and the bias.
Call = Callable[[torch.Tensor, torch.Tensor | None], torch.Tensor]

LAYOUTS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}


class RefusedError(Exception):
    """A backend or the compiler does not take this call."""


def _mkldnn(s: Shape, weight: torch.Tensor) -> Call:
    geometry = (s.ph, s.pw), (s.sh, s.sw), (s.dh, s.dw), s.groups
    return lambda x, bias: torch.mkldnn_convolution(x, weight, bias, *geometry)


def _packed(s: Shape, weight: torch.Tensor) -> Call:
    geometry = (s.ph, s.pw), (s.sh, s.sw), (s.dh, s.dw), s.groups
    # This operator always computes in NHWC. mkldnn_convolution would take the packed weights in
    # NCHW too, but it quietly packs them again on every call.
    packed = torch.ops.mkldnn._reorder_convolution_weight(weight, *geometry, [s.n, s.c, s.h, s.w])
    convolve = torch.ops.mkldnn._convolution_pointwise.default
    return lambda x, bias: convolve(x, packed, bias, *geometry, "none", [], "")


def _native(s: Shape, weight: torch.Tensor) -> Call:
    kernel, stride, padding, dilation = (s.kh, s.kw), (s.sh, s.sw), (s.ph, s.pw), (s.dh, s.dw)
    nn: Any = torch._C._nn

    def group(part: torch.Tensor) -> Call:
        if dilation == (1, 1):
            return lambda x, bias: nn.thnn_conv2d(x, part, kernel, bias, stride, padding)
        return lambda x, bias: nn.slow_conv_dilated2d(x, part, kernel, bias, stride, padding, dilation)

    return join_groups([group(part) for part in weight.chunk(s.groups)])


def _nnpack(s: Shape, weight: torch.Tensor) -> Call:
    if (s.groups, s.dh, s.dw) != (1, 1, 1) or max(s.kh, s.kw) > 16 or s.ph >= s.kh or s.pw >= s.kw:
        raise RefusedError("NNPACK takes no groups, dilation, kernel over 16 or padding as wide as the kernel")
    weight, padding, stride = weight.contiguous(), (s.ph, s.pw), (s.sh, s.sw)
    return lambda x, bias: torch._nnpack_spatial_convolution(x, weight, bias, padding, stride)


def _transposed(backend: str, s: Shape, weight: torch.Tensor) -> Call:
    padding, extra, stride, dilation = (s.ph, s.pw), (s.oph, s.opw), (s.sh, s.sw), (s.dh, s.dw)

    def native(part: torch.Tensor) -> Call:
        convolve = torch.ops.aten.slow_conv_transpose2d.default
        return lambda x, bias: convolve(x, part, (s.kh, s.kw), bias, stride, padding, extra, dilation)

    def onednn(weight: torch.Tensor) -> Call:
        if s.oph >= s.sh or s.opw >= s.sw:
            raise RefusedError("oneDNN needs the output padding to be less than the stride")
        geometry = padding, extra, stride, dilation, s.groups
        if backend == "torch.packed":
            weight = torch.ops.mkldnn._reorder_convolution_transpose_weight(weight, *geometry, [s.n, s.c, s.h, s.w])
        convolve = torch.ops.mkldnn._convolution_transpose_pointwise.default
        return lambda x, bias: convolve(x, weight, bias, *geometry, "none", [], "")

    if backend == "torch.nnpack":
        raise RefusedError("NNPACK has no transposed convolution")
    return join_groups([native(w) for w in weight.chunk(s.groups)]) if backend == "torch.native" else onednn(weight)


def join_groups(groups: list[Call]) -> Call:
    """Run one call for each group of channels, as PyTorch does for its native code."""
    if len(groups) == 1:
        return groups[0]

    def call(x: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        biases = [None] * len(groups) if bias is None else bias.chunk(len(groups))
        parts = zip(groups, x.chunk(len(groups), 1), biases, strict=True)
        return torch.cat([group(part, b) for group, part, b in parts], 1)

    return call


# The backends of this build of PyTorch. Asking for NNPACK also initialises it.
BACKENDS = {"torch.native": _native}
if torch.backends.mkldnn.is_available():
    BACKENDS |= {"torch.mkldnn": _mkldnn, "torch.packed": _packed}
if torch._nnpack_available():
    BACKENDS["torch.nnpack"] = _nnpack


def prepare(backend: str, s: Shape, weight: torch.Tensor, layout: str) -> Call:
    """Set a backend up for one shape. The call's input and output are in the layout."""
    if backend not in BACKENDS:
        raise RefusedError(f"this build of PyTorch lacks {backend}")
    memory_format, (even, rest) = LAYOUTS[layout], even_padding(s)
    call = _transposed(backend, s, weight) if s.transposed else BACKENDS[backend](even, weight)

    def convolve(x: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        dense = None if bias is None else bias.contiguous()  # oneDNN's operators ignore its stride
        return call(padded(x, rest), dense).contiguous(memory_format=memory_format)

    return convolve


def even_padding(s: Shape) -> tuple[Shape, list[int]]:
    """Return s with the even padding that PyTorch's operators take, and any that is left to add to its input."""
    if s.transposed and (s.extra_b or s.extra_r):
        raise RefusedError("PyTorch's transposed convolutions have even padding")
    ph, pw = max(0, s.ph + min(s.extra_b, 0)), max(0, s.pw + min(s.extra_r, 0))
    top, left = s.ph - ph, s.pw - pw
    bottom, right = top + s.extra_b, left + s.extra_r
    even = s._replace(h=s.h + top + bottom, w=s.w + left + right, ph=ph, pw=pw, extra_b=0, extra_r=0)
    return (s, []) if s.transposed or even == s else (even, [left, right, top, bottom])


def padded(x: torch.Tensor, padding: list[int]) -> torch.Tensor:
    return torch.constant_pad_nd(x, padding) if padding else x
