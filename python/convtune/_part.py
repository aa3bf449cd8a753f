"""Runs a part of a graph in the library, as pytorch.h declares it."""

import ctypes
import functools
import json
from collections.abc import Sequence
from ctypes import Structure, byref, c_char, c_int64
from typing import Any

import torch

from ._arguments import literal
from ._dispatcher import Dispatcher
from ._guards import address
from ._library import Handle, Tensor, check, library
from ._shape import Shape

MAX_SIZES = 8  # for which it is known what each layer ran on
DTYPES = {torch.float32: 1, torch.int64: 7}  # as ONNX numbers them
_CPU = torch.device("cpu")

Json = dict[str, Any]
Orders = tuple[list[list[int]], list[list[int]]]  # of the axes of each input, and of each output


class Ran(Structure):
    _fields_ = [("shape", c_int64 * len(Shape._fields)), ("backend", c_char * 72)]


@functools.cache
def _pytorch_threads() -> Any:
    """Return the entry to the OpenMP runtime that PyTorch is linked with, if it has GCC's."""
    return getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


def node(kind: str, inputs: list[str], output: str, name: str = "", **attributes: Any) -> Json:
    """Describe an operator of ONNX. An attribute is an int, a float, a str or a list of ints."""
    fields = {float: "Floats", str: "Texts"}
    lists = {k: {fields.get(type(x), "Ints"): x if isinstance(x, list) else [x]} for k, x in attributes.items()}
    return {"Op": kind, "Name": name, "Inputs": inputs, "Outputs": [output], "Attributes": lists}


def declaration(name: str, dtype: torch.dtype, sizes: Sequence[object]) -> Json:
    """Describe an input or an output. A size that is no int is left open."""
    dims = [{"Size": size} if isinstance(size, int) else {"Symbol": str(size)} for size in sizes]
    return {"Name": name, "DType": DTYPES[dtype], "Dims": dims, "HasShape": True}


def _describe(t: torch.Tensor) -> Tensor:
    return Tensor(None, t.dtype is torch.int64, t.ndim, t.shape, address(t))


def _array(tensors: list[Tensor]) -> Any:
    return (Tensor * len(tensors))(*tensors)


class Part:
    """A graph, each of whose inputs and outputs has a tensor's axes in the order that they have in memory."""

    def __init__(
        self, graph: Json, constants: dict[str, torch.Tensor], orders: Orders, layers: int, dispatcher: Dispatcher
    ) -> None:
        (self.inputs, self.outputs), self.layers, self.threads = orders, layers, torch.get_num_threads()
        answers = {literal(s): backend for s, backend in dispatcher.answers.items()}
        text = json.dumps({"Graph": graph, "Constants": list(constants), "Answers": answers}).encode()
        dense = [t.contiguous().resolve_neg() for t in constants.values()]
        options = dispatcher.options(threads=self.threads)
        self.part = Handle("part", "new", text, _array([*map(_describe, dense)]), byref(options))
        self.ran: dict[object, Any] = {}  # by the inputs' sizes; replaced whole, so that readers need no lock

    def run(self, inputs: list[torch.Tensor], sizes: list[int], output_sizes: list[list[int]]) -> list[torch.Tensor]:
        dense = [x.permute(order).contiguous().resolve_neg() for x, order in zip(inputs, self.inputs, strict=True)]
        given, numbers = [*map(_describe, dense)], (c_int64 * len(sizes))(*sizes)
        given.append(Tensor(None, 1, 1, (len(sizes),), ctypes.addressof(numbers)))
        outputs, wanted = [], []
        for size, order in zip(output_sizes, self.outputs, strict=True):
            outputs.append(y := torch.empty_permuted(size, order, dtype=torch.float32, device=_CPU))
            wanted.append(Tensor(None, 0, len(size), tuple(size[axis] for axis in order), y.data_ptr()))
        key = tuple(x.shape for x in inputs)
        ran = None if key in self.ran else (Ran * self.layers)()
        threads = _pytorch_threads() if self.threads > 1 else None
        check(library().convtune_part_run(self.part.id, _array(given), _array(wanted), ran, threads))
        if ran is not None:
            self.ran = dict([*self.ran.items(), (key, ran)][-MAX_SIZES:])
        return outputs
