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
from torch._dynamo.types import ConvertFrameReturn
from torch._inductor import config as inductor

from ._aten import hints, spread
from ._compile import Backend, report, thread

SETTINGS = {
    "skip_nnmodule_hook_guards": False,  # or a later hook would be ignored
    "skip_tensor_guards_with_matching_dict_tags": False,  # or a weight's new size would be
    "recompile_limit": 1 << 20,  # these two count over all the modules of a class
    "accumulated_recompile_limit": 1 << 20,
    "error_on_nested_fx_trace": False,  # other threads see that FX is tracing
}

_serials, _select, _max = itertools.count(), torch._C._select_conv_backend, torch.sym_max


def _select_conv_backend(input: Any, *args: Any, **kwargs: Any) -> Any:
    return _select(input.new_empty_strided(hints(input.shape), hints(input.stride())), *args, **kwargs)


def _max_pool1d(
    input: Any, kernel: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1, ceil_mode: bool = False
) -> Any:
    window = (
        [1, *spread(kernel, 1)],
        [1, *spread(stride or kernel, 1)],
        [0, *spread(padding, 1)],
        [1, *spread(dilation, 1)],
    )
    return torch.max_pool2d(input.unsqueeze(-2), *window, ceil_mode).squeeze(-2).contiguous()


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


def _call(forward: Callable[..., Any], module: torch.nn.Module, args: Any, kwargs: Any) -> Any:
    """TorchDynamo traces torch.nn's own code only from within other code."""
    return forward(module, *args, **kwargs)


def unrolled(sequence: torch.nn.Sequential) -> Any:
    """Return Sequential's forward without its loop, in which TorchDynamo could not go on after what it can't trace."""
    steps = (
        f"input = untraced(self, {name!r}, input)"  # TorchDynamo gives up on a frame that holds one
        if isinstance(child, torch.jit.ScriptModule)
        else f"input = self._modules[{name!r}](input)"
        for name, child in sequence._modules.items()
    )
    return _define_forward("; ".join([*steps, "return input"]))


@functools.cache
def _define_forward(body: str) -> Any:
    scope = {"__name__": __name__, "untraced": torch.compiler.disable(lambda self, name, x: self._modules[name](x))}
    exec(compile(f"def forward(self, input): {body}", "<Sequential>", "exec"), scope)
    return scope["forward"]


def compile_calls(backend: Backend) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return a _call that traces when it must, and one that only uses what the first has traced."""
    # TorchDynamo keeps graphs by the code object, and which sizes vary by its name.
    call = types.FunctionType(_call.__code__.replace(co_name=f"forward_{next(_serials)}"), globals())
    context: Any = torch._dynamo.optimize(backend)
    trace: Any = getattr(context, "callback", None)  # which it calls for a frame that it has no code for

    @functools.wraps(trace)
    def trace_with_settings(frame: Any, *rest: Any) -> Any:
        with convert_frame.compile_lock, contextlib.ExitStack() as patches:
            patches.enter_context(config.patch(SETTINGS))
            patches.enter_context(inductor.patch(freezing=False))  # which would tie the graph to one set of weights
            for name, function in STAND_INS.items():
                patches.enter_context(mock.patch(name, function))
            try:
                return trace(frame, *rest)
            except Exception as failure:  # run the frame as it is, which raises PyTorch's own error for a bad input
                thread.traces += 1
                cause = str(getattr(failure, "inner_exception", failure)).strip().partition("\n")[0]
                report(f"Python runs a function that cannot be traced: {cause}")
                return ConvertFrameReturn(apply_to_code=False)

    context.callback = trace_with_settings
    return context(call), torch._dynamo.run(call)
