"""The text that `pytfc compare` prints, from the report that `--json` prints."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pytfc.cli._text import plain, print_table, readable_size

_LAYERS_SHOWN = 10


def _inputs(case: Mapping[str, Any]) -> str:
    return plain(", ".join(f"{key}: {spec}" for key, spec in case["inputs"].items())) or "no inputs"


def _error(about: Mapping[str, Any]) -> str:
    return about["reason"] or f"{about['error']:.1e}"


def _print_errors(report: Mapping[str, Any]) -> None:
    origin = ", on made-up inputs" if report["is_made_up"] else ""
    print(f"\nThe largest difference over the largest magnitude{origin} (tolerance {report['tolerance']:g})")
    for case in report["cases"]:
        print(f"  {_inputs(case)}" + (f" ({case['runs']} runs)" if case["runs"] > 1 else ""))
        for message in case["failures"]:
            print(f"    {plain(message.splitlines()[0])}")
        outputs = case["outputs"].items()
        print_table([("", plain(key), _error(o), "ok" if o["agrees"] else "DIFFERS") for key, o in outputs])


def _side_by_side(name: str, pair: Mapping[str, float], spell: Callable[[Any], str]) -> tuple[str, ...]:
    ours = pair["ours"]
    theirs = pair["reference"]
    return name, spell(ours), spell(theirs), f"{theirs / ours:.2f}" if ours else ""


def _print_costs(report: Mapping[str, Any]) -> None:
    timed = [case for case in report["cases"] if case["latency_ms"]]
    print()
    print_table(
        [
            ("", report["names"]["ours"], report["names"]["reference"], "ratio"),
            *(
                _side_by_side(f"Run, {_inputs(case)}", case["latency_ms"], "{:.3f} ms".format)
                for case in timed
            ),
            _side_by_side("Start-up, to the first answer", report["start_up_ms"], "{:.1f} ms".format),
            _side_by_side("Peak memory", report["peak_memory_bytes"], readable_size),
        ]
    )


def _first_node(node: Mapping[str, Any] | None) -> str:
    if node is None:
        return "No node differs when the model runs afresh. The difference may come from its earlier runs."
    where = f", in the function {node['function']}" if node["function"] else ""
    when = f", in its execution {node['execution']}" if node["execution"] else ""
    lines = [
        plain(f"The first node that differs is {node['name']} ({node['op']}){where}{when}: {_error(node)}")
    ]
    if node["is_fused"]:
        lines.append("It differs only when it is fused with the nodes before it.")
    if "Random" in node["op"] and not node["op"].startswith("Stateless"):
        lines.append("It draws random numbers, so two runs on one library may differ too.")
    return "\n".join(lines)


def _print_layers(layers: Sequence[Mapping[str, Any]]) -> None:
    if not layers:
        print("No layer gains from int8, so all stay float32.\n")
        return
    print(
        "The error of the outputs with one layer in int8, as the length of the difference over their length"
    )
    shown = layers[:_LAYERS_SHOWN]
    print_table(
        [
            ("", plain(row["name"]), "not finite" if row["error"] is None else f"{row['error']:.2%}")
            for row in shown
        ]
    )
    print(f"  and {len(layers) - len(shown)} more, which --json lists\n" if len(layers) > len(shown) else "")


def print_report(report: Mapping[str, Any]) -> None:
    print(plain(f"Reference: {report['reference']} (version {report['reference_version']})"))
    _print_errors(report)
    if report["start_up_ms"]:
        _print_costs(report)
    print()
    is_int8 = report["precision"] == "int8"
    if is_int8 and report["start_up_ms"]:
        _print_layers(report["layers"])
    if any(not output["agrees"] for case in report["cases"] for output in case["outputs"].values()):
        print(
            "Not all outputs are within the tolerance."
            if is_int8
            else _first_node(report["first_difference"])
        )
    else:
        print("All outputs agree." if report["agrees"] else "Not all inputs could be compared.")
