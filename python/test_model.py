"""Checks convtune.Model, as installed from the wheel. TestWheel runs this."""

import concurrent.futures
import gc
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from pathlib import Path
from unittest import mock

import numpy
import onnx.parser

import convtune
from convtune import _requirements

NETWORK = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 17]>
    network (float[n, 2, 3] x, int32[1] row) => (float[n, 1, 3] y, int64[n, 1, 1] best, bool[1, 2, 3] positive)
    <float[1, 2, 1] w = {10, 1}, float zero = {0}> {
        y = Conv(x, w)
        best = ArgMax<axis = 2>(y)
        picked = Gather(x, row)
        positive = Greater(picked, zero)
    }
""").SerializeToString()


def parse(graph, properties=""):
    text = f'<ir_version: 8, opset_import: ["" : 17] {properties}> network {graph}'
    return onnx.parser.parse_model(text).SerializeToString()


ENDLESS = parse("""(float[1] x, int64 turns) => (float[1] y) <bool yes = {1}> {
    y = Loop(turns, yes, x) <body = turn (int64 i, bool going, float[1] a) => (bool again, float[1] b) {
        again = Identity(going)
        b = Sin(a)
    }>
}""")
FILL = parse("""(float[1] x, int64[1] n) => (float[1] y) <int64 zero = {0}> {
    a = Expand(x, n)
    b = CumSum(a, zero)
    y = ReduceMax(b)
}""")


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


class Model(unittest.TestCase):
    def setUp(self):
        self.model = convtune.Model(NETWORK, threads=2)

    def check(self, model, x):
        out = model.run({"x": x, "row": [-1]})
        gc.collect()
        y = 10 * x[:, :1] + x[:, 1:]
        numpy.testing.assert_allclose(out["y"], y, atol=1e-5)
        numpy.testing.assert_array_equal(out["best"], y.argmax(2, keepdims=True))
        numpy.testing.assert_array_equal(out["positive"], x[-1:] > 0)
        self.assertEqual([a.dtype.name for a in out.values()], ["float32", "int64", "bool"])

    def test_runs_any_array_in_many_threads(self):
        random = numpy.random.default_rng(0)
        arrays = [
            random.normal(size=(n, 2, 3)).astype(dtype) for n in range(1, 12) for dtype in ("float32", ">f4", "float64")
        ]
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda x: self.check(self.model, x), [*arrays, random.normal(size=(3, 2, 5)).T]))
        self.assertEqual(self.model.inputs, {"x": (None, 2, 3), "row": (1,)})

    def test_loads_a_file_without_pytorch(self):
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "réseau.onnx")).write_bytes(NETWORK)
            self.check(convtune.Model(path), numpy.arange(6.0).reshape(1, 2, 3))
            script = "import sys; sys.modules['torch'] = None; import convtune as c; c.Model(sys.argv[1]); c.optimize"
            failure = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True).stderr
            self.assertRegex(failure, "ImportError: .* cannot import PyTorch")

    def test_errors_name_their_cause(self):
        x = numpy.zeros((1, 2, 3), "float32")
        for kind, text, call in [
            (convtune.Error, "missing.onnx", lambda: convtune.Model("missing.onnx")),
            (convtune.Error, "cannot read", lambda: convtune.Model(NETWORK[:40])),
            (convtune.InputError, '"row" is missing', lambda: self.model.run({"x": x})),
            (convtune.InputError, r"must be float32 of \{n\}x2x3", lambda: self.model.run({"x": x[0], "row": [0]})),
            (
                convtune.UnsupportedError,
                "Magic",
                lambda: convtune.Model(parse("(float x) => (float y) {y = Magic(x)}")),
            ),
            (convtune.InputError, "index 5", lambda: self.model.run({"x": x, "row": [5]})),
            (ValueError, "no input 'z'", lambda: self.model.run({"z": x})),
            (TypeError, "uint8, but must be float32", lambda: self.model.run({"x": x.astype("uint8"), "row": [0]})),
            (convtune.InputError, "4294967296, which does not fit", lambda: self.model.run({"x": x, "row": [2**32]})),
            (TypeError, "dict", lambda: self.model.run(x)),
            (ValueError, "threads", lambda: convtune.Model(NETWORK, threads=0)),
            (convtune.Error, "model", lambda: convtune.Model(NETWORK, model_file=__file__)),
        ]:
            with self.subTest(text), self.assertRaisesRegex(kind, text):
                call()

    def test_tensors_have_the_files_dtypes(self):
        for name in ["float16", "double", "bool", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))]:
            model = convtune.Model(
                parse(f"({name}[n] x) => ({name}[m] y, {name}[n] z) {{ y = Concat<axis=0>(x, x) z = Identity(x) }}")
            )
            ends = [numpy.iinfo(name).min, numpy.iinfo(name).max] if "int" in name else [0, -1.5]
            for x in numpy.array(ends, name), numpy.array([], name):
                with self.subTest(name, size=x.size):
                    out = model.run({"x": x})
                    numpy.testing.assert_array_equal(out["y"], numpy.tile(x, 2), strict=True)
                    numpy.testing.assert_array_equal(out["z"], x, strict=True)
                    self.assertEqual(model.dtypes["x"], x.dtype)

    def test_outputs_are_the_callers_own(self):
        model = convtune.Model(
            parse("""(float[2] x) => (float[2] a, float[2] b, float[2] c, float[2] d) {
            a = Identity(x) b = Relu(x) c = Identity(b) d = Constant<value = float[2] {1, 2}>()
        }""")
        )
        x = numpy.array([1, 2], "float32")
        outputs = [*model.run({"x": x}).values(), *model.run({"x": x}).values()]
        del model
        for i, output in enumerate(outputs):
            output += i
        self.assertEqual([a.tolist() for a in [x, *outputs]], [[1 + i, 2 + i] for i in [0, *range(8)]])

    def test_data_may_decide_a_size(self):
        labels = ', metadata_props: ["labels": "chat, éléphant"]'
        model = convtune.Model(parse("(float[n] x) => (int64[1, m] y) { y = NonZero(x) }", labels))
        for x, want in [([0.0, 3, 4], [[1, 2]]), ([0.0, 0, 0], [[]]), ([5.0, 0, 0], [[0]])]:
            self.assertEqual(model.run({"x": x})["y"].tolist(), want)
        self.assertEqual(model.metadata, {"labels": "chat, éléphant"})

    def test_a_run_can_be_stopped(self):
        model, forever = convtune.Model(ENDLESS), {"x": [1.0], "turns": 2**40}
        self.assertRaises(convtune.CancelledError, model.run, forever, timeout=0.1)
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            running = pool.submit(model.run, forever, cancel=(cancel := threading.Event()))
            threading.Timer(0.1, cancel.set).start()
            self.assertRaises(convtune.CancelledError, running.result)
        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        with self.assertRaises(KeyboardInterrupt):
            threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
            model.run(forever)
        self.assertAlmostEqual(model.run({"x": [1.0], "turns": 1}, timeout=60)["y"][0], numpy.sin(1), places=6)

    def test_memory_is_limited_and_returned(self):
        inputs, before = {"x": [0.0], "n": [25_000_000]}, resident()
        self.assertRaises(convtune.MemoryLimitError, convtune.Model(FILL, max_memory=50_000_000).run, inputs)
        model = convtune.Model(FILL)
        model.run(inputs)
        self.assertGreater(resident(), before + 80e6)
        del model
        deadline = time.monotonic() + 5  # another thread unmaps it
        while resident() >= before + 30e6 and time.monotonic() < deadline:
            time.sleep(0.01)
        self.assertLess(resident(), before + 30e6)

    def test_a_forked_child_gets_an_error_and_not_a_hang(self):
        if not (child := os.fork()):
            try:
                self.assertRaisesRegex(convtune.Error, "forked", self.check, self.model, numpy.ones((1, 2, 3)))
                os._exit(0)
            finally:
                os._exit(1)
        self.assertEqual(os.waitpid(child, 0)[1], 0)

    def test_old_versions_are_refused(self):
        with mock.patch.dict(sys.modules, torch=mock.Mock(__version__="2.3.1+cpu")):
            self.assertRaisesRegex(ImportError, "needs PyTorch 2.4 or later.*2.3.1", _requirements.require_torch)
        with mock.patch.object(sys, "version_info", (3, 9, 18)):
            self.assertRaisesRegex(ImportError, "needs Python 3.10 or later.*3.9.18", _requirements.require_python)


if __name__ == "__main__":
    unittest.main()
