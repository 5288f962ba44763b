"""`pytfc config`."""

import argparse

from pytfc import _paths


def main(options: argparse.Namespace) -> int:
    if not options.wanted:
        raise ValueError("Give one or more of --libdir, --includedir, --cflags and --libs")
    values = {
        "libdir": _paths.LIBRARY_DIR,
        "includedir": _paths.include_dir(),
        "cflags": f"-I{_paths.include_dir()}",
        "libs": f"-L{_paths.LIBRARY_DIR} -Wl,-rpath,{_paths.LIBRARY_DIR} -ltensorflow",
    }
    print(*(values[name] for name in options.wanted))
    return 0
