"""Runs a network in ONNX Runtime for `convtune run --against onnxruntime`.

The first line of input names the model and the files of its tensors. Each later line asks for so many timed runs.
"""

import json
import signal
import sys
import time

# A stray numpy.py in the working folder must not replace the real one.
sys.path[:] = [folder for folder in sys.path if folder]
signal.signal(signal.SIGINT, signal.SIG_IGN)  # convtune ends this process, once its runs are over

try:
    import numpy
    import onnxruntime
except ImportError as missing:
    sys.exit(f"{sys.executable} lacks {missing.name}; install onnxruntime, or name a Python that has it with --python")


def main() -> None:
    request = json.loads(sys.stdin.buffer.readline())
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = request["threads"]
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it would spin through convtune's runs
    session = onnxruntime.InferenceSession(request["model"], options, providers=["CPUExecutionProvider"])
    inputs = {name: numpy.load(path) for name, path in request["inputs"].items()}
    inputs |= {x.name: inputs[x.name].astype("int32") for x in session.get_inputs() if x.type == "tensor(int32)"}
    for path, output in zip(request["outputs"].values(), session.run(list(request["outputs"]), inputs), strict=True):
        numpy.save(path, output)
    print(json.dumps(onnxruntime.__version__), flush=True)
    for line in sys.stdin:
        times = []
        for _ in range(int(line)):
            start = time.perf_counter()
            session.run(None, inputs)
            times.append(1000 * (time.perf_counter() - start))
        print(json.dumps(times), flush=True)


main()
