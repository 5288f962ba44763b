"""Time whole models on our library, on stock TensorFlow and on other engines, in one run.

Ours and stock run the same SavedModel from the same C program; the others run it converted. Each figure is
the best of the rounds, and stock's the better of with and without oneDNN. Exits 1 if our result is wrong.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from engines import ENGINES
from linking import HERE, QUIET, WORK, compiled, compiled_for_both

from pytfc import _paths

USUAL = ["mlp", "mobilenet_v2", "resnet50", "efficientnet_b0", "unet", "lstm", "transformer"]
TOLERANCE = 1e-3  # As a share of the range of stock's result.


class Figures(NamedTuple):
    run_ms: float
    first_answer_ms: float
    peak_mb: float


def time_program(
    program: Path, folder: Path, options: argparse.Namespace, **settings: str
) -> tuple[Figures, Any]:
    example, ports = np.load(folder / "input.npy"), json.loads((folder / "ports.json").read_text())
    dtype = {"float32": 1, "int32": 3}[example.dtype.name]
    command = list(
        map(str, [program, folder, options.threads, options.seconds, *ports, dtype, *example.shape])
    )
    start = time.perf_counter()
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | QUIET | settings
    ) as process:
        assert process.stdin and process.stdout
        process.stdin.write(example.tobytes())
        process.stdin.close()
        size = process.stdout.readline()
        first_answer_ms = 1e3 * (time.perf_counter() - start)
        if not size:
            sys.exit(f"{program.name} cannot run {folder.name}")
        result = np.frombuffer(process.stdout.read(int(size)), np.float32)
        run_ms, peak_mb = map(float, process.stdout.read().split())
    return Figures(run_ms, first_answer_ms, peak_mb), result


def time_engines(folder: Path, options: argparse.Namespace) -> list[tuple[float, str]]:
    """Those that can run the model."""
    times = []
    for engine in ENGINES:
        command = [sys.executable, HERE / "engines.py", engine, folder, options.threads, options.seconds]
        done = subprocess.run(list(map(str, command)), capture_output=True, check=False)
        if done.returncode == 0:
            times.append((float(done.stdout.split()[-1]), engine))
    return times


class Row(NamedTuple):
    ours: Figures
    stock: Figures
    fastest_peer: tuple[float, str]
    is_right: bool

    def ratios(self) -> list[float]:
        run, first_answer, peak = (theirs / own for theirs, own in zip(self.stock, self.ours, strict=True))
        return [run, self.fastest_peer[0] / self.ours.run_ms, first_answer, peak]


def measure(programs: dict[str, Path], folder: Path, options: argparse.Namespace) -> Row:
    ours, stock, peers = [], [], []
    for _ in range(options.rounds):
        ours.append(time_program(programs["ours"], folder, options))
        stock += [time_program(programs["stock"], folder, options, TF_ENABLE_ONEDNN_OPTS=on) for on in "01"]
        peers += time_engines(folder, options)
    best = [Figures(*np.min([figures for figures, _ in runs], axis=0)) for runs in (ours, stock)]
    mine, theirs = ours[0][1], stock[0][1]
    is_right = mine.shape == theirs.shape and np.abs(mine - theirs).max() <= TOLERANCE * np.ptp(theirs)
    return Row(best[0], best[1], min([*peers, (best[1].run_ms, "stock")]), is_right)


def chart(rows: dict[str, Row]) -> str:
    """Bars of our speed over the fastest peer's, on a logarithmic scale."""
    origin, octave, line = 260, 80, 26
    size = f'width="720" height="{line * (len(rows) + 2)}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="20">Speed over the fastest other engine for each model (logarithmic scale)</text>',
    ]
    for index, (name, row) in enumerate(rows.items()):
        ratio, top = row.ratios()[1], line * (index + 1) + 10
        left, right = sorted([origin, origin + round(octave * np.log2(ratio))])
        colour = "#2a7ab0" if ratio >= 1 else "#c0503c"
        parts += [
            f'<text x="10" y="{top + 14}">{name}</text>',
            f'<rect x="{left}" y="{top}" width="{right - left + 1}" height="18" fill="{colour}"/>',
            f'<text x="{right + 8}" y="{top + 14}">{ratio:.2f}x {row.fastest_peer[1]}</text>',
        ]
    return "\n".join([*parts, "</svg>", ""])


def show_peak_share(library: Path) -> None:
    flags = ["-mavx2", "-mfma"] if os.environ.get("TFC_ISA") == "avx2" else ["-march=native"]
    subprocess.run([compiled("peak_share.c", "ours", library, "-ffp-contract=fast", *flags)], check=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=USUAL, metavar="NAME[@BATCH]", help="models of zoo.py")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--seconds", type=float, default=0.7, help="how long each engine repeats a model in a round"
    )
    parser.add_argument("--chart", type=Path, metavar="SVG")
    options = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    if absent := [name for name in options.names if not (WORK / name / "ports.json").exists()]:
        subprocess.run(
            [sys.executable, HERE / "zoo.py", WORK, *absent],
            check=True,
            stdout=sys.stderr,
            env=os.environ | QUIET,
        )
    programs = compiled_for_both("time_model.c")
    print("| Model | Run, ms | First answer, ms | Peak, MB | Fastest peer | Run: stock | Run: peer ", end="")
    print("| First answer: stock | Peak: stock |\n|---|--:|--:|--:|---|--:|--:|--:|--:|")
    rows = {}
    for name in options.names:
        row = rows[name] = measure(programs, WORK / name, options)
        own = [f"{row.ours.run_ms:.3g}", f"{row.ours.first_answer_ms:.0f}", f"{row.ours.peak_mb:.0f}"]
        cells = [
            name if row.is_right else f"{name} (WRONG)",
            *own,
            row.fastest_peer[1],
            *(f"{ratio:.2f}x" for ratio in row.ratios()),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
    means = map(statistics.geometric_mean, zip(*(row.ratios() for row in rows.values()), strict=True))
    print(f"| Geometric mean | | | | | {' | '.join(f'{mean:.2f}x' for mean in means)} |\n", flush=True)
    show_peak_share(Path(_paths.core_library()))
    if options.chart:
        options.chart.write_text(chart(rows), encoding="utf-8")
    return int(not all(row.is_right for row in rows.values()))


if __name__ == "__main__":
    sys.exit(main())
