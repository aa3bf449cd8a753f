"""Networks of every kind that convtune runs, with random weights, for benchmarks and tests.

    python benchmarks/pytorch/zoo.py FOLDER [--dynamo] [--open] [NAME...]

writes each as NAME.onnx, with an input and PyTorch's outputs in NAME.npz. Needs torchvision and timm.
"""

import argparse
import contextlib
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy
import timm
import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional


def block(c: int, m: int, k: int = 1, stride: int = 1, activation: Callable[[], nn.Module] = nn.SiLU) -> nn.Module:
    return nn.Sequential(nn.Conv2d(c, m, k, stride, k // 2, bias=False), nn.BatchNorm2d(m), activation())


def doubled(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2.0)


class CrossStage(nn.Module):
    """Splits its channels, runs bottlenecks on one half, and joins every result."""

    def __init__(self, c: int, m: int, depth: int, residual: bool) -> None:
        super().__init__()
        half = m // 2
        self.first, self.last, self.residual = block(c, m), block(half * (depth + 2), m), residual
        self.bottlenecks = nn.ModuleList(
            nn.Sequential(block(half, half, 3), block(half, half, 3)) for _ in range(depth)
        )

    def forward(self, x: Tensor) -> Tensor:
        left, right = self.first(x).chunk(2, 1)
        parts = [left, right]
        for bottleneck in self.bottlenecks:
            y = bottleneck(parts[-1])
            parts.append(parts[-1] + y if self.residual else y)
        return self.last(torch.cat(parts, 1))


class Yolo(nn.Module):
    """A detector with the layers of YOLOv8n, up to its decoded boxes and scores."""

    def __init__(self) -> None:
        super().__init__()
        stages = [
            nn.Sequential(block(c, 2 * c, 3, 2), CrossStage(2 * c, 2 * c, depth, True))
            for c, depth in [(16, 1), (32, 2), (64, 2), (128, 1)]
        ]
        self.stages = nn.ModuleList([nn.Sequential(block(3, 16, 3, 2), *stages[:2]), *stages[2:]])
        self.squeeze, self.pool, self.pooled = block(256, 128), nn.MaxPool2d(5, 1, 2), block(512, 256)
        self.neck = nn.ModuleList(
            CrossStage(c, m, 1, False) for c, m in [(384, 128), (192, 64), (192, 128), (384, 256)]
        )
        self.down = nn.ModuleList(block(c, c, 3, 2) for c in (64, 128))
        self.boxes, self.scores = (
            nn.ModuleList(nn.Sequential(block(c, m, 3), block(m, m, 3), nn.Conv2d(m, m, 1)) for c in (64, 128, 256))
            for m in (64, 80)
        )
        self.expectation = nn.Conv2d(16, 1, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        fine = self.stages[0](x)
        middle = self.stages[1](fine)
        pyramid = [self.squeeze(self.stages[2](middle))]
        for _ in range(3):
            pyramid.append(self.pool(pyramid[-1]))
        coarse = self.pooled(torch.cat(pyramid, 1))
        middle = self.neck[0](torch.cat([doubled(coarse), middle], 1))
        fine = self.neck[1](torch.cat([doubled(middle), fine], 1))
        middle = self.neck[2](torch.cat([self.down[0](fine), middle], 1))
        coarse = self.neck[3](torch.cat([self.down[1](middle), coarse], 1))
        return self.decode([fine, middle, coarse])

    def decode(self, maps: list[Tensor]) -> Tensor:
        heads, centres, strides = [], [], []
        for i, y in enumerate(maps):
            heads.append(torch.cat([self.boxes[i](y), self.scores[i](y)], 1).flatten(2))
            rows, columns = torch.meshgrid(torch.arange(y.shape[2]), torch.arange(y.shape[3]), indexing="ij")
            centres.append(torch.stack([columns, rows]).flatten(1) + 0.5)
            strides.append(torch.full_like(centres[-1][:1], 8 << i))
        bins, scores = torch.cat(heads, 2).split([64, 80], 1)
        bins = bins.reshape(bins.shape[0], 4, 16, -1).transpose(1, 2).softmax(1)
        before, after = self.expectation(bins)[:, 0].chunk(2, 1)
        boxes = torch.cat([torch.cat(centres, 1) + (after - before) / 2, before + after], 1)
        return torch.cat([boxes * torch.cat(strides, 1) / 640, scores.sigmoid()], 1)


class SsdLite(nn.Module):
    """Torchvision's SSDLite, up to its heads."""

    def __init__(self) -> None:
        super().__init__()
        detector = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)
        self.backbone, self.head = detector.backbone, detector.head

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        heads = self.head(list(self.backbone(x).values()))
        return heads["bbox_regression"], heads["cls_logits"].softmax(-1)


class Segmenter(nn.Module):
    """One of torchvision's segmentation networks, with a tensor for its result."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.network = torchvision.models.get_model(name, weights_backbone=None)

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x)["out"]


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256, 512)) -> None:
        super().__init__()

        def twice(c: int, m: int) -> nn.Module:
            return nn.Sequential(block(c, m, 3, activation=nn.ReLU), block(m, m, 3, activation=nn.ReLU))

        self.encoders = nn.ModuleList(twice(c, m) for c, m in zip((3, *widths), widths, strict=False))
        self.ups = nn.ModuleList(nn.ConvTranspose2d(2 * m, m, 2, 2) for m in widths[-2::-1])
        self.decoders = nn.ModuleList(twice(2 * m, m) for m in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for encoder in self.encoders:
            skips.append(encoder(functional.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for up, decoder in zip(self.ups, self.decoders, strict=True):
            x = decoder(torch.cat([skips.pop(), up(x)], 1))
        return self.head(x)


class Upscaler(nn.Module):
    """Four times the resolution, from plain convolutions and a pixel shuffle."""

    def __init__(self) -> None:
        super().__init__()
        layers = [layer for c in [3] + [64] * 8 for layer in (nn.Conv2d(c, 64, 3, padding=1), nn.PReLU(64))]
        self.body = nn.Sequential(*layers, nn.Conv2d(64, 48, 3, padding=1), nn.PixelShuffle(4))

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + functional.interpolate(x, scale_factor=4.0)


class TextDetector(nn.Module):
    """A light backbone, a feature pyramid and a map of where text is, as in DBNet."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = timm.create_model("mobilenetv3_large_100", features_only=True, out_indices=(1, 2, 3, 4))
        self.laterals = nn.ModuleList(nn.Conv2d(c, 96, 1) for c in (24, 40, 112, 960))
        self.smoothers = nn.ModuleList(nn.Conv2d(96, 24, 3, padding=1) for _ in range(4))
        up = [nn.ConvTranspose2d(24, 24, 2, 2), nn.BatchNorm2d(24), nn.ReLU(), nn.ConvTranspose2d(24, 1, 2, 2)]
        self.head = nn.Sequential(block(96, 24, 3, activation=nn.ReLU), *up, nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        maps, levels = self.backbone(x), []
        y = self.laterals[3](maps[3])
        for i in (3, 2, 1, 0):
            y = y if i == 3 else self.laterals[i](maps[i]) + doubled(y)
            levels.append(functional.interpolate(self.smoothers[i](y), scale_factor=2.0**i))
        return self.head(torch.cat(levels, 1))


class Vocoder(nn.Module):
    """Sound from a spectrogram, by transposed and dilated 1-D convolutions, as in HiFi-GAN."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.last = nn.Conv1d(80, 256, 7, padding=3), nn.Conv1d(32, 1, 7, padding=3)
        self.ups = nn.ModuleList(
            nn.ConvTranspose1d(2 * m, m, 2 * s, s, s // 2) for m, s in [(128, 8), (64, 8), (32, 4)]
        )
        self.dilated = nn.ModuleList(
            nn.Conv1d(m, m, k, dilation=d, padding=d * (k // 2))
            for m in (128, 64, 32)
            for k, d in [(3, 1), (5, 2), (7, 6)]
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        for i, up in enumerate(self.ups):
            x = up(functional.leaky_relu(x, 0.1))
            for j in range(3):
                x = x + self.dilated[3 * i + j](functional.leaky_relu(x, 0.1))
        return self.last(functional.leaky_relu(x)).tanh()


class UNetLevel(nn.Module):
    """One level of a 3-D U-Net: down, two convolutions, up, and two more on the joined maps."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()

        def twice(c: int, m: int) -> nn.Module:
            layers = [[nn.Conv3d(k, m, 3, padding=1), nn.BatchNorm3d(m), nn.ReLU()] for k in (c, m)]
            return nn.Sequential(*layers[0], *layers[1])

        self.encoder, self.decoder = twice(1, width), twice(2 * width, width)
        self.below = nn.Sequential(nn.MaxPool3d(2), twice(width, 2 * width), nn.ConvTranspose3d(2 * width, width, 2, 2))

    def forward(self, x: Tensor) -> Tensor:
        x = self.encoder(x)
        return self.decoder(torch.cat([x, self.below(x)], 1))


def image(side: int) -> tuple[int, ...]:
    return (1, 3, side, side)


# Each has its constructor and the size of its input. Any other name is a classifier of torchvision or timm.
NETWORKS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "inception_v3": (partial(torchvision.models.inception_v3, aux_logits=False, init_weights=False), image(299)),
    "yolo": (Yolo, image(640)),
    "ssdlite": (SsdLite, image(320)),
    "deeplabv3": (partial(Segmenter, "deeplabv3_mobilenet_v3_large"), image(512)),
    "unet": (UNet, image(256)),
    "upscaler": (Upscaler, image(128)),
    "text_detector": (TextDetector, image(640)),
    "vocoder": (Vocoder, (1, 80, 128)),
    "unet3d": (UNetLevel, (1, 1, 32, 32, 32)),
}
CLASSIFIERS = ["mobilenet_v2", "mobilenet_v3_large", "efficientnet_b0", "shufflenet_v2_x1_0", "squeezenet1_1"]
CLASSIFIERS += ["regnet_y_400mf", "resnet18", "resnet50", "vgg16", "densenet121", "convnext_tiny"]
NAMES = CLASSIFIERS + [name for name in NETWORKS if name != "unet3d"]


def create(name: str) -> tuple[nn.Module, Tensor]:
    """Return a network that is ready for inference, and an input."""
    torch.manual_seed(0)
    library = torchvision.models.get_model if name in torchvision.models.list_models() else timm.create_model
    constructor, size = NETWORKS.get(name, (partial(library, name), image(224)))
    network = constructor()
    # With untouched statistics the activations vanish, and any output would look right.
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d):
            module.momentum = 1
    with torch.no_grad():
        network.train()(torch.randn(4, *size[1:]))
    return network.eval(), torch.randn(size)


def export(name: str, folder: Path, dynamo: bool = False, open_batch: bool = False) -> Path:
    """Write a network with one of PyTorch's two exporters, and return its file."""
    (network, x), path = create(name), folder / f"{name}.onnx"
    if open_batch:
        x = torch.cat([x, torch.randn_like(x)])
    with torch.no_grad(), warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(sys.stderr):
        result = network(x)
        outputs = {f"y{i}": y.numpy() for i, y in enumerate(result if isinstance(result, tuple) else [result])}
        torch.onnx.export(
            network,
            (x,),
            path,
            input_names=["x"],
            output_names=list(outputs),
            dynamic_axes={"x": {0: "batch"}} if open_batch else None,
            dynamo=dynamo,
            optimize=False,  # onnxscript 0.5's optimiser writes wrong weights for BatchNorm
            verbose=False,
        )
    numpy.savez(path.with_suffix(".npz"), x=x.numpy(), **outputs)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--dynamo", action="store_true", help="use the newer exporter")
    parser.add_argument("--open", action="store_true", help="leave the batch open")
    args = parser.parse_intermixed_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.names:
        export(name, args.folder, args.dynamo, args.open)


if __name__ == "__main__":
    main()
