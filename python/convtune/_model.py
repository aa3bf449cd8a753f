"""Runs ONNX files."""

import ctypes
import math
import os
import threading
import time
from collections.abc import Iterator, Mapping
from ctypes import byref, c_char, c_int, c_size_t, py_object
from typing import Any

import numpy
from numpy.typing import ArrayLike, NDArray

from ._dispatcher import StrPath, open_dispatcher
from ._library import Handle, InputError, NetworkInfo, Property, Tensor, check, library

DTYPES = ["float32", "int64", "bool", "uint8", "float16", "float64"]  # by the library's numbers
DTYPES += ["int8", "int16", "int32", "uint16", "uint32", "uint64"]
MAX_RANK = 16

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
        options = byref(self._dispatcher.options(threads=threads, max_memory=int(max_memory or 0), file_dtypes=1))
        if isinstance(model, bytes):
            self._network = Handle("network", "parse", model, c_size_t(len(model)), options)
        else:
            self._network = Handle("network", "load", os.fsencode(model), options)
        info, properties, count = NetworkInfo(), ctypes.POINTER(Property)(), c_size_t()
        check(library().convtune_network_describe(self._network.id, byref(info)))
        check(library().convtune_network_metadata(self._network.id, byref(properties), byref(count)))
        inputs, outputs = info.inputs[: info.input_count], info.outputs[: info.output_count]
        self.inputs, self.outputs = _shapes(inputs), _shapes(outputs)
        self.dtypes = {t.name.decode(): numpy.dtype(DTYPES[t.dtype]) for t in outputs + inputs}
        metadata = properties[: count.value]
        self.metadata = {p.key.decode(errors="replace"): p.value.decode(errors="replace") for p in metadata}
        # The library reads raw memory, so a run trusts none of the attributes that a caller could change.
        self._inputs = {name: self.dtypes[name] for name in self.inputs}
        self._outputs = [t.name.decode() for t in outputs]
        self._declared = b"".join(map(bytes, inputs))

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
        given, results = (Tensor * len(arrays)).from_buffer_copy(self._declared), (_Output * len(self._outputs))()
        for t, array in zip(given, arrays, strict=True):
            t.data, t.rank, t.shape = array.ctypes.data, array.ndim, array.shape
        outputs: list[_Output] = results[:]
        raised: list[BaseException] = []
        watch: tuple[object, object] = None, None
        if timeout is not None or cancel or threading.current_thread() is threading.main_thread():
            next(answers := _answers(time.monotonic() + (math.inf if timeout is None else timeout), cancel, raised))
            watch = _NEXT, py_object(answers)
        tensors = given, c_size_t(len(given)), results, c_size_t(len(results))
        status = library().convtune_network_run_until(self._network.id, *tensors, *watch)
        if raised:
            raise raised.pop()
        check(status)
        return dict(zip(self._outputs, map(_Output.array, outputs), strict=True))

    def _wrong_name(self, inputs: Mapping[str, object]) -> str:
        if unknown := [name for name in inputs if name not in self._inputs]:
            return f"there is no input {unknown[0]!r}"
        return f'input "{next(name for name in self._inputs if name not in inputs)}" is missing'


class _Output(Tensor):
    """Its elements are freed with it."""

    def array(self) -> NDArray[Any]:
        shape, dtype = self.shape[: self.rank], numpy.dtype(DTYPES[self.dtype])
        buffer: Any = (c_char * (dtype.itemsize * math.prod(shape))).from_address(self.data)
        buffer.owner = self
        return numpy.ndarray(shape, dtype, buffer)

    def __del__(self, library: Any = library, byref: Any = byref) -> None:  # globals may be gone at exit
        library().convtune_tensor_free(byref(self))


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


_NEXT = ctypes.CFUNCTYPE(c_int, py_object)(next)


def _answers(deadline: float, cancel: threading.Event | None, raised: list[BaseException]) -> Iterator[bool]:
    """Tell the library whether to stop, and let Python handle signals.

    A function would not do: their handlers can raise before its first line, and ctypes would drop that exception.
    """
    try:
        yield False
        while not (time.monotonic() >= deadline or cancel and cancel.is_set()):
            yield False
    except GeneratorExit:
        return
    except BaseException as error:
        raised.append(error)
    yield True
