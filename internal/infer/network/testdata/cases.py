"""Prints a line of JSON for each case: a model's file, its inputs and the outputs that it must give.

    cases.py conformance           ONNX's own cases
    cases.py onnxruntime FILE...   ONNX Runtime's outputs, for the input in FILE's .npz or else a random one
"""

import base64
import json
import sys
from pathlib import Path

import numpy
import onnx
import onnxruntime


def encode(array):
    return {"Shape": array.shape, "Elements": base64.b64encode(array.astype("<f8").tobytes()).decode()}


def emit(name, path, inputs, outputs):
    operators = sorted({node.op_type for node in onnx.load(path, load_external_data=False).graph.node})
    tensors = {"Inputs": [encode(x) for x in inputs], "Outputs": [encode(y) for y in outputs]}
    print(json.dumps({"Name": name, "Path": str(path), "Operators": operators, **tensors}))


def conformance():
    dtypes = {onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.INT32, onnx.TensorProto.BOOL}
    for path in sorted(Path(onnx.__path__[0]).glob("backend/test/data/node/*/model.onnx")):
        graph = onnx.load(path).graph
        if all(value.type.tensor_type.elem_type in dtypes for value in [*graph.input, *graph.output]):
            inputs, outputs = (
                [
                    onnx.numpy_helper.to_array(onnx.load_tensor(path.parent / f"test_data_set_0/{side}_{i}.pb"))
                    for i in range(len(values))
                ]
                for side, values in [("input", graph.input), ("output", graph.output)]
            )
            emit(path.parent.name.removeprefix("test_"), path, inputs, outputs)


def run(path):
    onnxruntime.set_default_logger_severity(3)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    (x,) = session.get_inputs()
    if not path.with_suffix(".npz").exists():
        value = numpy.random.default_rng(0).standard_normal(x.shape, "float32")
        return emit(path.stem, path, [value], session.run(None, {x.name: value}))
    saved = numpy.load(path.with_suffix(".npz"))
    outputs = session.run(None, {x.name: saved["x"]})
    for i, y in enumerate(outputs):
        assert abs(y - saved[f"y{i}"]).max() < 1e-3 * abs(y).max(), f"{path} does not give PyTorch's outputs"
    emit(path.stem, path, [saved["x"]], outputs)


if sys.argv[1] == "conformance":
    conformance()
for name in sys.argv[2:]:
    run(Path(name))
