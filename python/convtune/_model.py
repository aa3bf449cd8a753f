"""Runs ONNX files."""

import ctypes
import os
from collections.abc import Mapping
from ctypes import byref, c_size_t
from typing import Any

import numpy
from numpy.typing import ArrayLike, NDArray

from ._dispatcher import StrPath, open_dispatcher
from ._library import Handle, NetworkInfo, Tensor, check, library, when_collected

# By the library's numbers. Integers do not pass for floats: pixels need scaling first.
DTYPES = [numpy.dtype("float32"), numpy.dtype("int64"), numpy.dtype("bool")]
KINDS = ["f", "iu", "b"]


class Model:
    """An ONNX network, from a file or from bytes. Threads may share it, and run at once.

    The embedded model picks each convolution's backend, unless a model_file or a server's URL is given.
    inputs and outputs give each tensor's shape by its name, with None for an open size.
    """

    __module__ = "convtune"

    def __init__(
        self, model: StrPath | bytes, threads: int = 1, *, model_file: StrPath | None = None, server: str | None = None
    ) -> None:
        if not 1 <= threads <= 1024:
            raise ValueError(f"threads is {threads}, but must be from 1 to 1024")
        self._dispatcher = open_dispatcher(model_file, server)
        options = byref(self._dispatcher.options(threads=threads))
        if isinstance(model, bytes):
            self._network = Handle("network", "parse", model, c_size_t(len(model)), options)
        else:
            self._network = Handle("network", "load", os.fsencode(model), options)
        info = NetworkInfo()
        check(library().convtune_network_describe(self._network.id, byref(info)))
        self.inputs = _shapes(info.inputs[: info.input_count])
        self.outputs = _shapes(info.outputs[: info.output_count])
        self._dtypes = {t.name.decode(): t.dtype for t in info.inputs[: info.input_count]}
        self._output_count = info.output_count

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
        """Compute the outputs from the inputs, both by name. The first run at each size plans for it."""
        if not isinstance(inputs, Mapping):
            raise TypeError(f"run takes a dict with an array for each of {list(self.inputs)}")
        arrays = {name: self._array(name, value) for name, value in inputs.items()}
        given, outputs = (Tensor * len(arrays))(), (Tensor * self._output_count)()
        for t, (name, array) in zip(given, arrays.items(), strict=True):
            t.name, t.dtype, t.rank, t.data = name.encode(), DTYPES.index(array.dtype), array.ndim, array.ctypes.data
            t.shape[: array.ndim] = array.shape
        run = library().convtune_network_run
        check(run(self._network.id, given, c_size_t(len(given)), outputs, c_size_t(len(outputs))))
        return {t.name.decode(): _adopt(t) for t in outputs}

    def _array(self, name: str, value: ArrayLike) -> NDArray[Any]:
        if name not in self._dtypes:
            raise ValueError(f"the model has no input {name!r}; it takes {self.inputs}")
        array, dtype = numpy.asarray(value), self._dtypes[name]
        if array.dtype.kind not in KINDS[dtype]:
            raise TypeError(f"input {name!r} is {array.dtype}, but must be {DTYPES[dtype]}")
        return numpy.require(array, DTYPES[dtype], ["C_CONTIGUOUS", "ALIGNED"])


def _shapes(tensors: list[Tensor]) -> dict[str, tuple[int | None, ...]]:
    return {t.name.decode(): tuple(None if size < 0 else size for size in t.shape[: t.rank]) for t in tensors}


def _adopt(output: Tensor) -> NDArray[Any]:
    """Return an array that frees the output's memory with its last view."""
    shape, dtype = output.shape[: output.rank], DTYPES[output.dtype]
    memory = (ctypes.c_char * (int(numpy.prod(shape)) * dtype.itemsize)).from_address(output.data)
    when_collected(memory, library().convtune_tensor_free, ctypes.pointer(output))
    return numpy.frombuffer(memory, dtype).reshape(shape)
