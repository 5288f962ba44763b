"""Images and WAV files as the input of a model, decoded by the library's own ops."""

import re

import numpy as np

from pytfc import ops
from pytfc._binding._arrays import Array
from pytfc._eager._spec import Shape, TensorSpec, shapes_fit

_CHANNEL_COUNTS = (1, 3, 4)


def is_image(data: bytes) -> bool:
    return bool(re.match(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|BM....\0\0\0\0", data, re.DOTALL))


def is_wav(data: bytes) -> bool:
    return data[:4] == b"RIFF" and data[8:12] == b"WAVE"


def _image_axes(spec: TensorSpec) -> str:
    """A letter for each axis of the input: the batch, height, width and channels."""
    shape = spec.shape
    if shape is None:
        return "nhwc"
    if len(shape) == 4:
        return "nchw" if shape[1] in _CHANNEL_COUNTS and shape[3] not in _CHANNEL_COUNTS else "nhwc"
    if len(shape) == 3 and shape[2] in (*_CHANNEL_COUNTS, None):
        return "hwc"
    if len(shape) == 3:
        return "chw" if shape[0] in (3, 4) else "nhw"
    if len(shape) == 2:
        return "hw" if shape[0] not in (None, 1) else "nf"
    raise ValueError(f"An image does not fit an input of {spec}")


def image(data: bytes, spec: TensorSpec, pixels: tuple[float, float]) -> Array:
    """Converts the colours, and resizes, as far as the input's shape is fixed."""
    axes = _image_axes(spec)
    sizes = dict(zip(axes, spec.shape or (), strict=False))
    channels = sizes.get("c", 3) or 3 if "c" in axes else 1
    if channels not in _CHANNEL_COUNTS:
        raise ValueError(f"An image has 1, 3 or 4 channels, but the input is {spec}")
    values = (
        ops.DecodeImage(data, channels=max(channels, 3), expand_animations=False).numpy().astype(np.float32)
    )
    if channels == 1:
        values = np.rint(values @ np.array([[0.299], [0.587], [0.114]], np.float32))
    size = (sizes.get("h") or values.shape[0], sizes.get("w") or values.shape[1])
    if size != values.shape[:2]:
        values = ops.ResizeBilinear(values[None], size, half_pixel_centers=True).numpy()[0]
    low, high = pixels if spec.dtype.is_floating else (0, 255)
    values = (
        values * np.float32((high - low) / 255) + np.float32(low)
        if spec.dtype.is_floating
        else np.rint(values)
    )
    if "f" in axes:
        return values.reshape(1, -1)
    order = ["nhwc".index(axis) for axis in axes]
    return (
        values[None]
        .transpose(*order, *(a for a in range(4) if a not in order))
        .reshape([(1, *values.shape)[a] for a in order])
    )


def sound(data: bytes, spec: TensorSpec) -> Array:
    """The samples, from -1 to 1 for a float input. Channels are averaged if the input has room for one."""
    samples = ops.DecodeWav(data)[0].numpy()
    mono = samples.mean(axis=1, keepdims=True)
    choices = (
        [samples, samples[None]]
        if samples.shape[1] > 1 and _has_channels(spec.shape, samples.shape[1])
        else []
    )
    choices += [mono[:, 0], mono.T, mono, mono[None], mono.T[None]]
    for choice in choices:
        if shapes_fit(choice.shape, spec.shape):
            result: Array = choice if spec.dtype.is_floating else np.rint(choice * 32768)
            return result
    raise ValueError(f"{len(samples)} samples in {samples.shape[1]} channel(s) do not fit an input of {spec}")


def _has_channels(shape: Shape, count: int) -> bool:
    return shape is not None and (shape[-1:] == (count,) or (len(shape) == 3 and shape[-1] is None))
