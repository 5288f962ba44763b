"""For a Python under Wine: runs a Linux program, such as the compiler. Usage: on_host.py PROGRAM ARGUMENT...

Wine starts such a program, but cannot wait for it. So a shell script leaves the outcome in files.
"""

import contextlib
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def on_linux(word: str | Path) -> str:
    """Wine shows the root folder as the drive Z."""
    return shlex.quote(re.sub(r"[Zz]:([\\/].*)", lambda found: found[1].replace("\\", "/"), str(word)))


def main(*command: str) -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "in").write_bytes(sys.stdin.buffer.read() if "-" in command else b"")
        files = {name: on_linux(folder / name) for name in ("in", "out", "partial", "code")}
        script = f"""cd {on_linux(Path.cwd())}; unset TMPDIR CC PYTHONPATH
            {" ".join(map(on_linux, command))} <{files["in"]} >{files["out"]} 2>&1
            echo $? >{files["partial"]}; mv {files["partial"]} {files["code"]}"""
        (folder / "run").write_bytes(script.encode())
        with contextlib.suppress(OSError):  # There is no handle to the process.
            subprocess.Popen(["Z:\\bin\\sh", on_linux(folder / "run")])
        while not (folder / "code").exists():
            time.sleep(0.05)
        sys.stdout.buffer.write((folder / "out").read_bytes())
        return int((folder / "code").read_text())


sys.exit(main(*sys.argv[1:]))
