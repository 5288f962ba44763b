"""Arrays that go in and come out: who owns their memory, and which values are refused."""

import numpy as np
import pytest

import pytfc
from pytfc import errors, ops
from python.graphs import write_graph
from python.memory import aligned

HOLDERS = {
    "copied": pytfc.tensor,
    "shared": lambda array: pytfc.tensor(array, copy=False),
    "dlpack": pytfc.from_dlpack,
    "Tensor": pytfc.Tensor,
    "resolved": lambda array: pytfc.tensor(array).resolve(),
    "variable": pytfc.Variable,
    "reshaped": lambda array: ops.Reshape(pytfc.tensor(array, copy=False), [-1]),
    "traced": lambda array: pytfc.function(lambda x: x * 1.0)(pytfc.tensor(array, copy=False)),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_numpy_gives_an_array_of_the_callers_own(holder):
    source = aligned([1.0, 2.0], np.float32)
    value = HOLDERS[holder](source)
    value.numpy()[:] = 9
    np.array(value)[:] = 9
    assert value.numpy().tolist() == source.tolist() == [1, 2]


@pytest.mark.parametrize("holder", HOLDERS)
def test_shared_memory_cannot_be_written(holder):
    view = np.asarray(HOLDERS[holder](aligned([1.0, 2.0], np.float32)))
    with pytest.raises(ValueError, match="read-only"):
        view[0] = 9
    with pytest.raises(ValueError, match="WRITEABLE"):
        view.flags.writeable = True


def test_dlpack_shares_only_with_a_consumer_that_knows_read_only_memory():
    class Old:
        def __dlpack__(self, **options):
            return x.__dlpack__()

    x = pytfc.tensor([1.0, 2.0])
    assert not np.from_dlpack(x).flags.writeable
    assert np.from_dlpack(Old()).tolist() == [1, 2]
    assert not np.shares_memory(np.from_dlpack(Old()), np.asarray(x))


def test_editing_the_array_of_a_result_leaves_its_gradient_alone():
    x = pytfc.Variable([0.0, 0.0])
    with pytfc.GradientTape() as tape:
        y = ops.Exp(x)
    y.numpy()[:] = 0
    assert tape.gradient(y, x).tolist() == [1, 1]


def test_the_arrays_of_a_graph_and_its_session_are_apart():
    with pytfc.Graph() as graph, pytfc.Session(graph) as session:
        x = ops.Placeholder(dtype=pytfc.float32)
        constant = ops.Const(value=[1.0, 2.0], dtype=pytfc.float32)
        folded, y = constant + 1, -x
        constant.operation.attr("value")[:] = 9
        folded.constant_value()[:] = 9
        fed = aligned([1.0, 2.0], np.float32)
        fed.flags.writeable = False
        results = session.run([ops.Identity(x), y, ops.Identity(y), folded], {x: fed})
        for result in results:
            result += 1
        assert [result.tolist() for result in results] == [[2, 3], [0, -1], [0, -1], [3, 4]]
        assert (fed.tolist(), folded.constant_value().tolist()) == ([1, 2], [2, 3])


@pytest.mark.parametrize(
    "convert",
    [
        lambda: pytfc.tensor(1e39),
        lambda: pytfc.tensor([np.inf, -1e39]),
        lambda: pytfc.tensor(np.float32([7e4]), pytfc.float16),
        lambda: pytfc.tensor(70000, pytfc.float16),
        lambda: pytfc.tensor(3.4e38, pytfc.bfloat16),
        lambda: pytfc.tensor(complex(np.inf, 1e39)),
        lambda: pytfc.tensor([1.0]) * 1e39,
        lambda: pytfc.Variable(1.0).assign(1e39),
    ],
)
def test_a_float_that_overflows_is_refused(convert):
    with pytest.raises(errors.InvalidArgumentError, match="out of range"):
        convert()


def test_a_model_refuses_a_float_that_overflows(tmp_path):
    with pytfc.load(write_graph(tmp_path / "graph.pb", x=(pytfc.float32, [1]))) as model:
        for value in np.float64([1e39]), pytfc.tensor(np.float64([1e39])):
            with pytest.raises(errors.InvalidArgumentError, match="out of range"):
                model(value)


def test_floats_that_do_not_overflow_are_rounded():
    values = pytfc.tensor(np.float64([np.inf, -np.inf, np.nan, 1e-300, 3.4028235e38]), pytfc.float32)
    np.testing.assert_array_equal(values, [np.inf, -np.inf, np.nan, 0, np.finfo(np.float32).max])
    assert (pytfc.tensor(1.0, pytfc.float64) * 1e300).item() == 1e300
