"""Checks convtune.optimize, as installed from the wheel. TestWheel runs this."""

import collections
import concurrent.futures
import contextlib
import copy
import io
import itertools
import json
import os
import pickle
import subprocess
import sys
import tempfile
import unittest
import warnings
from pathlib import Path
from unittest import mock

import onnxruntime
import torch
from torch import nn
from torch.nn import functional

import convtune
from convtune import _guards, _module, _optimize


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU6(inplace=True))
        self.conv, self.norm = nn.Conv2d(8, 8, 1), nn.BatchNorm2d(8)
        self.gain = 1.0

    def forward(self, x):
        y = self.norm(self.conv(self.first(x))) * self.gain
        y += x
        return functional.relu(y)


class Custom(nn.Module):
    """Has two layers, and takes its forward pass as a function."""

    def __init__(self, function):
        super().__init__()
        self.a, self.b, self.function = nn.Conv2d(8, 8, 3, padding=1), Block(), function
        self.register_buffer("ramp", torch.linspace(1, 2, 8))

    def forward(self, x, *args, **kwargs):
        return self.function(self, x, *args, **kwargs)


def randomized(model):
    for module in model.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d) and module.track_running_stats:
            for t in (module.weight, module.bias, module.running_mean, module.running_var):
                t.data.uniform_(0.5, 1.5)
    return model.eval()


def timed_as(seconds):
    """Replace the clock, since no test may depend on speed. The plain model takes a second."""
    run = _optimize.run_example

    def run_example(model, example):
        kept = [vars(m)["_convtune"] for m in model.modules() if "_convtune" in vars(m)]
        return run(model, example)[0], seconds[kept[0].layout] if kept else 1

    return mock.patch.multiple(_optimize, run_example=run_example, rounds=lambda: range(1))


class Optimize(unittest.TestCase):
    seconds, layout = {"nchw": 0.5, "nhwc": 0.25}, "nhwc"

    def setUp(self):
        torch.manual_seed(0)
        torch.set_num_threads(1)
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        stack.enter_context(torch.no_grad())
        stack.enter_context(timed_as(self.seconds))
        self.warned = stack.enter_context(warnings.catch_warnings(record=True))
        self.printed = stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        warnings.simplefilter("always")
        _guards._warned.clear()
        self.plain = randomized(nn.Sequential(nn.Conv2d(3, 8, 3, 2), nn.SiLU(), Block(), Block()))
        self.x = torch.randn(1, 3, 31, 27)
        self.fast = convtune.optimize(self.plain, self.x)

    def said(self):
        return [str(w.message) for w in self.warned if "convtune" in str(w.message)]

    def assert_close(self, got, want):
        torch.testing.assert_close(got, want, rtol=1e-4, atol=2e-4)

    def operators(self, model, *args):
        with torch.profiler.profile() as profile:
            model(*args)
        return collections.Counter(event.name.removeprefix("aten::") for event in profile.events())

    def assert_fast(self, fast, plain, *args):
        """Check the values of the calls that record and of those after, and that PyTorch computes no convolution."""
        for _ in range(8):
            self.assert_close(fast(*copy.deepcopy(args)), plain(*copy.deepcopy(args)))
        self.assertEqual(self.operators(fast, *args)["convolution"], 0)

    def optimized(self, plain, *args):
        fast = convtune.optimize(randomized(plain), args)
        self.assertIsNot(fast, plain, self.said())
        self.assert_fast(fast, plain, *args)
        return fast

    def test_fuses_everything_and_says_so(self):
        self.assert_fast(self.fast, self.plain, self.x)
        self.assertFalse(
            {"batch_norm", "add_", "mul", "relu", "hardtanh_", "silu"} & set(self.operators(self.fast, self.x))
        )
        self.assertEqual(
            [c.layer for c in convtune.choices(self.fast)], ["0", "2.first.0", "2.conv", "3.first.0", "3.conv"]
        )
        self.assertIn(f"1000.00 ms before, 250.00 ms after: 4.00x ({self.layout.upper()}", self.printed.getvalue())
        self.assertTrue(self.fast(self.x).is_contiguous())
        self.assertEqual(self.said(), [])

    def test_leaves_the_callers_model_and_example(self):
        plain, x = Custom(lambda m, x: m.b(m.a(x.mul_(2)))).train(), torch.randn(2, 8, 5, 5)
        state, before = copy.deepcopy(plain.state_dict()), x.clone()
        fast = convtune.optimize(plain, x)
        for t in fast.state_dict().values():
            t.zero_()
        torch.testing.assert_close((plain.state_dict(), x), (state, before), rtol=0, atol=0)
        self.assertEqual((type(plain.a), plain.b.training, fast.b.training), (nn.Conv2d, True, False))

    def test_keeps_the_original_otherwise(self):
        with timed_as({"nchw": 3, "nhwc": 2}):
            self.assertIs(convtune.optimize(self.plain, self.x), self.plain)
        self.assertIn("2.00 times as long", self.said()[-1])
        x, counter = torch.randn(1, 8, 5, 5), itertools.count()
        for reason, model, example in [
            ("no float32", nn.Conv2d(8, 8, 1).double(), x.double()),
            ("no float32", nn.Linear(5, 5), x),
            ("outputs differ", Custom(lambda m, x: m.a(x) + next(counter)), x),
            ("no tensor", Custom(lambda m, x: m.a(x).sum().item()), x),
        ]:
            self.assertIs(convtune.optimize(model, example), model)
            self.assertIn(reason, self.said()[-1])

    def test_every_kind_of_layer(self):
        geometries = [
            dict(kernel_size=3, padding=1, stride=2),
            dict(kernel_size=4, dilation=2, groups=2, bias=False),
            dict(kernel_size=3, groups=4, padding=2),
        ]
        layers = [
            cls(4, 8, **g) for cls in (nn.Conv1d, nn.Conv2d, nn.ConvTranspose1d, nn.ConvTranspose2d) for g in geometries
        ]
        layers += [nn.ConvTranspose1d(4, 8, 5, 3, 2, 1), nn.ConvTranspose2d(4, 8, (2, 3), (2, 3), 1, (1, 2))]
        layers += [nn.Conv2d(4, 8, (2, 4), padding="same"), nn.Conv1d(4, 8, 2, padding="same", padding_mode="circular")]
        layers += [nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 8, 3, padding=1, padding_mode="reflect"))]
        activations = itertools.cycle(
            [nn.Hardswish(), nn.GELU(), nn.LeakyReLU(0.2), nn.Hardtanh(-0.1, 0.3), nn.GELU("tanh")]
        )
        for layer, activation in zip(layers, activations, strict=False):
            with self.subTest(layer):
                size = (4, 11) if layer.weight.ndim == 3 else (4, 9, 11)
                norm = nn.BatchNorm1d(8) if len(size) == 2 else nn.BatchNorm2d(8)
                self.optimized(nn.Sequential(layer, norm, activation), torch.randn(3, *size))
                self.optimized(nn.Sequential(layer), torch.randn(size))

    def test_any_size_strides_and_threads(self):
        for threads, x in itertools.product(
            [1, 2, 3], [torch.randn(2, 3, 99, 90), torch.randn(3, 9, 40, 1).permute(3, 0, 2, 1)]
        ):
            torch.set_num_threads(threads)
            self.assert_fast(self.fast, self.plain, x)
        for side in range(5, 20):
            self.fast(torch.randn(1, 3, side, side))
        self.assertEqual(len(list(_module.traces(self.fast))), _module.MAX_TRACES)
        self.assertEqual(self.fast(self.x[:0]).shape, (0, 8, 15, 13))
        with self.assertRaisesRegex(RuntimeError, "to have 3 channels"):
            self.fast(torch.randn(1, 5, 9, 9))
        self.assertEqual(self.said(), [])

    def test_fuses_only_what_keeps_the_meaning(self):
        def residual_in_place(m, x):
            y = x * 1
            kept = y[:, :2]
            y += m.a(x)
            return kept

        def input_changed_before_the_sum(m, x):
            x = x * 1
            y = m.a(x)
            return y + x.relu_()

        def filled(m, x):
            out = torch.zeros(2, 8, 8, 8)
            out[1] = m.a(x)[0]
            return out

        for function in [
            residual_in_place,
            input_changed_before_the_sum,
            filled,
            lambda m, x: ((y := m.a(x)).relu(), y),
            lambda m, x: (y := m.a(x)) * y,
            lambda m, x: m.a(x) * m.ramp,
            lambda m, x: (2 - m.a(x) / m.ramp[:, None, None]).clamp(min=0.5),
            lambda m, x: m.ramp[:, None, None] / (m.a(x) + 9),
            lambda m, x: torch.add(m.a(x), x, alpha=2),
            lambda m, x: m.a(x) + x.mean((2, 3), keepdim=True),
            lambda m, x: m.a(x).relu() * 3 + m.a(x),
            lambda m, x: functional.batch_norm(m.a(x), None, None, training=True),
            lambda m, x: functional.conv2d(x, m.a.weight - m.a.weight.mean(), padding=x.shape[-1] // 4),
            lambda m, x: functional.gelu(functional.linear(m.a(x).permute(0, 2, 3, 1), m.b.conv.weight[:, :, 0, 0])),
            lambda m, x: {
                "flat": m.a(x).view(len(x), -1),
                "parts": list(m.b(x).chunk(2, 1)),
                "ramp": m.ramp * 2,
                "no": None,
            },
        ]:
            with self.subTest(line=function.__code__.co_firstlineno):
                plain = Custom(function)
                self.assert_fast(self.optimized(plain, torch.randn(1, 8, 8, 8)), plain, torch.randn(1, 8, 8, 8))

    def test_patches_the_layers_of_what_cannot_be_traced(self):
        def remembering(m, x):
            m.last = x
            return m.b(m.a(x))

        for function in [
            lambda m, x: m.b(m.a(x)) if x.sum() > 0 else -m.b(m.a(x)),
            lambda m, x: m.b(m.a(x)) * len(x[x > 0]),
            lambda m, x: m.b(m.a(torch.from_numpy(x.numpy() * 2))),
            lambda m, x: m.b(m.a(x)).view(-1) * x.max().item(),
            remembering,
        ]:
            with self.subTest(line=function.__code__.co_firstlineno):
                plain, x = Custom(function), torch.randn(1, 8, 6, 6)
                fast = self.optimized(plain, x + 1)
                self.assert_fast(fast, plain, x - 1)
                self.assertEqual(self.operators(fast, x)["batch_norm"], 0)

    def test_arguments(self):
        plain = Custom(lambda m, x, y=None, scale=1: m.a(x) * scale + (0 if y is None else y[0]))
        x, y = torch.randn(2, 1, 8, 6, 6)
        fast = self.optimized(plain, x, x)
        for args in [(x, y), (x,), (x, None, 2), (x, None, 3), (x, [y])]:
            self.assert_fast(fast, plain, *args)
        self.assert_close(convtune.optimize(plain, {"x": x, "scale": 2})(scale=3, x=y), plain(y, scale=3))

    def test_follows_changes(self):
        changes = {
            "load_state_dict": lambda net, new: net.load_state_dict(new.state_dict()),
            "assigned state": lambda net, new: net.load_state_dict(copy.deepcopy(new.state_dict()), assign=True),
            "one weight": lambda net, new: net[0].weight[1, 1, 1, 1].add_(5),
            "through data": lambda net, new: net[2].norm.running_var.data.mul_(2),
            "new data": lambda net, new: setattr(net[0].weight, "data", new[0].weight * 2),
            "new layer": lambda net, new: setattr(net[2], "conv", copy.deepcopy(new[2].conv)),
            "attribute": lambda net, new: setattr(net[3], "gain", 2),
            "hook": lambda net, new: net[2].norm.register_forward_hook(lambda module, x, y: -y),
        }
        for (name, change), mode in itertools.product(changes.items(), [torch.no_grad, torch.inference_mode]):
            with self.subTest(change=name, mode=mode.__name__):
                plain, new = (
                    randomized(nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), Block(), Block())) for _ in range(2)
                )
                with mode():
                    fast = convtune.optimize(plain, self.x)
                    change(fast, new), change(plain, new)
                    if name == "new layer":  # which is not patched itself, but is traced with its parent
                        self.assertIs(type(fast[2].conv), nn.Conv2d)
                    self.assert_fast(fast, plain, self.x)

    def test_threads_share_a_model(self):
        images = [torch.randn(1, 3, 9 + i % 10, 9) for i in range(200)]
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1e-5)
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            outputs = list(pool.map(torch.inference_mode()(self.fast), sorted(images, key=torch.numel)))
        self.assert_close(outputs, [self.plain(x) for x in sorted(images, key=torch.numel)])

    def test_copies_and_pickles(self):
        torch.testing.assert_close(self.fast.state_dict(), self.plain.state_dict(), rtol=0, atol=0)
        self.assertEqual(repr(self.fast), repr(self.plain))
        twins = copy.deepcopy(self.fast), pickle.loads(pickle.dumps(self.fast))
        self.fast[0].weight.zero_()
        for twin in twins:
            self.assert_fast(twin, self.plain, self.x)
        self.assert_fast(twins[0][:3], self.plain[:3], self.x)
        self.assert_fast(convtune.optimize(twins[1], self.x), self.plain, self.x)

    def test_pickle_into_a_new_process(self):
        script = (
            "import pickle, sys, torch; torch.set_grad_enabled(False); model, x = pickle.load(sys.stdin.buffer);"
            "model(x); del torch.nn.functional.conv2d; pickle.dump(model(x), sys.stdout.buffer)"
        )
        fast = convtune.optimize(self.plain[:2], self.x)
        out = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps((fast, self.x)))
        self.assert_close(pickle.loads(out), self.plain[:2](self.x))

    def test_pickles_of_releases(self):
        releases = [torch.load(path, weights_only=False) for path in Path().glob("release-*.pt")]
        self.assertTrue(releases)
        for saved in releases:
            for fast in saved["modules"].values():
                self.assert_fast(fast, lambda _, saved=saved: saved["output"], saved["input"])

    def test_exports_tracers_and_transforms(self):
        def through_onnx(net, dynamo):
            torch.onnx.export(net, (self.x,), self.folder / "m.onnx", input_names=["x"], dynamo=dynamo, optimize=False)
            session = onnxruntime.InferenceSession(self.folder / "m.onnx")
            return lambda x: torch.from_numpy(session.run(None, {"x": x.numpy()})[0])

        for name, way in {
            "old ONNX exporter": lambda net: through_onnx(net, False),
            "new ONNX exporter": lambda net: through_onnx(net, True),
            "trace": lambda net: torch.jit.trace(net, self.x),
            "export": lambda net: torch.export.export(net, (self.x,)).module(),
            "compile": lambda net: torch.compile(net, backend="eager", fullgraph=True),
            "fx": torch.fx.symbolic_trace,
            "vmap": lambda net: lambda x: torch.vmap(net)(x[None])[0],
            "script": torch.jit.script,
        }.items():
            with self.subTest(name):
                self.assert_fast(self.fast, self.plain, self.x)
                self.assert_close(way(self.fast)(self.x * 2), self.plain(self.x * 2))

    def assert_left_to_pytorch(self, reason, run):
        for _ in range(3):
            self.assert_close(run(self.fast), run(self.plain))
        self.assertEqual(len(self.said()), 1, self.said())
        self.assertIn(reason, self.said()[0])

    def test_leaves_gradients(self):
        with torch.enable_grad():
            self.assert_left_to_pytorch("gradients", lambda net: torch.autograd.grad(net(self.x).sum(), net[0].weight))
            self.assert_fast(self.fast.requires_grad_(False), self.plain, self.x)

    def test_leaves_training(self):
        self.assert_left_to_pytorch("training", lambda net: net.train()(self.x))
        self.assert_fast(self.fast.eval(), self.plain.eval(), self.x)

    def test_leaves_another_dtype(self):
        self.assert_left_to_pytorch("float32", lambda net: net.double()(self.x.double()))

    def test_leaves_autocast(self):
        self.assert_left_to_pytorch("float32", lambda net: torch.autocast("cpu")(net)(self.x))

    def test_leaves_another_device(self):
        self.assertEqual(self.fast.to("meta")(self.x.to("meta")).shape, (1, 8, 15, 13))
        self.assertEqual(["CPU" in text for text in self.said()], [True])

    def test_leaves_a_forked_child(self):
        if not (child := os.fork()):
            try:
                self.assert_left_to_pytorch("forked", lambda net: net(self.x))
                del self.fast
                os._exit(0)
            finally:
                os._exit(1)
        self.assertEqual(os.waitpid(child, 0)[1], 0)

    def test_a_model_file_may_choose_pytorchs_backends(self):
        plain = randomized(
            nn.Sequential(Block(), nn.ConvTranspose2d(8, 2, 2, 2), nn.Flatten(2), nn.Conv1d(2, 3, 3), nn.GELU())
        )
        x, path = torch.randn(2, 8, 5, 6), self.folder / "model.json"
        for first in ["native", "torch.mkldnn", "torch.native", "torch.nnpack", "torch.packed"]:
            path.write_bytes(Path(f"{first}.json").read_bytes())  # ranks an unknown backend, that one, and blocked
            fast = pickle.loads(pickle.dumps(convtune.optimize(plain, x, model_file=path)))
            path.unlink()
            for _ in range(2):
                self.assert_close(fast(x), plain(x))
            transposed = "blocked" if first == "torch.nnpack" else first
            self.assertEqual([c.backend for c in convtune.choices(fast)], [first, first, transposed, first])


class OptimizeInNCHW(Optimize):
    seconds, layout = {"nchw": 0.25, "nhwc": 0.5}, "nchw"


class Tuning(unittest.TestCase):
    def test_tunes_into_a_store_that_a_server_then_answers_from(self):
        torch.set_num_threads(1)
        plain, x = randomized(Block()), torch.randn(1, 8, 20, 20)
        with tempfile.TemporaryDirectory() as folder, timed_as(Optimize.seconds), torch.no_grad():
            store = Path(folder, "my store.db")

            def command(*args):
                return [sys.executable, "-m", "convtune", *args, "--db", store]

            fast = convtune.optimize(plain, x, budget=8, store=store, verbose=False)
            torch.testing.assert_close(fast(x), plain(x), rtol=1e-4, atol=1e-4)
            layers = ["c=8,h=20,w=20,m=8,k=3,p=1", "c=8,h=20,w=20,m=8,k=1"]
            decisions = json.loads(subprocess.check_output(command("dispatch", *layers, "--format", "json")))
            self.assertEqual(
                [(d["source"], d["backend"]) for d in decisions],
                [("measured", c.backend) for c in convtune.choices(fast)],
            )
            self.assertLessEqual({"blocked", "torch.packed"}, {c["backend"] for c in decisions[0]["ranking"]})

            subprocess.check_call(command("pin", layers[0], "torch.native"))
            with subprocess.Popen(
                command("serve", "--listen", "127.0.0.1:0"), stderr=subprocess.STDOUT, stdout=subprocess.PIPE, text=True
            ) as server:
                try:
                    url = next(word for line in server.stdout for word in line.split() if word.startswith("http://"))
                    fast = convtune.optimize(plain, x, server=url, verbose=False)
                finally:
                    server.terminate()
            self.assertEqual(convtune.choices(fast)[0].backend, "torch.native")
            with self.assertRaisesRegex(convtune.Error, "server"):
                convtune.optimize(plain, x, server=url)
            twin = pickle.loads(pickle.dumps(fast))
            with self.assertWarnsRegex(UserWarning, "server"):
                for _ in range(2):
                    torch.testing.assert_close(twin(x), plain(x), rtol=1e-4, atol=1e-4)


if __name__ == "__main__":
    unittest.main()
