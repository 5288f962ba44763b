"""A module is untrusted: whatever is wrong with it gives a status that says so."""

import contextlib

import numpy as np
import pytest

import pytfc
from pytfc import errors
from stablehlo.modules import call, call_text, serialized
from stablehlo.test_modules import NEGATE
from stablehlo.texts import TEXTS, X

F32 = [np.dtype("f4")]


def chain(count, calls):
    """Each function calls the next that many times."""
    functions = []
    for i in range(count):
        body = "".join(f"%v{k + 1} = call @f{i + 1}(%v{k}) : ([f32]) -> [f32]\n" for k in range(calls))
        functions.append(f"func.func @f{i}(%v0: [f32]) -> [f32] {{ {body} return %v{calls} : [f32] }}")
    last = f"func.func @f{count}(%x: [f32]) -> [f32] {{ return %x : [f32] }}"
    return "\n".join([*functions, last]).replace("@f0(", "@main(")


def test_every_cut_is_refused():
    module = serialized(NEGATE)
    for size in range(len(module)):
        with pytest.raises(errors.InvalidArgumentError, match=r"cut short or corrupt|not a StableHLO"):
            call(module[:size], [X], F32)


@pytest.mark.parametrize("name", ["branches", "bodies_that_capture_and_reshape", "constants"])
def test_changed_bytes_do_no_harm(name):
    text, inputs, results = TEXTS[name]
    module, rng, refused = serialized(text), np.random.default_rng(0), 0
    for place in range(len(module)):
        changed = bytearray(module)
        changed[place] ^= 2 << rng.integers(7)
        refused += 1
        with contextlib.suppress(errors.Error):
            call(bytes(changed), inputs, [result.dtype for result in results])
            refused -= 1
    assert refused > len(module) / 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"negate_v1", b"negate_v7", r"op vhlo.negate_v7 is not supported; .* StableHLO_v1\."),
        (b"negate_v1", b"nogate_v1", "op vhlo.nogate_v1 is not supported"),
        (b"StableHLO_v1", b"StableHLO_v2", r"written by StableHLO_v2\..*0\.9 to 1\.x"),
        (b"ML\xefR\x0d", b"ML\xefR\x0f", "version 7 of MLIR's bytecode"),
    ],
)
def test_what_is_unknown_is_named(old, new, message):
    with pytest.raises(errors.UnimplementedError, match=message):
        call(serialized(NEGATE).replace(old, new), [X], F32)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("s.custom_call @cu_something(%x) : ([?x3xf32]) -> [?x3xf32]", "custom call 'cu_something'"),
        ("call @main(%x) : ([?x3xf32]) -> [?x3xf32]", "calls itself"),
        (
            '"s.collective_permute"(%x) {source_target_pairs = dense<[[0, 1]]> : [1x2xi64]}'
            " : ([?x3xf32]) -> [?x3xf32]",
            "more than one device",
        ),
    ],
)
def test_what_is_unsupported_is_named(op, message):
    with pytest.raises(errors.UnimplementedError, match=message):
        call_text(NEGATE.replace("s.negate %x : [?x3xf32]", op), X)


@pytest.mark.parametrize(
    ("inputs", "dtypes", "message"),
    [
        ([], F32, "takes more than the 0 inputs"),
        ([X, X], F32, "has 2 inputs"),
        ([X.astype("f8")], F32, "Input 0 is double, and the module takes float"),
        ([X.T], F32, r"\[3,2\].*\[\?,3\]"),
        ([X[0]], F32, r"\[3\].*\[\?,3\]"),
        ([X], F32 * 2, "has 2 outputs, and its program gives 1"),
        ([X], [np.dtype("i4")], "Output 0 of XlaCallModule is int32"),
    ],
)
def test_inputs_and_outputs_must_fit(inputs, dtypes, message):
    with pytest.raises(errors.InvalidArgumentError, match=message):
        call(serialized(NEGATE), inputs, dtypes)


def test_a_window_needs_a_stride_for_each_axis():
    text = """func.func @main(%x: [1x?x1xf32], %w: [1x1x1xf32], %p: [1x2xi32]) -> [1x?x1xf32] {
      %y = "s.dynamic_conv"(%x, %w, %p) {window_strides = array<i64: 2, 2>,
        dimension_numbers = #s.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>,
        batch_group_count = 1 : i64, feature_group_count = 1 : i64}
        : ([1x?x1xf32], [1x1x1xf32], [1x2xi32]) -> [1x?x1xf32]
      return %y : [1x?x1xf32]
    }"""
    with pytest.raises(errors.InvalidArgumentError, match="'window_strides' has 2 numbers for 1 axes"):
        call_text(text, X.reshape(1, 6, 1), np.ones((1, 1, 1), "f4"), np.zeros((1, 2), "i4"))


def test_an_endless_body_is_stopped():
    text = """func.func @main() -> [2xf32] {
      %x = s.constant dense<[1.0, 2.0]> : [2xf32]
      %y = "s.map"(%x) ({ ^bb0(%p: [f32]):
        %r = s.while(%q = %p) : [f32]
        cond { %t = s.constant dense<true> : [i1]  s.return %t : [i1] } do { s.return %q : [f32] }
        s.return %r : [f32] }) {dimensions = array<i64: 0>} : ([2xf32]) -> [2xf32]
      return %y : [2xf32]
    }"""
    with pytfc.Context(timeout=0.1), pytest.raises(errors.DeadlineExceededError):
        call_text(text)


def test_limits():
    one = np.float32(1)
    assert call_text(chain(200, 1), one) == [1]
    with pytest.raises(errors.ResourceExhaustedError, match="nests calls and regions past the limit of 256"):
        call_text(chain(300, 1), one)
    with pytest.raises(errors.ResourceExhaustedError, match="expands to more than"):
        call_text(chain(60, 2), one)
    inner = "s.return %i : [i32]"
    for depth in range(70):
        inner = f'%r{depth} = "s.case"(%i) ({{ {inner} }}) : ([i32]) -> [i32]  s.return %r{depth} : [i32]'
    with pytest.raises(errors.ResourceExhaustedError, match="nests regions past the limit of 64"):
        call_text(
            f"func.func @main(%i: [i32]) -> [i32] {{ {inner.replace('s.return %r69', 'return %r69')} }}",
            np.int32(0),
        )
