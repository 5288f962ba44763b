"""The limits of docs/limits.md. Each refusal names its limit, and comes before the work that it spares."""

import struct
import zlib

import numpy as np
import pytest

import pytfc
from pytfc import ops
from pytfc.errors import Error
from support import libraries, programs

from_text = pytfc.Graph.from_graph_def


def refused(limit):
    return pytest.raises(Error, match=rf"\b{limit}\b")


def field(number, payload):
    size, length = len(payload), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


@pytest.mark.parametrize("name", ["saved_model.pb", "saved_model.pbtxt", "frozen.pb"])
def test_message_size(tmp_path, name):
    """The file is a hole of a terabyte, which could not be read into memory.

    Windows would fill the hole, so there it is just past the limit.
    """
    with (tmp_path / name).open("wb") as file:
        file.truncate(2**31 if libraries.ON_WINDOWS else 2**40)
    with refused(2**31 - 1):
        pytfc.load(tmp_path / name)


def test_nesting_of_messages():
    def text(depth):
        return (
            'node { name: "n" op: "NoOp" '
            + 'attr { key: "_a" value { func { ' * depth
            + "} } }" * depth
            + "}"
        )

    def wire(depth):
        entry = field(1, b"_a")
        for _ in range(depth):
            entry = field(1, b"_a") + field(2, field(10, field(2, entry)))
        return field(1, field(1, b"n") + field(2, b"NoOp") + field(5, entry))

    for form in text, wire:
        assert from_text(form(30)).operations
        with refused(100):
            from_text(form(5000))


def test_rank():
    assert ops.Fill([1] * 16, 0).shape == (1,) * 16
    with refused(16):
        ops.Fill([1] * 17, 0)


def test_attrs_and_outputs_of_a_node():
    attrs = "".join(f'attr {{ key: "_{i}" value {{ i: 1 }} }}' for i in range(4097))
    with refused(4096):
        from_text(f'node {{ name: "n" op: "NoOp" {attrs} }}')
    with pytfc.Graph().as_default(), refused(2**18):
        ops.Unpack(ops.Placeholder(dtype=pytfc.float32), num=2**18 + 1)


COUNTDOWN = """
node { name: "n" op: "Placeholder" attr { key: "dtype" value { type: DT_INT32 } } }
node { name: "result" op: "down" input: "n" }
library {
  function {
    signature { name: "down" input_arg { name: "n" type: DT_INT32 } output_arg { name: "r" type: DT_INT32 } }
    node_def { name: "one" op: "Const" attr { key: "dtype" value { type: DT_INT32 } }
               attr { key: "value" value { tensor { dtype: DT_INT32 int_val: 1 } } } }
    node_def { name: "less" op: "Sub" input: ["n", "one:output:0"]
               attr { key: "T" value { type: DT_INT32 } } }
    node_def { name: "if" op: "If" input: ["n", "less:z:0"] attr { key: "Tcond" value { type: DT_INT32 } }
               attr { key: "Tin" value { list { type: DT_INT32 } } }
               attr { key: "Tout" value { list { type: DT_INT32 } } }
               attr { key: "then_branch" value { func { name: "down" } } }
               attr { key: "else_branch" value { func { name: "same" } } } }
    ret { key: "r" value: "if:output:0" }
  }
  function {
    signature { name: "same" input_arg { name: "n" type: DT_INT32 } output_arg { name: "r" type: DT_INT32 } }
    ret { key: "r" value: "n" }
  }
}"""


def test_call_depth():
    session = pytfc.Session(from_text(COUNTDOWN))
    assert session.run("result:0", {"n:0": 900}) == -1
    with refused(1000):
        session.run("result:0", {"n:0": 2**30})


@libraries.needs_module("codecs")
def test_image_size():
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIB4x", 900_000, 900_000, 8))
    with refused(2**31 - 1):
        ops.DecodePng(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT" + zlib.compress(b"")))


def test_length_of_a_list():
    with refused(2**26):
        ops.TensorListReserve([1], 2**26 + 1, element_dtype=pytfc.float32)


@pytest.mark.parametrize(("widths", "padding"), [([], 2**30), ([2**20], -1)])
def test_padding_of_ngrams(widths, padding):
    texts = dict.fromkeys(["separator", "left_pad", "right_pad"], "")
    with refused(4096):
        ops.StringNGrams(
            ["a"], [0, 1], ngram_widths=widths, pad_width=padding, preserve_short_sequences=True, **texts
        )


def test_devices():
    with pytest.raises(ValueError, match="1024"):
        pytfc.Context(cpus=1025)


def test_tapes():
    def nest(depth):
        with pytfc.GradientTape():
            return nest(depth - 1) if depth > 1 else True

    assert nest(32)
    with refused(32):
        nest(33)


def test_one_allocation():
    with pytest.raises(pytfc.errors.ResourceExhaustedError, match="Out of memory"):
        ops.Fill(np.array([2**20, 2**20]), 0)


@libraries.unsanitized
def test_memory_limit():
    source = """
        import pytfc
        from pytfc import ops
        from pytfc.cli._memory import peak_memory as peak

        kept, limit = [ops.Neg(1.0)], peak() + 50_000_000
        pytfc.set_memory_limit(limit)
        for grow in (
            lambda: ops.Fill([10**8], 1.0),
            lambda: kept.extend(ops.Fill([1000], 1.0) for _ in range(10**6)),
            lambda: ops.Tile([b"x" * 100_000], [10**4]),
        ):
            try:
                grow()
            except pytfc.errors.ResourceExhaustedError as error:
                print(f"limit of {limit} bytes" in str(error), peak() < limit + 5_000_000)
            kept.clear()
        pytfc.set_memory_limit(None)
        print(ops.Fill([2 * 10**7], 1.0).shape == (2 * 10**7,))
    """
    assert programs.python(source).split() == ["True"] * 7
