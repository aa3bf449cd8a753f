"""Runs a part of a graph in the library, as pytorch.h declares it."""

import ctypes
import functools
from ctypes import Structure, byref, c_char, c_char_p, c_int64, c_size_t
from typing import Any

import torch

from ._dispatcher import Dispatcher, c_shape
from ._library import Handle, Tensor, check, library
from ._shape import Shape

MAX_SIZES = 8  # for which it is known what each layer ran on


class Ran(Structure):
    _fields_ = [("shape", c_int64 * len(Shape._fields)), ("backend", c_char * 72)]


@functools.cache
def _pytorch_threads() -> Any:
    """Return the entry to the OpenMP runtime that PyTorch is linked with, if it has GCC's."""
    return getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


def _describe(tensors: list[torch.Tensor]) -> Any:
    described = [Tensor(None, t.dtype is torch.int64, t.ndim, t.shape, t.data_ptr()) for t in tensors]
    return (Tensor * len(tensors))(*described)


class Part:
    """An ONNX model, each of whose inputs and outputs has a tensor's axes in the order that they have in memory."""

    def __init__(
        self, model: bytes, inputs: list[list[int]], outputs: list[list[int]], layers: int, dispatcher: Dispatcher
    ) -> None:
        self.inputs, self.outputs, self.layers, self.threads = inputs, outputs, layers, torch.get_num_threads()
        answers = dispatcher.answers
        shapes = (c_int64 * len(Shape._fields) * len(answers))(*map(c_shape, answers))
        backends = (c_char_p * len(answers))(*map(str.encode, answers.values()))
        options = byref(dispatcher.options(threads=self.threads))
        self.part = Handle("part", "parse", model, c_size_t(len(model)), options, shapes, backends, len(answers))
        self.ran: dict[object, Any] = {}  # by the inputs' sizes; replaced whole, so that readers need no lock

    def run(self, inputs: list[torch.Tensor], sizes: list[int], output_sizes: list[list[int]]) -> list[torch.Tensor]:
        dense = [x.permute(order).contiguous().resolve_neg() for x, order in zip(inputs, self.inputs, strict=True)]
        dense += [torch.tensor(sizes, device="cpu")] if sizes else []
        pairs = list(zip(output_sizes, self.outputs, strict=True))
        outputs = [torch.empty_permuted(size, order, dtype=torch.float32, device="cpu") for size, order in pairs]
        wanted = _describe([y.permute(order) for y, order in zip(outputs, self.outputs, strict=True)])
        key = tuple(x.shape for x in inputs)
        ran = None if key in self.ran else (Ran * self.layers)()
        threads = _pytorch_threads() if self.threads > 1 else None
        check(library().convtune_part_run(self.part.id, _describe(dense), wanted, ran, threads))
        if ran is not None:
            self.ran = dict([*self.ran.items(), (key, ran)][-MAX_SIZES:])
        return outputs
