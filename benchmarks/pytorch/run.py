"""Times whole networks in eager PyTorch, after convtune.optimize, and in two other ways.

    python benchmarks/pytorch/run.py [--threads 2] [--budget 30] [NAME...]

Needs the convtune wheel, torchvision, timm, onnx and onnxruntime. docs/figures.md explains the table.
"""

import argparse
import copy
import io
import random
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnxruntime
import torch
import zoo
from torch.fx.experimental.optimization import fuse
from torch.utils._pytree import tree_leaves

import convtune

NAMES = ["resnet18", "resnet50", "vgg16", "inception_v3", "mobilenet_v2", "efficientnet_b0", "densenet121"]
NAMES += ["unet", "vocoder"]
TOLERANCE = 1e-3  # of the largest output

Inference = Callable[[], Any]


def variants(name: str, budget: float | None) -> dict[str, Inference]:
    """Return the ways to run one network, all with the same random weights and input. Eager is first."""
    network, x = zoo.create(name)
    fast = convtune.optimize(network, x, verbose=False)
    runs = {"eager": lambda: network(x), "optimize": lambda: fast(x)}
    if budget:
        with tempfile.TemporaryDirectory() as folder:
            tuned = convtune.optimize(network, x, budget=budget, store=Path(folder, "store.db"), verbose=False)
        runs["tuned"] = lambda: tuned(x)
    return runs | {"channels_last": channels_last(network, x), "ONNX Runtime": in_onnx_runtime(network, x)}


def channels_last(network: torch.nn.Module, x: torch.Tensor) -> Inference:
    """Fold BatchNorm too, if FX can trace the network."""
    copied: Any = copy.deepcopy(network)
    try:
        copied = fuse(copied, inplace=True)
    except (TypeError, RuntimeError, torch.fx.proxy.TraceError):
        print("BatchNorm is not folded for channels_last", file=sys.stderr)
    copied.to(memory_format=torch.channels_last)
    x = x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x
    return lambda: copied(x)


def in_onnx_runtime(network: torch.nn.Module, x: torch.Tensor) -> Inference:
    graph: Any = io.BytesIO()
    with warnings.catch_warnings(record=True):  # TorchScript is deprecated, and says so
        torch.onnx.export(network, (x,), graph, input_names=["x"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(graph.getvalue(), options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, {"x": x.numpy()})


@torch.inference_mode()
def speedups(runs: dict[str, Inference], seconds: float) -> list[float]:
    """Return eager's milliseconds, and then the median of its time over each other's in the same round."""
    times: dict[str, list[float]] = {variant: [] for variant in runs}
    dice, deadline = random.Random(0), time.perf_counter() + seconds
    while len(times["eager"]) < 5 or time.perf_counter() < deadline:
        for variant in dice.sample(list(runs), len(runs)):
            if variant == "ONNX Runtime" and torch.get_num_threads() > 1:
                time.sleep(0.25)  # OpenMP's threads spin for 0.2 s, on the cores that it needs
            runs[variant]()  # takes the caches back
            start = time.perf_counter()
            runs[variant]()
            times[variant].append(time.perf_counter() - start)
    eager, *others = times.values()
    ratios = ([a / b for a, b in zip(eager, other, strict=True)] for other in others)
    return [1e3 * statistics.median(eager), *map(statistics.median, ratios)]


@torch.inference_mode()
def error(runs: dict[str, Inference]) -> float:
    expected = tree_leaves(runs["eager"]())
    outputs = [
        pair
        for name in ("optimize", "tuned")
        if name in runs
        for pair in zip(tree_leaves(runs[name]()), expected, strict=True)
    ]
    return torch.stack([(y - want).abs().max() / want.abs().max() for y, want in outputs]).max().item()


def row(name: str, *cells: object) -> None:
    print(
        f"{name:<22}" + "".join(f"{cell:>15.2f}" if isinstance(cell, float) else f"{cell:>15}" for cell in cells),
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=NAMES, help="networks of zoo.py")
    parser.add_argument("--threads", default=1, type=int)
    parser.add_argument("--budget", type=float, help="also tune each network for so many seconds")
    parser.add_argument("--seconds", default=5.0, type=float, help="the least timing for each network (default: 5)")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    print(f"Speed-up over eager PyTorch {torch.__version__}, at batch 1 with threads {args.threads}")
    gains: list[list[float]] = []
    for name in args.names:
        runs = variants(name, args.budget)
        if not gains:
            row("", "eager, ms", *list(runs)[1:], "error")
        milliseconds, *gain = speedups(runs, args.seconds)
        gains.append(gain)
        row(name, milliseconds, *gain, f"{(miss := error(runs)):.0e}")
        if not miss <= TOLERANCE:
            sys.exit(f"the outputs differ by more than {TOLERANCE} of the largest")
    row("geomean", "", *map(statistics.geometric_mean, zip(*gains, strict=True)))
    row("worst", "", *map(min, zip(*gains, strict=True)))


if __name__ == "__main__":
    main()
