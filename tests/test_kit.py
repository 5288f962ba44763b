"""The conformance kit can fail, and its reports say how."""

import html
import shlex
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from pytfc.cli import main
from pytfc.conformance.reports import Report
from pytfc.conformance.runner import Result
from support import libraries
from support.programs import run

# Each planted fault, and some cases among which one must catch it.
FAULTS = {
    "frees_twice": r"tensor\.aligned",
    "never_frees": r"tensor\.aligned",
    "copies": r"tensor\.aligned",
    "wrong_code": r"eager\.unknown",
    "cuts_messages": r"status\.long",
    "moves_shared_memory": r"tensor\..*move",
    "stops_at_nul": r"strings\.small",
    "crashes_on_null": r"status\.deleting_null.*Buffer\]",
    "new_handle": r"handles\.sharing",
    "stays_open": r"session\..*after_close",
    "drops_control_edges": r"graph\..*control",
    "keeps_errors": r"executors\..*error",
    "floor_is_ceil": r"ops\.Floor$",
}


@pytest.fixture(scope="module")
def faulty(tmp_path_factory, our_library):
    path = tmp_path_factory.mktemp("faulty") / "faulty.so"
    flags = f"-I{libraries.INCLUDE}", f"-Wl,--no-as-needed,-rpath,{our_library.parent}"
    run(
        "cc",
        "-shared",
        "-fPIC",
        Path(__file__).with_name("planted_faults.c"),
        *flags,
        our_library,
        "-o",
        path,
    )
    return str(path)


def test_without_a_fault_those_cases_pass(faulty, our_library):
    assert main(["conform", faulty, "-k", "|".join(FAULTS.values()), "--reference", str(our_library)]) == 0


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(faulty, our_library, fault, monkeypatch, capsys):
    monkeypatch.setenv("FAULT", fault)
    reference = ["--reference", str(our_library)] * FAULTS[fault].startswith("ops")
    assert main(["conform", faulty, "-k", FAULTS[fault], *reference]) == 1
    assert ("crashed" if fault == "crashes_on_null" else "failed") in capsys.readouterr().out


def test_an_empty_library_is_rejected(tmp_path, capsys):
    run("cc", "-shared", "-xc", "-", "-o", tmp_path / "empty.so", input="int nothing;")
    assert main(["conform", str(tmp_path / "empty.so"), "-k", r"^(status\.new|tensor\.scalar)"]) == 1
    printed = capsys.readouterr().out
    assert ("Not exported: " in printed, "passed" in printed, "  tensor  " in printed) == (True, False, True)


def test_ops_agree_with_stocks(stock_library, capsys):
    assert (
        main(["conform", "--reference", str(stock_library), "-k", r"^ops\.(Cumsum|MatMul|Tile|StringJoin)$"])
        == 0
    )
    assert capsys.readouterr().out == "4 passed\n"


def test_the_reports_keep_a_librarys_words_as_text():
    report, words = Report("my lib<b>.so", []), "<script>&\0"
    outcomes = ["passed", "failed", "crashed", "hung", "skipped"]
    report.results = {f"topic.case[{outcome}]": Result(outcome, words, words, 0) for outcome in outcomes}
    suite = ElementTree.fromstring(report.junit())
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["5", "1", "2", "1"]
    explanation = suite.find("*/failure").text
    assert "<script>&" in explanation
    assert shlex.split(explanation.partition("To repeat: ")[2])[2:] == [
        "my lib<b>.so",
        "-k",
        r"^topic\.case\[failed\]$",
    ]
    page = report.html().decode()
    assert ("<script>" in page, "<b>" in page, html.escape("<script>&") in page) == (False, False, True)


def test_the_kit_runs_under_pytest():
    arguments = ["--pyargs", "pytfc.conformance", "-k", "status.version", "-p", "no:cacheprovider"]
    assert "1 passed" in run(sys.executable, "-m", "pytest", *arguments, cwd=libraries.ROOT)
