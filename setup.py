"""Builds the command and the C library into the Python package."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

# As git describe prints it, such as v1.2.0-3-gabc or only a commit.
DESCRIBED = os.environ.get("CONVTUNE_VERSION") or subprocess.getoutput(
    "git describe --tags --always --dirty 2>/dev/null"
)


def version() -> str:
    match = re.fullmatch(r"v(\d+(?:\.\d+)*)(.*)", DESCRIBED)
    release, rest = match.groups() if match else ("0", DESCRIBED)
    local = ".".join(re.findall("[a-z0-9]+", rest.lower()))
    return f"{release}+{local}" if local else release


class Build(build_py):
    def run(self) -> None:
        if not shutil.which("go"):
            raise SystemExit(
                "convtune needs Go 1.26 or later to build, but no go is on the PATH; see https://go.dev/dl"
            )
        compiler = subprocess.check_output(["go", "env", "CC"], text=True).split()[0]
        if not shutil.which(compiler):
            raise SystemExit(f"convtune needs a C compiler to build, but no {compiler} is on the PATH")
        super().run()
        flags = f"-s -w -X github.com/convtune/convtune/internal/cli.version={DESCRIBED}"
        for name, cgo, mode in [("convtune", "0", "exe"), ("libconvtune.so", "1", "c-shared")]:
            built = Path(self.build_lib, "convtune", name)
            command = ["go", "build", "-trimpath", f"-ldflags={flags}", f"-buildmode={mode}", f"-o={built}"]
            subprocess.run([*command, f"./cmd/{built.stem}"], env=os.environ | {"CGO_ENABLED": cgo}, check=True)
        built.with_suffix(".h").unlink(missing_ok=True)


class Native(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class Wheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        """It fits any Python on this kind of system, since ctypes loads the library."""
        return "py3", "none", super().get_tag()[2]


setup(version=version(), distclass=Native, cmdclass={"build_py": Build, "bdist_wheel": Wheel})
