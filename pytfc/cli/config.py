"""`pytfc config`."""

import argparse
import sys

from pytfc import _paths


def main(options: argparse.Namespace) -> int:
    if not options.wanted:
        raise ValueError("Give one or more of --libdir, --includedir, --cflags and --libs")
    run_time_path = "" if sys.platform == "win32" else f" -Wl,-rpath,{_paths.LIBRARY_DIR}"
    values = {
        "libdir": _paths.LIBRARY_DIR,
        "includedir": _paths.include_dir(),
        "cflags": f"-I{_paths.include_dir()}",
        "libs": f"-L{_paths.LIBRARY_DIR}{run_time_path} -ltensorflow",
    }
    print(*(values[name] for name in options.wanted))
    return 0
