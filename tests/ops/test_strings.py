"""Ops on strings. Every result equals stock's."""

import itertools

import numpy as np
import pytest

from support import libraries
from support.harness import agree, check, dtypes, refuse
from support.signatures import boolean, c64, f32, f64, i32, i64, string, u32, u64
from support.values import edges, rand, rng, tensor

WORDS = tensor(["", " a b  c ", "naïve café", "日本語\tテキスト", "x" * 40, "A,b;;C,", "\v\f\r\n.\0 "])
MALFORMED = tensor(
    [b"a\xffb", b"\x80\x80", b"\xe2\x82", b"\xf0\x9f\x98z", b"\xc0\xaf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"]
)
needs_text = libraries.needs_module("text")
NOTHING = rand(string, 0, 2)


def test_length_and_strip():
    for text in WORDS, MALFORMED, NOTHING, WORDS[2]:
        check("StringStrip", text)
        for unit in "BYTE", "UTF8_CHAR":
            check("StringLength", text, unit=unit)


@pytest.mark.parametrize("unit", ["BYTE", "UTF8_CHAR"])
def test_substr(unit):
    for position, length in itertools.product([-13, -10, -3, 0, 2, 10, 12, 13], [-1, 0, 2, 99]):
        agree("Substr", "naïve café", position, length, unit=unit)
    check("Substr", MALFORMED, 1, 2, unit=unit)
    check("Substr", WORDS[1:], rand(i64, 6, low=-3, high=4), rand(i64, 6, low=0), unit=unit)
    check("Substr", WORDS[1:], rand(i32, 2, 1, low=-3, high=4), rand(i32, 2, 1, low=0), unit=unit)
    check("Substr", NOTHING, 1, 2, unit=unit)
    refuse("Substr", WORDS, [0, 0], [1, 1], unit=unit)
    refuse("Substr", WORDS, 0, [1], unit=unit)


def test_split():
    for separator, skips in itertools.product(["", " ", ",;", "é"], [True, False]):
        check("StringSplit", WORDS, separator, skip_empty=skips)
    for separator, most in itertools.product(["", " ", ";;", "é", ","], [-1, 0, 1, 2, 3]):
        check("StringSplitV2", WORDS, separator, maxsplit=most)
    for op in "StringSplit", "StringSplitV2":
        check(op, WORDS[:0], " ")
        refuse(op, "a b", " ")
        refuse(op, WORDS, [" "])


def test_join():
    check("StringJoin", [WORDS, "-", WORDS[::-1]], separator="<>")
    check("StringJoin", ["a"])
    check("StringJoin", [NOTHING, "a"])
    refuse("StringJoin", [WORDS, WORDS[:1]])
    cube = rand(string, 2, 3, 4)
    for axes, keeps in itertools.product([0, -1, [0, 2], [2, 0], [1, 2, 0], np.zeros(0, i32)], [False, True]):
        check("ReduceJoin", cube, axes, keep_dims=keeps, separator=",")
    check("ReduceJoin", NOTHING, 0)
    check("ReduceJoin", "alone", np.zeros(0, i32))
    for axes in 3, -4, [1, 1], [2, -1]:
        refuse("ReduceJoin", cube, axes)


def test_segment_join():
    check("UnsortedSegmentJoin", rand(string, 5, 2), [3, 0, 3, 3, 1], 5, separator=":")
    check(
        "UnsortedSegmentJoin",
        tensor([["", "a"], ["", ""]]),
        np.array([[0, 0], [1, 1]]),
        np.int64(2),
        separator=":",
    )
    check("UnsortedSegmentJoin", NOTHING, np.zeros(0, i32), 2)
    for ids, count in ([0, 2], 2), ([0, -1], 2), ([0], 2), ([0, 0], -1):
        refuse("UnsortedSegmentJoin", ["a", "b"], ids, count)


def test_ngrams():
    attrs = {"separator": "|", "left_pad": "<", "right_pad": ">>"}
    tokens, splits = list("abcdefg"), [0, 4, 4, 5, 7]
    for widths, pad, keeps in itertools.product([[1, 2], [3], [6], []], [-1, 0, 1, 5], [False, True]):
        agree(
            "StringNGrams",
            tokens,
            splits,
            ngram_widths=widths,
            pad_width=pad,
            preserve_short_sequences=keeps,
            **attrs,
        )
    attrs |= {"pad_width": 1, "preserve_short_sequences": False}
    check("StringNGrams", WORDS[:0], np.zeros(3, i64), ngram_widths=[2], **attrs)
    refuse("StringNGrams", tokens, splits, ngram_widths=[0], **attrs)
    for wrong in [1, 7], [0, 8], [0, 5, 4, 7]:
        refuse("StringNGrams", tokens, wrong, ngram_widths=[2], **attrs)


def test_hashes():
    texts = tensor([rng.bytes(size) for size in [*range(140), 192, 193, 1000]])
    for buckets in 1, 10, 2**63 - 1:
        check("StringToHashBucket", texts, num_buckets=buckets)
        check("StringToHashBucketFast", texts, num_buckets=buckets)
        check("StringToHashBucketStrong", texts, num_buckets=buckets, key=[-5, 2**62])
    refuse("StringToHashBucketStrong", texts, num_buckets=3, key=[1])


def test_fingerprint():
    for dtype, shape in itertools.product([f32, i64, boolean, string], [(3,), (3, 1), (2, 5, 7), (0, 2)]):
        check("Fingerprint", rand(dtype, *shape), "farmhash64")
    refuse("Fingerprint", 1.0, "farmhash64")
    refuse("Fingerprint", [1.0], "md5")


def test_sparse_cross():
    indices = [np.array([[0, 0], [0, 1], [2, 0]]), np.array([[0, 0], [1, 0], [2, 0], [2, 3]])]
    values, shapes = (
        [tensor(["a", "b", "c"]), np.array([1, -2, 3, 2**40])],
        [np.array([3, 2]), np.array([3, 4])],
    )
    dense = [rand(string, 3, 2), rand(i64, 3, 1)]
    spelled = {
        "hashed_output": False,
        "out_type": string,
        "internal_type": string,
        "num_buckets": 0,
        "hash_key": 0,
    }
    hashed = {"hashed_output": True, "out_type": i64, "internal_type": i64, "hash_key": 0xDECAFCAFFE}
    check("SparseCross", indices, [values[0], rand(string, 4)], shapes, dense[:1], **spelled)
    refuse("SparseCross", [], [], [], dense, **spelled)
    for attrs in hashed | {"num_buckets": 0}, hashed | {"num_buckets": 100}:
        check("SparseCross", indices, values, shapes, dense, **attrs)
        check("SparseCross", indices, values, shapes, [], **attrs)
        check("SparseCross", [], [], [], dense, **attrs)
    refuse("SparseCross", indices, values, shapes, [rand(string, 2, 2)], **spelled)
    refuse("SparseCross", indices, values[::-1], shapes, [], **spelled)
    refuse("SparseCross", [], [], [], [rand(string, 2)], **spelled)
    check("SparseCrossV2", indices, values, shapes, dense, "+")
    check("SparseCrossV2", [], [], [], dense, "")
    refuse("SparseCrossV2", indices, values, shapes, dense, ["+", "-"])


def test_ragged_cross():
    ragged = [rand(string, 5), rand(i64, 4)], [np.array([0, 2, 2, 5]), np.array([0, 1, 2, 4])]
    sparse = [np.array([[0, 0], [1, 0], [2, 0], [2, 3]])], [rand(i64, 4)], [np.array([3, 4])]
    dense = [rand(string, 3, 2)]
    for dtype, splits_type, buckets in [(string, i64, 0), (i64, i32, 0), (i64, i64, 100)]:
        attrs = {"hashed_output": dtype == i64, "num_buckets": buckets, "hash_key": 0xDECAFCAFFE}
        attrs |= {"out_values_type": dtype, "out_row_splits_type": splits_type}
        splits = [row_splits.astype(splits_type) for row_splits in ragged[1]]
        check("RaggedCross", ragged[0], splits, *sparse, dense, input_order="DRSR", **attrs)
        check("RaggedCross", [], [], [], [], [], dense, input_order="D", **attrs)
    for order in "RRS", "RRSS", "RRSX":
        refuse("RaggedCross", *ragged, *sparse, dense, input_order=order, **attrs)
    refuse("RaggedCross", *ragged, *sparse, [rand(string, 2, 2)], input_order="RRSD", **attrs)
    refuse("RaggedCross", ragged[0][::-1], ragged[1], *sparse, dense, input_order="RRSD", **attrs)


def test_as_string():
    for dtype in dtypes("AsString"):
        values = edges(dtype)
        for attrs in {}, {"width": 7}, {"width": 0}, *({"width": 9, "fill": fill} for fill in " +-0#"):
            agree("AsString", values, **attrs)
        for attrs in {"precision": 2}, {"scientific": True}, {"shortest": True, "precision": 3}:
            agree("AsString", values, **attrs)
    check("AsString", (rng.normal(size=2000) * 10.0 ** rng.integers(-9, 14, 2000)).astype(f32))
    check("AsString", np.arange(-300, 300, dtype=f32) / 128)
    for attrs in {"fill": "ab"}, {"fill": "n"}, {"scientific": True, "shortest": True}:
        refuse("AsString", 1.5, **attrs)


def test_format():
    for dtype in f32, f64, i32, u64, boolean, string, c64, np.dtype("f2"), np.dtype("i1"):
        check("StringFormat", [edges(dtype)], summarize=-1)
        check("StringFormat", [rand(dtype)], template="a %s b")
    for shape, shown in itertools.product([(), (6,), (7,), (7, 8), (5, 2, 5), (0,), (2, 0)], [-1, 0, 1, 3]):
        check("StringFormat", [rand(i32, *shape)], summarize=shown)
    check("StringFormat", [WORDS, tensor("'\"\\"), 2], template="{}{}é{}", placeholder="{}", summarize=9)
    check("StringFormat", [], template="plain")
    refuse("StringFormat", [1], template="none")
    refuse("StringFormat", [1], template="%s%s")


@pytest.mark.parametrize("dtype", [f32, f64, i32, i64, u32, u64], ids=str)
def test_to_number(dtype):
    check("StringToNumber", [["1", " 20 "], ["007", "\t3\n"]], out_type=dtype)
    if dtype.kind == "f":
        decimals = [
            f"{value:.{rng.integers(12)}f}"
            for value in rng.normal(size=3000) * 10.0 ** rng.integers(-4, 9, 3000)
        ]
        check("StringToNumber", decimals, out_type=dtype, tol=0)
    odd = "-5 +5 -0 1.5 .5 5. 1e3 1E-400 1e400 0x1F -0x1p3 inf -Infinity nan nan(1) 1f 1,5 --1 +-1 e5 1e - ."
    for text in [
        *odd.split(),
        *map(str, [2**31 - 1, 2**31, -(2**31) - 1, 2**32, 2**63, -(2**63), 2**64 - 1, 2**64, 16777217]),
        *["", " ", "1 2", "- 1", "1\0", "0." + "1" * 60],
    ]:
        agree("StringToNumber", text, out_type=dtype, tol=0)


@needs_text
@pytest.mark.parametrize("op", ["StringLower", "StringUpper"])
def test_case(op):
    special = ["Straße ẞ", "İstanbul \u0131I", "ΟΔΥΣΣΕΥΣ Σ ΔΣ. Δ'Σ ΔΣ'Δ", "ﬁnǅ ŉ ǰ ᾳ ᾼ ΐ", "Ⅻⅻ Ⓐⓐ 𐐀𐐨"]
    for encoding in "", "utf-8":
        for text in WORDS, MALFORMED, special, NOTHING:
            check(op, text, encoding=encoding)
    blocks = (
        range(1, 0x19B),
        range(0x19C, 0x264),
        range(0x265, 0x600),
        range(0x1E00, 0x2C2F),
        range(0xFB00, 0xFB20),
    )
    check(op, [chr(code) for block in blocks for code in block], encoding="utf-8")
    refuse(op, WORDS, encoding="latin-1")


SUBJECTS = tensor(
    [*WORDS, "abc\n", "aXb\nab\n\n", "foo_1 {,2} [x]-", "αβγ ΑΒΓ \u0342·", "aaab", "K\u212a"], string
)
PATTERNS = r"""
a a* a*? a|ab|abc (a|b)+ .* (?s).* ^ $ (?m)^ (?m)$ ^* \b [a-z]\B \Aa c\z \s+ \S+ [\s] [^\s] [^\S] \w+ \W \d
\D+ \v [[:alpha:]]+ [[:^space:]] [[:punct:]] [:alpha:] []x] [^]x] [a-] [\d-x] [a\-c] \pL+ \PL \p{Lu} \p{^Ll}
\p{Greek} \p{Han}+ [\p{Greek}\d] \p{Any} (?i)k (?i:É)|x (?i)[\x{3b1}-δ] (?U)a+ (?i-s)A. a{2} a{1,2}? a{2,}
{,2} a{02} a{ \{ \Q{,2}\E \Q[x \x61 \x{e9} \141 \0 \_ (?P<n>a)(b)? \C () (|a)+ [\x{80}-\x{10ffff}]
[!"#$%&()\*\+,-\./:;<=>?@\[\\\]^_`{|}~\'] ( ) [a a** a++ * (*UTF)a a{2}{3} a{1001} a{3,2} (?=a) (?!a)
(?<=a)b (?>a) (a)\1 \8 \Z \h \R \K \e \cA \x6 \x{110000} [z-a] [[:nope:]] \p{Nope} \p{greek} (?x)a (?#c)
(?P=n) (?-) \ [\b]
"""


@needs_text
def test_regex_syntax():
    for pattern in ["", " ", b"\xff", *PATTERNS.split()]:
        agree("RegexReplace", SUBJECTS, pattern, r"<\0>")
        agree("RegexFullMatch", SUBJECTS, pattern)


@needs_text
def test_regex_rewrites():
    for rewrite, everywhere in itertools.product(["", r"\2\1", r"\\1", r"\3", r"x\y", "x\\"], [True, False]):
        check("StaticRegexReplace", SUBJECTS, pattern="(a)(b)?", rewrite=rewrite, replace_global=everywhere)
    check("RegexReplace", "abcdefghijk", "(.)" * 11, r"\9\1")
    check("StaticRegexFullMatch", SUBJECTS, pattern="a.*")
    check("StaticRegexFullMatch", "ab" * 50_000, pattern="(a|b)*")
    check("StaticRegexFullMatch", NOTHING, pattern="a")
    refuse("StaticRegexFullMatch", SUBJECTS, pattern="(")
    refuse("RegexReplace", SUBJECTS, ["a"], "b")
    refuse("RegexFullMatch", SUBJECTS, ["a"])


@needs_text
def test_regex_on_malformed_text():
    for pattern in "[a-z]", "^.", "z$", ".", r"\B", "":
        check("RegexReplace", MALFORMED, pattern, "_")
    check("RegexFullMatch", MALFORMED, ".*")


@needs_text
def test_regex_takes_linear_time():
    """A matcher that backtracks would need about 2^40 steps."""
    check("RegexFullMatch", "a" * 60 + "!c", "(a|aa)+c")


FAULT_RULES = [{}, {"errors": "ignore"}, {"errors": "strict"}, {"replacement_char": 63}]


@pytest.mark.parametrize("op", ["UnicodeDecode", "UnicodeDecodeWithOffsets"])
def test_decode(op):
    for text, rule, controls in itertools.product([WORDS, MALFORMED], FAULT_RULES, [False, True]):
        agree(op, text, input_encoding="UTF-8", replace_control_characters=controls, **rule)
    for encoding in "UTF-16-BE", "utf-16le", "UTF-16", "UTF-32-BE", "UTF-32LE", "UTF-32":
        whole = "a😀é\ud800b".encode(encoding, "surrogatepass")
        for text in whole, whole[:-1], b"":
            check(op, [text], input_encoding=encoding)
    for encoding in "ISO-8859-1", "US-ASCII", "utf8":
        check(op, WORDS.reshape(7, 1), input_encoding=encoding)
    check("UnicodeDecode", WORDS, input_encoding="UTF-8", Tsplits=i32)
    check(op, NOTHING, input_encoding="UTF-8")
    refuse(op, WORDS, input_encoding="no such")
    refuse(op, WORDS, input_encoding="UTF-8", replacement_char=0x110000)


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16-BE", "UTF-32-BE"])
def test_encode(encoding):
    check("UnicodeEncode", [0, 97, 0xE9, 0x65E5, 0x1F600], [0, 2, 2, 5], output_encoding=encoding)
    for rule in FAULT_RULES:
        for code in -1, 0xD800, 0xFFFF, 0xFDD0, 0x110000:
            agree("UnicodeEncode", [97, code], np.array([0, 2]), output_encoding=encoding, **rule)
        agree(
            "UnicodeTranscode", [*WORDS, *MALFORMED], input_encoding="UTF-8", output_encoding=encoding, **rule
        )
    for splits in [1, 2], [0, 3], [0, 2, 1, 2], np.zeros(0, i32):
        refuse("UnicodeEncode", [97, 98], splits, output_encoding=encoding)
