# Times PyTorch's convolutions for the tuner; docs/workers.md has the protocol.

import gc
import json
import math
import sys
import time
from typing import Any

import torch

if "_BUNDLED" not in globals():
    from ._backends import BACKENDS, LAYOUTS, Call, UnsupportedError, prepare, split_padding
    from ._shape import Shape
    from ._start import reply

Message = dict[str, Any]

PROTOCOL = 1
PERIOD, WEIGHT_OFFSET, BIAS_OFFSET = 65521, 20000, 40000
RULES = {"torch.nnpack": ["transposed==0", "groups==1", "dh==1", "dw==1", "kh<=16", "kw<=16", "ph<kh", "pw<kw"]}
DEFAULT_CHOICES = {
    "Mkldnn": "torch.mkldnn",
    "???": "torch.mkldnn",  # MkldnnTranspose, the one choice that PyTorch has no Python name for
    "NnpackSpatial": "torch.nnpack",
    "Slow2d": "torch.native",
    "SlowDilated2d": "torch.native",
    "SlowTranspose2d": "torch.native",
}


class SequenceCache:
    """Terms of the protocol's sequence, kept from one shape to the next."""

    def __init__(self) -> None:
        self.first, self.terms = 0, torch.empty(0)

    def take(self, first: int, *size: int) -> torch.Tensor:
        length = math.prod(size)
        if first != self.first or length > len(self.terms):
            k = (torch.arange(PERIOD) + first % PERIOD) % PERIOD
            period = (k**3 % PERIOD - PERIOD // 2) / 32768
            self.first, self.terms = first, period.repeat(length // PERIOD + 1)
        return self.terms[:length].view(size)


class Worker:
    """Has a method for each request."""

    def __init__(self) -> None:
        self.inputs, self.weights, self.biases = SequenceCache(), SequenceCache(), SequenceCache()
        self.calls: dict[str, Call] = {}

    def hello(self, request: Message) -> Message:
        if request["protocol"] != PROTOCOL:
            return {"error": f"this worker speaks protocol {PROTOCOL}"}
        self.layout: str = request["layout"]
        torch.set_num_threads(request["threads"])
        if torch.get_num_threads() != request["threads"]:
            return {"error": f"this PyTorch runs on {torch.get_num_threads()} thread(s), not {request['threads']}"}
        backends = [{"name": b, "version": torch.__version__, "rule": RULES.get(b, [])} for b in sorted(BACKENDS)]
        return {"protocol": PROTOCOL, "backends": backends}

    def load(self, request: Message) -> Message:
        self.calls.clear()
        given = request["shape"]
        given |= {"extra_b": given["pb"] - given["ph"], "extra_r": given["pr"] - given["pw"]}
        self.shape = s = Shape(*(given[field] for field in Shape._fields))
        seed = request.get("seed", 0)
        if self.layout == "nhwc":
            self.x = self.inputs.take(seed, s.n, s.h, s.w, s.c).permute(0, 3, 1, 2)
        else:
            self.x = self.inputs.take(seed, s.n, s.c, s.h, s.w)
        channels = (s.c, s.m // s.groups) if s.transposed else (s.m, s.c // s.groups)
        weight = self.weights.take(seed + WEIGHT_OFFSET, *channels, s.kh, s.kw)
        self.weight = weight.to(memory_format=LAYOUTS[self.layout])  # as Module.to leaves it
        self.bias = self.biases.take(seed + BIAS_OFFSET, s.m)
        return {"default": self.default_choice()}

    def default_choice(self) -> str:
        """Return the backend that PyTorch's rule picks, if it is one of ours."""
        s = self.shape if self.shape.transposed else split_padding(self.shape)[0]
        x = self.x if s == self.shape else torch.empty(s.n, s.c, s.h, s.w, memory_format=LAYOUTS[self.layout])
        geometry = (s.sh, s.sw), (s.ph, s.pw), (s.dh, s.dw), bool(s.transposed), (s.oph, s.opw), s.groups
        try:
            choice = torch._C._select_conv_backend(x, self.weight, self.bias, *geometry, None)
        except RuntimeError:  # PyTorch has no such convolution
            return ""
        return DEFAULT_CHOICES.get(choice.name, "")

    def prepare(self, request: Message) -> Message:
        backend, s = request["backend"], self.shape
        if not s.transposed and min(s.h + s.ph + s.extra_b, s.w + s.pw + s.extra_r) < 1:
            raise UnsupportedError("the negative padding crops the whole input")
        self.calls.pop(backend, None)
        start = time.perf_counter_ns()
        self.calls[backend] = prepare(backend, s, self.weight, self.layout)
        return {"ns": time.perf_counter_ns() - start}

    def run(self, request: Message) -> Message:
        call, x, bias = self.calls[request["backend"]], self.x, self.bias
        process, thread, start = time.process_time_ns(), time.thread_time_ns(), time.perf_counter_ns()
        for _ in range(request["count"] - 1):
            call(x, bias)
        y = call(x, bias)
        result: Message = {"ns": time.perf_counter_ns() - start}
        if sys.platform != "win32":  # whose CPU clocks tick too coarsely
            result |= {"thread_ns": time.thread_time_ns() - thread, "cpu_ns": time.process_time_ns() - process}
        if "sample" in request:
            in_memory = (y.permute(0, 2, 3, 1) if self.layout == "nhwc" else y).view(-1)
            result["values"] = [v if math.isfinite(v) else None for v in in_memory[request["sample"]].tolist()]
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
