"""Makes a module replay its own forward pass, with the convolutions fused.

Every module that holds a convolution gets this. The outermost one that can be traced does the work, and its
children are then never called. Each keeps its class's name and methods, its attributes and its state_dict.
"""

import functools
import itertools
import operator
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.utils._pytree as pytree
from torch.nn.modules import module as modules

from ._convolution import Fused, Layer, prepare_layer
from ._dispatcher import Dispatcher
from ._fuse import fuse
from ._guards import NOT_ON_CPU, Stamp, decline, intercepted, not_inference
from ._library import FORKED, Error, forked
from ._shape import Shape
from ._trace import Recorder, UntraceableError, compile_ops, find

MAX_TRACES = 8  # for each module, because a trace holds a packed copy of the weights
MAX_FAILURES = 2  # in a row; a first call may well fill a cache, and so change the module

PLAIN = (bool, int, float, str, type(None))
# Of the attributes that every module has, only training and these affect its result.
CONTAINERS = {"_parameters", "_buffers", "_modules", "_forward_hooks", "_forward_pre_hooks"}
IGNORED = vars(torch.nn.Module()).keys() - {"training"}


class _Thread(threading.local):
    recording = False


_thread = _Thread()


def tensors_of(model: torch.nn.Module) -> list[torch.Tensor]:
    """Return its parameters and buffers, and the tensors that are plain attributes."""
    return find(torch.Tensor, [vars(module) for module in model.modules()])


class State:
    """Tells whether a module and its children have the attributes and the forward hooks that they had.

    This runs on every call with cold caches, so it reads little, and loops only in C.
    """

    def __init__(self, module: torch.nn.Module) -> None:
        self.attributes = [vars(m) for m in module.modules()]
        self.getters = [operator.itemgetter(*(own.keys() - IGNORED)) for own in self.attributes]
        containers = [own[name] for own in self.attributes for name in own.keys() - IGNORED | CONTAINERS]
        containers = [x for x in containers if isinstance(x, dict | list | set)]
        containers += [modules._global_forward_hooks, modules._global_forward_pre_hooks]
        self.sized, self.filled = self.attributes + containers, [x for x in containers if x]
        self.saved, self.contents = self._read(), [x.copy() for x in self.filled]

    def _read(self) -> object:
        return list(map(len, self.sized)), list(map(operator.itemgetter.__call__, self.getters, self.attributes))

    def holds(self, module: torch.nn.Module) -> bool:
        try:
            return self.attributes[0] is vars(module) and self._read() == self.saved and self.filled == self.contents
        except (KeyError, RuntimeError, ValueError):  # the last two from comparing another tensor or array
            return False


class Trace:
    """A module's forward pass on inputs of one size, good for as long as the module stays as it is."""

    def __init__(self, module: torch.nn.Module) -> None:
        self.state = State(module)
        self.replay: Callable[..., list[Any] | None] | None = None
        self.layers: list[tuple[str, torch.Size, Shape, str]] = []  # each with its name and its backend
        self.lock = threading.Lock()

    def record(self, module: torch.nn.Module, call: Callable[[], Any], inputs: list[torch.Tensor]) -> tuple[Any, bool]:
        """Make the call. Return its result, and whether it can be replayed."""
        self.recorder: Any = Recorder(inputs, tensors_of(module))
        chance, _thread.recording = torch.get_rng_state(), True
        try:
            with self.recorder:
                result = call()
        finally:
            _thread.recording = False
        leaves, self.structure = pytree.tree_flatten(result)
        try:
            self.outputs = [self.recorder.refer(leaf) for leaf in leaves]
        except UntraceableError:
            return result, False
        self.stamp = Stamp(list(self.recorder.used.values()))
        self.names = {id(p): name.rpartition(".")[0] for name, p in module.named_parameters()}
        plain = all(isinstance(leaf, (torch.Tensor, *PLAIN)) for leaf in leaves)
        repeatable = self.recorder.ops is not None and chance.equal(torch.get_rng_state())
        return result, plain and repeatable and self.holds(module)

    def holds(self, module: torch.nn.Module) -> bool:
        return self.state.holds(module) and self.stamp.holds()

    def plan(self, layout: str, threads: int, dispatcher: Dispatcher) -> Callable[..., list[Any] | None]:
        """Pack the weights. This waits for a second call, as a size that comes only once would never repay it."""

        def prepare(layer: Layer) -> Fused | None:
            try:
                backend, call = prepare_layer(layer, layout, threads, dispatcher)
            except Error as failure:
                decline(str(failure))
                backend, call = f"PyTorch: {failure}", None
            self.layers.append((self.names.get(id(layer.weight), ""), layer.input_size, layer.shape, backend))
            return call

        with self.lock, torch.no_grad():
            if not self.replay:
                ops = fuse(self.recorder.ops, self.outputs, layout, prepare)
                self.replay, self.recorder = compile_ops(self.recorder.inputs, ops, self.outputs), None
            return self.replay


class Traces:
    """What a module keeps. Pickles hold this class's name and arguments, so neither may change."""

    def __init__(self, layout: str, dispatcher: Dispatcher, contiguous_outputs: bool) -> None:
        self.layout, self.dispatcher, self.contiguous_outputs = layout, dispatcher, contiguous_outputs
        self.by_call: dict[object, Trace] = {}  # replaced whole, so that readers need no lock
        self.failures = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Traces, (self.layout, self.dispatcher, self.contiguous_outputs)

    def run(self, module: torch.nn.Module, forward: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        call = functools.partial(forward, module, *args, **kwargs)
        values = [*args, *kwargs.values()]
        if any(isinstance(x, torch.fx.Proxy) for x in values):
            return call()
        inputs = [x for x in values if type(x) is torch.Tensor and x.layout is torch.strided and not x.is_nested]
        if self.failures >= MAX_FAILURES or len(inputs) + sum(type(x) in PLAIN for x in values) < len(values):
            result = call()
        elif reason := _refusal(module, inputs):
            decline(reason)
            result = call()
        else:
            sizes = [(x.shape, x.dtype) if type(x) is torch.Tensor else repr(x) for x in values]
            result = self._replay((torch.get_num_threads(), *kwargs, *sizes), module, call, inputs)
        return (
            pytree.tree_map_only(torch.Tensor, torch.Tensor.contiguous, result) if self.contiguous_outputs else result
        )

    def _replay(self, key: Any, module: torch.nn.Module, call: Callable[[], Any], inputs: list[torch.Tensor]) -> Any:
        trace = self.by_call.get(key)
        if trace and trace.holds(module):
            outputs = (trace.replay or trace.plan(self.layout, key[0], self.dispatcher))(*inputs)
            if outputs is not None:
                return pytree.tree_unflatten(outputs, trace.structure)
            self.by_call, self.failures = {}, MAX_FAILURES
            return call()
        if _must_be_called(module):
            return call()
        trace = Trace(module)
        result, replayable = trace.record(module, call, inputs)
        kept = [(k, t) for k, t in self.by_call.items() if k != key and t.holds(module)]
        self.by_call = dict((kept + [(key, trace)] * replayable)[-MAX_TRACES:])
        self.failures = 0 if replayable else self.failures + 1
        return result


def _refusal(module: torch.nn.Module, inputs: list[torch.Tensor]) -> str | None:
    if reason := not_inference(itertools.chain(inputs, module.parameters())):
        return reason
    if module.training:
        return "the model is in training mode; use eval()"
    if not all(x.is_cpu for x in inputs):
        return NOT_ON_CPU
    return FORKED if forked() else None


def _must_be_called(module: torch.nn.Module) -> bool:
    """Say whether a replay would skip a child's hooks or its training."""
    children = list(module.modules())[1:]
    hooked = modules._global_forward_hooks or modules._global_forward_pre_hooks
    return any(hooked or m.training or m._forward_hooks or m._forward_pre_hooks for m in children)


@functools.cache
def _optimized_class(cls: Any) -> type:
    @functools.wraps(cls.forward)
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        if intercepted() or _thread.recording or not self._convtune:
            return cls.forward(self, *args, **kwargs)
        return self._convtune.run(self, cls.forward, args, kwargs)

    def reduce(self: Any, protocol: object) -> tuple[Any, ...]:
        return new_module, (cls,), self.__getstate__()

    def prepare_scriptable(self: Any) -> Any:
        decline("torch.jit.script undoes optimize()")
        detach(self)
        return self

    methods = {"forward": forward, "__reduce_ex__": reduce, "__prepare_scriptable__": prepare_scriptable}
    return type(cls)(cls.__name__, (cls,), methods | {"_convtune": None, "__module__": cls.__module__})


def new_module(cls: type) -> Any:
    """Pickles name this function, since they cannot name a class that was made at run time."""
    return object.__new__(_optimized_class(cls))


def attach(model: torch.nn.Module, layout: str, dispatcher: Dispatcher, contiguous_outputs: bool) -> None:
    for module in list(model.modules()):
        # PyTorch gives each of these a class of its own.
        special = isinstance(module, torch.jit.ScriptModule | torch.fx.GraphModule) or hasattr(
            module, "parametrizations"
        )
        has_forward = type(module).forward is not torch.nn.Module.forward
        if has_forward and not special and any(p.ndim in (3, 4) for p in module.parameters()):
            cls: type = type(module)
            module.__class__ = _optimized_class(cls)
            vars(module)["_convtune"] = Traces(layout, dispatcher, contiguous_outputs and module is model)


def detach(model: torch.nn.Module) -> None:
    for module in model.modules():
        if hasattr(type(module), "_convtune"):
            module.__class__ = type(module).__bases__[0]
            vars(module).pop("_convtune", None)


def traces(model: torch.nn.Module) -> Iterator[tuple[str, Trace]]:
    """Yield each trace in a model, with the name of its module."""
    for name, module in model.named_modules():
        if kept := vars(module).get("_convtune"):
            yield from ((name, trace) for trace in kept.by_call.values())
