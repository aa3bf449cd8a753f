"""Tunes a model's layers with the convtune binary."""

import json
import os
import subprocess
import sys

from ._arguments import literal
from ._dispatcher import Dispatcher, StrPath
from ._library import BINARY, Error
from ._shape import Shape


def tune(shapes: list[Shape], threads: int, budget: float, store: StrPath) -> Dispatcher:
    """Time the built-in backends and PyTorch's, and return the winners with the model that answers for other sizes."""
    shapes = list(dict.fromkeys(s.normalized() for s in shapes))
    literals = list(map(literal, shapes))

    def convtune(*arguments: str) -> bytes:
        command = [os.fspath(BINARY), *arguments, "--db", os.fspath(store), "--format", "json"]
        done = subprocess.run(command, capture_output=True, check=False)
        if done.returncode:
            raise Error(done.stderr.decode(errors="replace").strip())
        sys.stderr.write(done.stderr.decode(errors="replace"))
        return done.stdout

    settings = ["--backends", "builtin,torch", "--python", sys.executable, "--layout=nhwc", f"--threads={threads}"]
    profile = "--profile=" + json.loads(convtune("tune", *literals, *settings, f"--budget={budget:f}s"))["profile"]
    winners = [decision["backend"] for decision in json.loads(convtune("dispatch", *literals, profile))]
    return Dispatcher(convtune("export", profile), None, dict(zip(shapes, winners, strict=True)))
