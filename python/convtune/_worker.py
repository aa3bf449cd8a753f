# Times PyTorch's convolutions for the tuner; docs/workers.md has the protocol.

import gc
import json
import math
import sys
import time
from typing import Any

import torch

if "_BUNDLED" not in globals():
    from ._backends import LAYOUTS, UnsupportedError
    from ._cpu import Cpu
    from ._cuda import Cuda
    from ._passes import Operands, Run
    from ._shape import Shape
    from ._start import reply

Message = dict[str, Any]

PROTOCOL = 1
PERIOD, WEIGHT_OFFSET, BIAS_OFFSET, GRADIENT_OFFSET = 65521, 20000, 40000, 60000
RULES = {"torch.nnpack": ["transposed==0", "groups==1", "dh==1", "dw==1", "kh<=16", "kw<=16", "ph<kh", "pw<kw"]}
DEFAULT_WORKLOAD = {"pass": "forward", "dtype": "float32", "device": "cpu"}
DTYPES = {"float32": torch.float32, "tf32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


class SequenceCache:
    """Terms of the protocol's sequence, kept from one shape to the next."""

    def __init__(self, dtype: torch.dtype, device: torch.device) -> None:
        self.first, self.terms = 0, torch.empty(0, dtype=dtype, device=device)

    def take(self, first: int, *size: int) -> torch.Tensor:
        length = math.prod(size)
        if first != self.first or length > len(self.terms):
            k = (torch.arange(PERIOD) + first % PERIOD) % PERIOD
            period = (k**3 % PERIOD - PERIOD // 2) / 32768
            self.first, self.terms = first, period.to(self.terms).repeat(length // PERIOD + 1)
        return self.terms[:length].view(size)


class Worker:
    """Has a method for each request."""

    def hello(self, request: Message) -> Message:
        if request["protocol"] != PROTOCOL:
            return {"error": f"this worker speaks protocol {PROTOCOL}"}
        torch.set_num_threads(request["threads"])
        if torch.get_num_threads() != request["threads"]:
            return {"error": f"this PyTorch runs on {torch.get_num_threads()} thread(s), not {request['threads']}"}
        workload = {name: request.get(name, usual) for name, usual in DEFAULT_WORKLOAD.items()}
        self.layout: str = request["layout"]
        self.pass_name, device = workload["pass"], workload["device"]
        if device.partition(":")[0] not in ("cpu", "cuda"):
            raise UnsupportedError("it runs only on cpu and cuda")
        tf32 = workload["dtype"] == "tf32"
        if tf32 and device == "cpu":
            raise UnsupportedError("it has tf32 only on cuda")
        arguments = self.pass_name, self.layout
        self.engine = Cpu(*arguments) if device == "cpu" else Cuda(*arguments, device, tf32)
        self.inputs, self.weights, self.biases, self.gradients = (
            SequenceCache(DTYPES[workload["dtype"]], self.engine.device) for _ in range(4)
        )
        self.runs: dict[str, Run] = {}
        unavailable = {} if workload == DEFAULT_WORKLOAD else self.try_backends(workload["dtype"])
        backends = [
            {"name": b, "version": self.engine.version, "rule": RULES.get(b, [])}
            for b in self.engine.backends
            if b not in unavailable
        ]
        if not backends:
            raise UnsupportedError("; ".join(unavailable.values()))
        return (
            {"protocol": PROTOCOL, "backends": backends, "unavailable": unavailable} | workload | self.engine.identity
        )

    def try_backends(self, dtype: str) -> dict[str, str]:
        """Run each on a plain layer, and return why some cannot. That also loads their libraries."""
        self.operands = self.make_operands(Shape(n=1, c=16, h=4, w=4, m=16, kh=3, kw=3), 0)
        unavailable = {}
        for backend in self.engine.backends:
            try:
                self.prepare({"backend": backend})
                self.run({"backend": backend, "count": 1})
            except (RuntimeError, UnsupportedError) as failure:
                cause = str(failure).partition("\n")[0]
                unavailable[backend] = f"it cannot run {self.pass_name} {dtype} on this processor ({cause:.200})"
        return unavailable

    def load(self, request: Message) -> Message:
        self.runs.clear()
        given = request["shape"]
        given |= {"extra_b": given["pb"] - given["ph"], "extra_r": given["pr"] - given["pw"]}
        self.operands = self.make_operands(Shape(*(given[field] for field in Shape._fields)), request.get("seed", 0))
        return {"default": self.engine.default(self.operands)}

    def make_operands(self, s: Shape, seed: int) -> Operands:
        def images(cache: SequenceCache, first: int, c: int, h: int, w: int) -> torch.Tensor:
            if self.layout == "nhwc":
                return cache.take(first, s.n, h, w, c).permute(0, 3, 1, 2)
            return cache.take(first, s.n, c, h, w)

        channels = (s.c, s.m // s.groups) if s.transposed else (s.m, s.c // s.groups)
        weight = self.weights.take(seed + WEIGHT_OFFSET, *channels, s.kh, s.kw)
        weight = weight.to(memory_format=LAYOUTS[self.layout])  # as Module.to leaves it
        gradient = None
        if self.pass_name != "forward":
            gradient = images(self.gradients, seed + GRADIENT_OFFSET, s.m, s.out_h(), s.out_w())
        x, bias = images(self.inputs, seed, s.c, s.h, s.w), self.biases.take(seed + BIAS_OFFSET, s.m)
        return Operands(s, x, weight, bias, gradient)

    def prepare(self, request: Message) -> Message:
        backend, s = request["backend"], self.operands.shape
        if not s.transposed and min(s.h + s.ph + s.extra_b, s.w + s.pw + s.extra_r) < 1:
            raise UnsupportedError("the negative padding crops the whole input")
        self.runs.pop(backend, None)
        self.engine.synchronize()
        start = time.perf_counter_ns()
        self.runs[backend] = self.engine.prepare(backend, self.operands)
        self.engine.synchronize()
        elapsed = time.perf_counter_ns() - start
        if "search" in backend:  # the first run searches, and must count as neither set-up nor a time
            self.run({"backend": backend, "count": 1})
        return {"ns": elapsed}

    def run(self, request: Message) -> Message:
        result: Message = self.engine.using(request["backend"], lambda: self.measure(request))
        return result

    def measure(self, request: Message) -> Message:
        run, synchronize = self.runs[request["backend"]], self.engine.synchronize
        synchronize()
        process, thread, start = time.process_time_ns(), time.thread_time_ns(), time.perf_counter_ns()
        for _ in range(request["count"] - 1):
            run()
        y = run()
        synchronize()
        result: Message = {"ns": time.perf_counter_ns() - start}
        if sys.platform != "win32":  # whose CPU clocks tick too coarsely
            result |= {"thread_ns": time.thread_time_ns() - thread, "cpu_ns": time.process_time_ns() - process}
        if "sample" in request:
            if self.pass_name == "backward-weights":
                flat = y.reshape(-1)
            else:  # view fails unless the result is in the layout
                flat = (y.permute(0, 2, 3, 1) if self.layout == "nhwc" else y).view(-1)
            result["values"] = [v if math.isfinite(v) else None for v in flat[request["sample"]].tolist()]
        return result

    def answer(self, request: Message) -> Message:
        methods = {"hello": self.hello, "load": self.load, "prepare": self.prepare, "run": self.run}
        try:
            return methods[request["op"]](request)
        except UnsupportedError as refusal:
            return {"unsupported": str(refusal)}
        except Exception as failure:
            cause = "out of memory" if "can't allocate memory" in str(failure) else type(failure).__name__
            return {"error": f"{cause}: {failure}"}


def main() -> None:
    gc.freeze()  # or a collection would walk all of PyTorch's objects inside a timed run
    worker = Worker()
    with torch.inference_mode():
        for line in sys.stdin:
            reply(worker.answer(json.loads(line)))


if __name__ == "__main__":
    main()
