# The worker's backends on a GPU: cuDNN by its heuristic and by its search, in either layout, and the native kernels.

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

if "_BUNDLED" not in globals():
    from ._backends import LAYOUTS, UnsupportedError
    from ._passes import Operands, Run, even_padding, geometry_of, padded, prepare_backward, rule_choice

CUDNN_BACKENDS = [f"torch.{mode}_{layout}" for mode in ("cudnn", "cudnn_search") for layout in LAYOUTS]


class Cuda:
    """Has the same methods as Cpu."""

    def __init__(self, pass_name: str, layout: str, device: str) -> None:
        index = int(device.partition(":")[2] or 0)
        if index >= torch.cuda.device_count():
            raise UnsupportedError(f"PyTorch {torch.__version__} finds {torch.cuda.device_count()} CUDA device(s)")
        self.pass_name, self.layout, self.device = pass_name, layout, torch.device("cuda", index)
        properties = torch.cuda.get_device_properties(index)
        self.identity = {"device_name": properties.name, "device_id": str(getattr(properties, "uuid", f"cuda:{index}"))}
        has_cudnn = torch.backends.cudnn.is_available() and not torch.version.hip  # ROCm's stand-in is MIOpen
        self.backends = [*(CUDNN_BACKENDS if has_cudnn else []), "torch.native"]
        self.version = torch.__version__ + (f" cudnn {torch.backends.cudnn.version()}" if has_cudnn else "")
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        # cuDNN's cache of plans is a thread's own and ignores the mode, so the search would reuse the heuristic's plan.
        self.searcher = ThreadPoolExecutor(1)

    def default(self, t: Operands) -> str:
        choice = rule_choice(t)
        if choice.startswith("Cudnn"):
            return f"torch.cudnn_{self.layout}"
        return "torch.native" if choice.startswith(("CudaDepthwise", "Slow")) else ""

    def prepare(self, backend: str, t: Operands) -> Run:
        inner = self.layout if backend == "torch.native" else backend.rpartition("_")[2]
        outer_format, inner_format = LAYOUTS[self.layout], LAYOUTS[inner]
        t = t._replace(weight=t.weight.to(memory_format=inner_format))

        def convert(x: torch.Tensor) -> torch.Tensor:
            return x.contiguous(memory_format=inner_format)

        if self.pass_name != "forward":
            # No operator reaches cuDNN's backward passes but through the rule.
            if backend != "torch.native" and not rule_choice(t._replace(x=convert(t.x))).startswith("Cudnn"):
                raise UnsupportedError("PyTorch does not take this layer's backward passes to cuDNN")
            return prepare_backward(self.pass_name, t, self.layout, convert)  # which converts the gradient in each run
        s, rest = even_padding(t.shape)
        geometry, bias = geometry_of(s), t.bias.view(1, -1, 1, 1)
        direct = (s.ph, s.pw), (s.sh, s.sw), (s.dh, s.dw), s.groups, "search" in backend, False, False

        def run() -> torch.Tensor:
            x = convert(padded(t.x, rest))
            if backend == "torch.native" or s.transposed:
                y = torch.convolution(x, t.weight, t.bias, *geometry)
            else:  # the rule keeps most depthwise layers from cuDNN
                y = torch.cudnn_convolution(x, t.weight, *direct).add_(bias)
            return y.contiguous(memory_format=outer_format)

        return run

    def using(self, backend: str, work: Callable[[], Any]) -> Any:
        """Do some work with the switches set that make PyTorch use a backend."""
        search = "search" in backend

        def switched() -> Any:
            switches = torch.backends.cudnn.flags(enabled=backend != "torch.native", benchmark=search, allow_tf32=False)
            with torch.inference_mode(), torch.cuda.device(self.device), switches:
                return work()

        return self.searcher.submit(switched).result() if search else switched()

    def synchronize(self) -> None:
        torch.cuda.synchronize(self.device)
