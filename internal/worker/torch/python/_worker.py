# Times PyTorch's convolutions for the tuner.

import math
import time

import torch

from convtune._backends import LAYOUTS, RefusedError
from convtune._shape import Shape

from _cpu import Cpu
from _cuda import Cuda
from _passes import Operands, Run
from _serve import DEFAULT_WORKLOAD, Message, Terms, accept, offer, serve, timed

RULES = {"torch.nnpack": ["transposed==0", "groups==1", "dh==1", "dw==1", "kh<=16", "kw<=16", "ph<kh", "pw<kw"]}


class Worker:
    """Has a method for each request."""

    def hello(self, request: Message) -> Message:
        workload = accept(request)
        self.layout: str = request["layout"]
        self.pass_name, device = workload["pass"], workload["device"]
        if device.partition(":")[0] not in ("cpu", "cuda"):
            raise RefusedError("it runs only on cpu and cuda")
        arguments = self.pass_name, self.layout
        self.engine = Cpu(*arguments) if device == "cpu" else Cuda(*arguments, device, workload["dtype"] == "tf32")
        self.terms = Terms(workload["dtype"], self.engine.device)
        self.runs: dict[str, Run] = {}
        if trial := workload != DEFAULT_WORKLOAD:
            self.operands = self.make_operands(Shape(n=1, c=16, h=4, w=4, m=16, kh=3, kw=3))
        rules = {backend: RULES.get(backend, []) for backend in self.engine.backends}
        return offer(self, rules, self.engine.version, workload, trial) | self.engine.identity

    def load(self, request: Message) -> Message:
        self.runs.clear()
        given = request["shape"]
        given |= {"extra_b": given["pb"] - given["ph"], "extra_r": given["pr"] - given["pw"]}
        self.terms.seed = request.get("seed", 0)
        self.operands = self.make_operands(Shape(*(given[field] for field in Shape._fields)))
        return {"default": self.engine.default(self.operands)}

    def make_operands(self, s: Shape) -> Operands:
        def images(tensor: int, c: int, h: int, w: int) -> torch.Tensor:
            if self.layout == "nhwc":
                return self.terms.take(tensor, s.n, h, w, c).permute(0, 3, 1, 2)
            return self.terms.take(tensor, s.n, c, h, w)

        channels = (s.c, s.m // s.groups) if s.transposed else (s.m, s.c // s.groups)
        weight = self.terms.take(1, *channels, s.kh, s.kw)
        weight = weight.to(memory_format=LAYOUTS[self.layout])  # as Module.to leaves it
        gradient = None if self.pass_name == "forward" else images(3, s.m, s.out_h(), s.out_w())
        return Operands(s, images(0, s.c, s.h, s.w), weight, self.terms.take(2, s.m), gradient)

    def prepare(self, request: Message) -> Message:
        backend, s = request["backend"], self.operands.shape
        if not s.transposed and min(s.h + s.ph + s.extra_b, s.w + s.pw + s.extra_r) < 1:
            raise RefusedError("the negative padding crops the whole input")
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
        result, y = timed(self.runs[request["backend"]], request["count"], self.engine.synchronize)
        if "sample" in request:
            if self.pass_name == "backward-weights":
                flat = y.reshape(-1)
            else:  # view fails unless the result is in the layout
                flat = (y.permute(0, 2, 3, 1) if self.layout == "nhwc" else y).view(-1)
            result["values"] = [v if math.isfinite(v) else None for v in flat[request["sample"]].tolist()]
        return result


if __name__ == "__main__":
    serve(Worker())
