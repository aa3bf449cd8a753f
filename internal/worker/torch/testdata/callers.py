"""Models that reach a convolution by other ways than nn.Conv2d. Each takes an input of 1x4x8x8."""

import threading
import warnings

import torch
import torchvision
from torch import nn
from torch.ao.nn import quantized
from torch.nn import functional
from torch.utils import mkldnn

warnings.simplefilter("ignore")
aten = torch.ops.aten
EXAMPLE = (torch.rand(1, 4, 8, 8),)


def ones(*size):
    return torch.ones(size)


def plain(channels):
    return nn.Sequential(nn.Conv2d(4, channels, 3), nn.ReLU()).eval()


@torch.jit.script
def scripted_function(x, w):
    return functional.conv2d(x, w, stride=2)


@torch.library.custom_op("demo::block", mutates_args=())
def block(x: torch.Tensor) -> torch.Tensor:
    return functional.conv2d(x, ones(1, 4, 1, 1))


class Listed(nn.Module):
    """Each layer has its own number of output channels, counting from 1."""

    def __init__(self):
        super().__init__()
        self.script = torch.jit.script(plain(8))
        self.trace = torch.jit.trace(plain(9), EXAMPLE)
        self.frozen = torch.jit.freeze(torch.jit.script(plain(10)))
        self.export = torch.export.export(nn.Sequential(nn.Conv2d(4, 11, 2, padding="same")), EXAMPLE).module()
        self.core = torch.export.export(plain(12), EXAMPLE).run_decompositions().module()
        self.mkldnn = mkldnn.to_mkldnn(nn.Conv2d(4, 14, 3, padding=1, groups=2))
        self.int8 = quantized.Conv2d(4, 15, 3, stride=2)
        self.int8_1d = quantized.Conv1d(4, 16, 3, padding=1, dilation=2)
        self.int8_up = quantized.ConvTranspose2d(4, 17, 2, stride=2)
        self.cast = nn.Conv2d(4, 18, 1)

    def forward(self, x):
        torch.convolution(x, ones(1, 4, 3, 3), None, [2], [1], [1], False, [0], 1)
        aten.conv2d(x, ones(2, 2, 1, 1), groups=2)
        aten.convolution.default(x[:, :, 0], ones(4, 3, 3), None, [2], [1], [1], True, [1], 1)
        aten.conv_transpose2d.input(x, ones(4, 4, 2, 2), None, [2, 2])
        aten.thnn_conv2d(x, ones(5, 4, 3, 3), [3, 3])
        scripted_function(x, ones(6, 4, 1, 1))
        with torch.inference_mode():
            scripted_function(x, ones(7, 4, 1, 1))
        for part in self.script, self.trace, self.frozen, self.export, self.core:
            part(x)
        q = torch.quantize_per_tensor(x, 0.1, 0, torch.quint8)
        functional.conv2d(q.dequantize(), torch.quantize_per_tensor(ones(13, 4, 1, 1), 1, 0, torch.qint8).dequantize())
        self.mkldnn(x.to_mkldnn())
        self.int8(q)
        self.int8_1d(q[:, :, 0])
        self.int8_up(q)
        with torch.autocast("cpu", torch.bfloat16):
            self.cast(x)
        return torch.convolution(x[:, None], ones(1, 1, 1, 1, 1), None, [1], [0], [1], False, [0], 1)


class Hidden(nn.Module):
    def __init__(self):
        super().__init__()
        self.optimized = torch.jit.optimize_for_inference(torch.jit.script(plain(2)))
        self.seen, self.elsewhere = plain(1), plain(3)

    def forward(self, x):
        self.optimized(x)
        block(x)
        torch.conv_tbc(x[0], ones(1, 8, 8), ones(8))
        torchvision.ops.deform_conv2d(x, ones(1, 2, 8, 8), ones(4, 4, 1, 1))
        thread = threading.Thread(target=self.elsewhere, args=(x,))
        thread.start()
        thread.join()
        return self.seen(x)


def exported():
    return torch.export.export(plain(1), EXAMPLE)


def scripted():
    return torch.jit.script(plain(1))
