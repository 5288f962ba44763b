"""Builds the library with sanitizers, and runs tests on it. Build the package first.

Python and stock TensorFlow are not instrumented, and they leak. So every process writes its reports to a
file, and only those that concern our code count.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]


class Kind(NamedTuple):
    sanitizers: str
    runtime: str
    whole: list[str]  # Arguments of pytest.
    quick: list[str]


THREADED = "thread or concurrent or async or cancel or parallel or queue or collective or executor or timeout"
KINDS = {
    "address": Kind(
        "address,undefined",
        "libasan.so",
        ["tests"],
        ["tests/ops/test_parsing.py", "tests/ops/test_containers.py", "tests/hardening"],
    ),
    "thread": Kind("thread", "libtsan.so", ["tests", "-k", THREADED], ["tests/hardening/test_threads.py"]),
}


def build(kind: Kind, folder: Path) -> None:
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    settings = {"CCACHE_BASEDIR": str(ROOT), **os.environ, "PATH": path}
    definitions = {
        "CMAKE_BUILD_TYPE": "None",
        "CMAKE_C_COMPILER": "gcc",
        "CMAKE_C_COMPILER_LAUNCHER": shutil.which("ccache") or "",
        "CMAKE_C_FLAGS": f"-g1 -fno-omit-frame-pointer -fsanitize={kind.sanitizers}",
    }
    configure = ["cmake", "-S", str(ROOT / "c_api"), "-B", str(folder), "-GNinja"]
    subprocess.run([*configure, *(f"-D{k}={v}" for k, v in definitions.items())], env=settings, check=True)
    subprocess.run(["cmake", "--build", str(folder), "-j", str(os.cpu_count())], env=settings, check=True)


def environment(name: str, folder: Path) -> dict[str, str]:
    # C++ exceptions need their library to be there when the sanitizer starts.
    preloaded = [
        subprocess.check_output(["gcc", f"-print-file-name={library}"], text=True).strip()
        for library in (KINDS[name].runtime, "libstdc++.so")
    ]
    common = f"log_path={folder}/reports/report:symbolize=0:exitcode=0:allocator_may_return_null=1"
    address = "abort_on_error=1:quarantine_size_mb=16:alloc_dealloc_mismatch=0:new_delete_type_mismatch=0"
    # Its guess at the bounds of thread-local storage is now and then wrong, and crashes the leak check.
    address += ":intercept_tls_get_addr=0"
    return os.environ | {
        "LD_PRELOAD": " ".join(preloaded),
        "PYTFC_LIBRARY": str(folder / "lib/libtensorflow.so.2"),
        "PYTFC_SANITIZER": name,
        "PYTHONMALLOC": "malloc",  # So that what Python still holds does not look leaked.
        "ASAN_OPTIONS": f"{common}:{address}",
        "UBSAN_OPTIONS": f"{common}:print_stacktrace=1",
        "TSAN_OPTIONS": f"{common}:die_after_fork=0:report_thread_leaks=0:ignore_noninstrumented_modules=1",
    }


def our_reports(folder: Path) -> list[str]:
    """Ours is a leak that our code allocated, or any other report that has one of its frames."""
    ours, found = re.escape(f"({folder}/lib/"), []
    for path in sorted((folder / "reports").iterdir()):
        errors, _, leaks = path.read_text(errors="replace").partition("ERROR: LeakSanitizer")
        found += re.findall(rf"Direct leak.*\n.*#0.*\n.*#1.*{ours}.*\n(?:.+\n)*", leaks)
        found += [part for part in re.split(r"(?m)^=+$", errors) if re.search(ours, part)]
    return found


def with_lines(report: str, folder: Path) -> str:
    def line(frame: re.Match[str]) -> str:
        command = ["addr2line", "--functions", "--pretty-print", "-e", frame[1], frame[2]]
        return subprocess.check_output(command, text=True).strip()

    return re.sub(rf"\(({re.escape(str(folder))}/lib/[^+]+)\+(0x\w+)\)", line, report)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other arguments go to pytest, to choose tests."
    )
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("--quick", action="store_true", help="the part that CI runs")
    options, chosen = parser.parse_known_args()
    kind, folder = KINDS[options.kind], ROOT / "build/sanitize" / options.kind
    build(kind, folder)
    shutil.rmtree(folder / "reports", ignore_errors=True)
    (folder / "reports").mkdir()
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-m",
        "not slow",
        *(chosen or (kind.quick if options.quick else kind.whole)),
    ]
    tests = subprocess.run(command, cwd=ROOT, env=environment(options.kind, folder), check=False)
    reports = our_reports(folder)
    for report in reports[:20]:
        print(with_lines(report, folder))
    print(f"{len(reports)} reports from the sanitizers")
    return 1 if tests.returncode or reports else 0


if __name__ == "__main__":
    sys.exit(main())
