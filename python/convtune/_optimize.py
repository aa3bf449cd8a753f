"""Tries each layout on a copy of a model, and keeps the fastest that is right."""

import copy
import math
import statistics
import warnings
from typing import Any, TypeVar

import torch

from ._backends import LAYOUTS
from ._dispatcher import Dispatcher, StrPath, open_dispatcher
from ._module import MAX_FAILURES, attach, detach, tensors_of, traces
from ._trial import Choice, disagreement, rounds, run_example
from ._tune import tune

Module = TypeVar("Module", bound=torch.nn.Module)

MAX_WARMUPS = 8 * MAX_FAILURES  # each level of modules that cannot be traced takes a few calls to find that out


class RejectedError(Exception):
    """A form of the model is no use."""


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
        with torch.random.fork_rng(devices=[]):
            trial = _Trial(model, example)
            layout, fast, before, after = trial.best(list(LAYOUTS), dispatcher)
            if budget is not None:
                shapes = [shape for _, trace in traces(fast) for _, _, shape, _ in trace.layers]
                dispatcher = tune(shapes, layout, torch.get_num_threads(), budget, store)
                layout, fast, before, after = trial.best([layout], dispatcher)
        if after >= before:
            raise RejectedError(f"the optimised one takes {after / before:.2f} times as long")
    except RejectedError as reason:
        warnings.warn(f"convtune: keeping the original model: {reason}", stacklevel=2)
        return model
    if verbose:
        settings = f"{layout.upper()}, threads {torch.get_num_threads()}"
        print(f"convtune: {1e3 * before:.2f} ms before, {1e3 * after:.2f} ms after: {before / after:.2f}x ({settings})")
    return fast


def choices(model: torch.nn.Module) -> list[Choice]:
    """List the backend of each layer of an optimised model, for its latest few input sizes."""
    return [
        Choice(".".join(filter(None, (module, name))), tuple(size), backend)
        for module, trace in traces(model)
        for name, size, _, backend in trace.layers
    ]


class _Trial:
    """Sets forms of a model against a plain copy. They all share its tensors, which are not the caller's."""

    def __init__(self, model: torch.nn.Module, example: Any) -> None:
        try:
            with torch.inference_mode(False):  # or changes to the weights would leave no trace
                # deepcopy refuses a tensor with a history, such as weight_norm leaves.
                computed = {id(t): t.detach().clone() for t in tensors_of(model) if not t.is_leaf}
                self.plain: Any = copy.deepcopy(model, computed).eval()
        except Exception as failure:
            raise RejectedError(f"it cannot be copied: {failure}") from None
        detach(self.plain)
        self.example, self.expected = example, run_example(self.plain, example)[0]

    def best(self, layouts: list[str], dispatcher: Dispatcher) -> tuple[str, Any, float, float]:
        """Return the fastest layout, its form of the model, and the seconds without it and with it."""
        forms, reasons = {}, []
        for layout in layouts:
            try:
                forms[layout] = self._form(layout, dispatcher)
            except RejectedError as reason:
                reasons.append(reason)
        if not forms:
            raise reasons[0]
        times = [[run_example(form, self.example)[1] for form in (self.plain, *forms.values())] for _ in rounds()]
        ratios = {layout: statistics.median(t[i] / t[0] for t in times) for i, layout in enumerate(forms, 1)}
        layout, before = min(ratios, key=ratios.__getitem__), statistics.median(t[0] for t in times)
        return layout, forms[layout], before, before * ratios[layout]

    def _form(self, layout: str, dispatcher: Dispatcher) -> Any:
        form = copy.deepcopy(self.plain, {id(t): t for t in tensors_of(self.plain)})
        attach(form, layout, dispatcher, all(y.is_contiguous() for y in self.expected))
        try:
            for _ in range(MAX_WARMUPS):
                outputs, planned = run_example(form, self.example)[0], [trace.replay for _, trace in traces(form)]
                if planned and all(planned):
                    break
        except Exception as failure:
            raise RejectedError(f"the optimised one fails: {failure}") from None
        if all(choice.backend.startswith("PyTorch") for choice in choices(form)):
            raise RejectedError("it runs no float32 1-D or 2-D convolution that convtune can take")
        if reason := disagreement(outputs, self.expected):
            raise RejectedError(reason)
        return form
