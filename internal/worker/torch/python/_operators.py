# PyTorch's operators other than 2-D convolution, on the CPU. Each instance holds the tensors of one shape.

from collections.abc import Callable
from typing import Any, ClassVar, Protocol

import torch

# Returns the test values for a call's first, second or third tensor, in a size.
Take = Callable[..., torch.Tensor]


class Operator(Protocol):
    # As hello has it. The 16s in the work count the memory traffic of shapes with little arithmetic.
    declaration: ClassVar[dict[str, Any]]
    rules: ClassVar[dict[str, list[str]]]  # by backend
    plain: ClassVar[dict[str, int]]  # a shape that every backend takes

    def __init__(self, shape: dict[str, int], layout: str, take: Take) -> None: ...

    def default(self) -> str:
        """Return the backend that PyTorch itself picks."""

    def prepare(self, backend: str) -> Callable[[], torch.Tensor]:
        """Do what a runtime does once for constant weights, and return one run."""

    def size(self) -> tuple[int, ...]:
        """Return that of the result."""

    def addends(self, *index: int) -> torch.Tensor:
        """Return what one element of the result is the sum of, in float64."""


def _with_onednn(rules: dict[str, list[str]]) -> dict[str, list[str]]:
    return rules | ({"torch.mkldnn": [], "torch.packed": []} if torch.backends.mkldnn.is_available() else {})


class Matmul:
    """An M by K matrix times a K by N one. transa and transb say which is stored transposed."""

    declaration: ClassVar[dict[str, Any]] = {
        "fields": "M=1..65536,N=1..65536,K=1..65536,transa=0..1,transb=0..1",
        "work": "(M+16)*(N+16)*(K+16)",
    }
    rules: ClassVar[dict[str, list[str]]] = _with_onednn({"torch.mm": [], "torch.mv": ["M==1 || N==1"]})
    plain: ClassVar[dict[str, int]] = {"M": 1, "N": 32, "K": 32, "transa": 0, "transb": 0}

    def __init__(self, shape: dict[str, int], layout: str, take: Take) -> None:
        m, n, k = shape["M"], shape["N"], shape["K"]
        self.a = take(0, k, m).t() if shape["transa"] else take(0, m, k)
        self.b = take(1, n, k).t() if shape["transb"] else take(1, k, n)

    def default(self) -> str:
        return "torch.mm"

    def prepare(self, backend: str) -> Callable[[], torch.Tensor]:
        a, b = self.a, self.b
        if backend == "torch.mm":
            return lambda: torch.mm(a, b)
        if backend == "torch.mv":
            matrix, vector = (b.t(), a[0]) if len(a) == 1 else (a, b[:, 0])
            return lambda: torch.mv(matrix, vector)
        weight = torch.ops.mkldnn._reorder_linear_weight(b.t(), len(a)) if backend == "torch.packed" else b.t()
        linear = torch.ops.mkldnn._linear_pointwise.default
        return lambda: linear(a, weight, None, "none", [], "")

    def size(self) -> tuple[int, ...]:
        return self.a.shape[0], self.b.shape[1]

    def addends(self, *index: int) -> torch.Tensor:
        return self.a[index[0]].double() * self.b[:, index[1]].double()


class Conv3d:
    """A 3-D convolution with a bias and a stride of 1, padded to keep its size."""

    declaration: ClassVar[dict[str, Any]] = {
        "fields": "n=1..64,c=1..2048,d=1..256,h=1..512,w=1..512,m=1..2048,kd=1..7,kh=1..7,kw=1..7",
        "work": "(n*d*h*w+16)*(c*kd*kh*kw+16)*(m+16)",
        "rule": ["kd%2==1", "kh%2==1", "kw%2==1"],
    }
    rules: ClassVar[dict[str, list[str]]] = _with_onednn({"torch.native": []})
    plain: ClassVar[dict[str, int]] = {"n": 1, "c": 16, "d": 4, "h": 4, "w": 4, "m": 16, "kd": 3, "kh": 3, "kw": 3}

    def __init__(self, shape: dict[str, int], layout: str, take: Take) -> None:
        n, c, d, h, w, m, *self.kernel = (shape[name] for name in self.plain)
        self.memory_format = torch.channels_last_3d if layout == "nhwc" else torch.contiguous_format
        self.x = take(0, n, d, h, w, c).permute(0, 4, 1, 2, 3) if layout == "nhwc" else take(0, n, c, d, h, w)
        self.weight = take(1, m, c, *self.kernel).to(memory_format=self.memory_format)  # as Module.to leaves it
        self.bias, self.padding = take(2, m), [k // 2 for k in self.kernel]

    def default(self) -> str:
        geometry = [1] * 3, self.padding, [1] * 3, False, [0] * 3, 1
        choice = torch._C._select_conv_backend(self.x, self.weight, self.bias, *geometry, None).name
        return {"Mkldnn": "torch.mkldnn", "Slow3d": "torch.native"}.get(choice, "")

    def prepare(self, backend: str) -> Callable[[], torch.Tensor]:
        convolve: Callable[..., torch.Tensor] = torch.mkldnn_convolution
        geometry = self.padding, [1] * 3, [1] * 3, 1
        arguments: tuple[Any, ...] = self.x, self.weight, self.bias, *geometry
        if backend == "torch.native":
            convolve = torch._C._nn.slow_conv3d  # type: ignore[attr-defined]
            arguments = self.x, self.weight, self.kernel, self.bias, [1] * 3, self.padding
        elif backend == "torch.packed":
            packed = torch.ops.mkldnn._reorder_convolution_weight(self.weight, *geometry, self.x.shape)
            convolve = torch.ops.mkldnn._convolution_pointwise.default
            arguments = self.x, packed, self.bias, *geometry, "none", [], ""
        return lambda: convolve(*arguments).contiguous(memory_format=self.memory_format)

    def size(self) -> tuple[int, ...]:
        return len(self.x), len(self.weight), *self.x.shape[2:]

    def addends(self, *index: int) -> torch.Tensor:
        inputs, weights = self.x[index[0]], self.weight[index[1]]
        for axis, (centre, pad) in enumerate(zip(index[2:], self.padding, strict=True), 1):
            first, end = max(centre - pad, 0), min(centre + pad + 1, inputs.shape[axis])
            inputs = inputs.narrow(axis, first, end - first)
            weights = weights.narrow(axis, first - centre + pad, end - first)
        return torch.cat([(inputs.double() * weights.double()).flatten(), self.bias[index[1], None].double()])


OPERATORS: dict[str, type[Operator]] = {"matmul": Matmul, "conv3d": Conv3d}
