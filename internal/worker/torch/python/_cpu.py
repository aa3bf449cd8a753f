# The worker's backends on the CPU.

import functools
from collections.abc import Callable
from typing import Any

import torch

from convtune._backends import BACKENDS, RefusedError, prepare

from _passes import Operands, Run, prepare_backward, rule_choice

CPU_CHOICES = {
    "Mkldnn": "torch.mkldnn",
    "???": "torch.mkldnn",  # MkldnnTranspose, the one choice that PyTorch has no Python name for
    "NnpackSpatial": "torch.nnpack",
    "Slow2d": "torch.native",
    "SlowDilated2d": "torch.native",
    "SlowTranspose2d": "torch.native",
}


class Cpu:
    """Has the same methods as Cuda."""

    def __init__(self, pass_name: str, layout: str) -> None:
        self.pass_name, self.layout, self.forward = pass_name, layout, pass_name == "forward"
        self.device = torch.device("cpu")
        self.backends = sorted(b for b in BACKENDS if self.forward or b in ("torch.mkldnn", "torch.native"))
        self.version = torch.__version__
        self.identity: dict[str, str] = {}

    def default(self, t: Operands) -> str:
        choice = CPU_CHOICES.get(rule_choice(t), "")
        return "torch.native" if choice == "torch.nnpack" and not self.forward else choice  # NNPACK has no backward

    def prepare(self, backend: str, t: Operands) -> Run:
        if self.forward:
            return functools.partial(prepare(backend, t.shape, t.weight, self.layout), t.x, t.bias)
        s = t.shape
        if backend == "torch.mkldnn" and (s.oph >= s.sh or s.opw >= s.sw):
            raise RefusedError("oneDNN needs the output padding to be less than the stride")
        # Where the rule would not pick oneDNN, only an input in oneDNN's own format reaches it.
        forced = backend == "torch.mkldnn" and self.default(t) != backend
        return prepare_backward(self.pass_name, t, self.layout, lambda x: x.contiguous().to_mkldnn() if forced else x)

    def using(self, backend: str, work: Callable[[], Any]) -> Any:
        """Do some work with the switches set that make PyTorch use a backend."""
        torch._C._set_mkldnn_enabled(self.forward or backend != "torch.native")
        try:
            return work()
        finally:
            torch._C._set_mkldnn_enabled(True)

    def synchronize(self) -> None:
        pass
