"""Times whole networks in eager PyTorch, after convtune.optimize, and compiled by Inductor with freezing.

    python benchmarks/pytorch/run.py [--threads 2] [--new-sizes] [--budget 30] [NAME...]

Needs the convtune wheel, torchvision and timm, and for Inductor a C++ compiler. docs/figures.md explains the table.
"""

import argparse
import copy
import itertools
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import zoo
from torch._inductor import config as inductor
from torch.utils._pytree import tree_leaves

import convtune

NAMES = ["resnet18", "resnet50", "mobilenet_v2", "lcnet_100", "mobilevit_xxs", "unet", "vocoder"]
TOLERANCE = 1e-3  # of the largest output
MIN_ROUNDS, MIN_SIZES = 7, 25
STALL = 10  # a call that takes so many times as long as the eager one has compiled something

Network = Callable[[torch.Tensor], Any]


def compilers(args: argparse.Namespace) -> dict[str, Callable[[torch.nn.Module, torch.Tensor], Network]]:
    def tuned(network: torch.nn.Module, x: torch.Tensor) -> Network:
        with tempfile.TemporaryDirectory() as folder:
            return convtune.optimize(network, x, budget=args.budget, store=Path(folder, "store.db"), verbose=False)

    ways: dict[str, Any] = {"optimize": lambda network, x: convtune.optimize(network, x, verbose=False)}
    if args.budget:
        ways["tuned"] = tuned
    if args.inductor:
        ways["Inductor"] = lambda network, _: torch.compile(copy.deepcopy(network))
    return ways


def new_sizes(x: torch.Tensor) -> Iterator[torch.Tensor]:
    """Yield inputs whose sides are multiples of 16 within about a third of x's, or any length, and never repeat."""
    step = 16 if x.ndim > 3 else 1
    sides = [[side + step * i for i in range(-side // 3 // step, side // 3 // step + 1) if i] for side in x.shape[2:]]
    sizes = [size for size in itertools.product(*sides) if len(set(size)) == len(size)]
    random.Random(0).shuffle(sizes)
    return (torch.randn(*x.shape[:2], *size) for size in sizes)


def timed(network: Network, x: torch.Tensor) -> float:
    with torch.inference_mode():
        start = time.perf_counter()
        network(x)
        return time.perf_counter() - start


def rounds(forms: list[Network], inputs: Iterator[torch.Tensor], warm: bool, seconds: float) -> list[list[float]]:
    """Return the seconds of each form in each round."""
    times: list[list[float]] = [[] for _ in forms]
    dice, deadline = random.Random(0), time.perf_counter() + seconds
    for x in inputs:
        for i in dice.sample(range(len(forms)), len(forms)):
            if warm:
                timed(forms[i], x)  # takes the caches back
            times[i].append(timed(forms[i], x))
        if len(times[0]) >= (MIN_ROUNDS if warm else MIN_SIZES) and time.perf_counter() > deadline:
            break
    return times


@torch.inference_mode()
def error(form: Network, eager: Network, x: torch.Tensor) -> float:
    pairs = zip(tree_leaves(form(x)), tree_leaves(eager(x)), strict=True)
    return torch.stack([(y - want).abs().max() / want.abs().max() for y, want in pairs]).max().item()


def row(name: str, *cells: object) -> None:
    texts = (f"{cell:.2f}" if isinstance(cell, float) else cell for cell in cells)
    print(f"{name:<22}" + "".join(f"{text:>13}" for text in texts), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=NAMES, help="networks of zoo.py, torchvision or timm")
    parser.add_argument("--threads", default=1, type=int)
    parser.add_argument("--new-sizes", action="store_true", help="give every call a size that has not come before")
    parser.add_argument("--inductor", default=True, action=argparse.BooleanOptionalAction)
    parser.add_argument("--budget", type=float, help="also tune each network for so many seconds")
    parser.add_argument("--seconds", default=3.0, type=float, help="the least timing for each network (default: 3)")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    inductor.freezing, ways = True, compilers(args)
    print(f"Speed-up over eager PyTorch {torch.__version__} at batch 1, threads {args.threads}, and seconds to compile")
    row("", "eager, ms", *ways, *(f"{way}, s" for way in ways), "error")
    gains: list[list[float]] = []
    for name in args.names:
        torch.compiler.reset()
        (network, x), forms, compiling = zoo.create(name), [], []
        inputs = new_sizes(x) if args.new_sizes else itertools.repeat(x)
        second = next(inputs)
        for way in ways.values():
            start = time.perf_counter()
            forms.append(way(network, x))
            timed(forms[-1], x), timed(forms[-1], second)
            compiling.append(time.perf_counter() - start)
        eager, *others = rounds([network, *forms], inputs, not args.new_sizes, args.seconds)
        pairs = [list(zip(eager, other, strict=True)) for other in others]
        gains.append([statistics.median(a / b for a, b in times) for times in pairs])
        for i, times in enumerate(pairs):
            compiling[i] += sum(b for a, b in times if b > STALL * a)
        miss = max(error(form, network, second) for form in forms)
        row(name, 1e3 * statistics.median(eager), *gains[-1], *compiling, f"{miss:.0e}")
        if not miss <= TOLERANCE:
            sys.exit(f"the outputs differ by more than {TOLERANCE} of the largest")
    row("geomean", "", *map(statistics.geometric_mean, zip(*gains, strict=True)))
    row("worst", "", *map(min, zip(*gains, strict=True)))


if __name__ == "__main__":
    main()
