"""The kit under pytest: PYTFC_LIBRARY=path/to/library.so pytest --pyargs pytfc.conformance"""

from collections.abc import Iterator

import pytest

from pytfc import _paths
from pytfc.conformance.registry import all_cases
from pytfc.conformance.runner import Runner


@pytest.fixture(scope="module")
def runner() -> Iterator[Runner]:
    with Runner(_paths.core_library()) as opened:
        yield opened


@pytest.mark.parametrize("name", all_cases())
def test_case(runner: Runner, name: str) -> None:
    result = runner.run(name)
    if result.outcome == "skipped":
        pytest.skip(result.detail)
    if result.outcome != "passed":
        pytest.fail(str(result), pytrace=False)
