"""Export networks into a folder, and print the sizes of their convolutions as JSON."""

import json
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import onnx
import torch
from torch import nn
from torch.nn import functional as F
from torchvision import models


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect")
        self.down = nn.Conv2d(8, 16, 4, padding="same")
        self.up = nn.ConvTranspose2d(16, 8, 3, 2, 1, output_padding=1)
        self.join = nn.Conv2d(16, 16, 3)
        self.fine = nn.Conv2d(4, 4, 3)
        self.last = nn.Conv2d(2, 2, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skip = F.group_norm(self.first(x), 2)
        y = self.up(self.down(F.max_pool2d(skip, 2)))
        y = F.pad(y, [0, skip.size(3) - y.size(3), 0, skip.size(2) - y.size(2)])
        y = F.pixel_shuffle(self.join(torch.cat([skip, y], 1)), 2)
        y = self.fine(F.interpolate(y, scale_factor=0.75, mode="bilinear"))
        y = F.avg_pool2d(y[..., 1::2, :-1:2], 3, 2, 1, ceil_mode=True)
        return self.last(y.chunk(2, 1)[1])


class Audio(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encode = nn.Conv1d(1, 16, 10, 5)
        self.lstm = nn.LSTM(16, 12, batch_first=True, bidirectional=True)
        self.attend = nn.TransformerEncoderLayer(24, 4, 32, batch_first=True)
        self.causal = nn.Conv1d(24, 24, 7, dilation=3, groups=4)
        self.decode = nn.ConvTranspose1d(12, 4, 16, 8, 4)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.lstm(self.encode(x.unsqueeze(1)).transpose(1, 2))[0]
        y = F.pad(self.attend(y).transpose(1, 2), (18, 0))
        return self.decode(F.glu(self.causal(y), 1))


IMAGE = (1, 3, 97, 129)
BARE = {"weights_backbone": None}
NETWORKS: list[tuple[Callable[[], nn.Module], tuple[int, ...], list[int]]] = [
    (UNet, IMAGE, [11, 13, 18]),
    (Audio, (1, 801), [14, 17]),
    (lambda: models.googlenet(init_weights=False, aux_logits=False), IMAGE, [10]),
    (models.shufflenet_v2_x0_5, IMAGE, [9, 18]),
    (lambda: models.MaxVit((64, 64), 16, 2, [16, 32], [1, 1], 8, 0.0), (1, 3, 64, 64), [17]),
    (lambda: models.segmentation.lraspp_mobilenet_v3_large(**BARE), IMAGE, [11]),
    (lambda: models.detection.ssdlite320_mobilenet_v3_large(**BARE), IMAGE, [12]),
    (lambda: models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(**BARE), IMAGE, [11]),
]


def sizes(x: Sequence[int], y: Sequence[int]) -> list[int]:
    """Return n, c, m and the output size of a layer from x to y."""
    return [y[0], x[1], y[1], y[2] if len(y) == 4 else 1, y[-1]]


def traced(model: nn.Module, x: torch.Tensor) -> list[list[int]]:
    layers: list[list[int]] = []
    hooks = [
        m.register_forward_hook(lambda _, ins, out: layers.append(sizes(ins[0].shape, out.shape)))
        for m in model.modules()
        if isinstance(m, nn.modules.conv._ConvNd)
    ]
    model(x)
    for hook in hooks:
        hook.remove()
    return layers


def exported(folder: str) -> Iterator[dict[str, object]]:
    for i, (build, size, opsets) in enumerate(NETWORKS):
        model, x = build().eval(), torch.rand(size)
        layers = traced(model, x)
        for opset in opsets:
            path = f"{folder}/{i}-{type(model).__name__}-{opset}.onnx"
            axes = {"x": {0: "batch", len(size) - 1: "width"}}
            torch.onnx.export(
                model, (x,), path, opset_version=opset, dynamo=False, input_names=["x"], dynamic_axes=axes
            )
            yield {"path": path, "inputs": {"x": size}, "layers": layers}


def light() -> Iterator[dict[str, object]]:
    for path in sorted(Path(onnx.__path__[0], "backend/test/data/light").glob("*.onnx")):
        graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
        values = [*graph.input, *graph.value_info, *graph.output]
        dims = {v.name: [d.dim_value for d in v.type.tensor_type.shape.dim] for v in values}
        layers = [sizes(dims[n.input[0]], dims[n.output[0]]) for n in graph.node if n.op_type == "Conv"]
        yield {"path": str(path), "layers": layers}


warnings.simplefilter("ignore")
torch.set_num_threads(1)
print(json.dumps([*exported(sys.argv[1]), *light()]))
