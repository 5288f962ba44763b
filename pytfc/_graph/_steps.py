"""The steps of a traced run."""

from __future__ import annotations

from typing import NamedTuple

from pytfc._binding import _proto
from pytfc._eager._spec import TensorSpec


class Step(NamedTuple):
    """One run of a kernel, or of a whole branch or loop, whose own steps then lie within its time."""

    name: str
    op: str
    inputs: list[str]
    """The names of other steps, or "_feed_N". Constants are left out."""
    outputs: list[TensorSpec]
    start_ns: int
    duration_ns: int


def _step(stats: _proto.Message) -> Step:
    op, _, inputs = stats["timeline_label"].partition(" = ")[2].removesuffix(")").partition("(")
    tensors = [output["tensor_description"] for output in stats.get("output", ())]
    outputs = [TensorSpec(_proto.shape_from_message(t.get("tensor_shape", {})), t["dtype"]) for t in tensors]
    times = stats["all_start_nanos"], stats.get("all_end_rel_nanos", 0)
    return Step(stats.get("node_name", ""), op, inputs.split(", ") if inputs else [], outputs, *times)


def steps_of(run_metadata: bytes) -> list[Step]:
    devices = _proto.decode("RunMetadata", run_metadata).get("step_stats", {}).get("dev_stats", ())
    steps = [_step(stats) for device in devices for stats in device.get("node_stats", ())]
    return sorted(steps, key=lambda step: (step.start_ns, -step.duration_ns))
