"""Faster convolutional networks on the CPU.

fast = convtune.optimize(model, example)             # needs PyTorch
out = convtune.Model("model.onnx").run({"x": array}) # needs NumPy
"""

from typing import TYPE_CHECKING

from ._requirements import require_python, require_torch

require_python()

from ._library import CancelledError, Error, InputError, MemoryLimitError, UnsupportedError  # noqa: E402

if TYPE_CHECKING:
    from ._model import Model
    from ._optimize import choices, optimize

__all__ = [
    "CancelledError",
    "Error",
    "InputError",
    "MemoryLimitError",
    "Model",
    "UnsupportedError",
    "choices",
    "optimize",
]


def __getattr__(name: str) -> object:
    """Import NumPy and PyTorch only for what needs them."""
    if name == "Model":
        from . import _model

        return _model.Model
    if name in ("choices", "optimize"):
        require_torch()
        from . import _optimize

        return getattr(_optimize, name)
    raise AttributeError(f"module 'convtune' has no attribute {name!r}")
