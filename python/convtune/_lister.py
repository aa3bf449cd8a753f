# Lists the convolutions that a model runs, for torch:MODULE:FUNCTION.

import importlib
import inspect
import json
import operator
import os
import sys
from collections.abc import Callable
from typing import Any

import torch

if "_BUNDLED" not in globals():
    from ._arguments import PARAMETERS, TRANSPOSED, columns, patchable, shape_of
    from ._start import reply


class Recorder(torch.overrides.TorchFunctionMode):
    """Watches function calls, not modules, so it also sees layers that pad or convolve by hand."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.layers: list[dict[str, object]] = []
        self.skipped = 0
        self.names = {module: name for name, module in model.named_modules()}
        self.running = [model]
        for module in self.names:
            if isinstance(module, torch.jit.ScriptModule):
                raise TypeError("TorchScript hides its layers; return the eager model, or export it to ONNX")
            module.register_forward_pre_hook(self.enter)
            module.register_forward_hook(self.leave)

    def enter(self, module: torch.nn.Module, *_: object) -> None:
        self.running.append(module)

    def leave(self, *_: object) -> None:
        self.running.pop()

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in PARAMETERS:
            call = dict(zip(PARAMETERS[func], args, strict=False), **(kwargs or {}))
            shape = shape_of(call, PARAMETERS[func] is TRANSPOSED)
            module, by_pytorch = self.running[-1], sys._getframe(1).f_code.co_filename == torch.nn.modules.conv.__file__
            exported = by_pytorch and patchable(module) and call["weight"] is module.weight
            self.layers.append({"name": self.names[module], "shape": columns(shape), "patchable": exported})
        elif func in (torch.conv3d, torch.conv_transpose3d):
            self.skipped += 1
        return result


def build(module: str, function: str) -> torch.nn.Module:
    """Call the function, or take the object as it is if it is already a model."""
    sys.path.insert(0, os.getcwd())
    found = operator.attrgetter(function)(importlib.import_module(module))
    model = found if isinstance(found, torch.nn.Module) else found()
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"{function}() returned {type(model).__name__}, not a torch.nn.Module")
    return model.eval()


def list_layers(request: dict[str, Any]) -> dict[str, object]:
    model = build(request["module"], request["function"])
    like = next((p for p in model.parameters() if p.is_floating_point()), torch.empty(0))
    parameters = inspect.signature(model.forward).parameters
    args, kwargs = [], {}
    for given in request["inputs"]:
        x = torch.rand(given["dims"], dtype=like.dtype, device=like.device)
        if given["name"] in parameters:
            kwargs[given["name"]] = x
        else:
            args.append(x)
    with torch.no_grad(), Recorder(model) as recorder:
        model(*args, **kwargs)
    return {"layers": recorder.layers, "skipped": recorder.skipped}


if __name__ == "__main__":
    try:
        reply(list_layers(json.loads(sys.stdin.readline())))
    except Exception as failure:
        reply({"error": f"{type(failure).__name__}: {failure}"})
