"""Says who ranks the backends: the embedded model, a model file, a server or a tuning."""

import functools
import os
from ctypes import byref, c_int64, c_size_t
from pathlib import Path
from typing import Any

from ._library import Handle, Options, Ranked, check, library
from ._shape import Shape

StrPath = str | os.PathLike[str]


class Dispatcher:
    """Pickles hold this class's name and arguments, so neither may change."""

    def __init__(
        self, model: bytes | None = None, server: str | None = None, answers: dict[Shape, str] | None = None
    ) -> None:
        self.model, self.server, self.answers = model, server, answers or {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Dispatcher, (self.model, self.server, self.answers)

    @functools.cached_property
    def _handle(self) -> Handle | None:
        if self.model is not None:
            return Handle("dispatcher", "parse", self.model, c_size_t(len(self.model)))
        if self.server is not None:
            return Handle("dispatcher", "connect", self.server.encode(), os.environb.get(b"CONVTUNE_TOKEN"))
        return None

    def options(self, **fields: object) -> Options:
        return Options(dispatcher=self._handle.id if self._handle else 0, **fields)

    def ranking(self, s: Shape, threads: int) -> list[str]:
        """List the built-in backends and PyTorch's for a layer in NHWC, the best first."""
        options = self.options(threads=threads, layout=1, available_backends=b"builtin,torch")
        options.pass_, options.dtype, options.device = b"forward", b"float32", b"cpu"
        shape, ranked, count = (c_int64 * len(s))(*s), (Ranked * 64)(), c_size_t()
        check(library().convtune_decide(shape, byref(options), ranked, c_size_t(len(ranked)), byref(count)))
        answer = self.answers.get(s.normalized())
        return ([answer] if answer else []) + [choice.backend.decode() for choice in ranked[: count.value]]


def open_dispatcher(model_file: StrPath | None = None, server: str | None = None) -> Dispatcher:
    """Fail now if the library, the file or the server is at fault."""
    library()
    if model_file is not None and server is not None:
        raise ValueError("give a model_file or a server, but not both")
    dispatcher = Dispatcher(None if model_file is None else Path(model_file).read_bytes(), server)
    dispatcher.options()
    return dispatcher
