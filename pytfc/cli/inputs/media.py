"""Images and sound as the input of a model, read by Pillow and soundfile."""

from __future__ import annotations

import io

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from pytfc._binding._arrays import Array
from pytfc._eager._spec import TensorSpec, shapes_fit
from pytfc.cli.inputs.records import Fitted, Target

# Pillow knows more, but would take other files for some of those, and runs Ghostscript for one.
_IMAGE_FORMATS = ("AVIF", "BMP", "GIF", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_WHITE, _LOUDEST = 255, 32768


def _image_axes(spec: TensorSpec) -> str:
    """A letter for each axis of the input: the batch, height, width and channels, or the flat pixels."""
    shape = spec.shape
    if shape is None:
        return "nhwc"
    if len(shape) == 4:
        return "nchw" if shape[1] in _MODES and shape[3] not in _MODES else "nhwc"
    if len(shape) == 3 and shape[2] in (*_MODES, None):
        return "hwc"
    if len(shape) == 3:
        return "chw" if shape[0] in (3, 4) else "nhw"
    if len(shape) == 2:
        return "hw" if shape[0] not in (None, 1) else "nf"
    raise ValueError(f"An image does not fit an input of {spec}")


def _planes(picture: Image.Image, channels: int) -> list[Image.Image]:
    """One image of floats from 0 to 255 for each channel."""
    if picture.mode.startswith("I;16") or (picture.mode == "I" and picture.format in ("PNG", "PPM")):
        # Pillow's own conversion would clip these at 255.
        gray = Image.fromarray(np.asarray(picture, np.float32) / 257)
        return [gray, gray, gray, Image.new("F", gray.size, _WHITE)][:channels]
    if picture.mode in ("I", "F"):
        raise ValueError("The image has 32-bit samples, whose range is unknown. Give them as a .npy file")
    colours = picture.convert("RGBA") if "transparency" in picture.info else picture
    return [plane.convert("F") for plane in colours.convert(_MODES[channels]).split()]


def _image(picture: Image.Image, spec: TensorSpec, pixels: tuple[float, float]) -> Fitted:
    """Converts the colours, and resizes, as far as the input's shape is fixed."""
    axes = _image_axes(spec)
    sizes = dict(zip(axes, spec.shape or (), strict=False))
    channels = (sizes.get("c") or 3) if "c" in axes else 1
    if channels not in _MODES:
        raise ValueError(f"An image has 1, 3 or 4 channels, but the input is {spec}")
    try:
        ImageOps.exif_transpose(picture, in_place=True)
        planes = _planes(picture, channels)
    except (OSError, SyntaxError, EOFError) as error:
        raise ValueError(f"The image is damaged: {error}") from None
    size = sizes.get("w") or picture.width, sizes.get("h") or picture.height
    values = np.stack([np.asarray(plane.resize(size, Image.Resampling.BILINEAR)) for plane in planes], -1)
    low, high = pixels
    scaled = values * np.float32((high - low) / _WHITE) + np.float32(low)
    values = scaled if spec.dtype.is_floating else np.rint(values)
    arranged = {"hwc": values, "chw": values.transpose(2, 0, 1), "hw": values[..., 0], "f": values.ravel()}
    return Fitted(arranged[axes.removeprefix("n")], axes.startswith("n"))


def _arranged_sound(samples: Array, spec: TensorSpec) -> Fitted:
    """Channels are averaged, unless the input has an axis for them."""
    shape = spec.shape
    count = samples.shape[1]
    mono = samples.mean(axis=1, keepdims=True)
    has_channels = shape is not None and (shape[-1:] == (count,) or (len(shape) == 3 and shape[-1] is None))
    choices = [Fitted(samples, False), Fitted(samples, True)] if count > 1 and has_channels else []
    choices += [Fitted(mono[:, 0], False), Fitted(mono[:, 0], True), Fitted(mono, False)]
    for choice in *choices, Fitted(mono, True), Fitted(mono.T, True):
        if shapes_fit(((None,) if choice.is_row else ()) + choice.array.shape, shape):
            return choice
    raise ValueError(f"{len(samples)} samples in {count} channel(s) do not fit an input of {spec}")


def _sound(data: bytes, spec: TensorSpec, target: Target) -> Fitted:
    import soundfile

    try:
        samples, rate = soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise ValueError(
            f"This is no image or sound that can be read ({error.error_string.rstrip('.')}). For another "
            "kind of file, give its --input-format"
        ) from None
    wanted = target.options.rate
    if wanted not in (None, rate):
        import soxr

        samples = soxr.resample(samples, rate, wanted)
        target.note(f"Sound is fed at {wanted} Hz, resampled from {rate} Hz")
    else:
        target.note(
            f"Sound is fed at {rate} Hz"
            + (". If the model needs another rate, give --rate" if not wanted else "")
        )
    array, is_row = _arranged_sound(samples, spec)
    if not spec.dtype.is_floating:
        array = np.clip(np.rint(array * _LOUDEST), -_LOUDEST, _LOUDEST - 1)
    return Fitted(array, is_row)


def decode(data: bytes, spec: TensorSpec, target: Target) -> Fitted:
    Image.init()
    try:
        picture = Image.open(
            io.BytesIO(data), formats=[name for name in _IMAGE_FORMATS if name in Image.OPEN]
        )
    except UnidentifiedImageError:
        return _sound(data, spec, target)
    except (Image.DecompressionBombError, OSError) as error:
        raise ValueError(f"The image cannot be read: {error}") from None
    return _image(picture, spec, target.options.pixels)
