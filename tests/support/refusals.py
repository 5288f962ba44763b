"""Differential tests of which mistakes stop a graph from being built, and which wait for a run.

The harness passes each test's first case of each op through `differences`, which makes wrong copies of it
and adds them to a graph of ours and one of stock's. $PYTFC_REFUSALS is how many copies are tried: a number,
or "all".
"""

import os
import random

from support import libraries, mutations, processes

COPIES = os.environ.get("PYTFC_REFUSALS", "6")
# For these ops, stock refuses some mistakes at once that we leave to the run.
_LINES = (libraries.ROOT / "tests/ops/refused_later.txt").read_text(encoding="utf-8").splitlines()
REFUSED_LATER = {line for line in _LINES if not line.startswith("#")}


def _compare(steps, description):
    workers = processes.ours(), processes.stock()
    for worker in workers:
        worker.send("refusals", steps)
    ours, stock = (worker.receive() for worker in workers)
    if isinstance(ours, str):
        yield f"{description}: in a graph, {ours}"
    elif not isinstance(stock, str):
        for way in ours:
            our_step, stock_step = (reply[way][0] if reply[way] else len(steps) for reply in (ours, stock))
            if our_step < stock_step:
                yield f"{description}: with {way} inputs, only we refuse the graph: {ours[way][2]}"
            elif stock_step < our_step and steps[stock_step]["op"] not in REFUSED_LATER:
                yield f"{description}: with {way} inputs, only stock refuses the graph: {stock[way][2]}"


def differences(steps, is_valid):
    """Describes each graph that only one library refuses: the steps, and if they are valid, wrong copies."""
    cases = [(steps, steps[-1]["op"])]
    if is_valid:
        cases += mutations.single_mistakes(steps)
    if COPIES != "all":
        cases = random.Random(steps[-1]["op"]).sample(cases, min(int(COPIES), len(cases)))
    for case in cases:
        yield from _compare(*case)
