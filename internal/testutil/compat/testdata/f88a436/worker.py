"""A convtune worker that needs only the standard library; see docs/workers.md.

    convtune bench c=8,h=8,w=8,m=8,k=3 --worker 'python3 examples/worker.py'

To time a library of your own, replace prepare() and convolve().
"""

import json
import os
import sys
import time
from itertools import product
from typing import Any

Message = dict[str, Any]
BACKEND = {"name": "example.loops", "version": "1", "rule": ["groups==1", "transposed==0"]}


def tensor(first: int, length: int) -> list[float]:
    return [(pow(first + i, 3, 65521) - 32760) / 32768 for i in range(length)]


class Worker:
    def hello(self, request: Message) -> Message:
        if request["layout"] != "nchw":
            return {"error": "example.loops runs only with --layout nchw"}
        return {"protocol": 1, "backends": [BACKEND]}

    def load(self, request: Message) -> Message:
        self.shape: dict[str, int] = request["shape"]
        s, seed = self.shape, request["seed"]
        self.depth = s["c"] * s["kh"] * s["kw"]
        self.fits = s["n"] * s["m"] * s["oh"] * s["ow"] * self.depth <= 200_000
        if self.fits:
            self.input = tensor(seed, s["n"] * s["c"] * s["h"] * s["w"])
            self.weights = tensor(seed + 20000, s["m"] * self.depth)
            self.bias = tensor(seed + 40000, s["m"])
        return {}

    def prepare(self, request: Message) -> Message:
        if not self.fits:
            return {"unsupported": "too many multiply-adds for pure Python"}
        start = time.perf_counter_ns()
        self.filters = [self.weights[i : i + self.depth] for i in range(0, len(self.weights), self.depth)]
        return {"ns": time.perf_counter_ns() - start}

    def run(self, request: Message) -> Message:
        cpu, start = time.process_time_ns(), time.perf_counter_ns()
        for _ in range(request["count"]):
            output = self.convolve()
        reply: Message = {"ns": time.perf_counter_ns() - start, "cpu_ns": time.process_time_ns() - cpu}
        if "sample" in request:
            reply["values"] = [output[i] for i in request["sample"]]
        return reply

    def convolve(self) -> list[float]:
        s, output = self.shape, []
        taps = list(product(range(s["c"]), range(s["kh"]), range(s["kw"])))
        for n, m, oy, ox in product(range(s["n"]), range(s["m"]), range(s["oh"]), range(s["ow"])):
            total = self.bias[m]
            for (c, ky, kx), weight in zip(taps, self.filters[m], strict=True):
                y = oy * s["sh"] + ky * s["dh"] - s["ph"]
                x = ox * s["sw"] + kx * s["dw"] - s["pw"]
                if 0 <= y < s["h"] and 0 <= x < s["w"]:
                    total += weight * self.input[((n * s["c"] + c) * s["h"] + y) * s["w"] + x]
            output.append(total)
        return output


def main() -> None:
    # Only replies may reach standard output, so what a library prints goes to standard error.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    worker = Worker()
    for line in sys.stdin:
        request = json.loads(line)
        print(json.dumps(getattr(worker, request["op"])(request)), file=replies, flush=True)


if __name__ == "__main__":
    main()
