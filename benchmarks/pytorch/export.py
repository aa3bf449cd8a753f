"""Writes the networks for benchmarks/onnxruntime, with a list of each kind.

    python benchmarks/pytorch/export.py FOLDER

The lists are dense.tsv, light.tsv, volume.tsv, sizes.tsv (open sizes), int8.tsv (QDQ) and int8-forms.tsv (the others).
"""

import logging
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace

import torch
import zoo
from onnxruntime import quantization

DENSE = ["resnet18", "resnet50", "googlenet", "squeezenet1_1", "densenet121", "resnext50_32x4d"]
LIGHT = ["mobilenet_v2", "mobilenet_v3_large", "mobilenet_v3_small", "efficientnet_b0", "shufflenet_v2_x1_0"]
LIGHT += ["mnasnet1_0", "regnet_x_400mf", "regnet_y_400mf", "ghostnet_100", "lcnet_100"]
PICTURES = [("ssdlite", 320), ("deeplabv3", 512), ("text_detector", 640), ("yolo", 640), ("efficientnet_lite0", 512)]
PICTURES += [("mobilenet_v2", 1024), ("mobilenet_v3_large", 1024), ("shufflenet_v2_x1_0", 1024)]
OPEN = ["resnet18", "mobilenet_v2"]
QUANTISED = DENSE[:4] + LIGHT[:8]


def export(folder: Path, name: str, side: int = 0, any_size: bool = False) -> str:
    network, x = zoo.create(name)
    file = name + (f"_{side}" if side else "_open" if any_size else "") + ".onnx"
    axes = {"x": {2: "height", 3: "width"}} if any_size else None
    x = torch.randn(zoo.image(side)) if side else x
    torch.onnx.export(
        network, (x,), folder / file, input_names=["x"], dynamic_axes=axes, opset_version=17, dynamo=False
    )
    return file


def quantise(folder: Path, name: str, form: str) -> str:
    source, file = folder / f"{name}.onnx", f"int8/{name}_{form}.onnx"
    if form == "dynamic":
        quantization.quantize_dynamic(source, folder / file, weight_type=quantization.QuantType.QUInt8)
        return file
    batches = ({"x": torch.randn(zoo.image(224)).numpy()} for _ in range(2))
    quantization.quantize_static(
        source,
        folder / file,
        SimpleNamespace(get_next=lambda: next(batches, None)),
        quant_format=quantization.QuantFormat.QOperator if form == "qoperator" else quantization.QuantFormat.QDQ,
        per_channel=True,
        activation_type=quantization.QuantType.QInt8 if form == "signed" else quantization.QuantType.QUInt8,
    )
    return file


def main(folder: Path) -> None:
    def write(kind: str, files: list[str], inputs: str = "") -> None:
        (folder / f"{kind}.tsv").write_text("file\tinput\n" + "".join(f"{file}\t{inputs}\n" for file in files))

    (folder / "int8").mkdir(parents=True, exist_ok=True)
    write("light", [export(folder, name) for name in LIGHT] + [export(folder, *picture) for picture in PICTURES])
    write("dense", [export(folder, name) for name in DENSE])
    write("volume", [export(folder, "unet3d")])
    write("sizes", [export(folder, name, any_size=True) for name in OPEN], "1x3x224x224:photo,-2,2")
    write("int8", [quantise(folder, name, "qdq") for name in QUANTISED])
    forms = [(name, form) for name in OPEN for form in ("signed", "qoperator")] + [("resnet18", "dynamic")]
    write("int8-forms", [quantise(folder, *form) for form in forms])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    with torch.no_grad():
        main(Path(sys.argv[1]))
