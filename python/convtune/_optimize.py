"""Compiles a copy of a model, and keeps it if it is right and faster."""

import collections
import contextlib
import copy
import math
import random
import statistics
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from ._compile import PROGRAMS, report, thread
from ._dispatcher import Dispatcher, StrPath, open_dispatcher
from ._module import Module, attach, detach
from ._program import Program
from ._shape import Shape
from ._trial import Choice, disagreement, rounds, run_example
from ._tune import tune


class RejectedError(Exception):
    """The optimised model is no use."""


def optimize(
    model: Module,
    example: Any,
    *,
    budget: float | None = None,
    store: StrPath = "convtune.db",
    model_file: StrPath | None = None,
    server: str | None = None,
    verbose: bool = True,
) -> Module:
    """Return a faster copy of a model, in eval mode, for inference on the CPU. The model is left as it was.

    The example is an input, a tuple of arguments or a dict of keyword arguments. If no copy gives
    the same outputs for it in less time, the model itself is returned, with a warning.

    The embedded model picks each layer's backend, unless one of these is given: a budget of seconds in which to
    tune the layers first, and keep the results in the store; a model_file from convtune export; a server's URL.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"optimize takes a torch.nn.Module, not {type(model).__name__}")
    if budget is not None and (not 0 < budget < math.inf or model_file is not None or server is not None):
        raise ValueError("budget must be a positive number of seconds, and goes with neither model_file nor server")
    dispatcher = open_dispatcher(model_file, server)
    try:
        with _progress(verbose), _same_draws():
            fast, before, after = _try(model, example, dispatcher)
            if budget is not None:
                report(f"tuning for {budget:g} s")
                shapes = [shape for _, shape in _layers(fast) if shape]
                fast, before, after = _try(model, example, tune(shapes, torch.get_num_threads(), budget, store))
        if after >= before:
            raise RejectedError(f"the optimised one takes {after / before:.2f} times as long")
    except RejectedError as reason:
        warnings.warn(f"convtune: keeping the original model: {reason}", stacklevel=2)
        return model
    if verbose:
        for (name, why), count in sum(map(Program.stayed, _programs(fast)), collections.Counter()).items():
            print(f"convtune: PyTorch runs {count} of {name}: {why}")
        times = f"{1e3 * before:.2f} ms before, {1e3 * after:.2f} ms after"
        print(f"convtune: {times}: {before / after:.2f}x (threads {torch.get_num_threads()})")
    return fast


def choices(model: torch.nn.Module) -> list[Choice]:
    """List the backend of each layer of an optimised or compiled model, for its latest few input sizes."""
    return list(dict.fromkeys(choice for choice, _ in _layers(model)))


def _names(model: torch.nn.Module) -> dict[int, str]:
    """Name the layer of each weight, by its id."""
    return {id(t): name.partition("parametrizations.")[0].rpartition(".")[0] for name, t in _tensors(model).items()}


def _programs(model: torch.nn.Module) -> list[Program]:
    names = _names(model)
    return [program for program in list(PROGRAMS) if names.keys() & program.weights]


def _layers(model: torch.nn.Module) -> list[tuple[Choice, Shape | None]]:
    names = _names(model)
    ran = [layer for program in _programs(model) for layer in program.choices() if layer[0] in names]
    return [(Choice(names[weight], size, backend), shape) for weight, size, shape, backend in ran]


@contextlib.contextmanager
def _progress(verbose: bool) -> Iterator[None]:
    said = [""]

    def say(progress: str) -> None:
        if verbose and progress not in said:
            said.append(progress)
            print(f"convtune: {progress}", flush=True)

    thread.report = say
    try:
        yield
    finally:
        thread.report = None


@contextlib.contextmanager
def _same_draws() -> Iterator[None]:
    """Leave the generators of random numbers as they were."""
    state = random.getstate()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(state)


def _tensors(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    return dict([*model.named_parameters(), *model.named_buffers()])


def _copy(model: Module, replacements: dict[int, torch.Tensor] | None = None) -> Module:
    """Return a copy in eval mode. A tensor whose id has a replacement is not copied."""
    try:
        with torch.inference_mode(False):  # or its weights would count no versions
            # deepcopy refuses a tensor with a history, such as weight_norm leaves.
            held = [t for t in tree_leaves([vars(m) for m in model.modules()]) if isinstance(t, torch.Tensor)]
            copies = {id(t): t.detach().clone() for t in held if not t.is_leaf}
            return copy.deepcopy(model, copies | (replacements or {})).eval()
    except Exception as failure:
        raise RejectedError(f"it cannot be copied: {failure}") from None


def _runner(model: torch.nn.Module, example: Any) -> Callable[..., tuple[list[torch.Tensor], float]]:
    """Each mode has its own trace. Expect inference_mode, unless the caller is in no_grad or the model needs that."""
    if torch.is_grad_enabled() or torch.is_inference_mode_enabled():
        with contextlib.suppress(RuntimeError), _same_draws():
            run = torch.inference_mode()(run_example)
            run(detach(_copy(model)), example)
            return run
    return run_example


def _try(model: Module, example: Any, dispatcher: Dispatcher) -> tuple[Module, float, float]:
    """Return an optimised copy that has never been called, with the seconds of a plain call and of its own."""
    run, own = _runner(model, example), _tensors(model)
    template = attach(_copy(model, {id(t): t for t in own.values()}), dispatcher)
    plain, fast, traces = detach(_copy(model)), _copy(template), None
    report("tracing the model")
    while traces != thread.traces:
        traces = thread.traces
        with _same_draws():
            expected = run(plain, example)[0]
        try:
            outputs = run(fast, example)[0]
        except Exception as failure:
            raise RejectedError(f"the optimised one fails: {failure}") from None
        if reason := disagreement(outputs, expected):
            raise RejectedError(reason)
    if all(choice.backend.startswith("PyTorch") for choice in choices(fast)):
        raise RejectedError("it runs no float32 convolution that convtune can take")
    report("timing it")
    times = [(run(plain, example)[1], run(fast, example)[1]) for _ in rounds()]
    before = statistics.median(t[0] for t in times)
    # Calls may have changed that copy. A new one shares its graphs, and the weights that they have left alone.
    pairs = [(own[name], t) for name, t in _tensors(fast).items() if name in own and t.layout is torch.strided]
    fast = _copy(template, {id(original): t for original, t in pairs if t.is_cpu and t.equal(original)})
    return fast, before, before * statistics.median(t[1] / t[0] for t in times)
