"""Usage: python -m tools.cross JOB [PYTEST_ARGUMENT...]. The Makefile has a target for each job."""

import sys
from collections.abc import Callable

from tools.cross import linux, targets, windows, windows_tests


def link_macos() -> None:
    """Nothing here can run it, so it is not optimised."""
    package = targets.macos().build_library(CMAKE_BUILD_TYPE="None", TFC_OPTIMISE_KERNELS="OFF")
    print("Linked", package / "_native/lib/libtensorflow.2.dylib")


JOBS: dict[str, Callable[..., None]] = {
    "dist-x86_64": linux.dist_x86_64,
    "dist-aarch64": linux.dist_aarch64,
    "try-sdist": linux.try_sdist,
    "dist-windows": windows.dist,
    "test-windows": windows_tests.run_all,
    "test-windows-quick": windows_tests.run_quick,
    "link-macos": link_macos,
}

JOBS[sys.argv[1]](*sys.argv[2:])
