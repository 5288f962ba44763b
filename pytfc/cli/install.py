"""`pytfc install`."""

import argparse
import os
import re
import shutil
from pathlib import Path

from pytfc import _paths

_LINKER_SCRIPT = re.compile(rb"INPUT\((\S+)\)\n")


def copy_tree(source: Path, prefix: Path) -> None:
    """Linker scripts become the links that a wheel cannot hold. A running program keeps its library."""
    for path in sorted(path for path in source.rglob("*") if path.is_file()):
        target = prefix / path.relative_to(source)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".pytfc-{os.getpid()}.partial")
        try:
            if path.suffix == ".so" and (script := _LINKER_SCRIPT.fullmatch(path.read_bytes())):
                partial.symlink_to(script[1].decode())
            else:
                shutil.copy(path, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def main(options: argparse.Namespace) -> int:
    source = Path(_paths.LIBRARY_DIR).parent
    prefix = Path(options.prefix).expanduser()
    core = prefix / "lib" / _paths.CORE_NAME
    if not source.is_dir():
        raise ValueError("pytfc is not built: run `make build`")
    if prefix.resolve().is_relative_to(source.resolve()):
        raise ValueError(f"{prefix} is inside the package itself")
    if core.exists() and b"+pytfc." not in core.read_bytes() and not options.force:
        raise ValueError(f"{core} is another implementation. To replace it and its headers, add --force")
    copy_tree(source, prefix)
    print(f"Installed the headers in {prefix / 'include'} and the libraries in {prefix / 'lib'}")
    return 0
