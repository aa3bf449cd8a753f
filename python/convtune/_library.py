"""Calls libconvtune, as convtune.h declares it. ctypes releases the GIL for each call."""

import ctypes
import functools
import os
import weakref
from collections.abc import Callable
from ctypes import Structure, byref, c_char, c_char_p, c_double, c_float, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

BINARY, LIBRARY = Path(__file__).with_name("convtune"), Path(__file__).with_name("libconvtune.so")
FORKED = "the process was forked after convtune was loaded; start children with spawn or forkserver"


class Error(RuntimeError):
    """A failure in convtune: a bad file, shape or input, or a server that is down."""

    __module__ = "convtune"


class Id(Structure):
    _fields_ = [("id", c_size_t)]


class Options(Structure):
    _fields_ = [
        ("dispatcher", Id),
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
        ("reserved", c_int64 * 4),
    ]


class Ranked(Structure):
    _fields_ = [("backend", c_char * 72), ("time_us", c_double)]


class ConvInfo(Structure):
    _fields_ = [("backend", c_char * 72), ("parts", c_int32)]


class Tensor(Structure):
    _fields_ = [("name", c_char_p), ("dtype", c_int32), ("rank", c_int32), ("shape", c_int64 * 16), ("data", c_void_p)]


class NetworkInfo(Structure):
    _fields_ = [
        ("inputs", ctypes.POINTER(Tensor)),
        ("outputs", ctypes.POINTER(Tensor)),
        ("input_count", c_size_t),
        ("output_count", c_size_t),
    ]


_loaded_by = 0  # the process


def forked() -> bool:
    """Say whether the library is lost to this process: a child has none of the threads that it waits for."""
    return _loaded_by not in (0, os.getpid())


@functools.cache
def _load() -> ctypes.CDLL:
    global _loaded_by
    try:
        loaded = ctypes.CDLL(str(LIBRARY))
    except OSError as cause:
        raise Error(f"cannot load convtune's library ({cause}); install the wheel that `make wheel` builds") from None
    _loaded_by = os.getpid()
    loaded.convtune_error.restype = c_char_p
    loaded.convtune_conv_run_openmp.argtypes = [Id, c_void_p, c_void_p, c_void_p, c_int32, c_int32, c_void_p]
    return loaded


def library() -> ctypes.CDLL:
    """Load the library as late as possible, so that a child which is forked before then can still use it."""
    if forked():
        raise Error(FORKED)
    return _load()


def check(status: int) -> None:
    if status:
        raise Error(library().convtune_error().decode(errors="replace"))


def when_collected(owner: object, free: Callable[..., object], *arguments: object) -> None:
    finalizer: Any = weakref.finalize(owner, free, *arguments)
    finalizer.atexit = False  # other threads and exit handlers may still use it then


class Handle:
    """Something that the library has made. It is freed with this object."""

    def __init__(self, kind: str, verb: str, *arguments: object) -> None:
        self.id = Id()
        check(getattr(library(), f"convtune_{kind}_{verb}")(*arguments, byref(self.id)))
        when_collected(self, _free, getattr(library(), f"convtune_{kind}_free"), self.id)

    def __reduce__(self) -> Any:
        raise TypeError("a handle of convtune's library cannot be copied or pickled")


def _free(free: Callable[[Id], object], handle: Id) -> None:
    if not forked():
        free(handle)
