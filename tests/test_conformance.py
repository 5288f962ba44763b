"""The kit's cases, on our library and on stock's, which proves the cases."""

import functools
import subprocess

import pytest

from pytfc._binding import _cdef
from pytfc.conformance.registry import all_cases
from pytfc.conformance.runner import LibraryError, Runner
from support import libraries

CASES = all_cases()


@pytest.fixture(scope="module")
def on_ours(our_library):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRPC_VERBOSITY", "NONE")  # That log is the program's to silence, not the library's.
        with Runner(our_library) as runner:
            yield runner.run


@pytest.fixture(scope="module")
def on_stock(stock_library):
    if libraries.SANITIZER:
        pytest.skip("the sanitizers are for our library")
    with Runner(stock_library) as runner:
        yield functools.cache(runner.run)


def check(result):
    if result.outcome == "skipped":
        pytest.skip(result.detail)
    if result.outcome != "passed":
        pytest.fail(str(result), pytrace=False)


def test_every_declared_function_is_exported(our_library):
    assert set(_cdef.function_names(libraries.INCLUDE)) <= libraries.exported(our_library)


@pytest.mark.parametrize("name", CASES)
def test_ours(on_ours, name):
    result = on_ours(name)
    check(result)
    assert result.output == "", "the library prints nothing unasked"


# Where stock differs it mostly does so by undefined behaviour, which has no outcome to assert.
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.stock])
def test_stock(on_stock, name):
    check(on_stock(name))


def test_every_function_is_called_by_a_case_that_stock_passes(on_stock):
    called = {
        function for name, case in CASES.items() if not case.stock for function in on_stock(name).called
    }
    declared = {name for name in _cdef.function_names(libraries.INCLUDE) if not name.startswith("TFC_")}
    # This one takes a C++ object on stock. Its case is a marked difference.
    assert declared - called == {"TF_GraphImportGraphDefWithResultsNoSerialization"}


FAULTY = """
#include <stdlib.h>
#include <unistd.h>
const char *TF_Version(void) { return "0.0"; }
void *TF_NewBuffer(void) { abort(); }
void *TF_NewGraph(void) { for (;;) pause(); }
void TF_DeleteTensor(void *tensor) {}
"""


def test_a_fault_costs_only_its_own_case(tmp_path):
    library = tmp_path / "faulty.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=FAULTY, text=True, check=True)
    expected = {
        "status.new_buffer_is_empty": "crashed",
        "session.forked_child_runs_its_parents_session": "hung",
        "status.new_status_is_ok": "missing",
        "status.version": "failed",
        "status.deleting_null_does_not_crash[TF_DeleteTensor]": "passed",
    }
    with Runner(library) as runner:
        assert {name: runner.run(name).outcome for name in expected} == expected


def test_a_file_that_is_no_library_is_named(tmp_path):
    (tmp_path / "notes.so").write_text("not a library")
    with Runner(tmp_path / "notes.so") as runner, pytest.raises(LibraryError, match=r"notes\.so"):
        runner.run("status.version")
