"""Makes a module call its forward pass through TorchDynamo. It keeps its class's name, its methods and its state.

Every module that holds a convolution, or a child with a matrix, gets this. The outermost one that is called takes its
children into its graph.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._dynamo import eval_frame
from torch.nn import Sequential
from torch.utils._pytree import tree_leaves

from ._compile import Backend
from ._dispatcher import Dispatcher
from ._guards import NOT_ON_CPU, decline, intercepted, not_inference
from ._library import FORKED, forked
from ._tracing import Tracer, unrolled

Module = TypeVar("Module", bound=torch.nn.Module)


class Compiled:
    """What a module keeps, and its copies share. Pickles hold this class's name and argument."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher = dispatcher

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self.dispatcher,)

    def __deepcopy__(self, memo: object) -> "Compiled":
        return self

    @functools.cached_property
    def _tracer(self) -> Tracer:
        return Tracer(Backend(self.dispatcher))

    def run(self, forward: Callable[..., Any], module: Any, args: Any, kwargs: Any) -> Any:
        values = args if not kwargs and len(args) == 1 and type(args[0]) is Tensor else tree_leaves((args, kwargs))
        if intercepted() or any(isinstance(x, torch.fx.Proxy) for x in values):
            return forward(module, *args, **kwargs)
        inputs = [x for x in values if isinstance(x, Tensor) and not x.is_nested]
        if reason := _refusal(module, inputs):
            decline(reason)
            return forward(module, *args, **kwargs)
        if forward is Sequential.forward and type(module).__iter__ is Sequential.__iter__:
            forward = unrolled(tuple(module._modules), tuple(map(type, module._modules.values())))
        return self._tracer(tuple(x.shape for x in inputs), forward, module, args, kwargs)


def Traces(layout: str, dispatcher: Dispatcher, contiguous_outputs: bool) -> Compiled:  # noqa: N802
    """The pickles of f88a436 name this."""
    return Compiled(dispatcher)


def _refusal(module: torch.nn.Module, inputs: list[Tensor]) -> str | None:
    if reason := not_inference(itertools.chain(inputs, module.parameters())):
        return reason
    if module.training:
        return "the model is in training mode; use eval()"
    if not all(x.is_cpu for x in inputs):
        return NOT_ON_CPU
    return FORKED if forked() else None


_run = torch.compiler.disable(Compiled.run)


@functools.cache
def _optimized_class(cls: Any) -> type:
    @functools.wraps(cls.forward)
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or not self._convtune:
            return cls.forward(self, *args, **kwargs)
        return _run(self._convtune, cls.forward, self, args, kwargs)

    def reduce(self: Any, protocol: object) -> tuple[Any, ...]:
        return new_module, (cls,), self.__getstate__()

    def prepare_scriptable(self: Any) -> Any:
        decline("torch.jit.script undoes optimize()")
        return detach(self)

    # Where its parent runs in Python, a child has graphs of its own.
    eval_frame.skip_code(forward.__code__)  # type: ignore[attr-defined]
    methods = {"forward": forward, "__reduce_ex__": reduce, "__prepare_scriptable__": prepare_scriptable}
    return type(cls)(cls.__name__, (cls,), methods | {"_convtune": None, "__module__": cls.__module__})


def new_module(cls: type) -> Any:
    """Pickles name this function, since they cannot name a class that was made at run time."""
    return object.__new__(_optimized_class(cls))


def attach(model: Module, dispatcher: Dispatcher) -> Module:
    for module in list(detach(model).modules()):
        # PyTorch gives each of these a class of its own.
        if isinstance(module, torch.jit.ScriptModule | torch.fx.GraphModule) or hasattr(module, "parametrizations"):
            continue
        layers = (p.ndim > 2 or p.ndim == 2 and "." in name for name, p in module.named_parameters())
        if type(module).forward is not torch.nn.Module.forward and any(layers):
            cls: type = type(module)
            module.__class__ = _optimized_class(cls)
            vars(module)["_convtune"] = Compiled(dispatcher)
    return model


def detach(model: Module) -> Module:
    for module in model.modules():
        if hasattr(type(module), "_convtune"):
            module.__class__ = type(module).__bases__[0]
            vars(module).pop("_convtune", None)
    return model
