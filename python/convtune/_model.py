"""Runs ONNX files."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy
from numpy.typing import ArrayLike, NDArray

from ._dispatcher import StrPath, open_dispatcher
from ._library import InputError, Tensor
from ._network import DTYPES, MAX_RANK, Network

# What each kind of input takes. Integers do not pass for floats: pixels need scaling first.
KINDS = {"f": "f", "i": "iu", "u": "iu", "b": "b"}


class Model:
    """An ONNX network, from a file or from bytes. Threads may share it, and run at once.

    The embedded model picks each convolution's backend, unless a model_file or a server's URL is given.
    max_memory limits the bytes of the weights and of one run's tensors; the default is 4 GiB plus three times
    the weights.

    inputs and outputs give each tensor's shape by its name, with None for an open size, and dtypes gives its dtype.
    metadata has the file's metadata_props, such as class labels.
    """

    __module__ = "convtune"

    def __init__(
        self,
        model: StrPath | bytes,
        threads: int = 1,
        *,
        model_file: StrPath | None = None,
        server: str | None = None,
        max_memory: int | None = None,
    ) -> None:
        if not 1 <= threads <= 1024:
            raise ValueError(f"threads is {threads}, but must be from 1 to 1024")
        if max_memory is not None and not 1 <= max_memory < 2**63:
            raise ValueError(f"max_memory is {max_memory}, but must be a positive number of bytes")
        self._dispatcher = open_dispatcher(model_file, server)
        self._network = Network(model, self._dispatcher.options(threads=threads, max_memory=int(max_memory or 0)))
        inputs, outputs = self._network.inputs, self._network.outputs
        self.inputs, self.outputs = _shapes(inputs), _shapes(outputs)
        self.dtypes = {t.name.decode(): numpy.dtype(DTYPES[t.dtype]) for t in outputs + inputs}
        self.metadata = self._network.metadata()
        # The library reads raw memory, so a run trusts none of the attributes that a caller could change.
        self._inputs = {name: self.dtypes[name] for name in self.inputs}
        self._outputs = [t.name.decode() for t in outputs]

    def run(
        self, inputs: Mapping[str, ArrayLike], *, timeout: float | None = None, cancel: threading.Event | None = None
    ) -> dict[str, NDArray[Any]]:
        """Compute the outputs from the inputs, both by name. The first run at each size plans for it.

        It raises CancelledError soon after timeout seconds have passed or cancel is set. Ctrl-C stops it too.
        """
        if not isinstance(inputs, Mapping):
            raise InputError(f"run takes a dict with an array for each of {list(self.inputs)}")
        arrays = [_array(name, inputs[name], dtype) for name, dtype in self._inputs.items() if name in inputs]
        if not len(arrays) == len(inputs) == len(self._inputs):
            raise InputError(f"{self._wrong_name(inputs)}; the model takes {self.inputs}")
        outputs = self._network.run([(array.ctypes.data, array.shape) for array in arrays], _stop(timeout, cancel))
        return {
            name: numpy.ndarray(shape, dtype, buffer)
            for name, (buffer, dtype, shape) in zip(self._outputs, outputs, strict=True)
        }

    def _wrong_name(self, inputs: Mapping[str, object]) -> str:
        if unknown := [name for name in inputs if name not in self._inputs]:
            return f"there is no input {unknown[0]!r}"
        return f'input "{next(name for name in self._inputs if name not in inputs)}" is missing'


def _shapes(tensors: list[Tensor]) -> dict[str, tuple[int | None, ...]]:
    return {t.name.decode(): tuple(None if size < 0 else size for size in t.shape[: t.rank]) for t in tensors}


def _array(name: str, value: ArrayLike, dtype: numpy.dtype[Any]) -> NDArray[Any]:
    """Return the value as the library reads it, which takes a copy only if it is not so already."""
    try:
        array = numpy.asarray(value)
    except ValueError as cause:
        raise InputError(f"input {name!r} is no array: {cause}") from None
    if array.ndim > MAX_RANK:
        raise InputError(f"input {name!r} has {array.ndim} axes, but may have {MAX_RANK} at most")
    if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    if array.size and array.dtype.kind not in KINDS[dtype.kind]:
        raise InputError(f"input {name!r} is {array.dtype}, but must be {dtype}")
    converted = array.astype(dtype, order="C")
    if dtype.kind != "f" and (lost := array[converted != array]).size:
        raise InputError(f"input {name!r} holds {lost[0]}, which does not fit in {dtype}")
    return converted


def _stop(timeout: float | None, cancel: threading.Event | None) -> Callable[[], bool] | None:
    if timeout is None and cancel is None:
        return None
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    return lambda: time.monotonic() >= deadline or cancel is not None and cancel.is_set()
