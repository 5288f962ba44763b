"""Hands setuptools' step for compiled code to build.py. The project's settings are in pyproject.toml."""

import os
import shutil
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).resolve().parent))
import build


class BuildNative(build_ext):  # type: ignore[misc]
    def run(self) -> None:
        package = Path(self.get_ext_fullpath("pytfc._capi")).resolve().parent
        if prebuilt := os.environ.get("PYTFC_PREBUILT"):  # By tools/cross, for another system.
            shutil.copytree(prebuilt, package, dirs_exist_ok=True)
            return
        build.build_package(package)
        # A Python that starts in the checkout imports the checkout, so that has to work too.
        build.build_package(build.ROOT / "pytfc")


setup(
    ext_modules=[Extension("pytfc._capi", ["pytfc/_capi.c"], py_limited_api=True)],
    cmdclass={"build_ext": BuildNative},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
