"""Calls libconvtune, as convtune.h declares it. ctypes releases the GIL for each call."""

import ctypes
import functools
import os
import weakref
from ctypes import Structure, byref, c_char, c_char_p, c_double, c_float, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

BINARY, LIBRARY = Path(__file__).with_name("convtune"), Path(__file__).with_name("libconvtune.so")
FORKED = "the process was forked after convtune was loaded; start children with spawn or forkserver"


class Error(RuntimeError):
    """A failure in convtune: a bad file, shape or input, or a server that is down."""


class InputError(Error, ValueError, TypeError):
    """The model cannot take these inputs. It may take others."""


class UnsupportedError(Error):
    """The model uses what convtune lacks."""


class MemoryLimitError(Error, MemoryError):
    """The model or a run would pass max_memory, or need more than the process can get."""


class CancelledError(Error):
    """A run was cancelled, or passed its timeout."""


CANCELLED = 4  # a status
BY_CAUSE = (Error, InputError, UnsupportedError, MemoryLimitError)
for _kind in (*BY_CAUSE, CancelledError):
    _kind.__module__ = "convtune"  # as tracebacks and pickles name them


class Options(Structure):
    _fields_ = [
        ("dispatcher", c_size_t),
        ("backend", c_char_p),
        ("threads", c_int32),
        ("without_winograd", c_int32),
        ("layout", c_int32),
        ("activation", c_int32),
        ("alpha", c_float),
        ("beta", c_float),
        ("channels", c_int64 * 6),
        ("available_backends", c_char_p),
        ("pass_", c_char_p),
        ("dtype", c_char_p),
        ("device", c_char_p),
        ("max_memory", c_int64),
        ("file_dtypes", c_int64),
        ("reserved", c_int64 * 2),
    ]


class Ranked(Structure):
    _fields_ = [("backend", c_char * 72), ("time_us", c_double)]


class Tensor(Structure):
    _fields_ = [("name", c_char_p), ("dtype", c_int32), ("rank", c_int32), ("shape", c_int64 * 16), ("data", c_void_p)]


class NetworkInfo(Structure):
    _fields_ = [
        ("inputs", ctypes.POINTER(Tensor)),
        ("outputs", ctypes.POINTER(Tensor)),
        ("input_count", c_size_t),
        ("output_count", c_size_t),
    ]


class Property(Structure):
    _fields_ = [("key", c_char_p), ("value", c_char_p)]


_loaded_by = 0  # the process


def forked() -> bool:
    """Say whether the library is lost to this process: a child has none of the threads that it waits for."""
    return _loaded_by not in (0, os.getpid())


@functools.cache
def library() -> ctypes.CDLL:
    """Load the library as late as possible, so that a child which is forked before then can still use it."""
    global _loaded_by
    try:
        loaded = ctypes.CDLL(str(LIBRARY))
    except OSError as cause:
        raise Error(f"cannot load convtune's library ({cause}); install the wheel that `make wheel` builds") from None
    _loaded_by = os.getpid()
    loaded.convtune_error.restype = c_char_p
    return loaded


def check(status: int) -> None:
    if status:
        kind = CancelledError if status == CANCELLED else BY_CAUSE[library().convtune_error_cause()]
        raise kind(library().convtune_error().decode(errors="replace"))


class Handle:
    """Something that the library has made. It is freed with this object."""

    def __init__(self, kind: str, verb: str, *arguments: object) -> None:
        self.id = c_size_t()
        check(getattr(library(), f"convtune_{kind}_{verb}")(*arguments, byref(self.id)))
        finalizer: Any = weakref.finalize(self, getattr(library(), f"convtune_{kind}_free"), self.id)
        finalizer.atexit = False  # other threads and exit handlers may still use it then

    def __reduce__(self) -> Any:
        raise TypeError("a handle of convtune's library cannot be copied or pickled")
