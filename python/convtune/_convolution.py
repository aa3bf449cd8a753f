"""Runs one layer, with all that is fused into it, on the first backend in its ranking that takes it."""

import ctypes
import dataclasses
import enum
import functools
from collections.abc import Callable
from ctypes import byref, c_void_p
from typing import NamedTuple

import torch
from torch.nn import functional

from ._backends import BACKENDS, LAYOUTS, UnsupportedError, prepare
from ._dispatcher import Dispatcher, c_shape
from ._library import ConvInfo, Error, Handle, Options, check, library
from ._shape import Shape

# In the order of convtune.h.
Kind = enum.IntEnum("Kind", ["IDENTITY", "RELU", "CLAMP", "LEAKY_RELU", "HARDSWISH", "SILU", "GELU"], start=0)


class Activation(NamedTuple):
    kind: Kind
    alpha: float = 0
    beta: float = 0

    def apply(self, y: torch.Tensor) -> torch.Tensor:
        match self.kind:
            case Kind.RELU:
                return y.relu_()
            case Kind.CLAMP:
                return y.clamp_(self.alpha, self.beta)
            case Kind.LEAKY_RELU:
                return functional.leaky_relu_(y, self.alpha)
            case Kind.HARDSWISH:
                return functional.hardswish(y, inplace=True)
            case Kind.SILU:
                return functional.silu(y, inplace=True)
            case Kind.GELU:
                return functional.gelu(y)
        return y


IDENTITY = Activation(Kind.IDENTITY)


@dataclasses.dataclass(frozen=True)
class Layer:
    """activation(scale * conv(x, weight) + shift + residual), with a scale and a shift for each channel."""

    shape: Shape
    input_size: torch.Size  # with any of the axes that PyTorch allows
    output_size: torch.Size
    channels: int  # the axis
    weight: torch.Tensor
    scale: torch.Tensor
    shift: torch.Tensor
    activation: Activation = IDENTITY

    def folded(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the weights, with four axes, and the bias."""
        s = self.shape
        cin, cout = s.c // s.groups, s.m // s.groups
        grouped, scales = ((cin, cout), (1, cout)) if s.transposed else ((cout, cin), (cout, 1))
        weight = self.weight.detach().reshape(s.groups, *grouped, s.kh, s.kw)
        weight = weight * self.scale.float().view(s.groups, *scales, 1, 1)
        return weight.flatten(0, 1).contiguous(), self.shift.float()

    def order(self, layout: str) -> list[int]:
        """Return the axes as they lie in memory."""
        axes = range(len(self.input_size))
        return sorted(axes, key=lambda axis: layout == "nhwc" and axis == self.channels)


def _strides(size: torch.Size, order: list[int]) -> tuple[int, ...]:
    return torch.empty_permuted(size, order, device="meta").stride()


@functools.cache
def _pytorch_threads() -> c_void_p | None:
    """Return the entry to the OpenMP runtime that PyTorch is linked with, if it has GCC's."""
    entry = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    return ctypes.cast(entry, c_void_p) if entry else None


Fused = Callable[..., torch.Tensor]  # of the input, and perhaps a residual


def _builtin(layer: Layer, layout: str, options: Options) -> Fused:
    weight, bias = layer.folded()
    tensors = c_void_p(weight.data_ptr()), c_void_p(bias.data_ptr())
    conv, info = Handle("conv", "create", c_shape(layer.shape), *tensors, byref(options)), ConvInfo()
    check(library().convtune_conv_describe(conv.id, byref(info)))
    order, size, parts = layer.order(layout), layer.output_size, info.parts
    input_strides, strides = _strides(layer.input_size, order), _strides(size, order)
    run, threads, parallel = library().convtune_conv_run_openmp, options.threads, _pytorch_threads()

    def call(x: torch.Tensor, residual: torch.Tensor | None = None) -> torch.Tensor:
        if x.stride() != input_strides:
            x = x.permute(order).contiguous()
        if residual is not None and residual.stride() != strides:
            residual = residual.permute(order).contiguous()
        y = x.new_empty_strided(size, strides)
        added = None if residual is None else residual.data_ptr()
        if status := run(conv.id, y.data_ptr(), x.data_ptr(), added, parts, threads, parallel):
            check(status)
        return y

    return call


def _pytorch(layer: Layer, layout: str, backend: str) -> Fused:
    s, (weight, bias), memory_format = layer.shape, layer.folded(), LAYOUTS[layout]
    convolve = prepare(backend, s, weight.to(memory_format=memory_format), layout)
    channels, activation = layer.channels, layer.activation
    last = [size for axis, size in enumerate(layer.output_size) if axis != channels] + [s.m]

    def call(x: torch.Tensor, residual: torch.Tensor | None = None) -> torch.Tensor:
        x = x.movedim(channels, -1).reshape(s.n, s.h, s.w, s.c).movedim(-1, 1).contiguous(memory_format=memory_format)
        y = convolve(x, bias).movedim(1, -1).reshape(last).movedim(-1, channels)
        return activation.apply(y if residual is None else y.add_(residual))

    return call


def prepare_layer(layer: Layer, layout: str, threads: int, dispatcher: Dispatcher) -> tuple[str, Fused]:
    """Return the backend and its call, or raise an Error that says why there is none."""
    kind, alpha, beta = layer.activation
    options = dispatcher.options(threads=threads, layout=layout == "nhwc", activation=kind, alpha=alpha, beta=beta)
    options.available_backends = b"builtin,torch"
    options.pass_, options.dtype, options.device = b"forward", b"float32", b"cpu"
    for backend in dispatcher.ranking(layer.shape, options):
        options.backend = backend.encode()
        try:
            return backend, _pytorch(layer, layout, backend) if backend in BACKENDS else _builtin(
                layer, layout, options
            )
        except (Error, UnsupportedError):
            continue
    raise Error("no ranked backend that can be called here takes the shape")
