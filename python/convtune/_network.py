"""Runs a network of the library on raw memory, so it needs neither NumPy nor PyTorch."""

import ctypes
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from ctypes import byref, c_char, c_int, c_size_t, py_object
from typing import Any

from ._library import Handle, NetworkInfo, Options, Property, Tensor, check, library

# The name and the bytes of each, by the library's numbers. NumPy and PyTorch use the same names.
DTYPES = ["float32", "int64", "bool", "uint8", "float16", "float64"]
DTYPES += ["int8", "int16", "int32", "uint16", "uint32", "uint64"]
ITEM_BYTES = [4, 8, 1, 1, 2, 8, 1, 2, 4, 2, 4, 8]
MAX_RANK = 16

Input = tuple[int, tuple[int, ...]]  # the address of row-major elements in the input's dtype, and its shape
Output = tuple[Any, str, list[int]]  # a writable buffer that owns the elements, their dtype and their shape


class Network:
    """An ONNX model, from bytes or a path. inputs and outputs describe its tensors, which have the file's dtypes."""

    def __init__(self, model: bytes | str | os.PathLike[str], options: Options) -> None:
        options.file_dtypes = 1
        if isinstance(model, bytes):
            self._handle = Handle("network", "parse", model, c_size_t(len(model)), byref(options))
        else:
            self._handle = Handle("network", "load", os.fsencode(model), byref(options))
        info = NetworkInfo()
        check(library().convtune_network_describe(self._handle.id, byref(info)))
        self.inputs: list[Tensor] = info.inputs[: info.input_count]
        self.outputs: list[Tensor] = info.outputs[: info.output_count]
        self._counts = c_size_t(info.input_count), c_size_t(info.output_count)
        self._arrays = Tensor * info.input_count, _Owner * info.output_count
        self._declared = b"".join(map(bytes, self.inputs))
        self._run = library().convtune_network_run_until

    def metadata(self) -> dict[str, str]:
        properties, count = ctypes.POINTER(Property)(), c_size_t()
        check(library().convtune_network_metadata(self._handle.id, byref(properties), byref(count)))
        return {p.key.decode(errors="replace"): p.value.decode(errors="replace") for p in properties[: count.value]}

    def run(self, inputs: Sequence[Input], stop: Callable[[], bool] | None = None) -> list[Output]:
        """Compute the outputs, with no copy on either side. Both lists are in the model's order.

        It raises CancelledError once stop() is true, and whatever a signal's handler raises, such as KeyboardInterrupt.
        """
        given, results = self._arrays[0].from_buffer_copy(self._declared), self._arrays[1]()
        for t, (address, shape) in zip(given, inputs, strict=True):
            t.data, t.rank, t.shape = address, len(shape), shape
        owners: list[_Owner] = results[:]
        raised: list[BaseException] = []
        watch: tuple[object, object] = None, None
        if stop or threading.current_thread() is threading.main_thread():
            answers = _answers(stop, raised)
            next(answers)
            watch = _NEXT, py_object(answers)
        status = self._run(self._handle.id, given, self._counts[0], results, self._counts[1], *watch)
        if raised:
            raise raised.pop()
        check(status)
        return [owner.output() for owner in owners]


_NEXT = ctypes.CFUNCTYPE(c_int, py_object)(next)


def _answers(stop: Callable[[], bool] | None, raised: list[BaseException]) -> Iterator[bool]:
    """Tell the library whether to stop, and let Python handle signals.

    A function would not do: their handlers can raise before its first line, and ctypes would drop that exception.
    """
    try:
        yield False
        while not (stop and stop()):
            yield False
    except GeneratorExit:
        return
    except BaseException as error:
        raised.append(error)
    yield True


class _Owner(Tensor):
    """An output, whose elements are freed with it."""

    def output(self) -> Output:
        shape, size = self.shape[: self.rank], ITEM_BYTES[self.dtype]
        buffer: Any = (c_char * (size * math.prod(shape))).from_address(self.data)
        buffer.owner = self
        return buffer, DTYPES[self.dtype], shape

    def __del__(self, library: Any = library, byref: Any = byref) -> None:  # globals may be gone at exit
        library().convtune_tensor_free(byref(self))
