# Tells when a prepared convolution may stand in for PyTorch's own.

import ctypes
import warnings
from collections.abc import Iterable

import torch

WATCHED_VALUES, MIN_GAP = 8, 256  # in each tensor; every value costs a cache miss on every call

_warned: dict[str, object] = {}

# Each convolution leaves the interpreter's caches cold, so on small models even looking these up
# through their modules on every call costs a few percent.
_is_compiling, _is_tracing = torch.compiler.is_compiling, torch._C._is_tracing
_dispatch_modes, _in_transform = torch._C._len_torch_dispatch_stack, torch._C._are_functorch_transforms_active
_grad_enabled, _autocast_enabled, _forward_ad = (
    torch.is_grad_enabled,
    torch.is_autocast_enabled,
    torch.autograd.forward_ad,
)
_data_ptr = torch.Tensor.data_ptr

NOT_FLOAT32, NOT_ON_CPU = "the dtype is not float32", "the input is not on the CPU"


def decline(reason: str) -> None:
    """Say that a call is left to PyTorch, the first time for each reason."""
    mine = object()
    if _warned.setdefault(reason, mine) is mine:  # atomic, so only one thread warns
        warnings.warn(f"convtune: leaving convolutions to PyTorch: {reason}", stacklevel=3)


def intercepted() -> bool:
    """Say whether a tracer, compiler or transform needs to see plain convolutions."""
    return bool(_is_compiling() or _is_tracing() or _dispatch_modes() or _in_transform())


def not_inference(tensors: Iterable[torch.Tensor | None]) -> str | None:
    """Return why a call on these tensors is more than plain inference, if it is."""
    if _grad_enabled() and any(t is not None and t.requires_grad for t in tensors):
        return "gradients are needed; use torch.inference_mode()"
    if _forward_ad._current_level >= 0:
        return "forward-mode gradients are needed"
    return NOT_FLOAT32 if _autocast_enabled("cpu") else None


class Stamp:
    """Tells whether some tensors still hold what they did, without reading them whole."""

    def __init__(self, tensors: list[torch.Tensor]) -> None:
        self.tensors, self.addresses = tensors, list(map(_data_ptr, tensors))
        self.memory = [t.untyped_storage() for t in tensors]  # keeps the addresses from being reused
        self.versioned = [t for t in tensors if not t.is_inference()]
        # Writes through .data or to an inference tensor leave no trace in _version.
        self.samples = [sample for t in tensors if t.is_cpu and (sample := _sample(t))]
        self.contents = self._contents()

    def _contents(self) -> object:
        return [t._version for t in self.versioned], list(map(memoryview.tobytes, self.samples))

    def holds(self) -> bool:
        return list(map(_data_ptr, self.tensors)) == self.addresses and self._contents() == self.contents


def _sample(t: torch.Tensor) -> "memoryview[int] | None":
    """Return a live view of a few words of a tensor. It is many times faster to read than a tensor's."""
    words = min(t.nbytes, t.untyped_storage().nbytes() - int(t.storage_offset()) * t.itemsize) // 4
    if not words:
        return None
    whole = memoryview((ctypes.c_int32 * words).from_address(t.data_ptr())).cast("B").cast("i")
    return whole[:: max((words - 1) // (WATCHED_VALUES - 1), min(words - 1, MIN_GAP), 1)]
