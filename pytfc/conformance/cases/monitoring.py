"""Counters, gauges and samplers."""

from typing import Any

import numpy as np

from pytfc.conformance.api import Api
from pytfc.conformance.helpers import buffer_bytes, exported, in_thread
from pytfc.conformance.registry import case


def _new(c: Api, kind: str, labels: int, name: str = "/test/metric") -> Any:
    buckets = [c.TFE_MonitoringNewExponentialBuckets(1, 2, 3)] if kind == "Sampler" else []
    return getattr(c, f"TFE_MonitoringNew{kind}{labels}")(
        name, *buckets, "About it", *(f"label{n}" for n in range(labels))
    )


def _cell(c: Api, kind: str, metric: Any, *labels: str) -> Any:
    return getattr(c, f"TFE_MonitoringGetCell{kind}{len(labels)}")(metric, *labels)


def _read(c: Api, kind: str, cell: Any) -> Any:
    read = getattr(c, f"TFE_Monitoring{kind}CellValue")
    if kind == "Sampler":
        return exported(c, "Histogram", read, cell).get("sum", 0)
    if kind != "StringGauge":
        return read(cell)
    buffer = c.TF_NewBuffer()
    read(cell, buffer)
    return buffer_bytes(c, buffer)


# The call that writes a cell, two values to write, and what the cell holds at first and then.
_KINDS = {
    "Counter": ("IncrementBy", (2, 2**40), 0, 2 + 2**40),
    "IntGauge": ("Set", (2, -5), 0, -5),
    "BoolGauge": ("Set", (False, True), False, True),
    "StringGauge": ("Set", (b"a longer first value", b"last"), b"", b"last"),
    "Sampler": ("Add", (1.5, 2.0), 0, 3.5),
}


@case(each={f"{kind}{n}": (kind, n) for kind in _KINDS for n in range(5 if kind == "StringGauge" else 3)})
def cells_are_kept_by_label(c: Api, example: tuple[str, int]) -> None:
    kind, count = example
    write, values, initial, final = _KINDS[kind]
    metric, labels = _new(c, kind, count), ["a"] * count
    cell = _cell(c, kind, metric, *labels)
    assert _read(c, kind, cell) == initial
    for value in values:
        getattr(c, f"TFE_Monitoring{kind}Cell{write}")(cell, value)
    assert (_cell(c, kind, metric, *labels), _read(c, kind, cell)) == (cell, final)
    if count:
        assert _read(c, kind, _cell(c, kind, metric, *labels[:-1], "b")) == initial


@case()
def labels_do_not_run_together(c: Api) -> None:
    counter = _new(c, "Counter", 2)
    assert _cell(c, "Counter", counter, "ab", "c") != _cell(c, "Counter", counter, "a", "bc")


@case()
def name_is_free_again_after_deletion(c: Api) -> None:
    c.TFE_MonitoringDeleteCounter0(_new(c, "Counter", 0))
    assert _read(c, "IntGauge", _cell(c, "IntGauge", _new(c, "IntGauge", 0))) == 0


@case()
def metrics_of_one_name_stay_apart(c: Api) -> None:
    first, second = (_cell(c, "Counter", _new(c, "Counter", 0)) for _ in range(2))
    c.TFE_MonitoringCounterCellIncrementBy(first, 1)
    assert (_read(c, "Counter", first), _read(c, "Counter", second)) == (1, 0)


@case()
def histogram(c: Api) -> None:
    cell = _cell(c, "Sampler", _new(c, "Sampler", 0))
    for value in 0.5, 1, 1.5, 4, 100:
        c.TFE_MonitoringSamplerCellAdd(cell, value)
    assert exported(c, "Histogram", c.TFE_MonitoringSamplerCellValue, cell) == {
        "min": 0.5,
        "max": 100,
        "num": 5,
        "sum": 107,
        "sum_squares": 10019.5,
        "bucket_limit": [1, 2, 4, np.finfo(np.float64).max],
        "bucket": [1, 2, 0, 2],
    }


@case()
def many_threads_count(c: Api) -> None:
    counter = _new(c, "Counter", 1)

    def work() -> None:
        for _ in range(100):
            c.TFE_MonitoringCounterCellIncrementBy(_cell(c, "Counter", counter, "a"), 1)

    for future in [in_thread(work) for _ in range(4)]:
        future.result()
    assert _read(c, "Counter", _cell(c, "Counter", counter, "a")) == 400
