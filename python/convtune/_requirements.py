# Refuses an old Python or PyTorch. This file must run on those, and before the others.

import sys

OLDEST_PYTHON, OLDEST_TORCH = "3.10", "2.4"


def _require(name: str, version: str, oldest: str) -> None:
    found, needed = ([int(number) for number in text.split(".")[:2]] for text in (version, oldest))
    if found < needed:
        raise ImportError(f"convtune needs {name} {oldest} or later, but {sys.executable} has {version}")


def require_python() -> None:
    _require("Python", ".".join(map(str, sys.version_info[:3])), OLDEST_PYTHON)


def require_torch(oldest: str = OLDEST_TORCH) -> None:
    require_python()
    try:
        import torch
    except (ImportError, OSError) as cause:
        raise ImportError(f"{sys.executable} cannot import PyTorch ({cause}); install it (pip install torch)") from None
    _require("PyTorch", torch.__version__, oldest)
