"""The memory of this process, in bytes."""

import re
from pathlib import Path


def _status(field: str) -> int:
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024


def resident_memory() -> int:
    return _status("VmRSS")


def peak_memory() -> int:
    return _status("VmHWM")
