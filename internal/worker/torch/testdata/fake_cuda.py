# Goes before the worker, and makes the CPU pass for two GPUs. Each stand-in checks how it is called.

import contextlib
import os
import sys
import threading
import traceback
import types

import torch


def _pretend():
    cudnn, real_device, pending, searched = torch.backends.cudnn, torch.device, [], set()
    tf32, library = os.environ["STAND_IN_DTYPE"] == "tf32", os.environ["STAND_IN_LIBRARY"]
    torch.version.hip = "6.0" if library == "Miopen" else None

    class Device(type):
        def __call__(cls, *args):
            return real_device("cpu") if args[0] == "cuda" else real_device(*args)

    def checked(real):
        def call(*args):
            assert cudnn.allow_tf32 == tf32 and not torch.backends.cuda.matmul.allow_tf32
            assert cudnn.benchmark == (threading.current_thread() is not threading.main_thread())
            if cudnn.benchmark and (key := (args[0].shape, args[1].shape, args[0].stride())) not in searched:
                searched.add(key)
                main = sys._current_frames()[threading.main_thread().ident]
                assert "prepare" in [frame.name for frame in traceback.extract_stack(main)], "a timed run searches"
            return real(*args)

        return call

    def cudnn_convolution(x, w, padding, stride, dilation, groups, benchmark, deterministic, allow_tf32):
        assert benchmark == cudnn.benchmark and cudnn.enabled and not deterministic and allow_tf32 == tf32
        assert library == "Cudnn"
        pending.append(True)
        return torch.conv2d(x, w, None, stride, padding, dilation, groups)

    def choice(x, w, bias, stride, padding, dilation, transposed, extra, groups, sizes):
        if transposed and any(e >= s for e, s in zip(extra, stride)):
            return types.SimpleNamespace(name="SlowTranspose2d")
        return types.SimpleNamespace(name="CudaDepthwise2d" if groups == x.shape[1] > 1 and not transposed else library)

    def tolist(tensor, real=torch.Tensor.tolist):
        assert not pending, "the clock was stopped before the device had finished"
        return real(tensor)

    torch.device = Device("device", (), {})
    torch.cuda.device_count = lambda: 2
    torch.cuda.device = lambda device: contextlib.nullcontext()
    torch.cuda.synchronize = lambda device: pending.clear()
    torch.cuda.get_device_properties = lambda index: types.SimpleNamespace(name="Stand-in", uuid=f"GPU-{index}")
    torch.cudnn_convolution, torch.convolution = checked(cudnn_convolution), checked(torch.convolution)
    torch._C._select_conv_backend, torch.Tensor.tolist = choice, tolist
    cudnn.is_available, cudnn.version = lambda: True, lambda: 90000


_pretend()
