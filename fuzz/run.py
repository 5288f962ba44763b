"""Runs the fuzzer's targets, each in a scratch folder and with no network, and prints what each did."""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD = Path(__file__).resolve().parents[1] / "build/fuzz"
FUZZER, CORPUS, FINDS = BUILD / "core/lib/fuzzer", BUILD / "corpus", BUILD / "finds"
IN_MEMORY = Path("/dev/shm")  # The checkpoint target writes two files for each input.
LONGEST_INPUT = {
    "wire": 4096,
    "text": 8192,
    "op_spec": 1024,
    "checkpoint": 2048,
    "checkpoint_v1": 2048,
    "example": 1024,
    "wav": 512,
    "bmp": 512,
    "image": 1024,
    "variant": 512,
    "records": 512,
    "graph": 32768,
    "kernels": 8192,
    "stablehlo": 8192,
    "saved_model": 65536,
    "cluster": 8192,
}
SANITIZERS = {
    "ASAN_OPTIONS": "malloc_context_size=8:quarantine_size_mb=32",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}


def fuzz(target: str, seconds: int) -> bool:
    """Tells whether it ran clean."""
    log = FINDS / f"{target}.log"
    command = ["unshare", "--net", "--map-root-user", str(FUZZER), f"--target={target}", str(CORPUS / target)]
    command += [f"-max_total_time={seconds}", f"-max_len={LONGEST_INPUT[target]}", "-timeout=60"]
    command += [f"-artifact_prefix={FINDS}/{target}-", "-print_final_stats=1"]
    start = time.monotonic()
    with (
        tempfile.TemporaryDirectory(dir=IN_MEMORY if IN_MEMORY.is_dir() else None) as folder,
        log.open("w") as output,
    ):
        for graph in CORPUS.glob("*.pb"):
            shutil.copy(graph, folder)
        process = subprocess.Popen(command, cwd=folder, stderr=output, env=SANITIZERS | os.environ)
        _, status, usage = os.wait4(process.pid, 0)
    runs = re.findall(r"number_of_executed_units: (\d+)", log.read_text(errors="replace")) or ["0"]
    times = f"{time.monotonic() - start:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU"
    print(
        f"{target}: {times}, {int(runs[0]):,} runs, {f'FAILED: see {log}' if status else 'no find'}",
        flush=True,
    )
    return not status


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"default: {' '.join(LONGEST_INPUT)}")
    parser.add_argument("--seconds", type=int, default=60, help="for each target (default: 60)")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="targets at a time")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(LONGEST_INPUT):
        parser.error(f"there is no target {min(unknown)}")
    FINDS.mkdir(exist_ok=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        clean = list(pool.map(lambda target: fuzz(target, options.seconds), options.targets or LONGEST_INPUT))
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
