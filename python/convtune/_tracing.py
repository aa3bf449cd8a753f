"""Has TorchDynamo trace with guards that miss no change to a module, but hold for as many sizes as they can."""

import contextlib
import functools
import itertools
import operator
import types
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from torch._dynamo import config, convert_frame
from torch._dynamo.source import TensorPropertySource
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._dynamo.types import ConvertFrameReturn
from torch._inductor import config as inductor
from torch.fx.experimental.sym_node import SymNode
from torch.fx.experimental.symbolic_shapes import guard_scalar
from torch.utils._pytree import tree_leaves

from ._aten import hints, spread
from ._compile import Backend, report, thread

SETTINGS = {
    "skip_nnmodule_hook_guards": False,  # or a later hook would be ignored
    "skip_tensor_guards_with_matching_dict_tags": False,  # or a weight's new size would be
    "recompile_limit": 1 << 20,  # these two count over all the modules of a class
    "accumulated_recompile_limit": 1 << 20,
    "error_on_nested_fx_trace": False,  # other threads see that FX is tracing
}

# Limits on the calls of one module that may trace, since each takes seconds: in all, in a row at one size, and sizes.
MAX_TRACES, MAX_RETRACES, MAX_SIZES = 16, 3, 6
STEPS = 0, 1, 2, 4, 8, 16, 32, 48, 64, 96  # added to sizes, to see how a formula varies

_serials, _select, _max = itertools.count(), torch._C._select_conv_backend, torch.sym_max
_lock: Any = convert_frame.compile_lock


def _select_conv_backend(input: Any, *args: Any, **kwargs: Any) -> Any:
    return _select(input.new_empty_strided(hints(input.shape), hints(input.stride())), *args, **kwargs)


def _max_pool1d(
    input: Any, kernel: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1, ceil_mode: bool = False
) -> Any:
    heights_and_widths = (1, kernel), (1, stride or kernel), (0, padding), (1, dilation)
    window: Any = *([height, *spread(width, 1)] for height, width in heights_and_widths), ceil_mode
    return torch.max_pool2d(input.unsqueeze(-2), *window).squeeze(-2).contiguous()


def _sym_max(a: Any, b: Any) -> Any:
    is_padding = isinstance(a, torch.SymInt) and a.node.has_hint() and type(b) is int and b == 0
    return a if is_padding and a >= 0 else _max(a, b)


# Each gives the result of PyTorch's own function, which would make the tracing of varying sizes slow.
STAND_INS = {
    "torch._C._select_conv_backend": _select_conv_backend,  # guards on each side of every layer's thresholds
    "torch._meta_registrations.div_rtn": operator.floordiv,  # guards on the remainder of a pool's stride
    "torch.max_pool1d": _max_pool1d,  # guards on the exact length
    "torch.sym_max": _sym_max,  # triples the formula of a size at each layer with TensorFlow's "same" padding
}


class _TooFewSizes(BaseException):
    """Ends a trace whose graph would serve too few sizes. TorchDynamo would catch an Exception."""


def _watched(evaluate: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function that ties the graph to the present value of a formula of sizes.

    If slightly larger sizes give many values, each would need a trace. A branch has two, but the branches of
    several children multiply, so each child had better be traced alone.
    """

    def checked(x: Any, *rest: Any) -> Any:
        node = getattr(x, "node", x)
        if isinstance(node, SymNode) and node.has_hint() and _lock._is_owned():  # not in another thread
            env, sources = node.shape_env, node.shape_env.var_to_sources
            sizes = [s for s in node.expr.free_symbols if TensorPropertySource in map(type, sources.get(s, ()))]
            values = {node.expr.xreplace({s: env.size_hint(s) + step for s in sizes}) for step in STEPS}
            children = InstructionTranslator.current_tx().output.current_tx.nn_module_stack.values()
            if len(values) > (1 if any(hasattr(cls, "_convtune") for _, cls in children) else 2):
                raise _TooFewSizes
        return evaluate(x, *rest)

    return checked


# Python needs such a value to branch, and so does an operator that takes no formula.
STAND_INS |= {
    "torch._dynamo.variables.tensor.guard_scalar": _watched(guard_scalar),
    "torch._dynamo.symbolic_convert.guard_bool": _watched(guard_scalar),
    "torch.fx.experimental.sym_node.SymNode.guard_int": _watched(SymNode.guard_int),
}


def _call(forward: Callable[..., Any], module: torch.nn.Module, args: Any, kwargs: Any) -> Any:
    """TorchDynamo traces torch.nn's own code only from within other code."""
    return forward(module, *args, **kwargs)


@functools.cache
def unrolled(names: tuple[str, ...], classes: tuple[type, ...]) -> Any:
    """Return Sequential's forward without its loop, in which TorchDynamo could not go on after what it can't trace."""
    steps = (
        f"input = untraced(self, {name!r}, input)"  # TorchDynamo gives up on a frame that holds one
        if issubclass(cls, torch.jit.ScriptModule)
        else f"input = self._modules[{name!r}](input)"
        for name, cls in zip(names, classes, strict=True)
    )
    body = "; ".join([*steps, "return input"])
    scope = {"__name__": __name__, "untraced": torch.compiler.disable(lambda self, name, x: self._modules[name](x))}
    exec(compile(f"def forward(self, input): {body}", "<Sequential>", "exec"), scope)
    return scope["forward"]


class Tracer:
    """Calls one forward pass through TorchDynamo, which traces it again whenever it must, for as long as that pays.

    After that, a call that fits none of its graphs runs in Python, and so the module's children get graphs.
    """

    def __init__(self, backend: Backend) -> None:
        # TorchDynamo keeps graphs by the code object, and which sizes vary by its name.
        call = types.FunctionType(_call.__code__.replace(co_name=f"forward_{next(_serials)}"), globals())
        context: Any = torch._dynamo.optimize(backend)
        trace: Any = getattr(context, "callback", None)  # which it calls for a frame that it has no code for
        context.callback = functools.wraps(trace)(lambda *args: self._trace(trace, *args))
        self.tracing, self.traced = context(call), torch._dynamo.run(call)
        self.traces, self.retraces = 0, dict[object, int]()
        self.split = False  # other sizes are for the children

    def __call__(self, sizes: object, forward: Callable[..., Any], module: Any, args: Any, kwargs: Any) -> Any:
        traces, varied, retraces = thread.traces, thread.sizes_vary, self.retraces.get(sizes, 0)
        self.split |= len(self.retraces) >= MAX_SIZES
        thread.sizes_vary |= self.split
        try:
            if not self.split and self.traces < MAX_TRACES and retraces < MAX_RETRACES:
                return self.tracing(forward, module, args, kwargs)
            report(f"Python runs {type(module).__name__}.forward: what it reads keeps changing")
            return self.traced(forward, module, args, kwargs)
        finally:
            thread.sizes_vary = varied
            if thread.traces > traces:
                self.traces, self.retraces[sizes] = self.traces + 1, retraces + 1
            elif 0 < retraces < MAX_RETRACES:
                self.retraces[sizes] = 0

    def _trace(self, trace: Callable[..., Any], frame: Any, *rest: Any) -> Any:
        if self.split:
            return ConvertFrameReturn(apply_to_code=False)
        with _lock, contextlib.ExitStack() as patches:
            patches.enter_context(config.patch(SETTINGS))
            patches.enter_context(inductor.patch(freezing=False))  # which would tie the graph to one set of weights
            for name, function in STAND_INS.items():
                patches.enter_context(mock.patch(name, function, create=True))
            for x, axes in _varying_axes(frame.f_locals) if thread.sizes_vary else ():
                patches.enter_context(mock.patch.object(x, "_dynamo_weak_dynamic_indices", axes, create=True))
            try:
                return trace(frame, *rest)
            except _TooFewSizes:
                self.split = thread.sizes_vary = True
            except Exception as failure:  # run the frame as it is, which raises PyTorch's own error for a bad input
                thread.traces += 1
                cause = str(getattr(failure, "inner_exception", failure)).strip().partition("\n")[0]
                report(f"Python runs a function that cannot be traced: {cause}")
            return ConvertFrameReturn(apply_to_code=False)


def _varying_axes(variables: dict[str, Any]) -> list[tuple[torch.Tensor, set[int]]]:
    """Guess that all but the first layer's channels vary. TorchDynamo would need a trace to learn each."""
    values = tree_leaves(list(variables.values()))
    weights = (w for module in values if isinstance(module, torch.nn.Module) for w in module.parameters())
    channels = next((w.shape[:2] for w in weights), ())
    return [(x, {i for i, n in enumerate(x.shape) if n not in channels}) for x in values if type(x) is torch.Tensor]
