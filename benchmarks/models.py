"""Time whole models on our library, on stock TensorFlow and on other engines, in one run.

Ours and stock run the same SavedModel from the same C program; the others run it converted. Prints the table
of docs/performance.md, and exits 1 if a result of ours is wrong.
"""

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from engines import ENGINES
from linking import HERE, QUIET, WORK, compiled, compiled_for_both
from zoo_files import NAMES, PORTS, read_requests, unpack_results

from pytfc import _paths

TOLERANCE = 1e-3  # As a share of the largest magnitude in stock's result.
WITHIN_REACH = 1.3  # A peer's form gets further rounds if its time is within this factor of the best.
RESULTS, LOG = WORK / "results.bin", WORK / "time_model.log"


class Figures(NamedTuple):
    run_ms: float
    new_shapes: float
    peak_mb: float
    first_answer_ms: float


class Row(NamedTuple):
    ours: Figures
    stock: Figures
    peer: str
    peer_ms: float
    files_mb: float
    is_stream: bool
    is_right: bool


def time_program(program: Path, folder: Path, options: argparse.Namespace, one_dnn: bool = False) -> Figures:
    ports = json.loads((folder / PORTS).read_text(encoding="utf-8"))
    command = [program, folder, options.threads, options.seconds, RESULTS, len(ports["inputs"])]
    command += ports["inputs"] + ports["outputs"]
    environment = os.environ | QUIET | {"TF_ENABLE_ONEDNN_OPTS": str(int(one_dnn))}
    start = time.perf_counter()
    with (
        (folder / "requests.bin").open("rb") as requests,
        LOG.open("wb") as log,
        subprocess.Popen(
            list(map(str, command)), stdin=requests, stdout=subprocess.PIPE, stderr=log, env=environment
        ) as run,
    ):
        assert run.stdout
        run.stdout.readline()
        first_answer_ms = 1e3 * (time.perf_counter() - start)
        report = run.stdout.read()
    if run.returncode:
        sys.exit(f"{program.name} cannot run {folder.name}:\n{LOG.read_text(encoding='utf-8')}")
    run_ms, new_shapes, peak_mb = map(float, report.split())
    return Figures(run_ms, new_shapes, peak_mb, first_answer_ms)


def last_results() -> list[Any]:
    return unpack_results(RESULTS.read_bytes())


def last_results_are(expected: list[Any]) -> bool:
    results = last_results()
    return [result.size for result in results] == [result.size for result in expected] and all(
        np.abs(result - right).max() <= TOLERANCE * np.abs(right).max()
        for result, right in zip(results, expected, strict=True)
    )


def time_peer(engine: str, file: Path, options: argparse.Namespace, expected: list[Any]) -> float:
    """Milliseconds, or infinity if the engine fails on the file or gives wrong results."""
    command = [sys.executable, HERE / "engines.py", engine, file, options.threads, options.seconds, RESULTS]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode == 0 and last_results_are(expected):
        return float(done.stdout.split()[-1])
    cause = done.stderr.strip()[-300:] if done.returncode else "its results differ from stock's"
    print(f"{engine} is left out on {file}: {cause}", file=sys.stderr)
    return np.inf


def best_of(runs: list[Figures]) -> Figures:
    """The least of each figure. The cost of new shapes is itself a ratio of times, so it takes the median."""
    best = Figures(*np.min(runs, axis=0))
    return best._replace(new_shapes=statistics.median(run.new_shapes for run in runs))


def measure(programs: dict[str, Path], folder: Path, options: argparse.Namespace) -> Row:
    ours, stock, is_right = [], [], True
    forms = [(name, folder / file) for name, engine in ENGINES.items() for file in engine.files]
    peers = {form: np.inf for form in forms if form[1].exists()}
    contenders = list(peers)
    for _ in range(options.rounds):
        stock += [time_program(programs["stock"], folder, options, one_dnn) for one_dnn in (True, False)]
        expected = last_results()
        ours.append(time_program(programs["ours"], folder, options))
        is_right &= last_results_are(expected)
        for form in contenders:
            peers[form] = min(peers[form], time_peer(*form, options, expected))
        contenders = [form for form, ms in peers.items() if ms < WITHIN_REACH * min(peers.values())]

    times = [(ms, engine, file.name) for (engine, file), ms in peers.items()]
    times.append((best_of(stock).run_ms, "stock", "saved_model.pb"))
    others = ", ".join(f"{engine} on {file} {ms:.3g}" for ms, engine, file in sorted(times))
    print(f"{folder.name}, in ms: pytfc {best_of(ours).run_ms:.3g}, {others}", file=sys.stderr)
    peer_ms, peer, _ = min(times)
    files = [folder / "saved_model.pb", *folder.glob("variables/*")]
    return Row(
        ours=best_of(ours),
        stock=best_of(stock),
        peer=peer,
        peer_ms=peer_ms,
        files_mb=sum(file.stat().st_size for file in files) / 2**20,
        is_stream=len(read_requests(folder)) > 1,
        is_right=is_right,
    )


def gain(figure: str, row: Row) -> float:
    return float(getattr(row.stock, figure) / getattr(row.ours, figure))


FACTS: dict[str, Callable[[Row], str]] = {
    "Run, ms": lambda row: f"{row.ours.run_ms:.3g}",
    "First answer, ms": lambda row: f"{row.ours.first_answer_ms:.0f}",
    "Files, MB": lambda row: f"{row.files_mb:.3g}",
    "Peak, MB": lambda row: f"{row.ours.peak_mb:.0f}",
    "New shapes": lambda row: f"{row.ours.new_shapes:.2f}" if row.is_stream else "",
    "Fastest peer": lambda row: row.peer,
}
RATIOS: dict[str, Callable[[Row], float]] = {
    "Run: peer": lambda row: row.peer_ms / row.ours.run_ms,
    "Run: stock": functools.partial(gain, "run_ms"),
    "First answer: stock": functools.partial(gain, "first_answer_ms"),
    "Peak: stock": functools.partial(gain, "peak_mb"),
}


def table(rows: dict[str, Row]) -> str:
    def times(ratio: float) -> str:
        return f"{ratio:.{2 if ratio < 10 else 0}f}\N{MULTIPLICATION SIGN}"

    lines = [["Model", *FACTS, *RATIOS], ["---", *["--:"] * (len(FACTS) + len(RATIOS))]]
    for name, row in rows.items():
        label = name if row.is_right else f"{name} (WRONG)"
        lines.append(
            [label, *(fact(row) for fact in FACTS.values()), *(times(r(row)) for r in RATIOS.values())]
        )
    means = [statistics.geometric_mean(map(ratio, rows.values())) for ratio in RATIOS.values()]
    lines.append(["Geometric mean", *[""] * len(FACTS), *map(times, means)])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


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
        ratio, top = row.peer_ms / row.ours.run_ms, line * (index + 1) + 10
        left, right = sorted([origin, origin + round(octave * np.log2(ratio))])
        colour = "#2a7ab0" if ratio >= 1 else "#c0503c"
        parts += [
            f'<text x="10" y="{top + 14}">{name}</text>',
            f'<rect x="{left}" y="{top}" width="{right - left + 1}" height="18" fill="{colour}"/>',
            f'<text x="{right + 8}" y="{top + 14}">{ratio:.2f}x {row.peer}</text>',
        ]
    return "\n".join([*parts, "</svg>", ""])


def show_peak_share(library: Path) -> None:
    flags = ["-mavx2", "-mfma"] if os.environ.get("TFC_ISA") == "avx2" else ["-march=native"]
    subprocess.run([compiled("peak_share.c", "ours", library, "-ffp-contract=fast", *flags)], check=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, metavar="NAME", help=f"any of {', '.join(NAMES)}")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.7, help="the least that an engine runs in a round")
    parser.add_argument("--zoo", type=Path, default=WORK / "zoo", help="where the exported models are kept")
    parser.add_argument("--chart", type=Path, metavar="SVG")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in NAMES]:
        parser.error(f"the zoo has no {unknown[0]}; it has {', '.join(NAMES)}")
    if absent := [name for name in options.names if not (options.zoo / name / PORTS).exists()]:
        command = [sys.executable, HERE / "zoo.py", options.zoo, *absent]
        subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr, env=os.environ | QUIET)
    programs = compiled_for_both("time_model.c")
    rows = {name: measure(programs, options.zoo / name, options) for name in options.names}
    print(table(rows), flush=True)
    show_peak_share(Path(_paths.core_library()))
    if options.chart:
        options.chart.write_text(chart(rows), encoding="utf-8")
    return int(not all(row.is_right for row in rows.values()))


if __name__ == "__main__":
    sys.exit(main())
