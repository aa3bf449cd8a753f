"""Prints a line of JSON for each case: a model's file, its inputs and the outputs that it must give.

cases.py conformance           ONNX's own cases
cases.py operators FOLDER      ONNX Runtime's outputs for the graphs of operators.py, whose files it writes there
cases.py onnxruntime FILE...   its outputs, for the input in FILE's .npz or else a random one
cases.py listed LIST.tsv       its outputs, for the files and inputs of a benchmark's list
"""

import base64
import csv
import json
import sys
from pathlib import Path

import numpy
import onnx
import onnxruntime

onnxruntime.set_default_logger_severity(4)
random = numpy.random.default_rng(0)


def encode(array):
    field = "Uint8" if array.dtype == "uint8" else {"f": "Float32", "b": "Bool"}.get(array.dtype.kind, "Int64")
    return {"Shape": array.shape, field: base64.b64encode(array.astype(field.lower()).tobytes()).decode()}


def operators_of(graph):
    for node in graph.node:
        yield f"{node.domain}.{node.op_type}".removeprefix(".")
        for attribute in node.attribute:
            yield from operators_of(attribute.g)


def emit(name, path, inputs, outputs, tolerance=0):
    operators = sorted(set(operators_of(onnx.load(path, load_external_data=False).graph)))
    tensors = {"Inputs": [encode(x) for x in inputs], "Outputs": [encode(y) for y in outputs]}
    print(json.dumps({"Name": name, "Path": str(path), "Operators": operators, "Tolerance": tolerance, **tensors}))


def conformance():
    dtypes = {*range(1, 8), *range(9, 14)}  # those of inputs and outputs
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
            halves = any(y.dtype == "float16" for y in outputs)  # the suite rounds each step, and convtune none
            emit(path.parent.name.removeprefix("test_"), path, inputs, outputs, 1e-3 * halves)


def start(path, level=onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.graph_optimization_level = 1, level
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def operators(folder):
    from operators import CASES

    for i, (name, model, inputs, tolerance) in enumerate(CASES):
        path = Path(folder, f"{i}.onnx")
        onnx.save(model, path)
        try:
            outputs = start(path, onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL).run(None, inputs)
        except Exception as error:
            error.add_note(name)
            raise
        emit(name, path, inputs.values(), outputs, tolerance)


def run(*paths):
    for path in map(Path, paths):
        session = start(path)
        (x,) = session.get_inputs()
        if not path.with_suffix(".npz").exists():
            value = random.standard_normal(x.shape, "float32")
            emit(path.stem, path, [value], session.run(None, {x.name: value}))
            continue
        saved = numpy.load(path.with_suffix(".npz"))
        outputs = session.run(None, {x.name: saved["x"]})
        for i, y in enumerate(outputs):
            assert abs(y - saved[f"y{i}"]).max() < 1e-3 * abs(y).max(), f"{path} does not give PyTorch's outputs"
        emit(path.stem, path, [saved["x"]], outputs)


def listed_input(declared, text):
    """Return waves and noise for [SIZES:]KIND,LOW,HIGH."""
    sizes, _, text = text.rpartition(":")
    kind, *bounds = text.split(",")
    shape = [int(d) for d in sizes.split("x")] if sizes else [d if isinstance(d, int) else 1 for d in declared.shape]
    low, high = [float(b) for b in bounds * 2][:2] or ((0, 255) if kind == "bytes" else (-0.5, 0.5))
    waves = numpy.sin(numpy.indices(shape).sum(0) / 9) * 0.4 + 0.4 + 0.2 * random.random(shape)
    dtype = declared.type.removeprefix("tensor(").removesuffix(")")
    return numpy.asarray(low + (high - low) * waves).astype({"float": "float32"}.get(dtype, dtype))


def listed(table):
    for row in csv.DictReader(Path(table).read_text().splitlines(), delimiter="\t"):
        path = Path(table).with_name(row["file"])
        session = start(path)
        for trial in row["input"].split("|"):
            texts = {name: text for name, _, text in (part.strip().rpartition("=") for part in trial.split(";"))}
            inputs = {x.name: listed_input(x, texts.get(x.name) or texts[""]) for x in session.get_inputs()}
            emit(path.stem, path, inputs.values(), session.run(None, inputs))


{"conformance": conformance, "operators": operators, "onnxruntime": run, "listed": listed}[sys.argv[1]](*sys.argv[2:])
