# Tells when a prepared convolution may stand in for PyTorch's own.

import contextlib
import ctypes
import math
import operator
import threading
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import torch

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
_C: Any = torch._C
_address, _offset, _unwritten = _C._data_address, torch.Tensor.storage_offset, _C._is_cow_tensor
_VIEW = _offset, torch.Tensor.size, torch.Tensor.stride, torch.Tensor.is_neg
_users = getattr(_C, "_storage_Use_Count", lambda _: math.inf)  # old CPU builds lack it
_marking, _mark_of = threading.Lock(), operator.attrgetter("_convtune_version")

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
    """Tells which of some tensors on the CPU no longer hold what they did, however they were written.

    It marks a tensor's memory as copy-on-write, and PyTorch clears that mark whenever it hands out an address
    to write to. Memory whose address someone may have kept is compared with a copy instead, which is slower.
    """

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        self.storages = [t.untyped_storage() for t in tensors]  # keeps the addresses from being reused
        with _marking:
            exposed = {i: _memory(t) for i, t in enumerate(tensors) if not _mark(t)}
        self.copies = {i: (bytearray(memory), memory) for i, memory in exposed.items()}
        self.states = self._states(tensors)

    def _states(self, tensors: Sequence[torch.Tensor]) -> list[object]:
        states = list(map(_mark_of, self.storages))
        for state in _unwritten, _address, *_VIEW:
            states += map(state, tensors)
        return states

    def changed(self, tensors: Sequence[torch.Tensor]) -> set[int]:
        """Return the places of those that differ. They need not be the objects that were stamped."""
        states = self._states(tensors)
        differing = () if states == self.states else (i for i, state in enumerate(states) if state != self.states[i])
        moved = {i % len(tensors) for i in differing}
        return moved | {i for i, (copy, memory) in self.copies.items() if i not in moved and copy != memory}


def _mark(t: Any) -> bool:
    """Mark a tensor's memory, if no write can then go unnoticed. Other stamps see that from the version beside it."""
    storage = t.untyped_storage()
    version, marked_at = 0 if t.is_inference() else t._version, vars(storage).setdefault("_convtune_version", -1)
    if not _unwritten(t) and version <= marked_at:  # no operator cleared the mark, so the address is out for good
        storage._convtune_version = math.inf
    elif not _unwritten(t) and _users(storage._cdata) <= 2 and t._use_count() == 1:  # an array or a view is a user
        with contextlib.suppress(RuntimeError):  # the memory is shared with another process, or is not PyTorch's
            torch._lazy_clone(t)
    if _unwritten(t) and version > marked_at:
        storage._convtune_version = version
    return _unwritten(t)


def _memory(t: torch.Tensor) -> Any:
    """Return a live view of the bytes from a tensor's first element to its last."""
    span = t.numel() and 1 + sum((size - 1) * stride for size, stride in zip(t.shape, t.stride(), strict=True))
    return (ctypes.c_char * (span * t.itemsize)).from_address(address(t))


def address(t: torch.Tensor) -> Any:
    """Return that of the first element, for reading. data_ptr() would count as a write."""
    return _address(t) + _offset(t) * t.itemsize
