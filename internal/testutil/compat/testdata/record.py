"""Pickles modules that the installed convtune has optimised, with an input and the plain module's output.

python record.py MODEL_FILE OUTPUT
"""

import sys

import torch
from torch import nn

import convtune

torch.manual_seed(1)
plain = nn.Sequential(
    nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 16, 3, padding=1), nn.Hardswish(),
    nn.Conv2d(16, 16, 3, groups=16), nn.AdaptiveAvgPool2d(2),
).eval()
x = torch.randn(1, 3, 48, 48)
with torch.no_grad():
    modules = {"embedded": convtune.optimize(plain, x), "model_file": convtune.optimize(plain, x, model_file=sys.argv[1])}
    assert plain not in modules.values(), "optimize kept the plain module"
    torch.save({"modules": modules, "input": x, "output": plain(x)}, sys.argv[2])
