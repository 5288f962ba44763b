"""Time each family of kernels on about a million elements, against stock TensorFlow in the same run.

    PYTHONPATH=tests python benchmarks/kernels.py [PATTERN] [--growth]

Each op runs eagerly through the C ABI, on all CPUs. Stock counts at its best, with or without oneDNN.
Exits 1 if a family, as the geometric mean of its cases, is slower than half of stock's speed.
"""

import argparse
import re
import statistics
import sys

from kernel_cases import FAMILIES, Case

from support import harness, libraries, processes, values

SIDE = 1024
SLOWEST_ALLOWED = 0.5


def seconds(worker: processes.Worker, case: Case, side: int, within: float) -> float:
    values.reseed(0)
    steps = case(side)
    result = harness.seconds_on(worker, *(steps if isinstance(steps, tuple) else [steps]), within=within)
    if not isinstance(result, float):
        raise RuntimeError(result)
    return result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for 'family/case'")
    parser.add_argument(
        "--growth", action="store_true", help="also give our time over that for a quarter of the elements"
    )
    parser.add_argument("--seconds", type=float, default=0.05, help="how long to repeat each case")
    options = parser.parse_args()
    with_onednn = processes.Worker(
        libraries.stock_library(), TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="1"
    )
    means = []
    print(f"{'':44}{'ours, ms':>10}{'stock, ms':>11}{'speed':>9}{'growth' * options.growth:>9}")
    for family, cases in FAMILIES.items():
        ratios = []
        for name, case in cases.items():
            if not re.search(options.pattern, f"{family}/{name}"):
                continue
            ours = seconds(processes.ours(), case, SIDE, options.seconds)
            stock = min(
                seconds(worker, case, SIDE, options.seconds) for worker in (processes.stock(), with_onednn)
            )
            ratios.append(stock / ours)
            line = f"  {name:42}{ours * 1e3:10.3f}{stock * 1e3:11.3f}{ratios[-1]:8.2f}x"
            if options.growth:
                line += f"{ours / seconds(processes.ours(), case, SIDE // 2, options.seconds):8.1f}x"
            print(line, flush=True)
        if ratios:
            means.append(statistics.geometric_mean(ratios))
            print(f"{family:65}{means[-1]:8.2f}x\n")
    return int(min(means, default=1) < SLOWEST_ALLOWED)


if __name__ == "__main__":
    sys.exit(main())
