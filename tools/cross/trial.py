"""Runs a model on an installed package, and uses each module. Usage: trial.py MODEL [MODULE...]"""

import sys

import numpy as np

import pytfc
from pytfc import errors, ops

# The smallest SentencePiece model: the pieces "<unk>", of the type UNKNOWN, and "a".
PIECES = b"\n\x09\n\x05<unk>\x18\x02\n\x03\n\x01a"


def codecs() -> bool:
    grey = np.full((8, 8, 1), 128, np.uint8)
    return bool(ops.DecodePng(ops.EncodePng(grey)).numpy().min() == 128) and bool(
        ops.DecodeJpeg(ops.EncodeJpeg(grey)).numpy().min() == 128
    )


def grpc() -> bool:
    from pytfc.conformance.network import free_addresses

    with pytfc.Server(pytfc.ClusterSpec({"worker": free_addresses(1)}, "worker", 0)) as server:
        return server.target.startswith("grpc://")


def linalg() -> bool:
    return bool(np.allclose(ops.Svd(np.ones((40, 40)))[0].numpy()[:2], [40, 0]))


def sentencepiece() -> bool:
    return bool(ops.SentencepieceVocabSizeOp(ops.SentencepieceOp(model=PIECES)).item() == 2)


def text() -> bool:
    folded = ops.CaseFoldUTF8("\N{LATIN SMALL LIGATURE FI}\N{GREEK CAPITAL LETTER OMEGA}")
    return bool(ops.RegexFullMatch(folded, "fi\N{GREEK SMALL LETTER OMEGA}").item())


def main(model: str, *modules: str) -> None:
    scores = pytfc.load(model)(np.zeros((1, 16, 16, 1)))["scores"]
    assert scores.shape == (1, 10) and abs(scores.sum() - 1) < 1e-5
    for use in codecs, grpc, linalg, sentencepiece, text:
        try:
            assert use() and use.__name__ in modules, use.__name__
        except errors.UnimplementedError as error:
            assert use.__name__ not in modules and f"needs the {use.__name__} module" in str(error), error


if __name__ == "__main__":
    main(*sys.argv[1:])
