"""`pytfc compare`, against stock, and against libraries with a planted fault."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import pytfc
from pytfc import ops
from pytfc.cli.comparing.difference import difference
from python.graphs import write_graph
from support import libraries
from support.programs import DIGITS, run

pytestmark = pytest.mark.skipif(bool(libraries.SANITIZER), reason="a sanitizer cannot stand beside stock")
BASE = DIGITS.with_name("base")


def in_front_of(library, folder):
    flags = f"-I{libraries.INCLUDE}", f"-Wl,--no-as-needed,-rpath,{library.parent}"
    source = Path(__file__).with_name("planted_ops.c")
    # Linking against stock takes many seconds. Our library of the same name leaves the same reference to it.
    run(
        "cc",
        "-shared",
        "-fPIC",
        source,
        *flags,
        libraries.our_library().with_name(library.name),
        "-o",
        folder / "faulty.so",
    )
    return folder / "faulty.so"


@pytest.fixture(scope="module")
def faulty(tmp_path_factory, our_library):
    return in_front_of(our_library, tmp_path_factory.mktemp("faulty"))


@pytest.fixture
def compare(command, faulty, monkeypatch):
    def call(*words, code=0, reference=faulty, **planted):
        for name, value in planted.items():
            monkeypatch.setenv(name, str(value))
        return command("compare", *words, "--reference", reference, "--seconds", 0, code=code)

    return call


def test_against_the_installed_tensorflow(command, our_library, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(our_library.parent))
    words = "--outputs", "scores,embedding/Relu", "--seconds", 0.01, "--json"
    report = json.loads(command("compare", BASE, *words))
    assert (report["agrees"], report["reference"]) == (True, str(libraries.stock_library()))
    assert [case["inputs"] for case in report["cases"]] == [
        {"image": f"float32[{size}, 16, 16, 1]"} for size in (1, 3, 8)
    ]
    for case in report["cases"]:
        assert list(case["outputs"]) == ["scores", "embedding/Relu"]
        assert min(case["latency_ms"].values()) > 0
    assert min(report["start_up_ms"].values()) > 0 < min(report["peak_memory_bytes"].values())


def test_a_fault_inside_the_functions_of_a_saved_model(compare, tmp_path):
    other = shutil.copytree(BASE, tmp_path / "other")
    graph = (other / "saved_model.pb").read_bytes()
    (other / "saved_model.pb").write_bytes(graph.replace(b"\x12\x05Rsqrt", b"\x12\x05Log1p"))
    text = compare(BASE, code=1, OTHER_MODEL=other, WRONG_OP="Rsqrt", OTHER_OP="Log1p")
    assert "differs is sequential/batch_normalization/batchnorm/Rsqrt (Rsqrt), in the function " in text
    assert all(part in text for part in ("DIFFERS", "Start-up", "Peak memory", "Run, image: float32[8, 16"))
    assert "All outputs agree" in compare(BASE, "--tolerance", 1e6)


def test_a_fault_of_stocks_in_a_branch_in_a_loop(compare, stock_library, tmp_path):
    def step(i, x):
        x = ops.Sin(ops.ConcatV2([x, [0.5]], 0), name="early")  # Its shape changes with each step.
        return i + 1, pytfc.cond(i >= 2, lambda: ops.Tanh(x, name="planted"), lambda: x * 2)

    def compute(x):
        return {"y": pytfc.while_loop(lambda i, x: i < 5, step, [0, x])[1], "other": -x}

    model = write_graph(Path("loop.pb"), pytfc.function(compute), x=("float32", [None]))
    planted = {"reference": in_front_of(stock_library, tmp_path), "WRONG_OP": "Tanh", "OTHER_OP": "Sinh"}
    report = json.loads(compare(model, "x=[0.5, 1]", "--json", code=1, **planted))
    assert "pytfc" not in report["reference_version"]
    assert [output["agrees"] for output in report["cases"][0]["outputs"].values()] == [False, True]
    assert [report["first_difference"][key] for key in ("name", "op", "execution")] == ["planted", "Tanh", 1]


def test_rounding_noise_before_a_fault_is_not_blamed(compare):
    def with_noise(x):
        # The two libraries differ in the seventh digit here, and the difference is all that is left.
        small = x * 1e-3
        return {"y": ops.Tanh(x + (ops.Tanh(small) - small), name="planted")}

    model = write_graph(Path("noise.pb"), with_noise, x=("float32", []))
    assert "differs is planted (Tanh)" in compare(model, "x=1", code=1, WRONG_OP="Tanh", OTHER_OP="Sinh")


def test_a_fault_that_fetching_would_hide(compare):
    def compute(x):
        fused = ops.Exp(ops.Neg(ops.Sin(x)), name="fused")
        return {"y": ops.Identity(ops.Tanh(fused, name="late"), name="late_copy")}

    model = write_graph(Path("fused.pb"), compute, x=("float32", []))
    text = compare(model, code=1, WRONG_FUSION=1)
    assert "differs is late (Tanh)" in text
    assert "only when it is fused" in text


def test_every_row_of_a_file_is_compared(compare):
    model = write_graph(Path("abs.pb"), lambda x: {"y": ops.Ceil(x, name="up")}, x=("float32", [None]))
    Path("rows.csv").write_text("x\n" + "1\n" * 70 + "1.25\n")
    report = json.loads(compare(model, "rows.csv", "--json", code=1, WRONG_OP="Ceil", OTHER_OP="Rint"))
    assert [(case["runs"], case["outputs"]["y_out"]["error"]) for case in report["cases"]] == [(2, 0), (1, 1)]
    assert (report["is_made_up"], report["first_difference"]["name"]) == (False, "up")


def test_shapes_that_both_refuse_are_excused_only_if_made_up(compare):
    model = write_graph(Path("pairs.pb"), lambda x: {"y": ops.Reshape(x, [-1, 2])}, x=("float32", [None]))
    assert "All outputs agree" in compare(model)
    assert "Not all inputs could be compared" in compare(model, "x=[1]", code=1)


def test_the_reference_runs_nothing_that_pytfc_denies(compare, tmp_path):
    def compute(x):
        with x.graph.control_dependencies([ops.WriteFile(str(tmp_path / "written"), "words")]):
            return {"y": -x}

    assert "--files" in compare(write_graph(Path("writes.pb"), compute, x=("float32", [])), code=1)
    assert not (tmp_path / "written").exists()


def test_a_reference_that_is_absent_or_crashes(compare, monkeypatch):
    assert "absent.so cannot be used" in compare(DIGITS, code=1, reference="absent.so")
    assert "faulty.so crashed (Aborted)" in compare(DIGITS, code=1, CRASH=1)


def test_what_counts_as_a_difference():
    for ours, theirs, error in [
        ([1.0, np.nan, -np.inf, 3.0], [1.0, np.nan, -np.inf, 4.0], 0.25),
        ([np.nan], [1.0], np.inf),
        ([np.inf], [-np.inf], np.inf),
        ([1e-30], [0.0], np.inf),
        ([1j], [2j], 0.5),
        ([10**9], [10**9 + 1], np.inf),
        ([[1.0]], [1.0], np.inf),
        ([], [], 0),
    ]:
        assert difference(np.array(ours), np.array(theirs)).error == error
