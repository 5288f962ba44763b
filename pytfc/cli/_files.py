"""Writing a file whole or not at all."""

import os
import shutil
from pathlib import Path


def write_whole(path: Path, data: bytes) -> None:
    if path.exists() and not path.is_file():
        path.write_bytes(data)  # A pipe or a device.
        return
    target = path.resolve()
    partial = target.with_name(f".pytfc-{os.getpid()}.partial")
    try:
        partial.touch()
        if target.exists():
            shutil.copymode(target, partial)
        partial.write_bytes(data)
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)
