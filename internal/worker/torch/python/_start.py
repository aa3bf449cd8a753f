# Runs first in each Python process that convtune starts, and checks for PyTorch.

import json
import os
import sys

from convtune._requirements import require_torch

# A stray torch.py or json.py in the working folder must not replace the real one.
sys.path[:] = [folder for folder in sys.path if folder]

# Libraries and models print. Only replies may reach standard output.
_replies = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)


def reply(message: object) -> None:
    """Answer the request that was read last."""
    print(json.dumps(message), file=_replies, flush=True)


try:
    require_torch()
except ImportError as missing:
    sys.stdin.readline()
    reply({"error": f"{missing}, or name another Python with --python"})
    sys.exit(1)
