# Times the operators that PyTorch's worker declares, and checks their results against float64.

import random
import time
from collections.abc import Callable

import torch

from convtune._backends import RefusedError

from _operators import OPERATORS
from _serve import DTYPES, Message, Terms, accept, offer, serve, timed

CHECKED = 16  # random elements of a result, beside its first and last


class OperatorWorker:
    """Has a method for each request."""

    def hello(self, request: Message) -> Message:
        workload, name = accept(request), request["operator"]
        if name not in OPERATORS:
            raise RefusedError(f"its operators are conv, {', '.join(OPERATORS)}")
        if (workload["pass"], workload["device"]) != ("forward", "cpu"):
            raise RefusedError(f"it has only the forward pass of {name}, on the CPU")
        self.operator, self.layout, dtype = OPERATORS[name], request["layout"], DTYPES[workload["dtype"]]
        self.terms = Terms(workload["dtype"], torch.device("cpu"))
        self.tolerance = 1e-3 + 4 * torch.finfo(dtype).eps  # eight rounding errors, as for a convolution
        self.runs: dict[str, Callable[[], torch.Tensor]] = {}
        self.load({"shape": self.operator.plain})
        answer = offer(self, self.operator.rules, torch.__version__, workload, trial=True)
        return answer | {"operator": name} | self.operator.declaration

    def load(self, request: Message) -> Message:
        self.runs.clear()
        self.terms.seed = request.get("seed", 0)
        self.call = self.operator(request["shape"], self.layout, self.terms.take)
        size, rng = self.call.size(), random.Random(0)
        places = [[0] * len(size), [n - 1 for n in size], *([rng.randrange(n) for n in size] for _ in range(CHECKED))]
        addends = [self.call.addends(*place) for place in places]
        self.places, self.exact = tuple(torch.tensor(places).t()), torch.stack([a.sum() for a in addends])
        # The addends set the size of rounding errors, even where their sum happens to be small.
        self.scale = max(self.exact.abs().max().item(), addends[-1].norm().item(), 1e-6)
        return {"default": self.call.default()}

    def prepare(self, request: Message) -> Message:
        start = time.perf_counter_ns()
        self.runs[request["backend"]] = self.call.prepare(request["backend"])
        return {"ns": time.perf_counter_ns() - start}

    def run(self, request: Message) -> Message:
        result, y = timed(self.runs[request["backend"]], request["count"], lambda: None)
        if not request.get("check"):
            return result
        error = (y.view(self.call.size())[self.places] - self.exact).abs().max().item() / self.scale
        if error <= self.tolerance:
            return result | {"relative_error": error}
        return result | {"wrong": f"it is off by {error:.2g} of the largest result in float64"}


if __name__ == "__main__":
    serve(OperatorWorker())
