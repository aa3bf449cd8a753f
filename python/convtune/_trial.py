# Runs a model on an example, to compare it with another form of itself.

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
import torch.utils._pytree

TOLERANCE = 1e-3  # of the largest output
MIN_ROUNDS, MAX_ROUNDS, CHECK_SECONDS = 5, 50, 1.0


class Choice(NamedTuple):
    """What a layer ran for one input size: a backend, or "PyTorch: " and the reason."""

    layer: str
    size: tuple[int, ...]
    backend: str


def rounds() -> Iterator[int]:
    """Count enough rounds of a comparison for a steady median."""
    deadline = time.perf_counter() + CHECK_SECONDS
    for i in range(MAX_ROUNDS):
        if i >= MIN_ROUNDS and time.perf_counter() >= deadline:
            return
        yield i


def _clone(t: torch.Tensor) -> torch.Tensor:
    with torch.inference_mode(t.is_inference()):  # TorchDynamo tells the two kinds of tensor apart
        return t.detach().clone()


def run_example(model: torch.nn.Module, example: Any) -> tuple[list[torch.Tensor], float]:
    """Return the outputs and the seconds of one inference, which changes neither model nor example."""
    example = torch.utils._pytree.tree_map_only(torch.Tensor, _clone, example)
    args = example if isinstance(example, tuple) else () if isinstance(example, dict) else (example,)
    kwargs = example if isinstance(example, dict) else {}
    training = [module for module in model.modules() if module.training]
    if training:
        model.eval()
    try:
        with torch.no_grad():
            start = time.perf_counter()
            result = model(*args, **kwargs)
            seconds = time.perf_counter() - start
    finally:
        for module in training:
            module.training = True
    return [leaf for leaf in torch.utils._pytree.tree_leaves(result) if isinstance(leaf, torch.Tensor)], seconds


def disagreement(outputs: list[torch.Tensor], expected: list[torch.Tensor]) -> str | None:
    if not expected:
        return "it returns no tensor, or tuple, list or dict of them, to compare"
    if len(outputs) != len(expected) or not all(map(_agree, outputs, expected)):
        return f"the outputs differ by more than {TOLERANCE} of the largest"
    return None


def _agree(output: torch.Tensor, expected: torch.Tensor) -> bool:
    if output.shape != expected.shape or not expected.is_floating_point() or expected.numel() == 0:
        return torch.equal(output, expected)
    largest = expected.nan_to_num(0, 0, 0).abs().max().item()
    return torch.allclose(output, expected, rtol=0, atol=TOLERANCE * largest, equal_nan=True)
