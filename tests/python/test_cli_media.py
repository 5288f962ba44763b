"""Images and sound as inputs of `pytfc run`."""

import json
import wave
from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import ExifTags, Image

from python.graphs import write_graph
from support.programs import DIGITS


def fed_value(command, dtype, shape, *arguments):
    command("run", write_graph(Path("echo.pb"), x=(dtype, shape)), *arguments, "-o", "out.npy")
    return np.load("out.npy")


def test_an_image_takes_the_shape_of_its_input(command):
    pixels = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
    Image.fromarray(pixels).save("in.png")
    grey = np.asarray(Image.fromarray(pixels).convert("L"))
    for dtype, shape, expected in [
        ("uint8", [None, None, 3], pixels),
        ("float32", [None, 6, 8, 3], pixels[None]),
        ("float32", [1, 3, None, None], pixels.transpose(2, 0, 1)[None]),
        ("float32", [None, 6, 8], grey[None]),
        ("float32", [None, 48], grey.reshape(1, 48)),
    ]:
        np.testing.assert_array_equal(
            fed_value(command, dtype, shape, "in.png"), expected.astype(dtype), strict=True
        )
    scaled = fed_value(command, "float32", None, "in.png", "--pixels=-1:1")
    np.testing.assert_allclose(scaled, pixels[None] / 127.5 - 1, atol=1e-6)
    Path("cut.png").write_bytes(Path("in.png").read_bytes()[:60])
    assert "cut.png" in command("run", "echo.pb", "cut.png", code=1)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("1.JPG", "RGB"),
        ("1.jpg", "L"),
        ("1.png", "RGBA"),
        ("1.png", "P"),
        ("1.gif", "L"),
        ("1.bmp", "RGB"),
        ("1.bmp", "L"),
        ("1.webp", "RGB"),
        ("1.tif", "CMYK"),
        ("1.png", "1"),
    ],
)
def test_a_drawn_digit_in_each_format(command, name, mode):
    picture = Image.new("L", (64, 64))
    picture.paste(255, (28, 8, 36, 56))
    picture.convert(mode).save(name)
    assert np.argmax(json.loads(command("run", DIGITS, f"image={name}"))["outputs"]) == 1


def test_sound_takes_the_shape_of_its_input(command):
    samples = np.array([[16384, 0], [-8192, -8192], [0, 32766]], np.int16)
    with wave.open("in.wav", "wb") as file:
        file.setparams((2, 2, 16000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    mono = samples.mean(axis=1) / 32768
    for dtype, shape, expected in [
        ("float32", [None], mono),
        ("float32", [None, 3], mono[None]),
        ("float32", [None, None, 1], mono[None, :, None]),
        ("int16", [None, 2], samples),
    ]:
        np.testing.assert_array_equal(
            fed_value(command, dtype, shape, "in.wav"), expected.astype(dtype), strict=True
        )
    assert "3 samples" in command(
        "run", write_graph(Path("fixed.pb"), x=("float32", [1, 512])), "in.wav", code=1
    )


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_a_photo_is_upright(command, suffix):
    upright = Image.new("RGB", (40, 60))
    upright.paste((0, 0, 255), (0, 0, 20, 20))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(f"photo.{suffix}", exif=exif)
    fed = fed_value(command, "uint8", [None, None, 3], f"photo.{suffix}")
    assert fed.shape == (60, 40, 3)
    np.testing.assert_allclose([fed[5, 5], fed[5, 35], fed[55, 5]], [[0, 0, 255], [0] * 3, [0] * 3], atol=8)


def test_palettes_and_deep_samples_keep_their_colours(command):
    Image.new("RGB", (2, 2), "red").convert("P").save("palette.bmp")
    Image.fromarray(np.array([[0, 257 * 100, 65535]], np.uint16)).save("deep.png")
    assert fed_value(command, "uint8", [None, None, 3], "palette.bmp")[0, 0].tolist() == [255, 0, 0]
    assert fed_value(command, "float32", [None, None, 1], "deep.png").ravel().tolist() == [0, 100, 255]


def test_shrinking_does_not_alias(command):
    stripes = np.zeros((90, 90), np.uint8)
    stripes[:, 1::3] = 255
    Image.fromarray(stripes).save("stripes.png")
    np.testing.assert_allclose(fed_value(command, "float32", [1, 10, 10, 1], "stripes.png"), 85, atol=2)


def tone(rate, hertz):
    return np.sin(2 * np.pi * hertz * np.arange(rate) / rate) / 4


@pytest.mark.parametrize(
    ("name", "subtype"),
    [
        ("a.wav", "PCM_24"),
        ("a.wav", "FLOAT"),
        ("a.wavex", "PCM_16"),
        ("a.flac", "PCM_16"),
        ("a.aiff", "PCM_32"),
    ],
)
def test_each_encoding_of_sound_gives_the_same_samples(command, name, subtype):
    soundfile.write(name, tone(16000, 440), 16000, subtype)
    np.testing.assert_allclose(fed_value(command, "float32", [None], name), tone(16000, 440), atol=4e-5)
    assert "fed at 16000 Hz" in command.printed.err


def test_sound_from_a_pipe_has_no_length_in_its_header(command):
    soundfile.write("a.wav", tone(8000, 440), 8000, "PCM_16")
    data = Path("a.wav").read_bytes()
    Path("a.wav").write_bytes(data[:4] + b"\xff" * 4 + data[8:40] + b"\xff" * 4 + data[44:])
    np.testing.assert_allclose(fed_value(command, "float32", [None], "a.wav"), tone(8000, 440), atol=4e-5)


def test_resampling_keeps_a_low_tone_and_drops_one_past_the_new_limit(command):
    soundfile.write("a.wav", tone(44100, 440) + tone(44100, 10000), 44100, "FLOAT")
    fed = fed_value(command, "float32", [1, 16000], "a.wav", "--rate", 16000)
    np.testing.assert_allclose(fed[0, 200:-200], tone(16000, 440)[200:-200], atol=1e-4)
    assert "fed at 16000 Hz, resampled from 44100 Hz" in command.printed.err


def test_many_images_run_in_batches_and_keep_their_names(command):
    Path("photos").mkdir()
    Path("photos/.DS_Store").write_bytes(b"\0")
    for shade in 1, 2, 10:
        Image.new("L", (4, 3 + shade // 10), shade).save(f"photos/{shade}.png")
    model = write_graph(
        Path("corner.pb"), lambda x: {"shade": x[:, 0, 0, 0]}, x=("uint8", [None, None, 4, 1])
    )
    paths = {shade: Path(f"photos/{shade}.png") for shade in (1, 2, 10)}
    expected = '"file","shade_out"\n' + "".join(f'"{path}",{shade}\n' for shade, path in paths.items())
    for files in ["photos"], ["x=photos/*.png"], [f"x={paths[1]}", paths[2], paths[10]]:
        assert command("run", model, *files, "--output-format", "csv") == expected
    Path("photos/2.png").write_bytes(Path("photos/2.png").read_bytes()[:45])
    assert f"{paths[2]}: The image is damaged" in command("run", model, "photos", "-o", "out.csv", code=1)
    assert not Path("out.csv").exists()
