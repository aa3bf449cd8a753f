"""Runs networks in ONNX Runtime and OpenVINO, for `convtune run --against`.

Each line of input calls a method of a runtime, and gets a line with the result or the error.
"""

import ctypes
import ctypes.util
import glob
import json
import signal
import sys
import time
from pathlib import Path
from typing import Any

# A stray numpy.py in the working folder must not replace the real one.
sys.path[:] = [folder for folder in sys.path if folder]
signal.signal(signal.SIGINT, signal.SIG_IGN)  # convtune ends this process, once its runs are over

try:
    import numpy
except ImportError:
    sys.exit(f"{sys.executable} lacks numpy; name a Python that has the peer with --python")

Array = numpy.ndarray[Any, Any]


def lacking(what: str) -> Exception:
    return ImportError(f"{sys.executable} lacks {what}; install it, or name a Python that has it with --python")


class OnnxRuntime:
    def __init__(self, model: str, threads: int, sizes: dict[str, list[int]], folder: str | None) -> None:
        try:
            import onnxruntime
        except ImportError:
            raise lacking("onnxruntime") from None
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        options.add_session_config_entry("session.force_spinning_stop", "1")  # or it would spin through others' runs
        source: str | bytes = model
        if folder is not None:  # it is a variant of a model there, and its time does not count
            source = Path(model).read_bytes()
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
            options.add_session_config_entry("session.x64quantprecision", "1")  # or sums of bytes saturate on AVX2
        self.session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        self.version = onnxruntime.__version__

    def feed(self, inputs: dict[str, Array]) -> None:
        self.inputs = inputs

    def run(self) -> None:
        self.outputs = self.session.run(None, self.inputs)

    def output(self, index: int) -> Array:
        return numpy.asarray(self.outputs[index])


class Shape(ctypes.Structure):
    _fields_ = [("rank", ctypes.c_int64), ("dims", ctypes.POINTER(ctypes.c_int64))]


class PartialShape(ctypes.Structure):
    """The rank and each size are ranges."""

    _fields_ = [("least", ctypes.c_int64), ("most", ctypes.c_int64), ("dims", ctypes.POINTER(ctypes.c_int64))]


def int64s(values: Any) -> Any:
    return (ctypes.c_int64 * len(values))(*values)


class OpenVino:
    """Uses the C library, which both the Python package and conda-forge's libopenvino hold."""

    # By the numbers of ov_element_type_e.
    DTYPES = {
        1: "?",
        3: "f2",
        4: "f4",
        5: "f8",
        7: "i1",
        8: "i2",
        9: "i4",
        10: "i8",
        16: "u1",
        17: "u2",
        18: "u4",
        19: "u8",
    }

    def __init__(self, model: str, threads: int, sizes: dict[str, list[int]], folder: str | None) -> None:
        self.owned: list[tuple[str, ctypes.c_void_p]] = []
        folders = [f"{folder}/openvino/libs" for folder in sys.path] + [f"{sys.prefix}/lib"]
        files = [file for folder in folders for file in glob.glob(f"{glob.escape(folder)}/*openvino_c.*")]
        if not (file := files[0] if files else ctypes.util.find_library("openvino_c")):
            raise lacking("openvino")
        self.library = ctypes.CDLL(file)
        self.library.ov_get_last_err_msg.restype = ctypes.c_char_p
        version = (ctypes.c_char_p * 2)()
        self.call("get_openvino_version", version)
        self.version = (version[0] or b"").decode().split("-")[0]

        core = self.new("core", "core_create")
        network = self.new("model", "core_read_model", core, model.encode(), None)
        if sizes:  # it is faster when it knows them
            shapes = [PartialShape(len(s), len(s), int64s([d for d in s for _ in "ab"])) for s in sizes.values()]
            names = (ctypes.c_char_p * len(sizes))(*(name.encode() for name in sizes))
            self.call(
                "model_reshape", network, names, (PartialShape * len(sizes))(*shapes), ctypes.c_size_t(len(sizes))
            )
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",  # it would take bfloat16 where the processor has that
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": str(threads),
            "ENABLE_HYPER_THREADING": "YES",  # or it might take fewer threads
            "ENABLE_CPU_PINNING": "NO",  # like the others
        }
        for key, value in settings.items():
            self.call("core_set_property", core, b"CPU", key.encode(), value.encode())
        compiled = self.new("compiled_model", "core_compile_model", core, network, b"CPU", ctypes.c_size_t(0))
        self.request = self.new("infer_request", "compiled_model_create_infer_request", compiled)

    def __del__(self) -> None:
        for kind, handle in reversed(self.owned):
            getattr(self.library, f"ov_{kind}_free")(handle)

    def call(self, function: str, *arguments: Any) -> None:
        if getattr(self.library, f"ov_{function}")(*arguments):
            raise RuntimeError((self.library.ov_get_last_err_msg() or function.encode()).decode(errors="replace"))

    def new(self, kind: str, function: str, *arguments: Any) -> ctypes.c_void_p:
        handle = ctypes.c_void_p()
        self.call(function, *arguments, ctypes.byref(handle))
        self.owned.append((kind, handle))
        return handle

    def elements(self, tensor: ctypes.c_void_p, dtype: Any) -> Array:
        shape, size, data = Shape(), ctypes.c_size_t(), ctypes.c_void_p()
        self.library.ov_tensor_get_shape(tensor, ctypes.byref(shape))  # it fails on a scalar, and leaves the rank at 0
        self.call("tensor_get_byte_size", tensor, ctypes.byref(size))
        self.call("tensor_data", tensor, ctypes.byref(data))
        memory = (ctypes.c_char * size.value).from_address(data.value or 0) if size.value else bytearray()
        return numpy.frombuffer(memory, dtype).reshape(shape.dims[: shape.rank])

    def feed(self, inputs: dict[str, Array]) -> None:
        for name, array in inputs.items():
            tensor = self.new("tensor", "infer_request_get_tensor", self.request, name.encode())
            if array.ndim:
                self.call("tensor_set_shape", tensor, Shape(array.ndim, int64s(array.shape)))
            self.elements(tensor, array.dtype)[...] = array

    def run(self) -> None:
        self.call("infer_request_infer", self.request)

    def output(self, index: int) -> Array:
        tensor = self.new("tensor", "infer_request_get_output_tensor_by_index", self.request, ctypes.c_size_t(index))
        number = ctypes.c_int()
        self.call("tensor_get_element_type", tensor, ctypes.byref(number))
        return self.elements(tensor, self.DTYPES[number.value])


class Peer:
    """What convtune calls. A tensor is a name, a .npy file and the dtype that the model gives it."""

    def __init__(self, runtime: str) -> None:
        self.create: Any = {"onnxruntime": OnnxRuntime, "openvino": OpenVino}[runtime]

    def load(self, model: str, threads: int, sizes: dict[str, list[int]], folder: str | None = None) -> str:
        self.runtime = self.create(model, threads, sizes, folder)
        return self.runtime.version

    def feed(self, inputs: list[tuple[str, str, str]]) -> None:
        self.runtime.feed({name: numpy.load(file).astype(dtype) for name, file, dtype in inputs})

    def time(self, runs: int) -> list[float]:
        times = []
        for _ in range(runs):
            start = time.perf_counter()
            self.runtime.run()
            times.append(1000 * (time.perf_counter() - start))
        return times

    def save(self, outputs: list[tuple[str, str, str]]) -> None:
        for index, (_, file, _) in enumerate(outputs):
            numpy.save(file, self.runtime.output(index))


def main() -> None:
    peers: dict[tuple[str, bool], Peer] = {}
    for line in sys.stdin.buffer:
        runtime, variant, method, arguments = json.loads(line)
        try:
            reply = {"result": getattr(peers.setdefault((runtime, variant), Peer(runtime)), method)(*arguments)}
        except Exception as error:
            reply = {"error": " ".join(str(error).split()) or repr(error)}
        print(json.dumps(reply), flush=True)


main()
