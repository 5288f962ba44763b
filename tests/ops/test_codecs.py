"""Image files and compression. Pixels are exact."""

import gzip
import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from support import libraries
from support.harness import Op, agree, check, check_against, on_ours, on_stock, refuse
from support.signatures import f32, i64, u8, u16
from support.values import rand, rng

pytestmark = libraries.needs_module("codecs")


def pixels(channels=3, height=37, width=29):
    """A slope with some noise."""
    slope = np.add.outer(3 * np.arange(height), 2 * np.arange(width))[..., None]
    return (slope + rand(u8, height, width, channels, high=80)).astype(u8)


def saved(kind, mode="RGB", **options):
    image = Image.fromarray(pixels(4)).convert("RGBA" if "A" in mode else "RGB").convert(mode)
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def png_chunk(name, content):
    return struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))


def png_file(height, width, bits, colour_type, rows, interlaced=False):
    header = struct.pack(">IIBBBBB", width, height, bits, colour_type, 0, 0, interlaced)
    content = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    chunks = png_chunk(b"IHDR", header), png_chunk(b"IDAT", content), png_chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def interlaced_png(image):
    passes = (0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)
    rows = [row for y, x, down, across in passes for row in image[y::down, x::across]]
    return png_file(*image.shape[:2], 8 * image.itemsize, 2, rows, interlaced=True)


def animation(**options):
    frames = [pixels()]
    for top in 3, 20:
        frames.append(frames[-1].copy())
        frames[-1][top : top + 9, 5:12] = 200
    first, *others = (Image.fromarray(frame // 64 * 64) for frame in frames)
    first.save(file := io.BytesIO(), "GIF", save_all=True, append_images=others, **options)
    return file.getvalue()


def test_decode_jpeg():
    files = [saved("JPEG", mode) for mode in ("RGB", "L", "CMYK")]
    files += saved("JPEG", progressive=True), saved("JPEG", subsampling=0, comment=b"x")
    for file in files:
        for attrs in {}, {"channels": 3}, {"ratio": 2}, {"ratio": 8}, {"fancy_upscaling": False}:
            check("DecodeJpeg", file, **attrs)
        check("DecodeJpeg", file, dct_method="INTEGER_ACCURATE")
        check("ExtractJpegShape", file, output_type=i64)
        for window in [0, 0, 37, 29], [17, 16, 9, 5], [3, 4, 30, 20]:
            check("DecodeAndCropJpeg", file, window)
    check("DecodeJpeg", files[0], channels=1)
    for attrs in {"channels": 2}, {"channels": 4}, {"ratio": 3}, {"dct_method": "FLOAT"}:
        refuse("DecodeJpeg", files[0], **attrs)
    for window in [0, 0, 38, 1], [-1, 0, 1, 1], [0, 29, 1, 1], [0, 0, 0, 1], [0, 0, 1]:
        refuse("DecodeAndCropJpeg", files[0], window)
    refuse("ExtractJpegShape", files[0][:50])


def test_truncated_jpeg():
    file = saved("JPEG")
    for cut in 1, 2, 100, 400:
        agree("DecodeJpeg", file[:-cut])
        # Stock's own recovery reads stray memory in place of the end marker that it means to add.
        expected = on_stock(Op("DecodeJpeg", file[:-cut] + b"\xff\xd9"))
        check_against(expected, Op("DecodeJpeg", file[:-cut], try_recover_truncated=True))
    refuse("DecodeJpeg", file[:100], try_recover_truncated=True)


def test_decode_png():
    files = [saved("PNG", mode) for mode in ("L", "LA", "P", "RGB", "RGBA")]
    files += saved("PNG", "P", transparency=bytes(range(200))), saved("PNG", "L", transparency=90)
    deep = rand(u16, 11, 13, 3, high=65536).astype(">u2")
    files += interlaced_png(pixels()), interlaced_png(deep), png_file(11, 13, 16, 0, deep[..., 0])

    for file in files:
        for channels in 0, 1, 3, 4:
            for dtype in u8, u16:
                check("DecodePng", file, channels=channels, dtype=dtype)
    for file in saved("PNG", "1"), png_file(4, 10, 4, 0, rand(u8, 4, 5, high=256)):
        (rgb,) = check("DecodePng", file, channels=3)
        opaque = np.dstack([rgb, np.full(rgb.shape[:2], 255, u8)])  # Stock's alpha has the file's few bits.
        check_against([opaque], Op("DecodePng", file, channels=4))
    refuse("DecodePng", png_file(500_000, 500_000, 8, 2, []))


def test_decode_gif():
    for file in (
        saved("GIF"),
        saved("GIF", "P", interlace=False, transparency=9),
        animation(),
        animation(optimize=False),
    ):
        check("DecodeGif", file)
        for expands in False, True:
            check("DecodeImage", file, expand_animations=expands)
    refuse("DecodeImage", animation(), channels=1)
    refuse("DecodePng", animation())


def test_decode_bmp():
    for mode in "L", "RGB", "RGBA":
        file = saved("BMP", mode)
        for channels in 0, 1, 3, 4:
            agree("DecodeBmp", file, channels=channels)
        check("DecodeBmp", file[:22] + struct.pack("<i", -37) + file[26:])
    refuse("DecodeBmp", saved("BMP", "1"))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP"])
def test_each_op_on_each_format(kind):
    file = saved(kind)
    for op in "DecodeJpeg", "DecodePng", "DecodeGif", "DecodeBmp":
        agree(op, file)
    agree("DecodeAndCropJpeg", file, [0, 0, 2, 2])
    for dtype in u8, u16, f32:
        check("DecodeImage", file, dtype=dtype)
    for wrong in b"", b"plain text", [file], file[:10], file[:40], file[: len(file) // 2]:
        refuse("DecodeImage", wrong)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP"])
def test_damaged_files(kind):
    for _ in range(100):
        file = np.frombuffer(saved(kind), u8).copy()
        file[rng.integers(0, rng.choice([50, 900]), 2)] = rng.integers(0, 16, 2) ** 2
        result = on_ours(Op("DecodeImage", file.tobytes()))
        assert isinstance(result, list) or result[0] == 3


def test_encode_jpeg():
    for attrs in (
        {},
        {"quality": 20, "chroma_downsampling": False, "density_unit": "cm", "x_density": 7},
        {"progressive": True, "optimize_size": True, "xmp_metadata": "<x/>"},
    ):
        for channels in 1, 3:
            check("EncodeJpeg", pixels(channels, 90, 70), **attrs)
    refuse("EncodeJpeg", pixels(2))
    refuse("EncodeJpeg", pixels(1), format="rgb")
    refuse("EncodeJpeg", pixels()[0])
    refuse("EncodeJpeg", pixels(), quality=101)


def test_encode_png():
    """The bytes depend on the release of zlib, so stock decodes them instead."""
    for dtype in u8, u16:
        for channels, compression in (1, -1), (2, 0), (3, 9), (4, 1):
            images = rand(dtype, 2, 9, 7, channels, high=np.iinfo(dtype).max)
            (files,) = on_ours(Op("EncodePng", images, compression=compression))
            for file, image in zip(files, images, strict=True):
                np.testing.assert_array_equal(on_stock(Op("DecodePng", file, dtype=dtype))[0], image)
    check("EncodePng", pixels(3, 2, 2), compression=0)
    for wrong in pixels(5), pixels()[0], pixels()[:0]:
        refuse("EncodePng", wrong)
    refuse("EncodePng", pixels(), compression=10)


def test_decompression():
    texts = [b"", b"abc", pixels(3, 200, 200).tobytes()]
    for kind, compress in ("", bytes), ("ZLIB", zlib.compress), ("GZIP", gzip.compress):
        check("DecodeCompressed", [[*map(compress, texts)]], compression_type=kind)
        check("DecodeCompressed", b"", compression_type=kind)
    check("DecodeCompressed", gzip.compress(b"one") + gzip.compress(b"two"), compression_type="GZIP")
    refuse("DecodeCompressed", b"not compressed", compression_type="ZLIB")
    refuse("DecodeCompressed", b"", compression_type="LZ4")
    cut = Op("DecodeCompressed", zlib.compress(texts[2])[:-9], compression_type="ZLIB")
    assert on_ours(cut)[0] == 15  # Stock gives the part that is there, without a word.


def test_webp():
    stills = [saved("WEBP"), saved("WEBP", lossless=True), saved("WEBP", "RGBA")]
    frames = [Image.fromarray(pixels(4)) for _ in range(3)]
    moving = io.BytesIO()
    frames[0].save(moving, "WEBP", save_all=True, append_images=frames[1:], lossless=True)
    for file in [*stills, moving.getvalue()]:
        check("DecodeWebP", file)
        for expands in False, True:
            check("DecodeImage", file, expand_animations=expands)
        refuse("DecodeWebP", file[:60])
    refuse("DecodeWebP", stills[0], channels=4)


def test_gif_without_a_trailer():
    whole = saved("GIF")
    assert whole.endswith(b";")
    check_against(on_stock(Op("DecodeGif", whole)), Op("DecodeGif", whole[:-1]))


def test_jpeg_of_a_given_quality():
    for quality, channels in (5, 3), (95, 1):
        check("EncodeJpegVariableQuality", pixels(channels), quality)
    refuse("EncodeJpegVariableQuality", pixels(), 101)
