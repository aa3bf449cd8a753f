"""Writes the wheel. It needs only the standard library, since the package has nothing to compile.

python python/build_wheel.py VERSION BINARY LIBRARY FOLDER
"""

import base64
import hashlib
import re
import sys
import sysconfig
import zipfile
from pathlib import Path

from convtune._requirements import OLDEST_PYTHON, OLDEST_TORCH

METADATA = f"""Metadata-Version: 2.1
Name: convtune
Version: {{version}}
Summary: Faster convolutional networks on the CPU, for PyTorch and ONNX
Requires-Python: >={OLDEST_PYTHON}
Provides-Extra: onnx
Requires-Dist: numpy; extra == "onnx"
Provides-Extra: torch
Requires-Dist: torch>={OLDEST_TORCH}; extra == "torch"
"""


def python_version(described: str) -> str:
    """Turn what git describe prints, such as v1.2.0-3-gabc or only a commit, into a version that pip takes."""
    release, rest = (
        (match[1], match[2]) if (match := re.fullmatch(r"v(\d+(?:\.\d+)*)(.*)", described)) else ("0", described)
    )
    local = ".".join(re.findall("[a-z0-9]+", rest.lower()))
    return f"{release}+{local}" if local else release


def record(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def main(described: str, binary: str, library: str, folder: str) -> None:
    version, tag = python_version(described), "py3-none-" + re.sub("[-.]", "_", sysconfig.get_platform())
    info, package = f"convtune-{version}.dist-info", Path(__file__).with_name("convtune")
    files = {f"convtune/{path.name}": path.read_bytes() for path in sorted(package.iterdir()) if path.is_file()}
    programs = {"convtune/convtune": Path(binary).read_bytes(), "convtune/libconvtune.so": Path(library).read_bytes()}
    files |= programs | {
        f"{info}/METADATA": METADATA.format(version=version).encode(),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: convtune\nRoot-Is-Purelib: false\nTag: {tag}\n".encode(),
        f"{info}/entry_points.txt": b"[console_scripts]\nconvtune = convtune.__main__:main\n",
    }
    files[f"{info}/RECORD"] = "".join([*map(record, files, files.values()), f"{info}/RECORD,,\n"]).encode()
    Path(folder).mkdir(parents=True, exist_ok=True)
    path = Path(folder, f"convtune-{version}-{tag}.whl")
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if name in programs else 0o100644) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    print(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
