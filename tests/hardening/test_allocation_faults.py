"""Each allocation of eager work fails in turn. tests/saved_models does the same for loading a model."""

from pathlib import Path

import pytest

import pytfc
from pytfc import ops
from support import libraries, programs


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    @pytfc.function
    def repeat(x):
        return pytfc.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, ops.Tanh(y @ x)), (0, x))[1]

    with (graph := pytfc.Graph()).as_default():
        node = repeat(ops.Placeholder(dtype=pytfc.float32, shape=[2, 2])).operation
    folder = tmp_path_factory.mktemp("faults")
    (folder / "graph.pb").write_bytes(graph.to_graph_def())
    program = programs.compiled(Path(__file__).with_name("eager_faults.c"), folder, "-fno-builtin")
    return program, folder / "graph.pb", node.type


@libraries.unsanitized
@pytest.mark.parametrize("scenario", range(4), ids=["ops", "function", "tape", "accumulator"])
def test_any_allocation_may_fail(command, scenario):
    assert int(programs.run(*command, str(scenario), "1").split()[0]) > 100
