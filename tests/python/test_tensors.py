"""Making tensors, and using them as NumPy's arrays are used."""

import copy
import gc
import operator
import pickle
import weakref

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

import pytfc
from pytfc import errors, ops
from python.memory import aligned
from support.values import assert_close

NUMBERS = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float16"]
NUMBERS += ["float32", "float64", "complex64", "complex128", ml_dtypes.bfloat16]


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("make", [pytfc.tensor, pytfc.Tensor, pytfc.Variable])
def test_every_type_and_layout_comes_back(make, dtype):
    whole = np.arange(24).reshape(2, 3, 4).astype(dtype)
    for array in (
        whole,
        whole.T,
        whole[::-1, 1],
        whole[:0],
        whole[1, 1, 1, ...],
        np.broadcast_to(whole[0, 0], (2, 4)),
    ):
        for value in make(array), pickle.loads(pickle.dumps(make(array))):
            assert (value.dtype, value.shape) == (np.dtype(dtype), array.shape)
            assert_array_equal(value.numpy(), array, strict=True)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1.5, "float32"), (1, "int32"), (2**40, "int64"), (True, "bool"), (1j, "complex64"),
        ([1, 2.5], "float32"), ([], "float32"), (range(3), "int32"), (np.float64(1), "float64"),
        ([np.ones(2), np.ones(2)], "float64"), (np.array([1, 2], ">i2"), "int16"),
        (np.array([1, 2], object), np.dtype(int).name), (np.array([1, 2**40], object), "int64"),
    ],
)  # fmt: skip
def test_the_type_of_a_value(value, dtype):
    assert pytfc.tensor(value).dtype == dtype
    assert_array_equal(pytfc.tensor(value).numpy(), value)


def test_large_integers_stay_exact():
    assert pytfc.tensor([1, 2**64 - 1], "uint64").tolist() == [1, 2**64 - 1]
    assert pytfc.tensor([1, 2**63 + 1], "uint64").tolist() == [1, 2**63 + 1]
    assert (pytfc.tensor(2**62 + 1) + 2).item() == 2**62 + 3


def test_strings_keep_every_byte():
    items = [["", "é"], [b"\0a\0", "long " * 20]]
    assert pytfc.tensor(items).tolist() == [[b"", "é".encode()], [b"\0a\0", b"long " * 20]]
    assert pytfc.tensor(np.array(["a", "bc"])).tolist() == [b"a", b"bc"]
    assert ("<" + pytfc.tensor("a") + ">").item() == b"<a>"


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        ([[1], [2, 3]], None), (None, None), ([1, "a"], None), (1.5, "int32"), (300, "uint8"), (-1, "uint64"),
        (2**70, None), ("1", "float32"), (1, "string"), (1j, "float32"), (2, "bool"), (float("nan"), "int32"),
        ({}, None), (np.datetime64("2020"), None), (np.zeros([1] * 17), None), (2**63, "int64"),
    ],
)  # fmt: skip
def test_a_value_that_would_change_is_refused(value, dtype):
    with pytest.raises((TypeError, errors.InvalidArgumentError)):
        pytfc.tensor(value, dtype)


def test_memory_is_shared_only_when_asked():
    array = aligned([1.0, 2.0])
    copied = pytfc.tensor(array)
    shared = [pytfc.tensor(array, copy=False), pytfc.Tensor(array), pytfc.from_dlpack(array)]
    array[0] = 5
    assert [value.numpy()[0] for value in (copied, *shared)] == [1, 5, 5, 5]
    # Older releases of NumPy cannot be told that the memory is read-only, so they get a copy.
    knows_read_only = np.lib.NumpyVersion(np.__version__) >= "2.1.0"
    assert np.shares_memory(np.from_dlpack(copied), np.asarray(copied)) == knows_read_only
    assert not np.shares_memory(np.array(copied), np.asarray(copied))
    assert not np.shares_memory(np.asarray(copy.deepcopy(copied)), np.asarray(copied))


def test_shared_memory_lives_as_long_as_its_last_user():
    array = aligned([1.0, 2.0])
    alive, view = weakref.ref(array.base), np.asarray(pytfc.tensor(array, copy=False))
    del array
    gc.collect()
    assert (alive() is not None, view.tolist()) == (True, [1, 2])
    del view
    assert alive() is None


ARITHMETIC = "add sub mul truediv floordiv mod pow lt le gt ge eq ne"


@pytest.mark.parametrize(
    ("dtype", "names"),
    [
        ("float32", ARITHMETIC),
        ("int32", f"{ARITHMETIC} and_ or_ xor lshift rshift"),
        ("bool", "and_ or_ xor eq ne"),
    ],
)
def test_operators_agree_with_numpy(dtype, names):
    a, b = np.array([[7, 0, 3]], dtype), np.array([[2], [3]], dtype)
    scalar = b.flat[0].item()
    for apply in (getattr(operator, name) for name in names.split()):
        for x, y in (pytfc.tensor(a), pytfc.tensor(b)), (a, pytfc.Variable(b)), (pytfc.tensor(a), b.tolist()):
            assert_close(apply(x, y).numpy(), apply(a, b), rtol=1e-6)
        assert_close(apply(scalar, pytfc.tensor(b)).numpy(), apply(scalar, b), rtol=1e-6)


def test_unary_operators_and_conversions():
    x = pytfc.tensor([-1, 2])
    assert [v.tolist() for v in (-x, +x, abs(x), ~x)] == [[1, -2], [-1, 2], [1, 2], [0, -3]]
    assert ((~(x > 0)).tolist(), x[None].T.tolist()) == ([True, False], [[-1], [2]])
    assert abs(pytfc.tensor(3 + 4j, "complex128")).item() == 5
    assert (int(x[1]), float(x[0]), bool(x[0]), "abc"[x[1]], f"{x[1] / 4:.2f}") == (
        2,
        -1.0,
        True,
        "c",
        "0.50",
    )
    assert (len(x), x.ndim, x.size, [row.item() for row in x]) == (2, 1, 2, [-1, 2])
    assert (x == None, x != object(), x in {x}) == (False, True, True)  # noqa: E711
    with pytest.raises(ValueError, match="ambiguous"):
        bool(x)
    with pytest.raises(TypeError, match="scalar"):
        list(x[0])


@pytest.mark.parametrize(
    "shapes", [((2, 3), (3, 4)), ((3,), (3,)), ((3,), (5, 3, 2)), ((5, 2, 3), (3,)), ((5, 2, 3), (3, 4))]
)
def test_matrix_products_follow_numpy(shapes):
    a, b = (np.arange(np.prod(shape), dtype=np.float32).reshape(shape) for shape in shapes)
    assert_array_equal((pytfc.tensor(a) @ b).numpy(), a @ b, strict=True)


def test_operands_are_not_changed_silently():
    with pytest.raises(TypeError, match=r"0\.5 to int32"):
        pytfc.tensor(1) * 0.5
    with pytest.raises(errors.InvalidArgumentError, match="int32"):
        pytfc.tensor(1.0) + pytfc.tensor(1)


GRID = np.arange(120, dtype=np.int32).reshape(2, 3, 4, 5)
INDEX_ITEMS = st.one_of(
    st.integers(-4, 3),
    st.builds(slice, *[st.none() | st.integers(-6, 6)] * 2, st.sampled_from([None, 1, 2, -1, -3])),
    st.sampled_from([None, ..., True, False]),
    arrays.arrays(np.int64, st.sampled_from([(2,), (1,), (3, 1), (0,)]), elements=st.integers(-2, 2)),
    arrays.arrays(bool, st.sampled_from([(2,), (3,), (2, 3), (4, 5), (5,)])),
)


@settings(max_examples=400, derandomize=True, database=None, deadline=None)
@given(st.lists(INDEX_ITEMS, max_size=5), st.booleans())
def test_indexing_agrees_with_numpy(items, as_tensors):
    key = tuple(
        pytfc.tensor(item) if as_tensors and isinstance(item, int | np.ndarray) else item for item in items
    )
    try:
        expected = GRID[tuple(items)]
    except IndexError:
        with pytest.raises(IndexError):
            pytfc.tensor(GRID)[key]
        return
    # NumPy lets an array's index pass out of range if the result is empty.
    if expected.size or not any(isinstance(item, np.ndarray) for item in items):
        assert_array_equal(pytfc.tensor(GRID)[key].numpy(), expected, strict=True)


def test_empty_selections():
    x = pytfc.tensor(GRID)
    assert [x[key].shape for key in ([], x < 0, (..., [False] * 5))] == [(0, 3, 4, 5), (0,), (2, 3, 4, 0)]


@pytest.mark.parametrize("key", [1.5, "a", [0.5], (..., ...)])
def test_what_is_no_index(key):
    with pytest.raises(IndexError):
        pytfc.tensor([1, 2])[key]


def test_repr():
    x = pytfc.tensor([1.0, 2.5])
    assert repr(x) == "<TensorHandle float32[2] [1. , 2.5]>"
    assert repr(pytfc.Variable(3, name="n")) == "<Variable 'n' int32[] 3>"
    assert repr(pytfc.Variable(3).handle) == "<TensorHandle resource[]>"
    x.close()
    assert repr(x) == "<TensorHandle closed>"


def test_variables():
    v = pytfc.Variable([1.0, 2.0])
    before = v.read()
    v.assign_add([1, 1]).assign_sub(np.array([0.5, 0.5]))
    v.numpy()[0] = 9
    assert (v.tolist(), before.tolist()) == ([1.5, 2.5], [1, 2])
    assert ops.ResourceGather(v, [1], dtype=v.dtype).tolist() == [2.5]
    with pytest.raises(errors.InvalidArgumentError, match=r"float32\[2\].*float32\[3\]"):
        v.assign([1, 2, 3])
    with pytest.raises(TypeError, match="assign_add"):
        v += 1


def test_a_variable_has_its_own_memory():
    first = pytfc.tensor([1.0])
    v, w = pytfc.Variable(first), pytfc.Variable(first)
    first.numpy()[0] = 2
    v.read().numpy()[0] = 3
    w.assign_add([4])
    assert (v.item(), w.item()) == (1, 5)
