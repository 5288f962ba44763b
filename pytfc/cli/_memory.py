"""The memory of this process, in bytes."""

import ctypes
import re
import sys
from pathlib import Path


def _peak_and_resident() -> tuple[int, int]:
    if sys.platform == "win32":
        counters = (ctypes.c_size_t * 9)()  # A PROCESS_MEMORY_COUNTERS.
        this_process = ctypes.c_void_p(-1)
        if not ctypes.windll.kernel32.K32GetProcessMemoryInfo(
            this_process, counters, ctypes.sizeof(counters)
        ):
            raise ctypes.WinError()
        return counters[1], counters[2]
    peak, resident = re.findall(r"Vm(?:HWM|RSS):\s*(\d+)", Path("/proc/self/status").read_text())
    return int(peak) * 1024, int(resident) * 1024


def resident_memory() -> int:
    return _peak_and_resident()[1]


def peak_memory() -> int:
    return _peak_and_resident()[0]
