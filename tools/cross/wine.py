"""Running Windows programs, and a Windows Python, under Wine."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from tools.cross import common
from tools.cross.common import ROOT, WORK, conda_prefix

NUMPY = "numpy==1.26.4"  # NumPy 2 calls functions that Wine 8 lacks.
SETTINGS = {
    "WINEPREFIX": str(WORK / "wine"),
    "WINEDEBUG": "-all",
    # No offers to download .NET or a browser, no menu entries, and no debugger's dialog after a crash.
    # Microsoft's own C runtime is used where it lies beside the program, as it does for Python.
    "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=d;ucrtbase=n,b",
    "LC_ALL": "C.UTF-8",  # For the names of files.
}


def path(unix_path: Path) -> str:
    return f"Z:{unix_path.absolute()}".replace("/", "\\")


def python_prefix() -> Path:
    return conda_prefix("windows-python", "win-64", "python=3.11")


def run(*command: str | Path, cwd: Path = ROOT, env: Mapping[str, str] = {}) -> str:
    if not Path(SETTINGS["WINEPREFIX"], "system.reg").exists():
        common.run("wine", "winecfg", "-v", "win10", env=SETTINGS)
    # Python under Wine needs pipes for all three streams.
    return common.run("wine", *command, cwd=cwd, env={**SETTINGS, **env}, input="", stderr=subprocess.STDOUT)
