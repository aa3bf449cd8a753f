# A Conv2d that calls the tuned backend.

import functools
import warnings
from typing import Any

import torch

if "_BUNDLED" not in globals():
    from arguments import conv2d_shape
    from backends import COPYING, LAYOUTS, Call, UnsupportedError, prepare
    from tree import LAYOUT, THREADS, select

MEMORY_FORMAT = LAYOUTS[LAYOUT]
MAX_PLANS = 8  # for each layer, because a plan can hold a packed copy of the weights
WATCHED_WEIGHTS = 16

# A backend and its prepared call, or why PyTorch decides.
Plan = tuple[str, Call | None]

_decide = functools.lru_cache(maxsize=1 << 16)(select)
_warned: dict[str, object] = {}

# Each convolution leaves the interpreter's caches cold, so on small models even looking these up
# through their modules on every call costs a few percent.
_Tensor, _Parameter, _float32, _strided = torch.Tensor, torch.nn.Parameter, torch.float32, torch.strided
_is_compiling, _is_tracing = torch.compiler.is_compiling, torch._C._is_tracing
_dispatch_modes, _in_transform = torch._C._len_torch_dispatch_stack, torch._C._are_functorch_transforms_active
_grad_enabled, _autocast_enabled, _threads = torch.is_grad_enabled, torch.is_autocast_enabled, torch.get_num_threads
_forward_ad = torch.autograd.forward_ad


def _decline(reason: str) -> Plan:
    """Leave a call to PyTorch, and say so the first time for each reason."""
    mine = object()
    if _warned.setdefault(reason, mine) is mine:  # atomic, so only one thread warns
        warnings.warn(f"convtune: leaving convolutions to PyTorch: {reason}", stacklevel=2)
    return f"PyTorch: {reason}", None


def _intercepted(x: torch.Tensor) -> bool:
    """Say whether a tracer, compiler, transform or special tensor needs to see a plain conv2d."""
    return bool(
        _is_compiling()
        or type(x) is not _Tensor
        or x.is_nested
        or _is_tracing()
        or _dispatch_modes()
        or _in_transform()
    )


def _untuned(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> str | None:
    """Return how a call differs from those that were timed, if it does."""
    if _grad_enabled() and any(t is not None and t.requires_grad for t in (x, weight, bias)):
        return "gradients are needed; use torch.inference_mode()"
    if _forward_ad._current_level >= 0:
        return "forward-mode gradients are needed"
    if not x.is_cpu:
        return "the input is not on the CPU"
    if x.dtype is not _float32 or _autocast_enabled("cpu"):
        return "the dtype is not float32"
    if x.layout is not _strided or x.ndim != 4 or not x.is_contiguous(memory_format=MEMORY_FORMAT):
        return f"the input is not a dense batch in {LAYOUT} layout"
    if type(weight) is not _Parameter:
        return "the weights are computed on each call"
    if _threads() != THREADS:
        return f"the profile is for torch.set_num_threads({THREADS})"
    return None


class _Plans:
    """A layer's plans, good for as long as its weights and settings stay."""

    def __init__(self, weight: torch.Tensor, settings: object) -> None:
        self.by_size: dict[torch.Size, Plan] = {}
        self.settings = settings
        # Writes through .data or to an inference tensor leave no trace in _version, so some of
        # the values are watched as well. The view also keeps the address from being reused.
        count = min(WATCHED_WEIGHTS, weight.numel())
        step = (weight.numel() - 1) // max(count - 1, 1)
        self.watched = weight.detach().as_strided([count], [step]).view(torch.int32)
        self.address, self.stamp = weight.data_ptr(), self.stamp_of(weight)
        self.copied = False  # whether any plan holds its own copy of the weights

    def valid_for(self, weight: torch.Tensor, settings: object) -> bool:
        same_place = self.address == weight.data_ptr() and self.settings == settings
        return same_place and (not self.copied or self.stamp == self.stamp_of(weight))

    def stamp_of(self, weight: torch.Tensor) -> object:
        version = None if weight.is_inference() else weight._version
        return version, self.watched.tolist()


class TunedConv2d(torch.nn.Conv2d):
    """The class that optimize() gives a Conv2d. Its parameters and state_dict stay as they were."""

    _convtune_plans: _Plans | None = None
    _convtune_choices: dict[torch.Size, str]  # what ran, by input size
    _convtune_converted: bool  # optimize() changed the layout of the weights

    def _conv_forward(self, input: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        if _intercepted(input):
            return super()._conv_forward(input, weight, bias)
        size, reason = input.shape, _untuned(input, weight, bias)
        choice, call = _decline(reason) if reason else self._plan(size, weight)
        if self._convtune_choices.get(size) != choice:
            self._convtune_choices = _with_newest(self._convtune_choices, size, choice)
        if call is None:
            return super()._conv_forward(input, weight, bias)
        if self.padding_mode != "zeros":
            input = torch.nn.functional.pad(input, self._reversed_padding_repeated_twice, self.padding_mode)
        return call(input, bias)

    def _plan(self, size: torch.Size, weight: torch.Tensor) -> Plan:
        # Threads that race here may each prepare a call, but never see half of one.
        settings = self.stride, self.padding, self.dilation, self.groups, self.padding_mode, weight.shape
        plans = self._convtune_plans
        if plans is None or not plans.valid_for(weight, settings):
            if not (weight.is_cpu and weight.dtype is torch.float32):
                return _decline("the weights are not float32 on the CPU")
            if not weight.is_contiguous(memory_format=MEMORY_FORMAT):
                return _decline(f"the weights are not in {LAYOUT} layout")
            plans = self._convtune_plans = _Plans(weight, settings)
        plan = plans.by_size.get(size)
        if plan is None:
            plan = self._prepare(size, weight)
            plans.copied |= plan[0] in COPYING
            plans.by_size = _with_newest(plans.by_size, size, plan)
        return plan

    def _prepare(self, size: torch.Size, weight: torch.Tensor) -> Plan:
        n, c, h, w = size
        padding = self.padding
        if self.padding_mode != "zeros":
            left, right, top, bottom = self._reversed_padding_repeated_twice
            h, w, padding = h + top + bottom, w + left + right, (0, 0)
        s = conv2d_shape((n, c, h, w), weight.shape, self.stride, padding, self.dilation, self.groups)
        if c != weight.shape[1] * s.groups or min(*size, s.m, s.out_h(), s.out_w()) < 1:
            return _decline("the input is empty or does not fit the layer")
        backend = _decide(s)
        if backend is None:
            return _decline("no tuned backend takes the shape")
        try:
            return backend, prepare(backend, s, weight.detach(), LAYOUT)
        except UnsupportedError as refusal:
            return _decline(str(refusal))

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        super()._load_from_state_dict(*args, **kwargs)
        self._convtune_plans = None

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        self._convtune_plans = None  # .to() and its kin replace the weights
        return super()._apply(*args, **kwargs)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        """Copy and pickle without the plans, and without naming a class that was made at run time."""
        return _new_tuned, (original_class(self),), self.__getstate__() | {"_convtune_plans": None}

    def __prepare_scriptable__(self) -> torch.nn.Module:
        _decline("torch.jit.script undoes optimize()")
        unpatch(self)
        return self


def _with_newest(table: dict[torch.Size, Any], size: torch.Size, value: object) -> dict[torch.Size, Any]:
    """Return a bounded copy of the table with one more entry, so that readers need no lock."""
    return dict(list((table | {size: value}).items())[-MAX_PLANS:])


@functools.cache
def _tuned_class(cls: type) -> type[TunedConv2d]:
    """Put TunedConv2d between a subclass and Conv2d, so that the subclass's own methods still come first."""
    return TunedConv2d if cls is torch.nn.Conv2d else type(f"Tuned{cls.__name__}", (cls, TunedConv2d), {})


def _new_tuned(cls: type) -> TunedConv2d:
    return object.__new__(_tuned_class(cls))


def original_class(layer: TunedConv2d) -> type:
    return type(layer).__bases__[0]


def patchable(layer: torch.nn.Module) -> bool:
    """Leave out layers that are patched already, and those whose class PyTorch itself swaps."""
    return (
        isinstance(layer, torch.nn.Conv2d)
        and not hasattr(layer, "_convtune_plans")
        and type(layer._parameters.get("weight")) is torch.nn.Parameter
        and not torch.nn.utils.parametrize.is_parametrized(layer)
    )


def patch(layer: Any) -> None:
    weight = layer.weight
    convert = LAYOUT == "nhwc" and weight.is_cpu and weight.dtype is torch.float32
    layer._convtune_converted = convert and _lay_out(weight, MEMORY_FORMAT)
    layer._convtune_choices = {}
    layer.__class__ = _tuned_class(layer.__class__)


def unpatch(layer: Any) -> None:
    if layer._convtune_converted:
        _lay_out(layer.weight, torch.contiguous_format)
    layer.__class__ = original_class(layer)
    for name in ("_convtune_plans", "_convtune_choices", "_convtune_converted"):
        vars(layer).pop(name, None)


def _lay_out(weight: torch.Tensor, memory_format: torch.memory_format) -> bool:
    """Give a parameter a layout, keeping its identity for optimisers and tied layers. Say if it had another."""
    strides = weight.stride()
    with torch.inference_mode(weight.is_inference()):
        weight.data = weight.detach().to(memory_format=memory_format)
    return weight.stride() != strides
