"""Runs clang-tidy on the given C and C++ files, in parallel. Build the package first."""

import json
import os
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "build/package"
CLANG_TIDY = Path(sysconfig.get_path("scripts")) / "clang-tidy"
GCC_ONLY = "-mstringop-strategy=libcall"  # Clang refuses it.

# For the programs that CMake does not build: examples, tests and the Python extension.
FOLDERS = [ROOT / "include", ROOT / "c_api", WORK / "cmake/generated", WORK / "extension"]
FLAGS = ["-D_GNU_SOURCE", "-isystem", sysconfig.get_path("include"), *(f"-I{path}" for path in FOLDERS)]


def main() -> int:
    commands = (WORK / "cmake/compile_commands.json").read_text().replace(GCC_ONLY, "")
    (WORK / "compile_commands.json").write_text(commands)
    database = json.loads(commands)
    built = {Path(entry["file"]) for entry in database}

    def check(path: Path) -> bool:
        if path not in built and path.is_relative_to(ROOT / "c_api/modules"):
            print(f"Skipping {path}: its library is not installed (make deps)")
            return True
        if path not in built and path.is_relative_to(ROOT / "c_api/base"):
            return True  # It is for another system, whose build takes warnings as errors.
        flags = ["-p", str(WORK)] if path in built else ["--", *FLAGS]
        command = [str(CLANG_TIDY), "--quiet", "--extra-arg=-w", str(path), *flags]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode:
            print(result.stdout or result.stderr, flush=True)
        return result.returncode == 0

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(check, [Path(name).resolve() for name in sys.argv[1:]]))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
