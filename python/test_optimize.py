"""Checks convtune.optimize, as installed from the wheel. TestWheel runs this.

Tracing is slow, so one module holds many cases. CONVTUNE_SEEDS sets how many random modules are tried.
"""

import collections
import concurrent.futures
import contextlib
import copy
import ctypes
import gc
import io
import itertools
import json
import os
import pickle
import random
import subprocess
import sys
import tempfile
import types
import unittest
import warnings
from pathlib import Path
from unittest import mock

import numpy
import onnxruntime
import torch
from torch import nn
from torch.nn import functional

import convtune
from convtune import _compile, _guards, _optimize

HEAT, LOG = 1.0, []


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1, bias=False), nn.ReLU6(inplace=True))
        self.conv, self.norm = nn.Conv2d(8, 8, 1), nn.BatchNorm2d(8)
        self.gain = 1.0

    def forward(self, x):
        y = self.norm(self.conv(self.first(x))) * self.gain
        y += x
        return functional.relu(y)


class Custom(nn.Module):
    """Has two layers and any more, and takes its forward pass as a function."""

    def __init__(self, function, *more):
        super().__init__()
        self.a, self.b, self.more = nn.Conv2d(8, 8, 3, padding=1), nn.Conv2d(8, 8, 1), nn.ModuleList(more)
        self.function, self.config = function, types.SimpleNamespace(power=1)
        self.register_buffer("ramp", torch.linspace(1, 2, 8))

    def forward(self, x, *args, **kwargs):
        return self.function(self, x, *args, **kwargs)


def randomized(model):
    for module in model.modules():
        if "Norm" in type(module).__name__:
            for t in module.state_dict().values():
                t.copy_(torch.rand(t.shape) + 0.5)
    return model.eval()


def timed_as(seconds):
    """Replace the clock, since no test may depend on speed. The plain model takes a second."""
    run = _optimize.run_example

    def run_example(model, example):
        return run(model, example)[0], seconds if any("_convtune" in vars(m) for m in model.modules()) else 1

    return mock.patch.multiple(_optimize, run_example=run_example, rounds=lambda: range(1))


class Case(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        torch.set_num_threads(1)
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        stack.enter_context(torch.no_grad())
        stack.enter_context(timed_as(0.25))
        self.warned = stack.enter_context(warnings.catch_warnings(record=True))
        self.printed = stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        warnings.simplefilter("always")
        _guards._warned.clear()

    def said(self):
        return [str(w.message) for w in self.warned if "convtune" in str(w.message)]

    def assert_close(self, got, want, **how):
        torch.testing.assert_close(got, want, rtol=1e-4, atol=2e-4, equal_nan=True, **how)

    def operators(self, model, *args):
        with torch.autograd.profiler_legacy.profile() as profile:
            model(*args)
        return collections.Counter(event.name.removeprefix("aten::") for event in profile.function_events)

    def assert_fast(self, fast, plain, *args):
        """Check the values and the strides, and that PyTorch then computes no convolution."""
        self.assert_close(fast(*copy.deepcopy(args)), plain(*copy.deepcopy(args)), check_stride=True)
        self.assertEqual(self.operators(fast, *args)["convolution"], 0, self.said())

    def optimized(self, plain, *args, **keywords):
        fast = convtune.optimize(randomized(plain), args, **keywords)
        self.assertIsNot(fast, plain, self.said())
        return fast


def written(y, x):
    y[:, 2:5] = x[:, :1]
    y[..., -3:].mul_(2)
    return y


def every_operator(m, x):
    y, f = m.a(x), functional
    rows, line = y.flatten(2).transpose(1, 2), y[:, :, 1]
    heads, attention = y.flatten(2).unflatten(1, (2, 4)).transpose(2, 3).contiguous(), f.scaled_dot_product_attention
    return [
        *(layer(y if layer.weight.ndim != 3 else line) for layer in m.more),
        *(g(y) for g in (f.silu, f.mish, f.gelu, f.hardswish, f.hardsigmoid, f.selu, torch.erf, torch.tanh, torch.exp)),
        *(f.gelu(y, approximate="tanh"), f.elu(y, 0.5), f.leaky_relu(y, 2), y.clamp(max=0.1), f.glu(y, 1), y**3, -y),
        *(2 - y, torch.add(y, x, alpha=2), (y.abs() + 1).rsqrt(), 1 / (y * y + 1), y.maximum(x), y.addcmul(x, x)),
        *(f.max_pool2d(y, 3, 2, 1, ceil_mode=True), f.avg_pool1d(line, 2), f.adaptive_max_pool2d(y, 1)),
        *(f.avg_pool2d(y, 2, 2, 1, True), f.avg_pool2d(y, 3, 1, 1, False, False), f.adaptive_avg_pool2d(y, (None, 1))),
        *(y.mean(), y.sum(-1), y.amax((1, 2), True), y.max(1)[0], y.var(1), y.norm(dim=(2, 3)), f.normalize(y)),
        *(y.softmax(1), y.log_softmax(-1), f.instance_norm(y), f.layer_norm(rows, [8]), f.group_norm(y, 2)),
        *(f.pad(y, (1, -1, 0, 2), value=3), f.pad(y, (2, 1, 0, 1), "reflect"), f.pad(line, (0, 3), "replicate")),
        *(f.interpolate(y, None, 2), f.interpolate(y, x.shape[:1:-1], mode="bilinear", align_corners=True)),
        *(f.interpolate(y, None, 1.5, "bicubic"), f.interpolate(line, 5, mode="linear"), f.pixel_shuffle(y, 2)),
        *(torch.cat(y.split([3, 5], 1)[::-1], 1), torch.stack(y.chunk(2, 1), -1), y.unbind(1)[3] + y[:, -1, -1:]),
        *(y[..., 1::2].relu(), y.mean(1, True).expand_as(y).clone(), y.permute(0, 2, 3, 1).contiguous()),
        *(f.linear(rows, m.b.weight[:, :, 0, 0], m.ramp), rows.transpose(1, 2) @ rows / 99, y * m.ramp[:, None, None]),
        *(y.flip(1, 3), y.repeat(2, 1, 2, 1), y.amin(2), y.std(1), y.to(copy=True), f.rms_norm(rows, [8])),
        *(f.upsample(y, scale_factor=2, mode="bilinear"), written(y * 2, x)),
        *(attention(heads, heads * 2, heads, is_causal=True, scale=1), attention(rows, rows, rows[..., :3])),
        *(last := y.contiguous(memory_format=torch.channels_last), last * f.adaptive_avg_pool2d(last, 1)),
    ]


def operators_of_fixed_sizes(m, x):
    y, f = m.a(x), functional
    heads = y.flatten(2).unflatten(1, (2, 4)).transpose(2, 3).contiguous()
    earlier = torch.ones(84, 84, dtype=torch.bool).tril(-1)  # hides all from the first
    return [
        *(f.interpolate(y, (30, 33)), f.interpolate(y, None, 0.7, "nearest-exact"), f.adaptive_avg_pool2d(y, (2, 3))),
        *(f.max_pool1d(y[:, :, 0], 2, dilation=2), y + y.new_ones(6).cumsum(0)),
        *(y.roll(2, 3), f.channel_shuffle(y, 2), f.scaled_dot_product_attention(heads, heads * 2, heads, earlier)),
        f.scaled_dot_product_attention(heads, heads, heads[..., :3], earlier),
    ]


def after(name, change):
    def step(m, y, kept):
        change(m, y, kept)
        return y

    return name, step


STEPS = [
    ("layer", lambda m, y, kept: m.b(y)),
    ("residual", lambda m, y, kept: m.a(y).add_(kept[-1]).relu_()),
    ("channels last", lambda m, y, kept: y.contiguous(memory_format=torch.channels_last)),
    ("transposed", lambda m, y, kept: y.transpose(2, 3)),
    ("lacking", lambda m, y, kept: y.sort(2)[0].cumsum(1) / 8),
    ("noise", lambda m, y, kept: y + torch.randn_like(y) * random.random()),
    ("dropout", lambda m, y, kept: functional.dropout(y, 0.3)),
    ("branch", lambda m, y, kept: m.b(y) if y.sum() > 0 else y * 2),
    ("through NumPy", lambda m, y, kept: torch.from_numpy(y.numpy() / 2)),
    ("global", lambda m, y, kept: y / HEAT * m.config.power),
    ("earlier", lambda m, y, kept: y * kept[0].sigmoid()),
    after("unused noise", lambda m, y, kept: torch.rand(3)),
    after("write to a view or a copy", lambda m, y, kept: y.flatten(1).mul_(0.5)),
    after("write to a copy or a view", lambda m, y, kept: y.permute(0, 2, 3, 1).reshape(-1, 8).sub_(1)),
    after("write to a slice", lambda m, y, kept: y[:, 2:5].copy_(kept[0][:, :3] * 2)),
    after("write by an overload", lambda m, y, kept: torch.ops.aten.mul_.Tensor(y, y.mean())),
    after("write to the input", lambda m, y, kept: kept[0].add_(0.25)),
    after("write to a buffer", lambda m, y, kept: m.ramp.copy_(y.mean((0, 2, 3)))),
    after("read a buffer", lambda m, y, kept: y.add_(m.ramp[:, None, None])),
    after("keep a view", lambda m, y, kept: kept.insert(1, y[:, 1:, ::2].transpose(0, 1))),
    after("set an attribute", lambda m, y, kept: setattr(m, "last", y)),
    after("log", lambda m, y, kept: LOG.append(y.amax())),
]


def random_steps(m, x):
    kept, y = [x], m.a(x)
    for _, step in m.steps:
        y, before = step(m, y, kept), y
        kept.append(before)
    return m.b(y), kept


class Graphs(Case):
    def test_every_operator_at_any_size(self):
        geometries = [dict(kernel_size=3, padding=1, stride=2), dict(kernel_size=2, dilation=2, groups=2, bias=False)]
        classes = nn.Conv1d, nn.Conv2d, nn.ConvTranspose1d, nn.ConvTranspose2d
        layers = [cls(8, 4, **geometry) for cls in classes for geometry in geometries]
        layers += [nn.ConvTranspose2d(8, 4, (2, 3), (2, 3), 1, (1, 2)), nn.Conv2d(8, 8, (2, 4), padding="same")]
        layers += [nn.utils.parametrizations.weight_norm(nn.Conv1d(8, 8, 3, padding=1, padding_mode="reflect"))]
        layers += [nn.BatchNorm2d(8), nn.GroupNorm(4, 8), nn.PReLU(8)]
        plain, x = randomized(Custom(every_operator, *layers)), torch.randn(2, 8, 7, 10)
        fast = torch.compile(plain, backend="convtune")
        torch._dynamo.mark_dynamic(x, 3)
        self.assert_fast(fast, plain, x)
        self.assertEqual([program.stayed() for program in _optimize._programs(plain)], [{}])
        x = torch.randn(2, 8, 7, 14)
        x[1, 2, 3, 4] = torch.nan
        self.assert_fast(fast, plain, x)
        self.assertEqual(self.said(), [])

    def test_operators_of_fixed_sizes(self):
        plain, x = Custom(operators_of_fixed_sizes), torch.randn(1, 8, 14, 6)
        self.assert_fast(self.optimized(plain, x), plain, x)
        self.assertNotIn("PyTorch runs", self.printed.getvalue())

    def test_one_trace_takes_any_length(self):
        plain = nn.Sequential(nn.Conv1d(8, 16, 1), nn.MaxPool1d(3, 2), nn.Conv1d(16, 8, 3), nn.Upsample(None, 2))
        fast, traces = self.optimized(plain, torch.randn(1, 8, 30)), _compile.thread.traces
        for length in (41, 50, 1500, 3000, 9001):
            self.assert_fast(fast, plain, torch.randn(1, 8, length))
        self.assertEqual(_compile.thread.traces, traces + 1)

    def test_branches_on_sizes_do_not_multiply(self):
        def halve(m, x):
            return m.b(functional.max_pool2d(m.a(functional.pad(x, (0, 1)) if x.shape[3] % 2 else x), (1, 2)))

        plain = nn.Sequential(nn.Conv2d(8, 8, 1), *(Custom(halve) for _ in range(3)))
        fast, traces = self.optimized(plain, torch.randn(1, 8, 3, 32)), _compile.thread.traces
        for width in range(33, 50):
            self.assert_fast(fast, plain, torch.randn(1, 8, 3, width))
        self.assertEqual(_compile.thread.traces, traces + 1 + 3 * 2)

    def test_a_module_that_needs_exact_sizes_is_not_traced_for_each(self):
        for forward in [
            lambda m, x: m.b(functional.avg_pool2d(m.a(x), x.shape[2:])),
            lambda m, x: m.b(sum(m.a(x)[..., i : i + 1] for i in range(x.shape[3]))),
        ]:
            plain = Custom(forward)
            fast, traces = self.optimized(plain, torch.randn(1, 8, 3, 3)), _compile.thread.traces
            for side in (4, 5, 6, 7, 3):
                self.assert_fast(fast, plain, torch.randn(1, 8, side, side))
            self.assertEqual(_compile.thread.traces, traces + 2)  # one for each layer

    def test_long_attention_stays_in_pytorch(self):
        def forward(m, x):
            heads = m.a(x).transpose(1, 3).contiguous()
            return functional.scaled_dot_product_attention(heads, heads, heads)

        plain = Custom(forward)
        fast = self.optimized(plain, torch.randn(1, 8, 5, 1))
        for length, calls in [(6, 0), (1025, 1), (1024, 0)]:
            self.assert_fast(fast, plain, x := torch.randn(1, 8, length, 1))
            self.assertEqual(self.operators(fast, x)["_scaled_dot_product_flash_attention_for_cpu"], calls)

    def test_random_modules_do_what_plain_ones_do(self):
        def observe(net, seed):
            torch.manual_seed(seed), random.seed(seed), LOG.clear()
            x = torch.randn(2, 8, 6, 6)
            y, kept = net(x)
            kept[-1].add_(1)  # which shows what aliases it
            strides = [t.stride() for t in (y, *kept)]
            return y, kept, strides, x, net.ramp, vars(net).get("last", 0), LOG[:], torch.rand(1), random.random()

        for seed in range(int(os.environ.get("CONVTUNE_SEEDS", 6))):
            plain = Custom(random_steps)
            plain.steps = random.Random(seed).sample(STEPS, 5)
            with self.subTest(seed=seed, steps=[name for name, _ in plain.steps]):
                fast = self.optimized(plain, torch.randn(2, 8, 6, 6))
                for call in range(4):
                    plain.config.power = fast.config.power = 1 + call // 3
                    globals().update(HEAT=1.0 + call // 3)
                    self.assert_close(observe(fast, call), observe(plain, call))

    def test_says_what_stays_in_pytorch(self):
        def forward(m, x, scale=1):
            y = m.b(functional.interpolate(m.a(x).cumsum(1), None, 1.1))
            return functional.conv2d(y, y[:, :, :1, :1]) * scale if y.sum() > -1e9 else y

        plain, x = Custom(forward).eval(), torch.randn(1, 8, 5, 5)
        fast = convtune.optimize(plain, {"x": x, "scale": 2})
        self.assert_close(fast(x=x, scale=2), plain(x, 2))
        self.assertRegex(self.printed.getvalue(), r"(?s)tracing.*Python runs .*test_optimize.py:\d+.*compiling")
        self.assertIn("PyTorch runs 1 of aten.cumsum: the compiler lacks it", self.printed.getvalue())
        self.assertIn("1000.00 ms before, 250.00 ms after: 4.00x", self.printed.getvalue())

    def test_compiles_each_side_of_a_child_that_cannot_be_traced(self):
        layers = [nn.Conv2d(8, 8, 1), nn.SiLU(), torch.jit.script(nn.GroupNorm(2, 8)), nn.Conv2d(8, 8, 1), nn.SiLU()]
        plain, x = nn.Sequential(*layers), torch.randn(1, 8, 5, 5)
        self.assert_fast(fast := self.optimized(plain, x), plain, x)
        self.assertEqual(self.operators(fast, x)["silu"], 0)

    def test_keeps_the_original_otherwise(self):
        x, counter = torch.randn(1, 8, 5, 5), itertools.count()
        for reason, model, example in [
            ("2.00 times as long", nn.Conv2d(8, 8, 1), x),
            ("no float32", nn.Conv2d(8, 8, 1).double(), x.double()),
            ("no float32", nn.Linear(5, 5), x),
            ("outputs differ", Custom(lambda m, x: m.a(x) + next(counter)), x),
            ("no tensor", Custom(lambda m, x: m.a(x).ndim), x),
        ]:
            with timed_as(2):
                self.assertIs(convtune.optimize(model, example), model)
            self.assertIn(reason, self.said()[-1])

    def test_the_first_call_neither_traces_nor_compiles(self):
        plain, x = Block(), torch.randn(1, 8, 5, 5)
        with torch.enable_grad():
            fast, traces = self.optimized(plain, x), _compile.thread.traces
        with torch.inference_mode(), mock.patch.object(_compile, "Program") as compiled:
            self.assert_close(fast(x), plain(x))
        self.assertEqual((_compile.thread.traces, compiled.called), (traces, False))
        self.assertEqual([program.stamp.copies for program in _optimize._programs(fast)], [{}])

    def test_torch_compile_sees_another_view_of_a_weight(self):
        net, x = nn.Sequential(nn.Conv2d(8, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3)).eval(), torch.randn(1, 8, 9, 9)
        self.assert_close((fast := torch.compile(net, backend="convtune"))(x), net(x))
        net[0].weight.transpose_(2, 3)
        self.assert_close(fast(x), net(x))
        net[0].weight.data, net[0].bias.data = net[0].weight.data[:4], net[0].bias.data[:4]
        net[2].weight.data = net[2].weight.data[:, :4]
        self.assert_close(fast(x), net(x))

    def test_torch_compile_sees_hooks_and_other_instances(self):
        blocks, x = [randomized(Block()) for _ in range(2)], torch.randn(1, 8, 5, 5)
        for block in blocks:
            self.assert_fast(fast := torch.compile(block, backend="convtune"), block, x)
        block.conv.register_forward_pre_hook(lambda module, args: -args[0])
        with torch._inductor.config.patch(freezing=True):
            self.assert_fast(fast, block, x)
        with torch.enable_grad():
            self.assert_close(*(torch.autograd.grad(net(x).sum(), block.conv.weight) for net in (fast, block)))

    def test_leaves_the_callers_model_and_example(self):
        plain, x = (
            Custom(lambda m, x: m.a(x.mul_(2)) * m.ramp.add_(1) + m.b.bias.mul_(2)).train(),
            torch.randn(2, 8, 5, 8),
        )
        state, before = copy.deepcopy(plain.state_dict()), x.clone()
        fast = convtune.optimize(plain, x)
        torch.testing.assert_close(fast.state_dict(), state, rtol=0, atol=0)
        for t in fast.state_dict().values():
            t.zero_()
        torch.testing.assert_close((plain.state_dict(), x), (state, before), rtol=0, atol=0)
        self.assertEqual((type(plain.a), plain.b.training, fast.b.training), (nn.Conv2d, True, False))

    def test_pickles_of_releases(self):
        releases = [torch.load(path, weights_only=False) for path in Path().glob("release-*.pt")]
        self.assertTrue(releases)
        for saved in releases:
            for fast in saved["modules"].values():
                self.assert_fast(fast, lambda _, saved=saved: saved["output"], saved["input"])

    def test_a_model_file_may_choose_pytorchs_backends(self):
        plain = nn.Sequential(nn.Conv2d(8, 8, 3), nn.ConvTranspose2d(8, 2, 2, 2), nn.Flatten(2), nn.Conv1d(2, 3, 3))
        x, path = torch.randn(2, 8, 5, 6), self.folder / "model.json"
        for first in ["native", "torch.mkldnn", "torch.native", "torch.nnpack", "torch.packed"]:
            path.write_bytes(Path(f"{first}.json").read_bytes())  # ranks an unknown backend, that one, and blocked
            fast = self.optimized(plain, x, model_file=path)
            path.unlink()
            self.assert_close(fast(x), plain(x), check_stride=True)
            transposed = "blocked" if first == "torch.nnpack" else first
            self.assertEqual([c.backend for c in convtune.choices(fast)], [first, transposed, first])
        torch.compile(plain, backend="convtune", options={"model_file": "native.json"})(x)
        self.assertEqual([c.backend for c in convtune.choices(plain)], ["native"] * 3)

    def test_tunes_into_a_store_that_a_server_then_answers_from(self):
        plain, x, store = Block(), torch.randn(1, 8, 20, 20), self.folder / "my store.db"

        def command(*args):
            return [sys.executable, "-m", "convtune", *args, "--db", store]

        fast = self.optimized(plain, x, budget=6, store=store, verbose=False)
        self.assert_close(fast(x), plain(x))
        layers = ["c=8,h=20,w=20,m=8,k=3,p=1", "c=8,h=20,w=20,m=8,k=1"]
        decisions = json.loads(subprocess.check_output(command("dispatch", *layers, "--format", "json")))
        self.assertEqual(
            [(d["source"], d["backend"]) for d in decisions], [("measured", c.backend) for c in convtune.choices(fast)]
        )
        self.assertLessEqual({"blocked", "torch.packed"}, {c["backend"] for c in decisions[0]["ranking"]})

        subprocess.check_call(command("pin", layers[0], "torch.native"))
        with subprocess.Popen(
            command("serve", "--listen", "127.0.0.1:0"), stderr=subprocess.STDOUT, stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                url = next(word for line in server.stdout for word in line.split() if word.startswith("http://"))
                fast = self.optimized(plain, x, server=url, verbose=False)
            finally:
                server.terminate()
        self.assertEqual(convtune.choices(fast)[0].backend, "torch.native")
        with self.assertRaisesRegex(convtune.Error, "server"):
            convtune.optimize(plain, x, server=url)
        self.assert_close(pickle.loads(pickle.dumps(fast))(x), plain(x))
        self.assertIn("server", self.said()[-1])
        self.assertEqual(self.printed.getvalue(), "")


class Modules(Case):
    """Works on copies of one optimised module, which share its graphs."""

    original = None

    def setUp(self):
        super().setUp()
        self.plain, self.x = self.network(), torch.randn(1, 3, 31, 27)
        Modules.original = Modules.original or self.optimized(self.plain, self.x)
        self.fast = copy.deepcopy(self.original)
        self.fast.load_state_dict(self.plain.state_dict())

    def network(self):
        return randomized(nn.Sequential(nn.Conv2d(3, 8, 3, 2), nn.SiLU(), Block()))

    def test_is_one_call_of_the_library(self):
        self.assert_fast(self.fast, self.plain, self.x)
        self.assertFalse({"add", "mul", "relu", "hardtanh", "silu"} & set(self.operators(self.fast, self.x)))
        self.assertEqual(
            [c[:2] for c in convtune.choices(self.fast)],
            [("0", (1, 3, 31, 27)), ("2.first.0", (1, 8, 15, 13)), ("2.conv", (1, 8, 15, 13))],
        )
        self.assertEqual(repr(self.fast), repr(self.plain))
        self.assertEqual(self.said(), [])

    def test_any_size_and_threads(self):
        fast, sizes = pickle.loads(pickle.dumps(self.fast)), [(9 + 7 * i, 150 - 5 * i) for i in range(20)]
        images, traces = [torch.randn(1, 3, *size) for size in sizes], _compile.thread.traces
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1e-4)
        torch.set_num_threads(2)
        with concurrent.futures.ThreadPoolExecutor(3) as pool:
            self.assert_close(list(pool.map(torch.no_grad()(fast), images * 2)), list(map(self.plain, images * 2)))
        for x in images:
            self.assert_fast(fast, self.plain, x)
        self.assertEqual(_compile.thread.traces, traces)
        self.assertEqual(fast(self.x[:0]).shape, (0, 8, 15, 13))
        with self.assertRaisesRegex(RuntimeError, "to have 3 channels"):
            fast(torch.randn(1, 5, 9, 9))

    def test_follows_weights_however_they_are_written(self):
        def through(view):
            def change(net):
                alias = view(net[0].weight.detach())
                for value in (3, 4):
                    yield
                    alias[1] = value

            return change

        def once(change):
            return lambda net: (change(net) for _ in range(2))

        def replace(net, convert):
            net[0].weight.data = convert(net[0].weight.detach())

        def elsewhere(convert):
            def change(net):
                replace(net, convert)
                yield from through(lambda w: w.data)(net)

            return change

        def address_kept_over_a_load(net):
            alias = (ctypes.c_float * 2).from_address(net[0].weight.data_ptr())
            yield
            yield net.load_state_dict(state)
            alias[1] = 3

        state = self.network().state_dict()
        for name, change in {
            "load_state_dict": once(lambda net: net.load_state_dict(state)),
            "assigned state": once(lambda net: net.load_state_dict(copy.deepcopy(state), assign=True)),
            "one weight": once(lambda net: net[0].weight[1, 1, 1, 1].add_(5)),
            "a buffer's data": once(lambda net: net[2].norm.running_var.data[3].mul_(2)),
            "a new buffer": once(lambda net: setattr(net[2].norm, "running_var", net[2].norm.running_var * 2)),
            "new data": once(lambda net: replace(net, lambda w: w.flip(0))),
            "inference mode": once(torch.inference_mode()(lambda net: net[0].bias.data.add_(1))),
            "a view": through(lambda w: w.view(-1)),
            "NumPy": through(torch.Tensor.numpy),
            "DLPack": through(numpy.from_dlpack),
            "an address": through(lambda w: (ctypes.c_float * 2).from_address(w.data_ptr())),
            "an address that is kept over a load": address_kept_over_a_load,
            "shared memory": elsewhere(lambda w: w.clone().share_memory_()),
            "NumPy's memory": elsewhere(lambda w: torch.from_numpy(w.numpy().copy())),
        }.items():
            with self.subTest(name):
                fast, plain = copy.deepcopy((self.fast, self.plain))
                fast(self.x)
                for _ in itertools.zip_longest(change(fast), change(plain)):
                    self.assert_fast(fast, plain, self.x)
                self.assert_fast(fast, plain, self.x)

    def test_weights_that_keep_changing_are_not_compiled_each_time(self):
        with mock.patch.object(_compile, "Program", wraps=_compile.Program) as compiled:
            for _ in range(8):
                self.fast[0].weight.mul_(0.9), self.plain[0].weight.mul_(0.9)
                self.assert_close(self.fast(self.x), self.plain(self.x))
        self.assertEqual(compiled.call_count, 3)
        self.assert_fast(self.fast, self.plain, self.x)

    def test_each_graph_sees_a_write(self):
        inner = torch.randn(1, 8, 6, 6)
        for write in (lambda w: w, lambda w: w.data):
            self.fast(self.x)
            write(self.fast[2].conv.weight).add_(1), self.plain[2].conv.weight.add_(1)
            self.assert_fast(self.fast[2], self.plain[2], inner)
            self.assert_fast(self.fast, self.plain, self.x)

    def test_follows_other_changes(self):
        def prune(net):
            net[2].first[0].weight.data = net[2].first[0].weight[:4].clone()
            net[2].conv.weight.data = net[2].conv.weight[:, :4].clone()

        self.fast = pickle.loads(pickle.dumps(self.fast))  # with graphs of its own
        self.fast(self.x)
        for change in [
            lambda net: net[2].norm.register_forward_hook(lambda module, x, y: -y),
            lambda net: setattr(net[2], "gain", 2),
            prune,
            lambda net: net.__setitem__(1, torch.jit.script(nn.Tanh())),
        ]:
            change(self.fast), change(self.plain)
            self.assert_fast(self.fast, self.plain, self.x)

    def test_sees_a_later_global_hook(self):
        self.fast(self.x)
        with nn.modules.module.register_module_forward_hook(lambda m, x, y: -y if isinstance(m, nn.SiLU) else None):
            self.assert_close(self.fast(self.x), self.plain(self.x))

    def test_a_dropped_module_frees_its_programs(self):
        self.fast(self.x)
        gc.collect()
        programs = len(_compile.PROGRAMS)
        del self.fast
        gc.collect()
        self.assertEqual(len(_compile.PROGRAMS), programs - 1)

    def test_exports_tracers_and_transforms(self):
        def through_onnx(net):
            torch.onnx.export(net, (self.x,), self.folder / "m.onnx", input_names=["x"], dynamo=False)
            session = onnxruntime.InferenceSession(self.folder / "m.onnx")
            return lambda x: torch.from_numpy(session.run(None, {"x": x.numpy()})[0])

        for name, way in {
            "ONNX": through_onnx,
            "trace": lambda net: torch.jit.trace(net, self.x),
            "export": lambda net: torch.export.export(net, (self.x,)).module(),
            "compile": lambda net: torch.compile(net, backend="eager", fullgraph=True),
            "fx": torch.fx.symbolic_trace,
            "vmap": lambda net: lambda x: torch.vmap(net)(x[None])[0],
            "optimize": lambda net: convtune.optimize(net, self.x),
            "script": torch.jit.script,
        }.items():
            with self.subTest(name):
                self.assert_fast(self.fast, self.plain, self.x)
                self.assert_close(way(self.fast)(self.x * 2), self.plain(self.x * 2))

    def assert_left_to_pytorch(self, reason, run):
        for _ in range(2):
            self.assert_close(run(self.fast), run(self.plain))
        self.assertEqual(len(self.said()), 1, self.said())
        self.assertIn(reason, self.said()[0])

    def test_leaves_gradients(self):
        with torch.enable_grad():
            self.assert_left_to_pytorch("gradients", lambda net: torch.autograd.grad(net(self.x).sum(), net[0].weight))
        self.assert_fast(self.fast, self.plain, self.x)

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


if __name__ == "__main__":
    unittest.main()
