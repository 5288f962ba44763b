"""The `pytfc` command."""

import io
import json
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import pytfc
from pytfc import ops
from pytfc.cli import _dot, main
from python.graphs import write_graph
from support import libraries
from support.plans import outline
from support.programs import DIGITS


@pytest.fixture
def adder(tmp_path):
    specs = dict.fromkeys("ab", ("float32", [None]))
    return write_graph(tmp_path / "adder.pb", lambda a, b: {"sum": a + b, "less": a < b}, **specs)


def test_show(command):
    text = command("show", DIGITS)
    for part in (
        "Tags: serve",
        "serving_default",
        "float32[?, 16, 16, 1]",
        "serving_default_image:0",
        "Conv2D",
        " kB",
    ):
        assert part in text
    (graph,) = json.loads(command("show", "--json", DIGITS / "saved_model.pb"))["graphs"]
    assert graph["signatures"]["serving_default"]["outputs"] == {
        "scores": {"name": "StatefulPartitionedCall:0", "dtype": "float32", "shape": [None, 10]}
    }
    assert (graph["tags"], graph["ops"]["Softmax"]) == (["serve"], 1)


def test_an_op_without_a_kernel_matters_only_where_it_is_reached(command, tmp_path):
    def compute(x):
        return {"good": -x, "bad": ops.NcclReduce([x], reduction="sum", name="numbers")}

    path = write_graph(tmp_path / "mixed.pb", compute, x=("int64", []))
    assert "NcclReduce, in node numbers; it needs an accelerator" in command("check", path, code=1)
    assert "ok" in command("check", path, "--outputs", "good_out")
    with pytest.raises(pytfc.errors.Error, match=r"(?s)NcclReduce.*numbers|numbers.*NcclReduce"):
        pytfc.load(path)(1)


def test_numpy_files(command, adder):
    np.save("a.npy", [1, 2])
    np.savez("b.npz", [0.1, 5])
    np.savez("both.npz", a=[1, 2], b=[0.1, 5])
    expected = {"sum_out": [1.1, 7], "less_out": [False, True]}
    for files in ["a=a.npy", "b=b.npz"], ["both.npz"], ["a=both.npz", "--threads", 1, "b=both.npz"]:
        assert json.loads(command("run", adder, *files)) == {"outputs": expected}
    command("run", adder, "both.npz", "-o", "all.npz")
    command("run", adder, "both.npz", "-o", "one.npy", "--outputs", "less_out")
    assert np.load("all.npz")["less_out"].tolist() == np.load("one.npy").tolist() == [False, True]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_by_rows_and_by_columns(command, adder, encoding):
    def answer(request):
        Path("in.json").write_text(json.dumps(request, indent=1), encoding, newline="\r\n")
        return json.loads(command("run", adder, "in.json"))

    assert answer(
        {"signature_name": "serving_default", "instances": [{"a": 1, "b": 2}, {"b": 0, "a": 4}]}
    ) == {"predictions": [{"sum_out": 3, "less_out": True}, {"sum_out": 4, "less_out": False}]}
    for request in {"inputs": {"a": [1], "b": [2]}}, {"a": [1], "b": [2]}:
        assert answer(request) == {"outputs": {"sum_out": [3], "less_out": [True]}}


def test_strings_and_standard_input(command, tmp_path, monkeypatch):
    path = write_graph(tmp_path / "echo.pb", text=("string", [None]))
    items = ['é "<', {"b64": "/wA="}]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps({"instances": items}).encode())))
    assert json.loads(command("run", path, "-")) == {"predictions": items}
    Path("any.bin").write_bytes(b"\xff\0")
    assert json.loads(command("run", path, "text=any.bin")) == {"outputs": items[1:]}


MISTAKES = {
    "a=absent.npy": (None, "absent.npy: No such file"),
    "a=text.npy": (b"1 2 3", "text.npy: This is not a NumPy file"),
    "a=cut.npy": (b"\x93NUMPY\1\0v\0{'descr'", "cut.npy"),
    "a=cut.npz": (b"PK\3\4\0", "cut.npz: The file is damaged"),
    "a=table.csv": (b"1,2", "table.csv: No header names the column 'a'"),
    "a=table.dat": (b"1,2", "table.dat: This is no image or sound"),
    "cut.json": (b'{"inputs": [1', "cut.json: Expecting"),
    "deep.json": (b"[" * 100000, "nested too deeply"),
    "rows.json": (b'{"instances": [{"a": 1, "b": 1}, {"a": 1}]}', "Instance 1"),
    "which.json": (b"[1]", "NAME=FILE"),
    "c=name.json": (b"[1]", "no input 'c'. The signature is"),
    "null.json": (b'{"a": [null], "b": [1]}', "Input 'a'"),
    "key.json": (b'{"inputs": {}, "signature_name": "other"}', "no signature 'other'"),
    "sizes.json": (b'{"a": [1, 2], "b": [1, 2, 3]}', "Incompatible shapes"),
}


@pytest.mark.parametrize("argument", MISTAKES)
def test_a_mistake_is_named_and_leaves_the_output_alone(command, adder, argument):
    contents, text = MISTAKES[argument]
    if contents:
        Path(argument.rpartition("=")[2]).write_bytes(contents)
    Path("out.json").write_text("earlier")
    assert text in command("run", adder, argument, "-o", "out.json", code=1)
    assert Path("out.json").read_text() == "earlier"


def test_outputs_that_cannot_be_written(command, adder):
    np.savez("in.npz", a=[1], b=[2])
    for name, text in {
        "out.npy": "write a .npz",
        "out.png": ".csv, .npz or .npy",
        "no/out.npz": f"{Path('no/out.npz')}: No such",
    }.items():
        assert text in command("run", adder, "in.npz", "-o", name, code=1)
    assert sorted(path.name for path in Path().iterdir()) == ["adder.pb", "in.npz"]


def test_bench(command):
    report = json.loads(
        command("bench", DIGITS, "--seconds", 0.01, "--batch", 4, "--json", "--trace", "trace.json")
    )
    assert report["inputs"] == {"image": "float32[4, 16, 16, 1]"}
    assert 0 < report["latency_ms"]["min"] <= report["latency_ms"]["p50"] <= report["latency_ms"]["p99"]
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert {event["args"]["name"] for event in events} >= {step["name"] for step in report["steps"]} != set()
    assert sum(step["share"] for step in report["steps"]) == pytest.approx(1)
    assert "Costliest steps" in command("bench", DIGITS, "--seconds", 0)
    assert "must be float32" in command("bench", DIGITS, "--shape", "image=1,2", code=1)
    assert "no input 'other'" in command("bench", DIGITS, "--shape", "other=1", code=1)


def test_a_loop_is_not_counted_twice(command):
    def compute(x):
        return {"y": pytfc.while_loop(lambda v: ops.Max(v, 0) < 20, lambda v: v + 1, [x])[0]}

    path = write_graph(Path("loop.pb"), compute, x=("float32", [50000]))
    steps = json.loads(command("bench", path, "--seconds", 0, "--json", "--trace", "trace.json"))["steps"]
    whole = max(event["dur"] for event in json.loads(Path("trace.json").read_text())["traceEvents"])
    assert max(step["runs"] for step in steps) == 21
    assert sum(step["ms"] for step in steps) * 1000 < 1.5 * whole


def test_drawings(command):
    graph, plan = command("show", DIGITS, "--dot"), command("show", DIGITS, "--dot", "--plan")
    assert (graph.count('"Conv2D'), graph.count('"BiasAdd'), plan.count('"BiasAdd')) == (2, 3, 0)
    assert "saver_filename" not in graph
    assert "float32[1, 10]" in plan
    for drawing in graph, plan:
        nodes = set(re.findall(r"(?m)^ *(n\d+) \[", drawing))
        assert {end for edge in re.findall(r"(n\d+) -> (n\d+)", drawing) for end in edge} == nodes


def test_show_prints_the_plan(command):
    plan = command("show", DIGITS, "--plan")
    assert outline(plan).count("conv{add relu}") == 2
    assert "guard 1 <= s0" in plan


def test_names_stay_text_in_a_drawing():
    assert _dot.quoted('a"\\N', "&lt;\0") == r'"a\"\\N\n&amp;lt; "'


def test_config(command):
    assert Path(command("config", "--libdir").strip(), libraries.CORE_NAME).is_file()
    assert Path(command("config", "--includedir").strip(), "tensorflow/c/c_api.h").is_file()
    assert "--libdir" in command("config", code=1)


def test_conform(command):
    assert command("conform", "-k", r"status\.version$") == "1 passed\n"
    command("conform", "-k", r"status\.version$", "--junit", "out.xml", "--html", "out.html")
    assert (
        ElementTree.parse("out.xml").getroot().get("tests"),
        "1 passed" in Path("out.html").read_text(),
    ) == ("1", True)
    assert "No case matches" in command("conform", "-k", "^absent", code=1)
    assert "absent.so" in command("conform", "absent.so", code=1)


def test_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert f'version = "{pytfc.__version__}"' in (libraries.ROOT / "pyproject.toml").read_text()
    assert capsys.readouterr().out.startswith(f"pytfc {pytfc.__version__} ")


def test_binary_strings_keep_their_trailing_nuls_or_the_format_is_refused(tmp_path, capsys):
    graph, request = write_graph(tmp_path / "strings.pb", x=("string", [])), tmp_path / "request.json"
    request.write_text('{"inputs": {"b64": "/wAA"}}')
    for suffix in "npy", "npz":
        assert main(["run", str(graph), str(request), "-o", str(tmp_path / f"out.{suffix}")]) == 1
        assert "NUL" in capsys.readouterr().err
    (output := tmp_path / "out.json").touch(0o600)
    mode = 0o666 if libraries.ON_WINDOWS else 0o600  # Windows has no such bits.
    assert main(["run", str(graph), str(request), "-o", str(output)]) == 0
    assert (json.loads(output.read_text()), output.stat().st_mode & 0o777) == (
        {"outputs": {"b64": "/wAA"}},
        mode,
    )
