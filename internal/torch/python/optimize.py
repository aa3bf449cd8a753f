# What a user of the torch export calls.

import statistics
import time
import warnings
from typing import Any, NamedTuple

import torch
import torch.utils._pytree

if "_BUNDLED" not in globals():
    from layer import TunedConv2d, patch, patchable, unpatch

TOLERANCE = 1e-3  # of the largest output
MIN_ROUNDS, MAX_ROUNDS, CHECK_SECONDS = 5, 50, 1.0


class Choice(NamedTuple):
    """What a layer ran for one input size: a backend, or "PyTorch: " and the reason."""

    layer: str
    size: tuple[int, ...]
    backend: str


def optimize(model: torch.nn.Module, example: Any = None) -> torch.nn.Module:
    """Make each Conv2d of the model call the tuned backend. It changes the model in place, and returns it.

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
    if not any(isinstance(layer, TunedConv2d) for layer in model.modules()):
        warnings.warn("convtune: the model has no Conv2d, or another export has patched it", stacklevel=2)
    elif example is not None:
        _run(model, example)  # so that the first real call finds its plans, and choices() its answers
    return model


def undo(model: torch.nn.Module) -> torch.nn.Module:
    """Give the model its own layers and weight layout back, in place, and return it."""
    for layer in model.modules():
        if isinstance(layer, TunedConv2d):
            unpatch(layer)
    return model


def choices(model: torch.nn.Module) -> list[Choice]:
    """List what each patched layer has run, for its latest few input sizes."""
    return [
        Choice(name, tuple(size), backend)
        for name, layer in model.named_modules()
        if isinstance(layer, TunedConv2d)
        for size, backend in layer._convtune_choices.items()
    ]


def _check_patch(model: torch.nn.Module, layers: list[torch.nn.Module], example: Any) -> str | None:
    """Run the model with and without the patch in turn, and return the reason to reject it, if any."""
    ratios: list[float] = []
    deadline = time.perf_counter() + CHECK_SECONDS
    while len(ratios) < MIN_ROUNDS or (len(ratios) < MAX_ROUNDS and time.perf_counter() < deadline):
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
        if not used:
            return "no layer ran a tuned backend"
        if not expected:
            return "it returns no tensor, or tuple, list or dict of them, to compare"
        if len(outputs) != len(expected) or not all(map(_agree, outputs, expected)):
            return f"the outputs differ by more than {TOLERANCE} of the largest"
        ratios.append(after / before)
    ratio = statistics.median(ratios)
    return f"the patched one takes {ratio:.2f} times as long" if ratio >= 1 else None


def _run_warm(model: torch.nn.Module, example: Any) -> tuple[list[torch.Tensor], float]:
    _run(model, example)
    return _run(model, example)


def _run(model: torch.nn.Module, example: Any) -> tuple[list[torch.Tensor], float]:
    """Return the outputs and the seconds of one inference, which changes neither model nor example."""
    example = torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, example)
    args = example if isinstance(example, tuple) else () if isinstance(example, dict) else (example,)
    kwargs = example if isinstance(example, dict) else {}
    training = {module: module.training for module in model.modules()}
    model.eval()
    try:
        with torch.no_grad():
            start = time.perf_counter()
            result = model(*args, **kwargs)
            seconds = time.perf_counter() - start
    finally:
        for module, flag in training.items():
            module.training = flag
    return [leaf for leaf in torch.utils._pytree.tree_leaves(result) if isinstance(leaf, torch.Tensor)], seconds


def _agree(output: torch.Tensor, expected: torch.Tensor) -> bool:
    if output.shape != expected.shape or not expected.is_floating_point() or expected.numel() == 0:
        return torch.equal(output, expected)
    largest = expected.nan_to_num(0, 0, 0).abs().max().item()
    return torch.allclose(output, expected, rtol=0, atol=TOLERANCE * largest, equal_nan=True)
