# What the PyTorch workers share; docs/workers.md has the protocol.

import gc
import json
import math
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

from convtune._backends import RefusedError

from _start import reply

Message = dict[str, Any]

PROTOCOL = 1
PERIOD, OFFSET = 65521, 20000  # of the sequence, and from the first term of one tensor to that of the next
DEFAULT_WORKLOAD = {"pass": "forward", "dtype": "float32", "device": "cpu"}
DTYPES = {"float32": torch.float32, "tf32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


class Terms:
    """The protocol's sequence, kept from one shape to the next: for the input, weights, bias and gradient, in turn."""

    def __init__(self, dtype: str, device: torch.device) -> None:
        self.seed, self.kept = 0, [(0, torch.empty(0, dtype=DTYPES[dtype], device=device))] * 4

    def take(self, tensor: int, *size: int) -> torch.Tensor:
        first, length, (start, terms) = self.seed + tensor * OFFSET, math.prod(size), self.kept[tensor]
        if first != start or length > len(terms):
            k = (torch.arange(PERIOD) + first % PERIOD) % PERIOD
            period = (k**3 % PERIOD - PERIOD // 2) / 32768
            self.kept[tensor] = first, period.to(terms).repeat(length // PERIOD + 1)
        return self.kept[tensor][1][:length].view(size)


def accept(hello: Message) -> dict[str, str]:
    """Set the threads that a hello asks for, and return its workload."""
    if hello["protocol"] != PROTOCOL:
        raise ValueError(f"this worker speaks protocol {PROTOCOL}")
    torch.set_num_threads(hello["threads"])
    if torch.get_num_threads() != hello["threads"]:
        raise ValueError(f"this PyTorch runs on {torch.get_num_threads()} thread(s), not {hello['threads']}")
    workload = {name: hello.get(name, usual) for name, usual in DEFAULT_WORKLOAD.items()}
    if workload["dtype"] not in DTYPES:
        raise RefusedError(f"it does not time {workload['dtype']}")
    if workload["dtype"] == "tf32" and workload["device"] == "cpu":
        raise RefusedError("it has tf32 only on cuda")
    return workload


def offer(worker: Any, rules: dict[str, list[str]], version: str, workload: dict[str, str], trial: bool) -> Message:
    """Answer a hello. A trial runs each backend on the loaded shape, which also loads their libraries."""
    unavailable = {}
    for backend in rules if trial else ():
        try:
            worker.prepare({"backend": backend})
            worker.run({"backend": backend, "count": 1})
        except (RuntimeError, RefusedError) as failure:
            task, cause = f"{workload['pass']} {workload['dtype']}", str(failure).partition("\n")[0]
            unavailable[backend] = f"it cannot run {task} on this processor ({cause:.200})"
    backends = [{"name": b, "version": version, "rule": rule} for b, rule in rules.items() if b not in unavailable]
    if not backends:
        raise RefusedError("; ".join(unavailable.values()))
    return {"protocol": PROTOCOL, "backends": backends, "unavailable": unavailable} | workload


def timed(run: Callable[[], torch.Tensor], count: int, synchronize: Callable[[], None]) -> tuple[Message, torch.Tensor]:
    """Return the times of so many runs, and the last result."""
    synchronize()
    process, thread, start = time.process_time_ns(), time.thread_time_ns(), time.perf_counter_ns()
    for _ in range(count - 1):
        run()
    y = run()
    synchronize()
    times = {"ns": time.perf_counter_ns() - start}
    if sys.platform != "win32":  # whose CPU clocks tick too coarsely
        times |= {"thread_ns": time.thread_time_ns() - thread, "cpu_ns": time.process_time_ns() - process}
    return times, y


def serve(worker: Any) -> None:
    """Answer each request with the worker's method of that name."""
    gc.freeze()  # or a collection would walk all of PyTorch's objects inside a timed run
    with torch.inference_mode():
        for line in sys.stdin:
            request = json.loads(line)
            try:
                answer = getattr(worker, request["op"])(request)
            except RefusedError as refusal:
                answer = {"unsupported": str(refusal)}
            except Exception as failure:
                cause = "out of memory" if "can't allocate memory" in str(failure) else type(failure).__name__
                answer = {"error": f"{cause}: {failure}"}
            reply(answer)
