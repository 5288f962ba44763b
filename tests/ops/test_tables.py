"""Lookup tables."""

import itertools

import numpy as np
import pytest

from support.harness import Op, agree_steps, check_steps, on_ours, on_stock, refuse_steps
from support.signatures import boolean, f32, f64, i32, i64, string
from support.values import rand, rng, tensor

_names = map("table{}".format, itertools.count())


def new(op, key, value, *inputs, **attrs):
    if not op.startswith("Anonymous"):
        attrs["shared_name"] = next(_names)
    return Op(op, *inputs, key_dtype=key, value_dtype=value, **attrs)


def distinct(dtype, count):
    numbers = rng.permutation(3 * count)[:count] - count
    return tensor([f"key {n}" * (n % 5 + 1) for n in numbers]) if dtype == string else numbers.astype(dtype)


@pytest.mark.parametrize("op", ["HashTableV2", "AnonymousHashTable"])
@pytest.mark.parametrize("fill", ["InitializeTableV2", "LookupTableImportV2"])
def test_fixed(op, fill):
    for key, value in [
        (i32, f32),
        (i32, string),
        (i64, i64),
        (i64, string),
        (string, i64),
        (string, f64),
        (string, boolean),
    ]:
        table, keys = new(op, key, value), distinct(key, 60)
        values = rand(value, 40)
        check_steps(
            Op("LookupTableSizeV2", table),
            Op(fill, table, keys[:40], values),
            Op(fill, table, keys[:40], values),
            Op("LookupTableFindV2", table, keys.reshape(3, 20), rand(value)),
            Op("LookupTableFindV2", table, keys[:0], rand(value)),
            Op("LookupTableSizeV2", table),
        )


def test_fixed_mistakes():
    one, two, zero = np.array([1]), np.array([1, 2]), np.int64(0)
    for steps in [
        [("LookupTableFindV2", ["a"], zero)],
        [("InitializeTableV2", ["a", "a"], two)],
        [("InitializeTableV2", ["a"], two)],
        [("InitializeTableV2", "a", zero)],
        [("InitializeTableV2", one, one)],
        [("InitializeTableV2", ["a"], one), ("InitializeTableV2", ["a", "b"], two)],
        [("InitializeTableV2", ["a"], one), ("LookupTableFindV2", ["a"], 0.5)],
        [("InitializeTableV2", ["a"], one), ("LookupTableFindV2", ["a"], two)],
        [("InitializeTableV2", ["a"], one), ("LookupTableInsertV2", ["b"], one)],
        [("InitializeTableV2", ["a"], one), ("LookupTableRemoveV2", ["a"])],
    ]:
        table = new("HashTableV2", string, i64)
        refuse_steps(*(Op(name, table, *inputs) for name, *inputs in steps))
    for keys, values in (["a", "a"], np.array([1, 1])), (rand(string, 0), one[:0]):
        table = new("HashTableV2", string, i64)
        agree_steps(Op("LookupTableImportV2", table, keys, values), Op("LookupTableFindV2", table, "a", zero))
    refuse_steps(Op("LookupTableExportV2", new("HashTableV2", string, i64), Tkeys=string, Tvalues=i64))
    refuse_steps(new("HashTableV2", f32, i64))
    refuse_steps(
        *(Op("HashTableV2", key_dtype=string, value_dtype=value, shared_name="clash") for value in (i64, f32))
    )


@pytest.mark.parametrize(
    ("op", "row"),
    [
        ("MutableHashTableV2", ()),
        ("MutableHashTableOfTensorsV2", (3,)),
        ("AnonymousMutableHashTable", ()),
        ("AnonymousMutableHashTableOfTensors", (2,)),
    ],
)
def test_mutable(op, row):
    for key, value in (i64, f32), (string, i64), (i64, string):
        table, keys = new(op, key, value, **({"value_shape": row} if row else {})), distinct(key, 200)
        steps = []
        for change in ["LookupTableInsertV2", "LookupTableRemoveV2"] * 3 + ["LookupTableImportV2"]:
            values = [] if "Remove" in change else [rand(value, 90, *row)]
            steps += [
                Op(change, table, rng.choice(keys, 90), *values),
                Op("LookupTableFindV2", table, keys, rand(value, *row)),
                Op("LookupTableFindV2", table, keys[:9], rand(value, 9, *row)),
                Op("LookupTableSizeV2", table),
            ]
        check_steps(*steps)
        refuse_steps(Op("LookupTableInsertV2", table, keys[:2], rand(value, 3, *row)))


@pytest.mark.parametrize("op", ["MutableDenseHashTableV2", "AnonymousMutableDenseHashTable"])
def test_dense(op):
    for key, row in (i64, ()), (i32, ()), (string, (2,)):
        keys = distinct(key, 102)
        marks, keys, values, default = (keys[0], keys[1]), keys[2:], rand(f32, 80, *row), rand(f32, *row)
        table = new(op, key, f32, *marks, value_shape=row, initial_num_buckets=16)
        changes = (
            Op("LookupTableInsertV2", table, keys[:80], values),
            Op("LookupTableRemoveV2", table, keys[:9]),
        )
        expected = check_steps(*changes, Op("LookupTableFindV2", table, keys, default))
        refuse_steps(Op("LookupTableFindV2", table, tensor([marks[0]], key), default))
        for run in on_ours, on_stock:
            buckets = run(*changes, Op("LookupTableExportV2", table, Tkeys=key, Tvalues=f32))
            copy = new(op, key, f32, *marks, value_shape=row)
            steps = Op("LookupTableImportV2", copy, *buckets), Op("LookupTableSizeV2", copy)
            assert np.array_equal(check_steps(*steps, Op("LookupTableFindV2", copy, keys, default)), expected)
        refuse_steps(new(op, key, f32, marks[0], marks[0]))


def test_export_gives_every_entry():
    for op, key in itertools.product(["HashTableV2", "MutableHashTableV2"], [i32, string]):
        table, keys, values = new(op, key, f32), distinct(key, 30), rand(f32, 30)
        found = on_ours(
            Op("LookupTableImportV2", table, keys, values),
            Op("LookupTableExportV2", table, Tkeys=key, Tvalues=f32),
        )
        assert sorted(zip(*found, strict=True)) == sorted(zip(keys, values, strict=True))
    table = new("MutableHashTableOfTensorsV2", string, f32, value_shape=[2])
    check_steps(Op("LookupTableExportV2", table, Tkeys=string, Tvalues=f32))
    refuse_steps(new("MutableHashTableOfTensorsV2", string, f32, value_shape=[2, 2]))


FILES = [
    b"a\nb\nc\n",
    b"a\r\nb\r\nc",
    b"\xef\xbb\xbfa\nb\n",
    b"a\t5\nb\t 6\t\n",
    b"1\t2\n3\t4",
    b"a\n\nb\n",
    b"a\na\nb\nc",
    b"a\t\n",
    b"",
]


@pytest.mark.parametrize("contents", FILES)
def test_vocabulary_file(contents, tmp_path):
    path = tmp_path / "vocabulary.txt"
    path.write_bytes(contents)
    for key, value, attrs in [
        (string, i64, {"key_index": -2, "value_index": -1}),
        (string, i64, {"key_index": -2, "value_index": -1, "vocab_size": 2, "offset": 10}),
        (string, i64, {"key_index": -2, "value_index": -1, "vocab_size": 4}),
        (i64, string, {"key_index": -1, "value_index": -2}),
        (i64, string, {"key_index": -1, "value_index": 1}),
        (string, f32, {"key_index": 0, "value_index": 1}),
        (i64, i64, {"key_index": 0, "value_index": 1}),
        (string, i64, {"key_index": -1, "value_index": -1}),
        (string, i64, {"key_index": 0, "value_index": -1, "delimiter": "ab"}),
    ]:
        table = new("HashTableV2", key, value)
        steps = [Op("InitializeTableFromTextFileV2", table, str(path), **attrs) for _ in range(2)]
        if not isinstance(agree_steps(steps[0]), list):
            continue
        keys = ["a", "b", "c", "a\r", "\ufeffa", "1"] if key == string else np.arange(4)
        check_steps(*steps, Op("LookupTableFindV2", table, keys, rand(value)))


def test_absent_vocabulary_file(tmp_path):
    for path in str(tmp_path / "absent"), "":
        refuse_steps(
            Op(
                "InitializeTableFromTextFileV2",
                new("HashTableV2", string, i64),
                path,
                key_index=-2,
                value_index=-1,
            )
        )


@pytest.mark.parametrize("op", ["MutableDenseHashTableV2", "AnonymousMutableDenseHashTable"])
def test_dense_table_settings(op):
    marks = tensor(-1, i64), tensor(-2, i64)
    for buckets in 12, 2, 0, -4:
        refuse_steps(new(op, i64, f32, *marks, initial_num_buckets=buckets))
    for load_factor in 0, 1:
        refuse_steps(new(op, i64, f32, *marks, max_load_factor=load_factor))
