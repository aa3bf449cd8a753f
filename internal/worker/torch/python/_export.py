# What a user of the torch export calls.

import statistics
import warnings
from typing import Any

import torch

from convtune._arguments import patchable
from convtune._trial import Choice, disagreement, rounds, run_example

from _layer import _Tuned, patch, unpatch


def optimize(model: torch.nn.Module, example: Any = None) -> torch.nn.Module:
    """Make each 1-D and 2-D convolutional layer call the tuned backend. It changes the model in place, and returns it.

    The example is an input, a tuple of arguments or a dict of keyword arguments. With one, the
    model is left as it was, with a warning, unless it gives the same outputs and runs faster.
    """
    if example is not None:
        undo(model)
    layers = [layer for layer in model.modules() if patchable(layer)]
    if example is not None and layers and (problem := _check_patch(model, layers, example)):
        warnings.warn(f"convtune: keeping the original model: {problem}", stacklevel=2)
        return model
    for layer in layers:
        patch(layer)
    if not any(isinstance(layer, _Tuned) for layer in model.modules()):
        warnings.warn("convtune: the model has no layer to patch, or another export has patched it", stacklevel=2)
    elif example is not None:
        run_example(model, example)  # so that the first real call finds its plans, and choices() its answers
    return model


def undo(model: torch.nn.Module) -> torch.nn.Module:
    """Give the model its own layers and weight layout back, in place, and return it."""
    for layer in model.modules():
        if isinstance(layer, _Tuned):
            unpatch(layer)
    return model


def choices(model: torch.nn.Module) -> list[Choice]:
    """List what each patched layer has run, for its latest few input sizes."""
    return [
        Choice(name, tuple(size), backend)
        for name, layer in model.named_modules()
        if isinstance(layer, _Tuned)
        for size, backend in layer._convtune_choices.items()
    ]


def _check_patch(model: torch.nn.Module, layers: list[torch.nn.Module], example: Any) -> str | None:
    """Run the model with and without the patch in turn, and return the reason to reject it, if any."""
    ratios: list[float] = []
    for _ in rounds():
        expected, before = _run_warm(model, example)
        try:
            for layer in layers:
                patch(layer)
            outputs, after = _run_warm(model, example)
            used = any(not choice.backend.startswith("PyTorch") for choice in choices(model))
        except Exception as failure:
            return f"the patched one fails: {failure}"
        finally:
            undo(model)
        if reason := disagreement(outputs, expected) if used else "no layer ran a tuned backend":
            return reason
        ratios.append(after / before)
    ratio = statistics.median(ratios)
    return f"the patched one takes {ratio:.2f} times as long" if ratio >= 1 else None


def _run_warm(model: torch.nn.Module, example: Any) -> tuple[list[torch.Tensor], float]:
    run_example(model, example)
    return run_example(model, example)
