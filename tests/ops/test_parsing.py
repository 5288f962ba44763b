"""Parsing Examples, CSV and bytes. Every result equals stock's."""

import itertools
import struct

import numpy as np
import pytest

from support.harness import Op, agree, check, check_steps, dtypes, on_ours, on_stock, refuse, refuse_steps
from support.signatures import boolean, f32, f64, i32, i64, string
from support.values import rand, rng, tensor


def varint(value):
    value %= 1 << 64
    return bytes([value & 127 | 128]) + varint(value >> 7) if value > 127 else bytes([value])


def field(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def texts(*values):
    return field(1, b"".join(field(1, value) for value in values))


def floats(*values):
    return field(2, field(1, struct.pack(f"<{len(values)}f", *values)) if values else b"")


def ints(*values):
    return field(3, field(1, b"".join(map(varint, values))) if values else b"")


def entries(number, values):
    return field(
        number, b"".join(field(1, field(1, key.encode()) + field(2, value)) for key, value in values.items())
    )


def example(**features):
    return entries(1, features)


def lists(**features):
    return entries(2, {key: b"".join(field(1, step) for step in steps) for key, steps in features.items()})


UNPACKED = example(
    f=field(2, b"\x0d" + struct.pack("<f", 4) + b"\x0d" + struct.pack("<f", 5)), i=field(3, b"\x08\x07")
)
EXAMPLES = tensor(
    [
        example(f=floats(1, 2), i=ints(-1, 2**40, 3), s=texts(b"a", b"", b"long" * 9), other=ints(1)),
        b"",
        example(f=b"", i=ints(), s=texts()),
        UNPACKED,
        example(f=floats(0, 0), s=texts(b"old")) + example(s=texts(b"new")),
    ]
)
TYPES = {"f": f32, "i": i64, "s": string}
NO_NAMES = rand(string, 0)


def keys(names):
    return tensor(list(names), string)


def parse(serialized, sparse="", ragged="", splits=i64, names=NO_NAMES, **dense):
    """Each dense feature is given as its shape and its default."""
    return Op(
        "ParseExampleV2",
        serialized,
        names,
        keys(sparse),
        keys(dense),
        keys(ragged),
        [tensor(default, TYPES[key]) for key, (_, default) in dense.items()],
        num_sparse=len(sparse),
        sparse_types=[TYPES[key] for key in sparse],
        ragged_value_types=[TYPES[key] for key in ragged],
        ragged_split_types=[splits] * len(ragged),
        dense_shapes=[shape for shape, _ in dense.values()],
    )


@pytest.mark.parametrize("serialized", [EXAMPLES, EXAMPLES[:0], *EXAMPLES], ids=["batch", "none", *"abcde"])
def test_example(serialized):
    check_steps(parse(serialized, sparse="fis"))
    check_steps(parse(serialized, ragged="fis", splits=i32))
    check_steps(parse(serialized, sparse="i", ragged="s", f=([2, 1], [[8], [9]])))
    check_steps(parse(serialized, f=([-1, 2], 7), i=([-1], [0]), s=([-1, 1], "pad")))


def test_example_mistakes():
    for op in [
        parse(EXAMPLES, f=([2], [])),
        parse(EXAMPLES, f=([3], [0, 0, 0])),
        parse(EXAMPLES, f=([2], [0])),
        parse(EXAMPLES, i=([-1, 2], 0)),
        parse(EXAMPLES, i=([-1], [0, 0])),
        parse(EXAMPLES, i=([2, -1], 0)),
        parse([example(f=floats())], f=([1], [0])),
        parse([example(f=ints(1))], f=([1], [0])),
        parse([example(f=ints(1))], sparse="f"),
        parse([example(s=floats())], ragged="s"),
        parse(EXAMPLES.reshape(5, 1), sparse="f"),
        parse(EXAMPLES, sparse="f", names=["one"]),
        parse([b"text"], sparse="f"),
        parse([EXAMPLES[0][:-3]], sparse="f"),
        parse([example(i=field(3, field(1, b"\x80")))], sparse="i"),
    ]:
        refuse_steps(op)


def test_older_example_ops():
    attrs = {"sparse_types": [string, i64], "dense_shapes": [[2]]}
    default = [tensor([8.0, 9.0])]
    check("ParseExample", EXAMPLES, NO_NAMES, ["s", "i"], ["f"], default, **attrs)
    refuse("ParseExample", EXAMPLES[0], NO_NAMES, ["s", "i"], ["f"], default, **attrs)
    refuse("ParseExample", EXAMPLES, NO_NAMES, ["s", "i"], [["f", "f"]], default, **attrs)
    attrs |= {"num_sparse": 2, "sparse_keys": ["s", "i"]}
    for serialized in EXAMPLES:
        check("ParseSingleExample", serialized, default, dense_keys=["f"], **attrs)
    refuse("ParseSingleExample", EXAMPLES, default, dense_keys=["f"], **attrs)
    refuse("ParseSingleExample", EXAMPLES[0], default, dense_keys=[], **attrs)


SEQUENCES = tensor(
    [
        EXAMPLES[0]
        + lists(f=[floats(1, 2), floats(3, 4)], i=[ints(1), ints(), ints(2, 3)], s=[texts(b"a"), b""]),
        example(f=floats(5, 6)),
        lists(f=[floats(5, 6)], i=[], s=[texts(b"b", b"c")]),
    ]
)


def parse_sequence(serialized, may_be_missing=True, shape=(2,), default=(8.0, 9.0), list_type=i64):
    return Op(
        "ParseSequenceExampleV2",
        serialized,
        NO_NAMES,
        ["i"],
        ["f"],
        ["s"],
        ["i"],
        ["f"],
        ["s"],
        [may_be_missing],
        [tensor(default, f32)],
        Ncontext_sparse=1,
        context_sparse_types=[i64],
        context_dense_shapes=[[2]],
        context_ragged_value_types=[string],
        context_ragged_split_types=[i64],
        Nfeature_list_sparse=1,
        feature_list_sparse_types=[list_type],
        Nfeature_list_dense=1,
        feature_list_dense_types=[f32],
        feature_list_dense_shapes=[shape],
        feature_list_ragged_value_types=[string],
        feature_list_ragged_split_types=[i32],
    )


def test_sequence_example():
    for serialized in SEQUENCES, SEQUENCES[:0]:
        check_steps(parse_sequence(serialized))
    for serialized in SEQUENCES:
        ours, stock = on_ours(parse_sequence(serialized)), on_stock(parse_sequence(serialized))
        assert [item.shape for item in ours] == [item.shape for item in stock]
        # Stock leaves the splits of a batch that is not there unset.
        assert all(np.array_equal(ours[i], stock[i]) for i in range(len(stock)) if i not in (5, 12))
    for mistake in {"may_be_missing": False}, {"shape": [3]}, {"default": []}, {"list_type": f32}:
        refuse_steps(parse_sequence(SEQUENCES, **mistake))
    refuse_steps(parse_sequence([SEQUENCES[0][:-2]]))


def test_json_example():
    for feature in [
        '{"floatList": {"value": [1, -2.5e3, "NaN", "0.5"]}}',
        '{"int64_list": {"value": [1, "-9007199254740993", 1e3]}}',
        '{"bytesList": {"value": ["YQ==", "", "-_8", "+\\/8="]}}',
        '{"int64List": {"value": []}}',
        '{"floatList": {}}',
        "{}",
    ]:
        check(
            "DecodeJSONExample",
            [f' {{"features":\r\n{{"feature": {{"k\\u00e9\\ud83d\\ude00": {feature}}}}}}}', "{}"],
        )
    for feature in (
        '{"floatList": {"value": [1e99]}}',
        '{"int64List": {"value": [1.5]}}',
        '{"nope": {}}',
        "[]",
        "{",
    ):
        refuse("DecodeJSONExample", f'{{"features": {{"feature": {{"k": {feature}}}}}}}')
    for text in "{} x", '{"features', '{"x": 1}':
        refuse("DecodeJSONExample", text)


def test_csv():
    defaults = [tensor([1.5]), tensor([], i32), tensor("none"), tensor([7], i64), tensor([2.5], f64)]
    check(
        "DecodeCSV",
        [["1,2,a,3,4", ", 5 ,,,"], ['"1e3","-2","x,""y""\n",,NA', "0,0, s ,0,0"]],
        defaults,
        na_value="NA",
    )
    check("DecodeCSV", rand(string, 0), defaults)
    for record in "1,,a,3,4", "1,2,a,3", "1,2,a,3,4,", "x,2,a,3,4", "1,2.5,a,3,4", "":
        refuse("DecodeCSV", record, defaults)
    pair = [tensor(["-"])] * 2
    records = [
        "a,b\r\n",
        "a,\r\n",
        '\r\na,"b"',
        'a,"b"\r',
        'a",b',
        '"a"b,c',
        'a,"b',
        'a,"',
        '"",""',
        'a,"b""',
        "a;b",
        ",",
        "a,b,c,",
        "\ufeffa,b",
    ]
    for record, attrs in itertools.product(
        records, [{}, {"use_quote_delim": False}, {"field_delim": ";"}, {"select_cols": [1, 3]}]
    ):
        agree("DecodeCSV", record, pair, **attrs)
    for attrs in (
        {"field_delim": ",,"},
        {"select_cols": [1]},
        {"select_cols": [1, 0]},
        {"select_cols": [-1, 0]},
    ):
        refuse("DecodeCSV", "a,b", pair, **attrs)
    refuse("DecodeCSV", "1", [tensor([1, 2])])


def test_raw():
    rows = tensor([bytes(rng.integers(0, 64, 32, np.uint8)) for _ in range(4)]).reshape(2, 2)
    for little in True, False:
        for dtype in dtypes("DecodeRaw", "out_type"):
            check(
                "DecodeRaw",
                rows if dtype != boolean else [b"\0\1"],
                out_type=dtype,
                little_endian=little,
                tol=0,
            )
        for dtype in dtypes("DecodePaddedRaw", "out_type"):
            check(
                "DecodePaddedRaw",
                [b"", b"12345678", b"0123456789" * 3],
                16,
                out_type=dtype,
                little_endian=little,
                tol=0,
            )
    check("DecodePaddedRaw", [b"123"], 8, out_type=i32)
    for empty in ["", ""], rand(string, 0, 3):
        check("DecodeRaw", empty, out_type=i32)
    refuse("DecodeRaw", ["abc"], out_type=i32)
    refuse("DecodeRaw", ["abcd", "abcdefgh"], out_type=i32)
    for length in 0, -4, 6, [4]:
        refuse("DecodePaddedRaw", ["abcd"], length, out_type=i32)


def test_base64():
    data = tensor([rng.bytes(size) for size in range(40)])
    for pad in False, True:
        check_steps(Op("DecodeBase64", Op("EncodeBase64", data, pad=pad)))
    for text in "Y", "YQ=", "YQ===", "Y===", "====", "YR", "+/8=", "YQ\r\n", "YQ==YQ==", "YW=j":
        agree("DecodeBase64", text)


def test_tensors():
    for dtype, shape in itertools.product(dtypes("SerializeTensor"), [(), (2, 3), (0, 2)]):
        check_steps(Op("ParseTensor", Op("SerializeTensor", rand(dtype, *shape)), out_type=dtype), tol=0)
    (serialized,) = on_stock(Op("SerializeTensor", [1.0, 2.0]))
    refuse("ParseTensor", serialized, out_type=i32)
    refuse("ParseTensor", serialized.item()[:-1], out_type=f32)
    refuse("ParseTensor", serialized[None], out_type=f32)


def test_older_sequence_ops():
    full = example(a=ints(1, 2), b=floats(0.5)) + lists(
        c=[texts(b"x"), texts(b"y", b"z")], d=[ints(1, 2)] * 3
    )
    bare = example(a=ints(7))
    attrs = {
        "context_sparse_types": [i64],
        "context_dense_shapes": [[1]],
        "feature_list_sparse_types": [string],
        "feature_list_dense_types": [i64],
        "feature_list_dense_shapes": [[2]],
    }
    groups = ["context_sparse", "context_dense", "feature_list_sparse", "feature_list_dense"]
    named = {f"{group}_keys": [key] for group, key in zip(groups, "abcd", strict=True)}
    counts, default = {f"N{group}": 1 for group in groups}, [tensor([9.0])]
    for optional in ["d"], ["e"]:
        listed = {"feature_list_dense_missing_assumed_empty": optional}
        agree("ParseSequenceExample", [full, bare], NO_NAMES, default, **attrs, **named, **counts, **listed)
        for serialized in full, bare:
            agree(
                "ParseSingleSequenceExample", serialized, optional, *named.values(), default, "name", **attrs
            )
    check("ParseSingleSequenceExample", full, optional, *named.values(), default, "name", **attrs)
