"""Tunes PyTorch's backends, then times whole models with and without the torch export.

    python benchmarks/pytorch/run.py [--models resnet50,vgg16]

Needs convtune, torch, torchvision, onnx and onnxruntime. docs/pytorch.md explains the table.
"""

import argparse
import copy
import importlib.util
import io
import math
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnxruntime
import torch
import torchvision
from torch.fx.experimental.optimization import fuse

IMAGE_SIZES = {"vgg16": 224, "resnet50": 224, "inception_v3": 299, "mobilenet_v2": 224}
TOLERANCE = 1e-3  # of the largest output

EAGER, FOLDED = "eager", "folded NHWC"
TUNED = {"nchw": "NCHW, tuned", "nhwc": "folded NHWC, tuned"}
PACKED = {"nchw": "NCHW, all torch.packed", "nhwc": "folded NHWC, all torch.packed"}
UNTUNED = {"nchw": EAGER, "nhwc": FOLDED}

Inference = Callable[[], torch.Tensor]


def tune(args: argparse.Namespace, layout: str, folder: Path) -> Path:
    """Return the torch export for a layout, tuning first unless the folder already has it."""
    export = folder / f"tuned_{layout}.py"
    if not export.exists():
        shared = [f"net:{name}" for name in args.models] + ["--db", str(folder / f"{layout}.db")]
        options = ["--backends", "torch", "--python", sys.executable, "--layout", layout, "--budget", args.budget]
        subprocess.run([args.convtune, "tune", *shared, *options, "--bounds", "n=1"], check=True, stdout=sys.stderr)
        subprocess.run([args.convtune, "export", *shared, "--format", "torch", "-o", str(export)], check=True)
    return export


def load(export: Path, only: str | None = None) -> Any:
    """Import an export afresh. With only, it calls that one backend instead of dispatching."""
    spec = importlib.util.spec_from_file_location(export.stem, export)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if only:
        assert hasattr(module, "_decide")
        vars(module)["_decide"] = lambda shape: only
    return module


def variants(name: str, exports: dict[str, Path]) -> dict[str, Inference]:
    """Return the ways to run one model, all with the same random weights and input."""
    torch.manual_seed(0)
    options = {"aux_logits": False, "init_weights": True} if name == "inception_v3" else {}
    model = torchvision.models.get_model(name, **options).eval()
    x = torch.randn(1, 3, IMAGE_SIZES[name], IMAGE_SIZES[name])
    x_nhwc = x.contiguous(memory_format=torch.channels_last)

    def clone() -> Any:  # shares the linear layers, which no variant changes and VGG has 500 MB of
        return copy.deepcopy(model, {id(m): m for m in model.modules() if isinstance(m, torch.nn.Linear)})

    def folded() -> Any:
        net: Any = fuse(clone(), inplace=True)
        return net.to(memory_format=torch.channels_last)

    def on(net: Any, image: torch.Tensor) -> Inference:
        return lambda: net(image)

    return {
        EAGER: on(model, x),
        "eager, a second copy": on(clone(), x),
        PACKED["nchw"]: on(load(exports["nchw"], "torch.packed").optimize(clone()), x),
        TUNED["nchw"]: on(load(exports["nchw"]).optimize(clone()), x),
        "channels_last": on(clone().to(memory_format=torch.channels_last), x_nhwc),
        FOLDED: on(folded(), x_nhwc),
        PACKED["nhwc"]: on(load(exports["nhwc"], "torch.packed").optimize(folded()), x_nhwc),
        TUNED["nhwc"]: on(load(exports["nhwc"]).optimize(folded()), x_nhwc),
        "jit.freeze": on(frozen(clone(), x), x),
        "ONNX Runtime": in_onnx_runtime(model, x),
    }


def frozen(model: torch.nn.Module, x: torch.Tensor) -> Any:
    with warnings.catch_warnings(record=True):  # TorchScript is deprecated, and says so
        return torch.jit.optimize_for_inference(torch.jit.freeze(torch.jit.trace(model, x, check_trace=False)))


def in_onnx_runtime(model: torch.nn.Module, x: torch.Tensor) -> Inference:
    graph: Any = io.BytesIO()
    with warnings.catch_warnings(record=True):  # TorchScript is deprecated, and says so
        torch.onnx.export(model, (x,), graph, input_names=["x"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.getvalue(), options, providers=["CPUExecutionProvider"])
    return lambda: torch.from_numpy(session.run(None, {"x": x.numpy()})[0])


@torch.inference_mode()
def errors_of(runs: dict[str, Inference]) -> dict[str, float]:
    """Warm each variant up, and return how far its output is from eager's, over the largest."""
    expected = runs[EAGER]()
    errors = {}
    for variant, run in runs.items():
        run()  # TorchScript optimises on its second call
        errors[variant] = ((run() - expected).abs().max() / expected.abs().max()).nan_to_num(math.inf).item()
    return errors


@torch.inference_mode()
def race(runs: dict[str, Inference], rounds: int, seconds: float) -> dict[str, list[float]]:
    """Time every variant once a round, in shuffled order, for at least that many rounds and seconds."""
    times: dict[str, list[float]] = {variant: [] for variant in runs}
    dice, deadline = random.Random(0), time.perf_counter() + seconds
    while len(times[EAGER]) < rounds or time.perf_counter() < deadline:
        for variant in dice.sample(list(runs), len(runs)):
            start = time.perf_counter()
            runs[variant]()
            times[variant].append(time.perf_counter() - start)
    return times


def report(times: dict[str, dict[str, list[float]]], errors: dict[str, dict[str, float]]) -> None:
    def row(*cells: object) -> None:
        print(f"{cells[0]:<30}" + "".join(f"{cell:>14}" for cell in cells[1:]))

    print(f"PyTorch {torch.__version__}, ONNX Runtime {onnxruntime.__version__}, one core, batch 1\n")
    row("", *times, "geomean", "worst error")
    row("eager, ms", *(f"{statistics.median(t[EAGER]) * 1e3:.1f}" for t in times.values()))
    row("rounds", *(len(t[EAGER]) for t in times.values()))
    print("\nSpeed-up over eager (median over the rounds)")
    geomean = {EAGER: 1.0}
    for variant in list(next(iter(times.values())))[1:]:
        gains = [statistics.median(a / b for a, b in zip(t[EAGER], t[variant], strict=True)) for t in times.values()]
        geomean[variant] = statistics.geometric_mean(gains)
        worst = max(e[variant] for e in errors.values())
        row(variant, *(f"{gain:.3f}" for gain in gains), f"{geomean[variant]:.3f}", f"{worst:.0e}")

    print("\nDispatch itself: tuned over the best variant that makes no choice per layer")
    for layout, tuned in TUNED.items():
        rival = max(UNTUNED[layout], PACKED[layout], key=lambda variant: geomean[variant])
        total, own = geomean[tuned], geomean[tuned] / geomean[rival]
        share = f", {math.log(own) / math.log(total):.0%} of the gain in log terms" if min(total, own) > 1 else ""
        print(f"{tuned}: {total:.3f} = {geomean[rival]:.3f} ({rival}) x {own:.3f} (dispatch){share}")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--convtune", default="convtune", help="the binary (default: convtune on the PATH)")
    add("--models", default=list(IMAGE_SIZES), type=lambda text: text.split(","), help=",".join(IMAGE_SIZES))
    add("--budget", default="60s", help="tuning time for each layout (default: 60s)")
    add("--rounds", default=7, type=int, help="the fewest rounds for each model (default: 7)")
    add("--seconds", default=20.0, type=float, help="the least timing for each model (default: 20)")
    add("--keep", type=Path, help="a folder in which to keep the stores and exports, and to reuse them from")
    args = parser.parse_args()
    if unknown := set(args.models) - set(IMAGE_SIZES):
        parser.error(f"unknown model {unknown.pop()!r}; the models are {', '.join(IMAGE_SIZES)}")
    if not shutil.which(args.convtune):
        parser.error(f"cannot find {args.convtune}; run `make build` and pass --convtune bin/convtune")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    return args


def main() -> None:
    args = arguments()
    times, errors = {}, {}
    with tempfile.TemporaryDirectory() as temporary:
        folder = args.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        exports = {layout: tune(args, layout, folder) for layout in TUNED}
        if sys.platform == "linux":
            os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        torch.set_num_threads(1)
        for name in args.models:
            print(f"timing {name}", file=sys.stderr)
            runs = variants(name, exports)
            errors[name], times[name] = errors_of(runs), race(runs, args.rounds, args.seconds)
            del runs
    report(times, errors)
    if wrong := [name for name in errors if any(errors[name][tuned] > TOLERANCE for tuned in TUNED.values())]:
        sys.exit(f"tuned outputs differ by more than {TOLERANCE} of the largest: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
