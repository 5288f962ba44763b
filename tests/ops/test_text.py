"""TF-Text's tokenizers and normalisers, against tensorflow-text. All results must be equal."""

import importlib
import io
import itertools

import flatbuffers
import numpy as np
import pytest
import sentencepiece

from support import libraries, processes
from support.harness import Op, check, check_steps, on_ours, on_stock, refuse, refuse_steps
from support.signatures import f32, i32, i64, string, u8
from support.values import rand, rng, tensor

pytestmark = [libraries.needs_module("text"), libraries.needs_module("sentencepiece")]

PHRASES = [
    *["They're", "the", "greatest", "unaffable", "un", "##", "##able", "#", "a", "ab", "abcabc", "x" * 30],
    *[
        " ",
        " ",
        " ",
        "  ",
        "\t",
        "\n",
        "\u00a0",
        "\u3000",
        "\u200b",
        "\0",
        ",",
        "!?",
        "$5",
        "\u00bf",
        "\u2026",
    ],
    *[
        "caf\u00e9",
        "cafe\u0301",
        "\u1e9b\u0323",
        "\ufb01n",
        "Stra\u00dfe",
        "\u0130",
        "\u212b",
        "\u00ad",
        "\u00bd",
    ],
    *["\u4e2d\u6587", "\ud55c\uae00", "\u1112\u1161", "\uff76\uff9e", "\u043c\u0438\u0440", "\U0001f600"],
]
MALFORMED = [b"\xff", b"\xe3\x80", b"\x80a", b"\xed\xa0\x80"]
VOCABULARY = [
    *["[UNK]", "the", "The", "##y", "'", "re", "great", "##est", "un", "##aff", "##able", "a", "##b", "##c"],
    *["ab", "##a", "##abc", ",", "!", "$", "5", "#", "caf", "##\u00e9", "\u4e2d", "##\u6587", "x", "##x"],
]


@pytest.fixture(autouse=True)
def _text_ops_in_stock(monkeypatch):
    monkeypatch.setattr(processes, "uses_text_ops", True)


def texts(count=150, longest=8, malformed=True):
    parts = [phrase.encode() for phrase in PHRASES] + MALFORMED * malformed
    made = [b"".join(parts[i] for i in rng.integers(len(parts), size=n % longest)) for n in range(count)]
    return tensor(parts + made, string)


def splits_of(rows, dtype=i64):
    return np.cumsum([0, *map(len, rows)]).astype(dtype)


def builder(name):
    return importlib.import_module(f"tensorflow_text.core.pybinds.pywrap_{name}_builder")


def fast_wordpiece(vocabulary=VOCABULARY, longest=24, indicator="##", by_word=False, detokenizes=True):
    build = builder("fast_wordpiece_tokenizer_model").build_fast_wordpiece_model
    return np.frombuffer(build(vocabulary, longest, indicator, "[UNK]", by_word, detokenizes), u8)


def test_normal_forms():
    check("CaseFoldUTF8", texts())
    for form in "NFC", "NFD", "nfkc", "NFKD":
        check("NormalizeUTF8", texts().reshape(-1, 1), normalization_form=form)
    refuse("NormalizeUTF8", "a", normalization_form="NFX")


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
def test_source_offsets(form):
    source = texts()
    maps = Op("NormalizeUTF8WithOffsetsMap", source, normalization_form=form)[1]
    rows = [range(-1, 2 * len(text) + 2) for text in source]
    offsets = np.concatenate(rows).astype(i64)
    for dtype in i32, i64:
        check("FindSourceOffsets", maps, offsets, splits_of(rows, dtype))
    refuse("FindSourceOffsets", maps, offsets[:1], splits_of([[0]]))


def double_array(entries):
    """A trie in darts-clone's layout, with a block of 256 words for the children of each node."""
    words, blocks = [0] * 256, {}
    for key, value in entries.items():
        node = 0
        for byte in [*key, 0]:
            if node not in blocks:
                blocks[node] = len(words)
                words[node] |= (node ^ len(words)) << 10
                words += [0] * 256
            parent, node = node, blocks[node] ^ byte
            words[node] |= byte
        words[parent] |= 0x100
        words[node] = 1 << 31 | value
    return np.array(words, np.uint32)


def character_map(replacements):
    """A model for FastBertNormalize. TF-Text's own builder takes a quarter of a minute."""
    pool, entries = b"", {}
    for character, replacement in replacements.items():
        entries[character.encode()] = 1 << 30 | len(pool) << 6 | len(replacement.encode())
        pool += replacement.encode()
    flat = flatbuffers.Builder()
    of_nul = entries.pop(b"\0")
    trie, pool = flat.CreateNumpyVector(double_array(entries)), flat.CreateByteVector(pool)
    flat.StartObject(4)
    flat.PrependUOffsetTRelativeSlot(1, trie, 0)
    flat.PrependInt32Slot(2, of_nul, 0)
    flat.PrependUOffsetTRelativeSlot(3, pool, 0)
    flat.Finish(flat.EndObject())
    return np.frombuffer(flat.Output(), u8)


def test_bert_normalizer():
    model = character_map({"\0": " ", "T": "t", "\u00e9": "e", "\u0301": "", "\u00df": "ss", "a": "\u4e2d"})
    for get_offsets in False, True:
        check("FastBertNormalize", texts(), model, get_offsets=get_offsets)


def test_regex_split():
    for pattern, kept in [
        (r"(\s+|[!-/]|\p{P}|[\x{4e00}-\x{9fff}])", r"([!-/]|\p{P})"),
        (r"(\s)", ""),
        (r"a(b)c?", "b"),
        (r"(^.)", ".*"),
        (r"\s", ""),
    ]:
        check("RegexSplitWithOffsets", texts(), pattern, kept)
    check("RegexSplitWithOffsets", texts(6000), r"(\s+)", "")
    check("RegexSplitWithOffsets", tensor([], string), r"(\s+)", "")
    refuse("RegexSplitWithOffsets", ["a"], "(", "")
    refuse("RegexSplitWithOffsets", ["a"], "(a)", "(")
    assert "matches the empty string" in on_ours(Op("RegexSplitWithOffsets", ["ab"], "(x*)", ""))[1]


def test_white_space():
    spaces = builder("whitespace_tokenizer_config").build_whitespace_tokenizer_config()
    check("TFText>WhitespaceTokenizeWithOffsetsV2", texts(), tensor(spaces, string))
    codes = np.arange(-1, 0x3100, dtype=i32)
    check("WhitespaceTokenizeWithOffsets", codes, splits_of([codes]))


@pytest.mark.parametrize("dtype", [i32, i64], ids=str)
def test_rows_of_code_points(dtype):
    rows = [[*map(ord, text.decode())] for text in texts(malformed=False)] + [[-5, 0x110000, 97]]
    codes = np.concatenate(rows).astype(i32)
    check("WhitespaceTokenizeWithOffsets", codes, splits_of(rows, dtype))
    for keep in False, True:
        check("UnicodeScriptTokenizeWithOffsets", codes, splits_of(rows, dtype), keep_whitespace=keep)
    check("UnicodeScript", codes.reshape(-1, 1))


@pytest.mark.parametrize("force", [False, True])
def test_splitting_where_told(force):
    source = texts(malformed=False)
    longest = max(len(text.decode()) for text in source)
    check("TokenizerFromLogits", source, rand(f32, len(source), longest, 2), force)
    refuse("TokenizerFromLogits", source, rand(f32, len(source), longest - 1, 2), force)
    rows = [text.decode() for text in source]
    labels = rand(i32, sum(map(len, rows)), low=0, high=2)
    splits = splits_of(rows, i32)
    check("SplitMergeTokenizeWithOffsets", source, labels, splits, force_split_at_break_character=force)


def test_wordpiece():
    table = Op("HashTableV2", key_dtype=string, value_dtype=i64, shared_name="wordpiece")
    fill = Op("LookupTableImportV2", table, VOCABULARY, np.arange(len(VOCABULARY)))
    for unknown, splits, characters, partition in itertools.product(
        (False, True), (False, True), (0, 2), ("row_lengths", "row_splits")
    ):
        attrs = {
            "suffix_indicator": "##",
            "max_bytes_per_word": 20,
            "max_chars_per_token": characters,
            "use_unknown_token": unknown,
            "unknown_token": "[UNK]",
            "split_unknown_characters": splits,
            "output_row_partition_type": partition,
        }
        check_steps(fill, Op("WordpieceTokenizeWithOffsets", texts(40, 3), table, **attrs))


@pytest.mark.parametrize("by_word", [False, True])
def test_fast_wordpiece(by_word):
    without_hash = [piece for piece in VOCABULARY if piece != "#"]
    for options in {}, {"longest": 2}, {"vocabulary": without_hash}, {"vocabulary": [*VOCABULARY, "###"]}:
        model = fast_wordpiece(by_word=by_word, **options)
        check("FastWordpieceTokenizeWithOffsets", texts(600, 3 if by_word else 8), model)


def test_fast_wordpiece_without_a_suffix_indicator():
    op = "FastWordpieceTokenizeWithOffsets"
    check(op, texts(), fast_wordpiece(indicator="", by_word=True))
    check(op, ["thegreat abab, un!"], fast_wordpiece(indicator=""))
    # Here TF-Text loses the words before the unknown one.
    assert on_ours(Op(op, ["the zz"], fast_wordpiece(indicator="")))[0].tolist() == [b"the", b"[UNK]"]
    assert on_stock(Op(op, ["the zz"], fast_wordpiece(indicator="")))[0].tolist() == [b"[UNK]"]


def test_fast_wordpiece_back_to_text():
    rows = [rng.integers(len(VOCABULARY), size=n % 6) for n in range(40)]
    inputs = np.concatenate(rows).astype(i32), splits_of(rows)
    check("TFText>FastWordpieceDetokenize", *inputs, fast_wordpiece())
    refuse("TFText>FastWordpieceDetokenize", *inputs, fast_wordpiece(detokenizes=False))
    assert "out of bounds" in on_ours(Op("TFText>FastWordpieceDetokenize", [99], [0, 1], fast_wordpiece()))[1]


def test_damaged_models_give_a_result_or_a_status():
    whole, source = fast_wordpiece(by_word=True), texts(20)
    failures = 0
    for cut in range(0, len(whole), len(whole) // 60):
        damaged = whole.copy()
        damaged[cut : cut + 200] = rng.integers(256, size=len(damaged[cut : cut + 200]))
        for model in whole[:cut], damaged:
            failures += isinstance(on_ours(Op("FastWordpieceTokenizeWithOffsets", source, model)), tuple)
            on_ours(Op("FastBertNormalize", source, model, get_offsets=True))
    assert failures


@pytest.mark.parametrize("op", ["TFText>RoundRobinTrim", "TFText>RoundRobinGenerateMasks"])
def test_round_robin(op):
    for count, budget, (dtype, split_type) in itertools.product(
        (1, 2, 5), (-1, 0, 3, 7, 99), [(i32, i64), (string, i32)]
    ):
        segments = [[range(n) for n in rng.integers(7, size=9)] for _ in range(count)]
        splits = [splits_of(rows, split_type) for rows in segments]
        check(op, budget, [rand(dtype, int(at[-1])) for at in splits], splits)


def piece_model(**options):
    model = io.BytesIO()
    sentences = [text.decode().replace("\0", "") for text in texts(300, malformed=False)]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences),
        model_writer=model,
        character_coverage=0.98,
        hard_vocab_limit=False,
        minloglevel=2,
        num_threads=1,
        **{"vocab_size": 90} | options,
    )
    return Op("SentencepieceOp", model=model.getvalue())


@pytest.mark.parametrize(
    "options",
    [{}, {"model_type": "bpe"}, {"byte_fallback": True, "vocab_size": 350}],
    ids=["unigram", "bpe", "bytes"],
)
def test_sentencepiece(options):
    model = piece_model(**options)
    for framing, (dtype, split_type) in itertools.product(
        itertools.product((False, True), repeat=3), [(i32, i64), (string, i32)]
    ):
        inputs, types = (model, texts(30), 0, 1.0, *framing), {"out_type": dtype, "Tsplits": split_type}
        check("SentencepieceTokenizeWithOffsetsOp", *inputs, **types)
        pieces = Op("SentencepieceTokenizeOp", *inputs, **types)
        check_steps(Op("SentencepieceDetokenizeOp", model, pieces[0], pieces[1], *framing))
    check("SentencepieceVocabSizeOp", model)
    pieces = Op("SentencepieceIdToStringOp", model, np.arange(60, dtype=i32).reshape(6, 10))
    check("SentencepieceStringToIdOp", model, pieces)
    check("SentencepieceStringToIdOp", model, ["no such piece"])


def test_sentencepiece_alternatives():
    model, plain = piece_model(), (False, False, False)
    source = tensor(["They're the greatest", "unaffable"] * 20)
    for op in "SentencepieceTokenizeOp", "SentencepieceTokenizeWithOffsetsOp":
        check(op, model, source[:2], 2, 1.0, True, False, True, return_nbest=True)
        refuse(op, model, source, 0, 1.0, *plain, return_nbest=True)
    drawn = Op("SentencepieceTokenizeOp", model, source, [-1] * len(source), 0.1, *plain)
    ids, splits = on_ours(drawn)
    assert len({tuple(row) for row in np.split(ids, splits[1:-1])}) > 2
    assert on_ours(Op("SentencepieceDetokenizeOp", model, ids, splits, *plain))[0].tolist() == source.tolist()


def test_sentencepiece_mistakes():
    for model in b"", b"not a model":
        refuse_steps(Op("SentencepieceOp", model=model))
    assert "Invalid id: 9999" in on_ours(Op("SentencepieceIdToStringOp", piece_model(), [9999]))[1]
    refuse("SentencepieceTokenizeOp", piece_model(bos_id=-1), ["a"], 0, 1.0, True, False, False)
