"""The backend of TorchDynamo. AOTAutograd makes each graph functional, and it is compiled when its weights are seen."""

import dataclasses
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import torch
from functorch.compile import make_boxed_func
from torch._decomp import get_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.guards import GuardBuilder
from torch._dynamo.utils import get_static_address_type
from torch._guards import TracingContext
from torch.fx import GraphModule, Node

from . import _aten
from ._dispatcher import Dispatcher, open_dispatcher
from ._guards import Stamp, decline, not_inference
from ._library import Error
from ._program import Program

PROGRAMS: weakref.WeakSet[Program] = weakref.WeakSet()


class _Thread(threading.local):
    traces = 0  # how often it has had TorchDynamo trace
    sizes_vary = False  # as a module has found, whose children it is calling
    report: Callable[[str], None] | None = None


thread = _Thread()


def report(progress: str) -> None:
    if thread.report:
        thread.report(progress)


def backend(graph: GraphModule, inputs: list[Any], options: dict[str, Any] | None = None) -> Callable[..., Any]:
    """This is torch.compile(model, backend="convtune"). The options are optimize's model_file and server."""
    return Backend(open_dispatcher(**options or {}))(graph, inputs)


@dataclasses.dataclass(frozen=True)
class Backend:
    dispatcher: Dispatcher

    def __call__(self, graph: GraphModule, inputs: list[Any]) -> Callable[..., Any]:
        thread.traces += 1
        _guard_hooks()
        end = getattr(graph, "compile_subgraph_reason", None)
        if end and end.graph_break and end.user_stack:
            place = end.user_stack[-1]
            report(f"Python runs {place.filename}:{place.lineno}: {end.reason.splitlines()[0]}")
        tensors = [t for t in (*inputs, *graph.parameters()) if isinstance(t, torch.Tensor)]
        if not any(t.ndim > 1 and _is_weight(t) for t in tensors):
            return graph.forward
        if reason := not_inference(tensors):
            decline(reason)
            return graph.forward
        report(f"compiling a graph of {sum(node.op.startswith('call') for node in graph.graph.nodes)} operators")
        for function, ours in _aten.INTERPOLATIONS.items():
            for node in graph.graph.find_nodes(op="call_function", target=function):
                node.target = ours
        graph.recompile()
        compile_functional = aot_autograd(
            fw_compiler=lambda differentiated, _: make_boxed_func(differentiated.forward),
            inference_compiler=lambda functional, _: make_boxed_func(_Graph(functional, self.dispatcher)),
            decompositions=get_decompositions([getattr(torch.ops.aten, name) for name in _aten.DECOMPOSED]),
        )
        # It would drop an unused draw of random numbers, and so change all that follow.
        is_impure = Node.is_impure
        with mock.patch.object(Node, "is_impure", lambda n, *a, **k: _aten.draws(n) or is_impure(n, *a, **k)):
            return compile_functional(graph, inputs)


def _guard_hooks() -> None:
    """Have TorchDynamo see a later forward hook, which by default it ignores. Backward ones would only cost time."""
    guards = TracingContext.get().guards_context.dynamo_guards
    for guard in list(guards):
        if getattr(guard.create_fn, "__name__", "") == "EMPTY_NN_MODULE_HOOKS_DICT":
            guards.inner.discard(guard)
        if guard.name.endswith(("_forward_hooks", "_forward_pre_hooks")):  # a module's, or the global ones
            guards.add(guard.originating_source.make_guard(GuardBuilder.SEQUENCE_LENGTH))


def _is_weight(x: object) -> bool:
    """Say whether TorchDynamo has found an input in a module."""
    return isinstance(x, torch.nn.Parameter) or get_static_address_type(x) is not None


@dataclasses.dataclass
class _Instance:
    """What a graph keeps for the parameters of one module, for as long as they live."""

    parameters: list[weakref.ref[Any]]
    program: Program | None = None
    changed: set[int] = dataclasses.field(default_factory=set)  # before the last call


class _Graph:
    """Takes weights as inputs, so all the modules that TorchDynamo can't tell apart call the same one."""

    def __init__(self, graph: GraphModule, dispatcher: Dispatcher) -> None:
        self.graph, self.dispatcher, self.lock = graph, dispatcher, threading.Lock()
        self.instances: dict[tuple[int, ...], _Instance] = {}
        self.weights: set[int] | None = None
        self.refused = False
        for node in graph.graph.find_nodes(op="call_function", target=_aten.ATTENTION):
            node.meta["few_scores"] = _aten.has_few_scores(*node.args)

    def __call__(self, *args: Any) -> Any:
        try:
            with self.lock:
                run = self.graph.forward if self.refused else self._program(args).run
        except Exception as failure:
            run, self.refused = self.graph.forward, True
            decline(f"a graph cannot be compiled: {failure}")
        try:
            return run(*args)
        except (Error, _aten.RefusedError) as failure:  # for these sizes, or in this process
            decline(str(failure))
            return self.graph.forward(*args)

    def _program(self, args: Sequence[Any]) -> Program:
        if self.weights is None:
            self.weights = {i for i, x in enumerate(args) if _is_weight(x) and x.is_cpu and x.layout is torch.strided}
            self.parameters = [i for i in sorted(self.weights) if isinstance(args[i], torch.nn.Parameter)]
        key, instances = tuple(map(id, map(args.__getitem__, self.parameters))), self.instances
        if key not in instances:
            instances[key] = _Instance([weakref.ref(args[i], lambda _: instances.pop(key, 0)) for i in self.parameters])
        own, varying = instances[key], set()
        if program := own.program:
            watched = list(map(args.__getitem__, program.watched))
            changed = {program.watched[i] for i in program.stamp.changed(watched)}
            # Compiling on every call would never pay, so what keeps changing is an input until it stops.
            varying, own.changed = changed & own.changed, changed
            if changed == varying == program.varying:
                program.stamp = Stamp(watched) if changed else program.stamp
                return program
        program = own.program = None  # frees it first
        own.program = Program(self.graph, args, self.weights, varying, self.dispatcher)
        PROGRAMS.add(own.program)
        return own.program
