# A convolutional layer that calls the tuned backend, for the torch export.

import functools
import operator
from typing import Any

import torch

from convtune._arguments import shape_of
from convtune._backends import LAYOUTS, Call, RefusedError, prepare
from convtune._guards import NOT_FLOAT32, NOT_ON_CPU, Stamp, decline, intercepted, not_inference

from _tree import LAYOUT, THREADS, select

MEMORY_FORMAT = LAYOUTS[LAYOUT]
GEOMETRY = "stride", "padding", "output_padding", "dilation", "groups", "transposed", "padding_mode"
MAX_PLANS = 8  # for each layer, because a plan can hold a packed copy of the weights

# A backend and its prepared call, or why PyTorch decides.
Plan = tuple[str, Call | None]

_decide = functools.lru_cache(maxsize=1 << 16)(select)
_Tensor, _Parameter, _float32, _strided = torch.Tensor, torch.nn.Parameter, torch.float32, torch.strided
_threads, _geometry = torch.get_num_threads, operator.attrgetter(*GEOMETRY)


def _no_plan(reason: str) -> Plan:
    decline(reason)
    return f"PyTorch: {reason}", None


def _untuned(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> str | None:
    """Return how a call differs from those that were timed, if it does."""
    if reason := not_inference((x, weight, bias)):
        return reason
    if not x.is_cpu:
        return NOT_ON_CPU
    if x.dtype is not _float32:
        return NOT_FLOAT32
    if (
        x.layout is not _strided
        or x.ndim != weight.ndim
        or x.ndim == 4
        and not x.is_contiguous(memory_format=MEMORY_FORMAT)
    ):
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
        self.settings, self.stamp = settings, Stamp([weight])


class _Tuned(torch.nn.modules.conv._ConvNd):
    """What optimize() adds to a layer. Its parameters and state_dict stay as they were."""

    _convtune_plans: _Plans | None = None
    _convtune_choices: dict[torch.Size, str]  # what ran, by input size
    _convtune_converted: bool  # optimize() changed the layout of the weights

    def _run_tuned(self, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor | None:
        """Return None to leave the call to PyTorch."""
        if intercepted() or type(x) is not _Tensor or x.is_nested:
            return None
        size, reason = x.shape, _untuned(x, weight, bias)
        choice, call = _no_plan(reason) if reason else self._plan(size, weight)
        if self._convtune_choices.get(size) != choice:
            self._convtune_choices = _with_newest(self._convtune_choices, size, choice)
        if call is None:
            return None
        if self.padding_mode != "zeros":
            x = torch.nn.functional.pad(x, self._reversed_padding_repeated_twice, self.padding_mode)
        if len(size) == 3:  # PyTorch has no channels_last for one axis, so callers expect none
            return call(x[:, :, None].contiguous(memory_format=MEMORY_FORMAT), bias)[:, :, 0].contiguous()
        return call(x, bias)

    def _plan(self, size: torch.Size, weight: torch.Tensor) -> Plan:
        # Threads that race here may each prepare a call, but never see half of one.
        settings, plans = (_geometry(self), weight.dtype, weight.shape, weight.stride()), self._convtune_plans
        if plans is None or plans.settings != settings or plans.stamp.changed([weight]):
            if not (weight.is_cpu and weight.dtype is torch.float32):
                return _no_plan("the weights are not float32 on the CPU")
            if weight.ndim == 4 and not weight.is_contiguous(memory_format=MEMORY_FORMAT):
                return _no_plan(f"the weights are not in {LAYOUT} layout")
            plans = self._convtune_plans = None  # their views of the weights would make the stamp slow
            plans = self._convtune_plans = _Plans(weight, settings)
        plan = plans.by_size.get(size)
        if plan is None:
            plan = self._prepare(size, weight)
            plans.by_size = _with_newest(plans.by_size, size, plan)
        return plan

    def _prepare(self, size: torch.Size, weight: torch.Tensor) -> Plan:
        call = {name: getattr(self, name) for name in GEOMETRY}
        x = torch.empty(size, device="meta")
        if self.padding_mode != "zeros":
            x, call["padding"] = torch.nn.functional.pad(x, self._reversed_padding_repeated_twice), 0
        s = shape_of(x.shape, weight.shape, call)
        channels = weight.shape[0] if s.transposed else weight.shape[1] * s.groups
        if s.c != channels or min(*size, s.m, s.out_h(), s.out_w()) < 1:
            return _no_plan("the input is empty or does not fit the layer")
        backend = _decide(s)
        if backend is None:
            return _no_plan("no tuned backend takes the shape")
        if weight.ndim == 3:
            weight = weight[:, :, None].contiguous(memory_format=MEMORY_FORMAT)
        elif backend in ("torch.packed", "torch.nnpack"):
            weight = weight.clone()  # they take an address to write to, which the stamp would see
        try:
            return backend, prepare(backend, s, weight.detach(), LAYOUT)
        except RefusedError as refusal:
            return _no_plan(str(refusal))

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        self._convtune_plans = None  # .to() and its kin replace the weights
        return super()._apply(*args, **kwargs)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        """Copy and pickle without the plans, and without naming a class that was made at run time."""
        return _new_tuned, (original_class(self),), self.__getstate__() | {"_convtune_plans": None}

    def __prepare_scriptable__(self) -> torch.nn.Module:
        decline("torch.jit.script undoes optimize()")
        unpatch(self)
        return self


class _TunedForward(_Tuned):
    def _conv_forward(self, input: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        y = self._run_tuned(input, weight, bias)
        return super()._conv_forward(input, weight, bias) if y is None else y


class _TunedTransposed(_Tuned):
    def forward(self, input: torch.Tensor, output_size: list[int] | None = None) -> torch.Tensor:
        y = self._run_tuned(input, self.weight, self.bias) if output_size is None else None
        return super().forward(input, output_size) if y is None else y


_TUNED_CLASSES = {
    cls: type(f"Tuned{cls.__name__}", (tuned, cls), {})
    for tuned, classes in [
        (_TunedForward, (torch.nn.Conv1d, torch.nn.Conv2d)),
        (_TunedTransposed, (torch.nn.ConvTranspose1d, torch.nn.ConvTranspose2d)),
    ]
    for cls in classes
}
TunedConv2d = _TUNED_CLASSES[torch.nn.Conv2d]


def _with_newest(table: dict[torch.Size, Any], size: torch.Size, value: object) -> dict[torch.Size, Any]:
    """Return a bounded copy of the table with one more entry, so that readers need no lock."""
    return dict(list((table | {size: value}).items())[-MAX_PLANS:])


@functools.cache
def _tuned_class(cls: type) -> type:
    """Put the tuned class between a subclass and PyTorch's, so that the subclass's own methods still come first."""
    (tuned,) = (tuned for plain, tuned in _TUNED_CLASSES.items() if issubclass(cls, plain))
    return tuned if cls in _TUNED_CLASSES else type(f"Tuned{cls.__name__}", (cls, tuned), {})


def _new_tuned(cls: type) -> Any:
    return object.__new__(_tuned_class(cls))


def original_class(layer: _Tuned) -> type:
    return next(cls for cls in type(layer).__bases__ if not issubclass(cls, _Tuned))


def patch(layer: Any) -> None:
    weight = layer.weight
    convert = LAYOUT == "nhwc" and weight.is_cpu and weight.dtype is torch.float32 and weight.ndim == 4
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
