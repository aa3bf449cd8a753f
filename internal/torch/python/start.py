# Runs first in each Python process that convtune starts, and checks for PyTorch.

import importlib
import json
import os
import sys

# A stray torch.py or json.py in the working folder must not replace the real one.
sys.path[:] = [folder for folder in sys.path if folder]

# Libraries and models print. Only replies may reach standard output.
_replies = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)


def reply(message: object) -> None:
    """Answer the request that was read last."""
    print(json.dumps(message), file=_replies, flush=True)


try:
    importlib.import_module("torch")
except (ImportError, OSError) as missing:
    sys.stdin.readline()
    advice = "install it (pip install torch), or name a Python that has it with --python"
    reply({"error": f"{sys.executable} cannot import PyTorch ({missing}); {advice}"})
    sys.exit(1)
