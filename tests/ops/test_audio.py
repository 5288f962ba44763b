"""WAV files, which are exact, and spectrograms and cepstra, which are within a few units."""

import struct

import numpy as np

from support.harness import Op, check, check_against, on_stock, refuse
from support.signatures import f32, i16
from support.values import rand


def chunk(name, content):
    return name + struct.pack("<I", len(content)) + content


def wav(*chunks):
    return chunk(b"RIFF", b"WAVE" + b"".join(chunks))


def format_chunk(channels=2, encoding=1, bits=16, extension=b""):
    frame = channels * bits // 8
    return chunk(
        b"fmt ", struct.pack("<HHIIHH", encoding, channels, 8000, 8000 * frame, frame, bits) + extension
    )


def test_decode_wav():
    data = chunk(b"data", rand(i16, 11, 2, low=-32768, high=32767).tobytes())
    plain = wav(format_chunk(), data)
    for attrs in (
        {},
        {"desired_channels": 1, "desired_samples": 4},
        {"desired_channels": 3, "desired_samples": 20},
    ):
        check("DecodeWav", plain, **attrs, tol=0)
    for file in (
        wav(format_chunk(1, extension=b"\0\0"), data),
        wav(
            chunk(b"JUNK", bytes(28)),
            format_chunk(),
            chunk(b"LIST", b"INFOabcd"),
            data,
            chunk(b"id3 ", b"xy"),
        ),
        wav(format_chunk(), chunk(b"LIST", b"odd"), data),
        wav(format_chunk(), chunk(b"data", b"")),
    ):
        check("DecodeWav", file, tol=0)
    padded = wav(chunk(b"LIST", b"odd") + b"\0", format_chunk(), data)  # Valid, though stock refuses it.
    check_against(on_stock(Op("DecodeWav", plain)), Op("DecodeWav", padded), tol=0)
    for file in (
        *(plain[:size] for size in (0, 3, 11, 20, 36, 43, 50)),
        b"RIFX" + plain[4:],
        wav(format_chunk()),
        wav(format_chunk(), data, data),
        wav(format_chunk(0), data),
        wav(format_chunk(bits=8), data),
        wav(format_chunk(encoding=3), data),
        [plain],
    ):
        refuse("DecodeWav", file)


def test_encode_wav():
    for shape in (9, 1), (50, 3), (0, 2):
        check("EncodeWav", rand(f32, *shape, low=-1.2, high=1.2), 44100)
    check("EncodeWav", np.array([[0.5], [-0.5], [1.5], [-2.5], [np.inf]], f32) / 32768, 1)
    for audio, rate in (
        (rand(f32, 4), 8000),
        (rand(f32, 4, 0), 8000),
        (rand(f32, 4, 1), 0),
        (rand(f32, 4, 1), [1]),
    ):
        refuse("EncodeWav", audio, rate)


def test_spectrogram():
    for samples, channels, window, stride in (100, 1, 16, 5), (1000, 2, 100, 130), (9, 3, 2, 1), (5, 1, 8, 1):
        for squares in False, True:
            attrs = {"window_size": window, "stride": stride, "magnitude_squared": squares}
            check("AudioSpectrogram", rand(f32, samples, channels), **attrs)
    check("AudioSpectrogram", rand(f32, 16000, 2), window_size=480, stride=40)
    refuse("AudioSpectrogram", rand(f32, 20), window_size=4, stride=1)
    refuse("AudioSpectrogram", rand(f32, 20, 1), window_size=1, stride=1)
    refuse("AudioSpectrogram", rand(f32, 20, 1), window_size=4, stride=0)


def test_cepstrum():
    powers = rand(f32, 2, 5, 257, low=0, high=50)
    check("Mfcc", powers, 16000)
    check("Mfcc", powers * 0, 8000)
    check("Mfcc", powers[..., :9], 22050, filterbank_channel_count=12, dct_coefficient_count=12)
    check("Mfcc", powers, 16000, lower_frequency_limit=0, upper_frequency_limit=7600, dct_coefficient_count=1)
    refuse("Mfcc", powers[0], 16000)
    refuse("Mfcc", powers, 0)
    refuse("Mfcc", powers, 16000, dct_coefficient_count=41)
    refuse("Mfcc", powers, 16000, upper_frequency_limit=10)
