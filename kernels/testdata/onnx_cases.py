"""Print the tensors of ONNX's own 1-D and 2-D Conv and ConvTranspose cases as JSON."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx.numpy_helper import to_array


def both_layouts(x):
    return {"nchw": x.ravel().tolist(), "nhwc": np.moveaxis(x, 1, -1).ravel().tolist()}


def cases(root):
    for path in sorted(root.glob("*/*/model.onnx")):
        graph = onnx.load(path).graph
        if [node.op_type for node in graph.node] not in (["Conv"], ["ConvTranspose"]):
            continue
        data = path.parent / "test_data_set_0"
        tensors = {t.name: to_array(t) for t in graph.initializer}
        fed = [i.name for i in graph.input if i.name not in tensors]
        for i, name in enumerate(fed):
            tensors[name] = to_array(onnx.load_tensor(data / f"input_{i}.pb"))
        x, weights, *bias = (tensors[name] for name in graph.node[0].input)
        if x.ndim <= 4:
            yield {
                "name": path.parent.name,
                "model": str(path),
                "weights": weights.ravel().tolist(),
                "bias": bias[0].tolist() if bias else None,
                "input": both_layouts(x),
                "output": both_layouts(to_array(onnx.load_tensor(data / "output_0.pb"))),
            }


json.dump(list(cases(Path(sys.argv[1]))), sys.stdout)
