"""Runs the convtune binary that the package carries."""

import os
import sys

from ._library import BINARY


def main() -> None:
    os.environ.setdefault("CONVTUNE_PYTHON", sys.executable)
    os.execv(BINARY, ["convtune", *sys.argv[1:]])


if __name__ == "__main__":
    main()
