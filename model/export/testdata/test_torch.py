"""Checks the torch exports that TestTorchExport writes."""

import concurrent.futures
import copy
import io
import itertools
import pickle
import subprocess
import sys
import time
import unittest
import warnings
from unittest import mock

import onnxruntime
import torch
import tuned_nchw
import tuned_nhwc
from torch import nn

# The exported tree picks a backend by the number of output channels.
CHANNELS = {"torch.mkldnn": 4, "torch.native": 8, "torch.nnpack": 12, "torch.packed": 16}


def network():
    layers = [nn.Conv2d(c, m, 3, padding=1) for c, m in itertools.pairwise([4, *CHANNELS.values()])]
    return nn.Sequential(*layers).eval()


class Doubled(nn.Conv2d):
    def _conv_forward(self, x, weight, bias):
        return 2 * super()._conv_forward(x, weight, bias)


class Standardised(nn.Conv2d):
    def forward(self, x):
        return self._conv_forward(x, self.weight - self.weight.mean(), self.bias)


class Rigged(nn.Module):
    """Takes its time, and scales its output, by whether it is patched."""

    def __init__(self, plain_seconds, patched_seconds, patched_scale=1):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(4, 16, 3), nn.BatchNorm2d(16)
        self.rig = {False: (plain_seconds, 1), True: (patched_seconds, patched_scale)}
        self.clock = 0

    def forward(self, x):
        seconds, scale = self.rig[type(self.conv) is not nn.Conv2d]
        self.clock += seconds
        return {"y": self.norm(self.conv(x.mul_(2))) * scale}


class NCHW(unittest.TestCase):
    tuned, layout, other_layout = tuned_nchw, torch.contiguous_format, torch.channels_last

    def setUp(self):
        torch.manual_seed(0)
        torch.set_num_threads(1)
        self.enterContext(torch.no_grad())
        self.warned = self.enterContext(warnings.catch_warnings(record=True))
        warnings.simplefilter("always")
        self.tuned._warned.clear()
        self.plain = network()
        self.model = self.tuned.optimize(copy.deepcopy(self.plain))
        self.x = self.image(1, 4, 9, 11)

    def image(self, *size):
        return torch.randn(size).contiguous(memory_format=self.layout)

    def said(self):
        return [str(w.message) for w in self.warned if "convtune" in str(w.message)]

    def backends(self, model):
        return [choice.backend for choice in self.tuned.choices(model)]

    def assert_close(self, got, want):
        self.assertEqual((got.shape, got.dtype), (want.shape, want.dtype))
        self.assertLess((got - want).abs().max(), 1e-4 * want.abs().max())

    def assert_tuned(self, model):
        """Check the values, and that PyTorch's own dispatch did not compute them."""
        want = self.plain(self.x)
        with mock.patch("torch.nn.functional.conv2d", side_effect=AssertionError("not tuned")):
            self.assert_close(model(self.x), want)

    def test_calls_each_backend(self):
        self.model(self.x)
        with torch.profiler.profile() as profile:
            self.assert_tuned(self.model)
        operators = {"aten::thnn_conv2d", "aten::_nnpack_spatial_convolution", "mkldnn::_convolution_pointwise"}
        self.assertLessEqual(operators | {"aten::mkldnn_convolution"}, {event.name for event in profile.events()})
        self.assertEqual(self.tuned.choices(self.model)[1], ("1", (1, 4, 9, 11), "torch.native"))
        self.assertEqual(self.backends(self.model), list(CHANNELS))
        self.assertEqual(self.said(), [])

    def test_known_answer_overrules_the_tree(self):
        self.model(self.image(1, 4, 31, 31))
        self.assertEqual(self.backends(self.model)[0], "torch.packed")

    def test_decides_and_packs_once_per_shape(self):
        with mock.patch.object(self.tuned, "prepare", wraps=self.tuned.prepare) as prepare:
            for x in [self.x, self.image(2, 4, 5, 5)] * 3:
                self.model(x)
        self.assertEqual(prepare.call_count, 2 * len(CHANNELS))

    def test_plans_are_bounded(self):
        for size in range(3, 20):
            x = self.image(1, 4, size, size)
            self.assert_close(self.model(x), self.plain(x))
        self.assertEqual(len(self.model[3]._convtune_plans.by_size), self.tuned.MAX_PLANS)

    def test_every_padding_mode_and_geometry(self):
        geometries = [
            dict(kernel_size=3, padding=(1, 2), stride=(2, 1)),
            dict(kernel_size=(2, 4), padding="same", bias=False),
            dict(kernel_size=(3, 2), padding="same", dilation=(2, 3), groups=2),
            dict(kernel_size=3, padding="valid", groups=4, bias=False),
            dict(kernel_size=1, stride=2),
        ]
        modes = ["zeros", "reflect", "replicate", "circular"]
        for (backend, m), geometry, mode, n in itertools.product(CHANNELS.items(), geometries, modes, [1, 3]):
            with self.subTest(backend=backend, mode=mode, n=n, **geometry):
                layer, x = nn.Conv2d(4, m, padding_mode=mode, **geometry), self.image(n, 4, 9, 11)
                want, got = layer(x), self.tuned.optimize(layer)(x)
                self.assert_close(got, want)
                self.assertTrue(got.is_contiguous(memory_format=self.layout))
                excluded = backend == "torch.nnpack" and "groups" in geometry
                self.assertEqual(self.backends(layer), ["torch.native" if excluded else backend])

    def test_one_axis_and_transposed_layers(self):
        kinds = [
            (nn.Conv1d, dict(kernel_size=4, padding="same", padding_mode="reflect")),
            (nn.Conv1d, dict(kernel_size=3, stride=2, padding=1)),
            (nn.ConvTranspose1d, dict(kernel_size=5, stride=3, padding=2, output_padding=1)),
            (nn.ConvTranspose2d, dict(kernel_size=(2, 3), stride=2, groups=2, bias=False)),
        ]
        for (backend, m), (kind, geometry) in itertools.product(CHANNELS.items(), kinds):
            with self.subTest(backend=backend, kind=kind, **geometry):
                layer = kind(4, m, **geometry)
                x = self.x if layer.weight.ndim == 4 else torch.randn(2, 4, 11)
                want, twin = layer(x), pickle.loads(pickle.dumps(self.tuned.optimize(layer)))
                self.assert_close(twin(x), want)
                self.assertTrue(x.ndim == 4 or twin(x).is_contiguous())
                excluded = backend == "torch.nnpack" and layer.transposed
                self.assertEqual(self.backends(twin), ["torch.native" if excluded else backend])
                self.assert_close(torch.jit.script(twin)(x), want)
                self.assertIs(type(twin), kind)
        self.assertEqual(layer(self.x, output_size=(19, 24)).shape[2:], (19, 24))

    def test_threads_share_a_model(self):
        images = [self.image(1, 4, 5 + i % 12, 7) for i in range(96)]
        interval = sys.getswitchinterval()
        sys.setswitchinterval(1e-5)
        self.addCleanup(sys.setswitchinterval, interval)
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            outputs = list(pool.map(torch.inference_mode()(self.model), images))
        for x, y in zip(images, outputs):
            self.assert_close(y, self.plain(x))
        self.assertEqual(self.said(), [])
        self.assertTrue(torch.backends.mkldnn.enabled)

    def test_deepcopy_is_tuned_and_independent(self):
        self.model(self.x)
        twin = copy.deepcopy(self.model)
        self.model[3].weight.zero_()
        self.assert_tuned(twin)

    def test_pickle_into_a_new_process(self):
        self.model(self.x)
        script = (
            "import pickle, sys, torch; torch.set_num_threads(1); torch.set_grad_enabled(False);"
            "model, x = pickle.load(sys.stdin.buffer); del torch.nn.functional.conv2d;"
            "pickle.dump(model(x), sys.stdout.buffer)"
        )
        out = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps((self.model, self.x)))
        self.assert_close(pickle.loads(out), self.plain(self.x))

    def test_follows_changed_weights(self):
        changes = {
            "load_state_dict": lambda net, new: net.load_state_dict(new.state_dict()),
            "in place": lambda net, new: [layer.weight.mul_(3) for layer in net],
            "through data": lambda net, new: [a.weight.data.copy_(b.weight) for a, b in zip(net, new)],
            "new data": lambda net, new: setattr(net[3].weight, "data", net[3].weight * 2),
            "new parameter": lambda net, new: setattr(net[3], "weight", nn.Parameter(net[3].weight * 2)),
            "bias": lambda net, new: net[3].bias.add_(1),
            "strided bias": lambda net, new: [
                setattr(a.bias, "data", b.bias.repeat_interleave(2)[::2]) for a, b in zip(net, new)
            ],
            "negated view": lambda net, new: setattr(net[3].weight, "data", net[3].weight.data._neg_view()),
            "stride": lambda net, new: setattr(net[3], "stride", (2, 2)),
        }
        for (name, change), mode in itertools.product(changes.items(), [torch.no_grad, torch.inference_mode]):
            with self.subTest(change=name, mode=mode.__name__), mode():
                self.plain, new = network(), network()
                model = self.tuned.optimize(copy.deepcopy(self.plain))
                model(self.x)
                change(model, new), change(self.plain, new)
                self.assert_tuned(model)

    def test_follows_one_changed_weight(self):
        self.model(self.x)
        self.model[3].weight[1, 1, 1, 1] = self.plain[3].weight[1, 1, 1, 1] = 50
        self.assert_tuned(self.model)
        with torch.inference_mode():
            model = self.tuned.optimize(network())
            model.load_state_dict(self.plain.state_dict())
            model(self.x)
            self.plain[3].weight[1, 1, 1, 1] = -50
            model.load_state_dict(self.plain.state_dict())
            self.assert_tuned(model)

    def test_follows_writes_that_pytorch_does_not_count(self):
        for view in (lambda w: w.data, lambda w: w.detach().numpy()):
            model = copy.deepcopy(self.model)
            model(self.x)
            aliases = [view(layer.weight) for net in (model, self.plain) for layer in net]
            for _ in range(2):
                for alias in aliases:
                    alias[1, 0, 0, 0] += 5
                self.assert_tuned(model)
            self.model.load_state_dict(self.plain.state_dict())

    def test_model_made_in_inference_mode(self):
        with torch.inference_mode():
            model = copy.deepcopy(self.plain)
        self.assert_tuned(self.tuned.optimize(model))

    def test_state_dict_is_unchanged(self):
        self.model(self.x)
        torch.testing.assert_close(self.model.state_dict(), self.plain.state_dict(), rtol=0, atol=0)

    def test_onnx_export(self):
        self.model(self.x)
        graph = io.BytesIO()
        torch.onnx.export(self.model, (self.x,), graph, input_names=["x"], dynamo=False)
        (y,) = onnxruntime.InferenceSession(graph.getvalue()).run(None, {"x": self.x.numpy()})
        self.assert_close(torch.from_numpy(y), self.plain(self.x))
        self.assert_tuned(self.model)

    def test_tracers_and_transforms(self):
        self.model(self.x)
        ways = {
            "trace": lambda net: torch.jit.trace(net, self.x),
            "export": lambda net: torch.export.export(net, (self.x,)).module(),
            "compile": lambda net: torch.compile(net, backend="eager", fullgraph=True),
            "fx": torch.fx.symbolic_trace,
            "vmap": lambda net: lambda x: torch.vmap(net)(x[None])[0],
            "script": torch.jit.script,
        }
        for name, way in ways.items():
            with self.subTest(name):
                self.assert_close(way(self.model)(self.x), self.plain(self.x))

    def assert_left_to_pytorch(self, reason, run):
        for _ in range(2):
            self.assert_close(run(self.model).float(), run(self.plain).float())
        self.assertEqual(len(self.said()), 1, self.said())
        self.assertIn(reason, self.said()[0])
        self.assertIn(reason, self.backends(self.model)[0])

    def test_leaves_gradients(self):
        def gradient(net):
            with torch.enable_grad():
                return torch.autograd.grad(net(self.x).sum(), net[0].weight)[0]

        self.model(self.x)
        self.assert_left_to_pytorch("gradients", gradient)
        self.assert_tuned(self.model)
        self.assertEqual(self.backends(self.model), list(CHANNELS))

    def test_leaves_another_dtype(self):
        self.assert_left_to_pytorch("float32", lambda net: net.double()(self.x.double()))

    def test_leaves_autocast(self):
        self.plain.to(memory_format=self.layout)
        self.assert_left_to_pytorch("float32", lambda net: torch.autocast("cpu")(net)(self.x))

    def test_leaves_another_layout(self):
        self.assert_left_to_pytorch("layout", lambda net: net(self.x.contiguous(memory_format=self.other_layout)))

    def test_leaves_an_input_without_a_batch(self):
        self.assert_left_to_pytorch("batch", lambda net: net(self.x[0]))

    def test_leaves_another_thread_count(self):
        torch.set_num_threads(2)
        self.assert_left_to_pytorch("set_num_threads(1)", lambda net: net(self.x))

    def test_leaves_another_device(self):
        self.assertEqual(self.model.to("meta")(self.x.to("meta")).shape, (1, 16, 9, 11))
        self.assertIn("CPU", self.said()[0])

    def test_leaves_what_a_backend_refuses(self):
        layer = nn.Conv2d(4, CHANNELS["torch.nnpack"], 1, padding=2)
        self.assert_close(layer(self.x), self.tuned.optimize(layer)(self.x))
        self.assertIn("NNPACK", self.said()[0])

    def test_bad_input_gets_pytorch_s_error(self):
        self.assertEqual(self.model(self.x[:0]).shape, (0, 16, 9, 11))
        with self.assertRaisesRegex(RuntimeError, "to have 4 channels"):
            self.model(self.image(1, 5, 9, 9))

    def test_subclasses_and_computed_weights(self):
        normed = nn.utils.parametrizations.weight_norm(nn.Conv2d(16, 16, 1))
        model = nn.Sequential(Doubled(4, 16, 3), Standardised(16, 16, 3), normed)
        want = model(self.x)
        self.assert_close(self.tuned.optimize(model)(self.x), want)
        self.assertEqual(self.backends(model), ["torch.packed", "PyTorch: the weights are computed on each call"])
        twin = pickle.loads(pickle.dumps(model[0]))
        self.assert_close(twin(self.x), model[0](self.x))
        self.assertIs(type(self.tuned.undo(twin)), Doubled)

    def test_undo(self):
        weight = self.model[0].weight
        self.tuned.optimize(self.model)(self.x)  # a second time changes nothing
        self.tuned.undo(self.model)
        self.assertIs(self.model[0].weight, weight)
        for got, want in zip(self.model, self.plain):
            self.assertEqual((type(got), got.weight.stride()), (nn.Conv2d, want.weight.stride()))
            self.assertEqual(vars(got).keys(), vars(want).keys())
        self.assertTrue(torch.equal(self.model(self.x), self.plain(self.x)))

    def try_out(self, model, example):
        with mock.patch.object(time, "perf_counter", lambda: model.clock):
            return self.tuned.optimize(model, example)

    def test_example_keeps_a_faster_patch(self):
        before = self.x.clone()
        for example in [self.x, (self.x,), {"x": self.x}]:
            model = self.try_out(Rigged(2, 1), example)
            self.assertEqual(self.backends(model), ["torch.packed"])
        self.assertTrue(model.training and model.norm.num_batches_tracked == 0 and torch.equal(self.x, before))
        self.assertEqual(self.said(), [])

    def test_example_keeps_the_original_otherwise(self):
        rigs = {"2.00 times as long": (1, 2), "outputs differ": (2, 1, 1.01), "fails": (2, 1, None)}
        for reason, rig in rigs.items():
            model = self.try_out(Rigged(*rig), self.x)
            self.assertIs(type(model.conv), nn.Conv2d)
            self.assertTrue(model.conv.weight.is_contiguous())
            self.assertIn(reason, self.said()[-1])
        self.try_out(Rigged(2, 1).double(), self.x.double())
        self.assertIn("no layer ran a tuned backend", self.said()[-1])


class NHWC(NCHW):
    tuned, layout, other_layout = tuned_nhwc, torch.channels_last, torch.contiguous_format


if __name__ == "__main__":
    unittest.main()
