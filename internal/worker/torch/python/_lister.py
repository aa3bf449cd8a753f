# Lists the convolutions that a model runs, for torch:MODULE:FUNCTION.

import importlib
import inspect
import json
import operator
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from convtune._arguments import columns, patchable, shape_of

from _start import reply

FORWARD = ("input", "weight", "bias", "stride", "padding", "dilation", "groups")
TRANSPOSED = ("input", "weight", "bias", "stride", "padding", "output_padding", "groups", "dilation")
PARAMETERS: dict[object, tuple[str, ...]] = {
    torch.conv1d: FORWARD,
    torch.conv2d: FORWARD,
    torch.conv_transpose1d: TRANSPOSED,
    torch.conv_transpose2d: TRANSPOSED,
}
# Operators with "conv" in their names convolve, unless they only prepare or return weights.
CONVOLVES = re.compile(r"(?!.*(_prepack|_unpack|reorder))(?=.*conv(?!ert))", re.IGNORECASE)
# In these libraries, no other operator does.
KNOWN_LIBRARIES = ("aten", "mkldnn", "onednn", "prim", "profiler", "quantized", "quantized_decomposed", "torchvision")


class Recorder:
    """Collects the layers, and warns of whatever may hide one."""

    def __init__(self, model: torch.nn.Module) -> None:
        self.layers: list[dict[str, object]] = []
        self.skipped = 0
        self.warnings: list[str] = []
        self.muted = False
        self.dequantized: Any = WeakIdKeyDictionary()
        self.names = {module: name for name, module in model.named_modules()}
        self.owners = {p: name.rpartition(".")[0] for name, p in model.named_parameters()}
        self.running = [model]
        for module in self.names:
            if not isinstance(module, torch.jit.ScriptModule):
                module.register_forward_pre_hook(self.enter)
                module.register_forward_hook(self.leave)
            elif re.search(r"= prim::\w*conv(?!ert)", str(getattr(module, "graph", "")), re.IGNORECASE):
                self.warn("TorchScript that is optimized for inference hides layers, which are left out")

    def enter(self, module: torch.nn.Module, *_: object) -> None:
        if threading.current_thread() is threading.main_thread():
            self.running.append(module)
        else:
            self.warn("the model runs modules on other threads, whose layers are left out")

    def leave(self, *_: object) -> None:
        if threading.current_thread() is threading.main_thread():
            self.running.pop()

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    @contextmanager
    def mute(self) -> Iterator[None]:
        """Keep the operators of a call that is recorded whole from being recorded again."""
        before, self.muted = self.muted, True
        try:
            yield
        finally:
            self.muted = before

    def record(self, call: dict[str, Any], result: torch.Tensor, name: str, exported: bool = False) -> None:
        x, weight = call["input"], call["weight"]
        if weight.dim() == 5:
            self.skipped += 1
            return
        quantized = weight.is_quantized or (x in self.dequantized and weight in self.dequantized)
        dtype = "int8" if quantized else str(result.dtype).removeprefix("torch.")  # the result's follows autocast
        shape = columns(shape_of(x.shape, weight.shape, call))
        self.layers.append({"name": name, "shape": shape, "patchable": exported, "dtype": dtype})


class Operators(TorchDispatchMode):
    """Watches the dispatcher, through which a convolution passes however it was called."""

    supports_higher_order_operators = True

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    def __torch_dispatch__(self, func: Any, types: object, args: Any = (), kwargs: dict[str, Any] | None = None) -> Any:
        recorder, name, kwargs = self.recorder, func.name(), kwargs or {}
        convolves = CONVOLVES.match(name) and not recorder.muted
        if convolves and func.namespace == "aten":
            with self:  # inference mode leaves conv2d and its like whole
                if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
                    return result
        with recorder.mute():
            result = func(*args, **kwargs)
            if "dequantize" in name and isinstance(result, torch.Tensor):
                recorder.dequantized[result] = True
            elif convolves and (call := arguments(func, args, kwargs, result)):
                recorder.record(call, result, recorder.owners.get(call["weight"], recorder.names[recorder.running[-1]]))
            elif convolves:
                recorder.warn(f"operator {name} is not a plain convolution, and is left out")
            elif func.namespace not in KNOWN_LIBRARIES:
                recorder.warn(f"any layers inside operator {name} are left out")
        return result


def arguments(func: Any, args: Any, kwargs: dict[str, Any], result: object) -> dict[str, Any] | None:
    """Read a convolution by its operator's schema. Return None unless that explains the size of its result."""
    if func.namespace not in KNOWN_LIBRARIES or not isinstance(result, torch.Tensor):
        return None
    call = dict(zip((a.name for a in func._schema.arguments), args, strict=False), **kwargs)
    call.setdefault("transposed", "transpose" in func.name())
    call["input"], call["weight"] = args[0], call.get("weight", call.get("W"))
    if func.namespace == "quantized" and "packed_weight" in call:
        packed = call["packed_weight"]
        call |= {key: getattr(packed, key)() for key in ("stride", "padding", "output_padding", "dilation", "groups")}
        weight = packed.unpack()[0]
        call["weight"] = weight.squeeze(2) if weight.dim() > result.dim() else weight  # 1-D is packed as 2-D
    if "stride" not in call or not isinstance(call["weight"], torch.Tensor) or call["weight"].dim() != result.dim():
        return None
    if result.dim() == 5:
        return call
    s = shape_of(call["input"].shape, call["weight"].shape, call)
    return call if (s.n, s.m, s.out_h(), s.out_w()) == (*result.shape[:2], *(1, *result.shape[2:])[-2:]) else None


class Functions(torch.overrides.TorchFunctionMode):
    """Watches conv2d and its like, for what the dispatcher loses: uneven padding, and who called."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self.recorder = recorder
        self.parameters = PARAMETERS | {getattr(torch.ops.aten, f.__name__): p for f, p in PARAMETERS.items()}  # type: ignore[attr-defined]

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        recorder, kwargs = self.recorder, kwargs or {}
        parameters = self.parameters.get(getattr(func, "overloadpacket", func))
        if parameters is None or recorder.muted:
            return func(*args, **kwargs)
        with recorder.mute():
            result = func(*args, **kwargs)
        call = dict(zip(parameters, args, strict=False), **kwargs, transposed=parameters is TRANSPOSED)
        module, by_pytorch = recorder.running[-1], sys._getframe(1).f_code.co_filename == torch.nn.modules.conv.__file__
        name = recorder.names[module]
        if func not in PARAMETERS:  # an exported graph calls no modules
            name = recorder.owners.get(call["weight"], name)
        recorder.record(call, result, name, by_pytorch and patchable(module) and call["weight"] is module.weight)
        return result


def build(module: str, function: str) -> torch.nn.Module:
    """Call the function, or take the object as it is if it is already a model."""
    sys.path.insert(0, os.getcwd())
    found = operator.attrgetter(function)(importlib.import_module(module))
    model = found if isinstance(found, torch.nn.Module | torch.export.ExportedProgram) else found()
    if isinstance(model, torch.export.ExportedProgram):
        model = model.module()
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"{function}() returned {type(model).__name__}, not a torch.nn.Module")
    for part in model.modules():
        if isinstance(part, torch.fx.GraphModule):  # torch.export fixes the mode, and makes these two raise
            vars(part).pop("train", None)
            vars(part).pop("eval", None)
    model.eval()
    return model


def make_inputs(model: torch.nn.Module, inputs: list[dict[str, Any]]) -> tuple[list[Any], dict[str, Any]]:
    """Return random arguments for the model, by position and by keyword."""
    like = next((p for p in model.parameters() if p.is_floating_point()), torch.empty(0))
    schema = getattr(model.forward, "schema", None)  # TorchScript has no signature
    parameters = [a.name for a in schema.arguments] if schema else list(inspect.signature(model.forward).parameters)
    args, kwargs = [], {}
    for given in inputs:
        x = torch.rand(given["dims"], dtype=like.dtype, device=like.device)
        if given["name"] in parameters:
            kwargs[given["name"]] = x
        else:
            args.append(x)
    if spec := getattr(model, "_in_spec", None):  # torch.export takes each the way that its example gave it
        _, keywords = spec.unflatten([None] * spec.num_leaves)
        bound = inspect.signature(model.forward).bind(*args, **kwargs).arguments
        return [x for name, x in bound.items() if name not in keywords], {name: bound[name] for name in keywords}
    return args, kwargs


def list_layers(request: dict[str, Any]) -> dict[str, object]:
    model = build(request["module"], request["function"])
    args, kwargs = make_inputs(model, request["inputs"])
    recorder = Recorder(model)
    # TorchScript's fused kernels would bypass the dispatcher.
    with torch.no_grad(), torch.jit.optimized_execution(False), Functions(recorder), Operators(recorder):
        model(*args, **kwargs)
    return {"layers": recorder.layers, "skipped": recorder.skipped, "warnings": recorder.warnings}


if __name__ == "__main__":
    try:
        reply(list_layers(json.loads(sys.stdin.readline())))
    except Exception as failure:
        reply({"error": f"{type(failure).__name__}: {failure}"})
