# The worker's backends on a GPU: cuDNN or MIOpen by heuristic and by search in either layout, and the native kernels.

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from convtune._backends import LAYOUTS, RefusedError, even_padding, padded

from _passes import Operands, Run, geometry_of, prepare_backward, rule_choice


class Cuda:
    """Has the same methods as Cpu."""

    def __init__(self, pass_name: str, layout: str, device: str, tf32: bool) -> None:
        index = int(device.partition(":")[2] or 0)
        if index >= torch.cuda.device_count():
            raise RefusedError(f"PyTorch {torch.__version__} finds {torch.cuda.device_count()} CUDA device(s)")
        self.pass_name, self.layout, self.device = pass_name, layout, torch.device("cuda", index)
        properties = torch.cuda.get_device_properties(index)
        self.identity = {"device_name": properties.name, "device_id": str(getattr(properties, "uuid", f"cuda:{index}"))}
        # ROCm answers to cuDNN's switches with MIOpen. The library's name begins those of the rule's choices.
        self.library, self.tf32 = "Miopen" if torch.version.hip else "Cudnn", tf32
        self.backends, self.version, name = ["torch.native"], str(torch.__version__), self.library.lower()
        if torch.backends.cudnn.is_available():
            self.backends += [f"torch.{name}{mode}_{layout}" for mode in ("", "_search") for layout in LAYOUTS]
            self.version += f" {name} {torch.backends.cudnn.version()}"
        torch.backends.cudnn.allow_tf32 = tf32
        torch.backends.cuda.matmul.allow_tf32 = False  # as PyTorch has it, whatever cuDNN may use
        # cuDNN's cache of plans is a thread's own and ignores the mode, so the search would reuse the heuristic's plan.
        self.searcher = ThreadPoolExecutor(1)

    def default(self, t: Operands) -> str:
        choice = rule_choice(t)
        if choice.startswith(self.library):
            return f"torch.{self.library.lower()}_{self.layout}"
        return "torch.native" if choice.startswith(("CudaDepthwise", "Slow")) else ""

    def prepare(self, backend: str, t: Operands) -> Run:
        inner = self.layout if backend == "torch.native" else backend.rpartition("_")[2]
        outer_format, inner_format = LAYOUTS[self.layout], LAYOUTS[inner]
        t = t._replace(weight=t.weight.to(memory_format=inner_format))

        def convert(x: torch.Tensor) -> torch.Tensor:
            return x.contiguous(memory_format=inner_format)

        # Only cuDNN's plain forward pass can be had without the rule, which keeps most depthwise layers from it.
        native = backend == "torch.native"
        by_rule = native or self.library != "Cudnn" or self.pass_name != "forward" or t.shape.transposed
        if by_rule and not native and not rule_choice(t._replace(x=convert(t.x))).startswith(self.library):
            raise RefusedError(f"PyTorch does not take this layer to {self.library}")
        if self.pass_name != "forward":
            return prepare_backward(self.pass_name, t, self.layout, convert)  # which converts the gradient in each run
        s, rest = even_padding(t.shape)
        geometry, bias = geometry_of(s), t.bias.view(1, -1, 1, 1)
        direct = (s.ph, s.pw), (s.sh, s.sw), (s.dh, s.dw), s.groups, "search" in backend, False, self.tf32

        def run() -> torch.Tensor:
            x = convert(padded(t.x, rest))
            if by_rule:
                y = torch.convolution(x, t.weight, t.bias, *geometry)
            else:
                y = torch.cudnn_convolution(x, t.weight, *direct).add_(bias)
            return y.contiguous(memory_format=outer_format)

        return run

    def using(self, backend: str, work: Callable[[], Any]) -> Any:
        """Do some work with the switches set that make PyTorch use a backend."""
        search = "search" in backend

        def switched() -> Any:
            enabled = backend != "torch.native"
            switches = torch.backends.cudnn.flags(enabled=enabled, benchmark=search, allow_tf32=self.tf32)
            with torch.inference_mode(), torch.cuda.device(self.device), switches:
                return work()

        return self.searcher.submit(switched).result() if search else switched()

    def synchronize(self) -> None:
        torch.cuda.synchronize(self.device)
