"""Colours, crops, projections and suppression. Indices are exact, and values within a few units."""

import itertools

import numpy as np
import pytest

from support.harness import Op, check, dtypes, on_ours, refuse
from support.signatures import f16, f32, f64, i32
from support.values import rand
from support.windows import pick

BOUNDS = {"tol": 4, "zero_signs": False}


def colours(dtype):
    """Random pixels, and all mixtures of three levels."""
    mixtures = np.array(list(itertools.product([0, 0.5, 1], repeat=3)), dtype)
    return np.concatenate([mixtures, rand(dtype, 33, 3, low=0, high=1)]).reshape(2, 5, 6, 3)


@pytest.mark.parametrize("op", ["RGBToHSV", "HSVToRGB"])
def test_colour_spaces(op):
    for dtype in dtypes(op):
        check(op, colours(dtype), **BOUNDS)
    check(op, rand(f32, 40, 3), **BOUNDS)
    check(op, rand(f32, 3), **BOUNDS)
    check(op, rand(f32, 0, 3))
    refuse(op, rand(f32, 2, 4))
    refuse(op, rand(f32))


@pytest.mark.parametrize("op", ["AdjustHue", "AdjustSaturation", "AdjustContrastv2"])
def test_adjustments(op):
    for amount in 0.0, 0.2, -0.7, 1.0, 2.5:
        check(op, colours(f32), amount, **BOUNDS)
        check(op, colours(f32)[0] * 255, amount, **BOUNDS, floor=255)
    if op != "AdjustSaturation":
        check(op, rand(f32, 2, 4, 5, 3), 0.3, **BOUNDS, floor=3)
    check(op, colours(f32)[:0], 0.5)
    refuse(op, colours(f32)[0, 0], 0.5)
    refuse(op, colours(f32), [0.5, 1])
    (check if op == "AdjustContrastv2" else refuse)(op, rand(f32, 3, 4, 5), 0.5, **BOUNDS)


def crop_inputs(dtype, channels):
    boxes = np.concatenate([rand(f32, 5, 4, low=-0.3, high=1.3), [[0, 0, 1, 1], [1, 1, 0, 0], [0, 2, 1, 3]]])
    return rand(dtype, 2, 9, 7, channels), boxes.astype(f32), rand(i32, 8, low=0, high=2)


@pytest.mark.usefixtures("every_isa")
def test_crops():
    for dtype in dtypes("CropAndResize"):
        inputs = crop_inputs(dtype, pick(1, 3, 20))
        for method in "bilinear", "nearest":
            size = [pick(1, 4, 11), pick(1, 5, 24)]
            check("CropAndResize", *inputs, size, method=method, extrapolation_value=7, **BOUNDS, floor=9)
    x, boxes, indices = crop_inputs(f32, 2)
    check("CropAndResize", x, boxes[:0], indices[:0], [2, 2])
    for wrong in (
        (x[0], boxes, indices),
        (x, boxes[:, :3], indices),
        (x, boxes, indices[1:]),
        (x, boxes, indices + 1),
    ):
        refuse("CropAndResize", *wrong, [2, 2])
    refuse("CropAndResize", x, boxes + np.inf, indices, [2, 2])
    refuse("CropAndResize", x[:, :0], boxes, indices, [2, 2])
    refuse("CropAndResize", x, boxes, indices, [0, 2])


def test_crop_gradients():
    for dtype in dtypes("CropAndResizeGradBoxes"):
        x, boxes, indices = crop_inputs(dtype, 3)
        dy = rand(f32, len(boxes), pick(1, 4), pick(1, 5), 3)
        check("CropAndResizeGradBoxes", dy, x, boxes, indices, **BOUNDS, floor=300)
    for dtype in dtypes("CropAndResizeGradImage"):
        for method in "bilinear", "nearest":
            check(
                "CropAndResizeGradImage",
                dy,
                boxes,
                indices,
                x.shape,
                T=dtype,
                method=method,
                **BOUNDS,
                floor=3,
            )
    refuse("CropAndResizeGradImage", dy, boxes, indices + 1, x.shape, T=f32)
    refuse("CropAndResizeGradImage", dy, boxes, indices, (2, 9, 7, 4), T=f32)
    refuse("CropAndResizeGradBoxes", dy[..., 1:], x, boxes, indices)


@pytest.mark.parametrize("mode", ["CONSTANT", "NEAREST", "REFLECT", "WRAP"])
def test_projections(mode):
    for dtype in dtypes("ImageProjectiveTransformV3"):
        for interpolation in "NEAREST", "BILINEAR":
            x = rand(dtype, 2, pick(1, 6, 6), 7, 3)
            transforms = rand(f32, pick(1, 2), 8) * np.array([1, 1, 6, 1, 1, 6, 0.02, 0.02], f32)
            attrs = {"interpolation": interpolation, "fill_mode": mode, **BOUNDS}
            check("ImageProjectiveTransformV2", x, transforms, [5, 9], **attrs)
            check("ImageProjectiveTransformV3", x, transforms, [8, 4], 2.5, **attrs)
    x, horizon = rand(f32, 2, 4, 4, 1), np.array([[1, 0, 0, 0, 1, 0, -0.5, 0]], f32)
    check("ImageProjectiveTransformV3", x, horizon, [4, 4], 9.0, **attrs)
    refuse("ImageProjectiveTransformV2", x, horizon[:, 1:], [4, 4], **attrs)
    refuse("ImageProjectiveTransformV2", x, horizon.repeat(3, 0), [4, 4], **attrs)
    refuse("ImageProjectiveTransformV2", x, horizon, [0, 4], **attrs)
    refuse("ImageProjectiveTransformV3", x, horizon, [4, 4], [1.0, 2.0], **attrs)


def boxes_and_scores(dtype, count):
    """Some boxes are flipped or flat, and some scores tie."""
    return (rand(i32, count, 4, low=0, high=12) / 8).astype(dtype), (
        rand(i32, count, low=-5, high=32) / 32
    ).astype(dtype)


def test_suppression():
    for dtype, count in (f32, 0), (f32, 1), (f32, 30), (f32, 300), (f16, 30):
        for most in 0, 4, 400:
            given, limit, low = (
                (*boxes_and_scores(dtype, count), most),
                dtype.type(pick(0, 0.25, 0.5, 1)),
                dtype.type(0.25),
            )
            check("NonMaxSuppressionV2", *given, limit)
            check("NonMaxSuppressionV3", *given, limit, low)
            check("NonMaxSuppressionV4", *given, limit, low, pad_to_max_output_size=pick(False, True))
            for sigma in 0, 0.4:
                pads = pick(False, True)
                check(
                    "NonMaxSuppressionV5",
                    *given,
                    limit,
                    low,
                    dtype.type(sigma),
                    pad_to_max_output_size=pads,
                    tol=4,
                )
            if dtype == f32:
                check("NonMaxSuppression", *given, iou_threshold=limit)
                overlaps = rand(f32, count, count, low=0, high=1)
                check("NonMaxSuppressionWithOverlaps", overlaps, *given[1:], 0.8, low)
    boxes, scores = boxes_and_scores(f32, 5)
    refuse("NonMaxSuppressionV2", boxes[:, :3], scores, 3, 0.5)
    refuse("NonMaxSuppressionV2", boxes, scores[1:], 3, 0.5)
    refuse("NonMaxSuppressionV2", boxes, scores, [3], 0.5)
    refuse("NonMaxSuppressionV2", boxes, scores, 3, 1.5)
    refuse("NonMaxSuppressionV5", boxes, scores, 3, 0.5, 0.0, -1.0)
    refuse("NonMaxSuppressionWithOverlaps", boxes, scores, 3, 0.5, 0.0)


def test_combined_suppression():
    op = "CombinedNonMaxSuppression"
    for count, sets, each, total in (20, 1, 4, 9), (20, 3, 2, 50), (3, 3, 9, 40), (0, 1, 2, 3):
        boxes, scores = (
            rand(f32, 2, count, sets, 4, low=-0.2, high=1.2),
            rand(f32, 2, count, 3, low=0, high=1),
        )
        for flag in False, True:
            check(op, boxes, scores, each, total, 0.3, 0.2, pad_per_class=flag, clip_boxes=pick(False, True))
    boxes, scores = rand(f32, 2, 5, 1, 4), rand(f32, 2, 5, 3)
    refuse(op, boxes.repeat(2, 2), scores, 2, 2, 0.5, 0.0)
    refuse(op, boxes, scores[1:], 2, 2, 0.5, 0.0)
    for limits in (0, 2, 0.5), (2, 0, 0.5), (2, 2, 1.5):
        refuse(op, boxes, scores, *limits, 0.0)


def test_drawing_boxes():
    boxes = np.sort(rand(f32, 2, 12, 2, 2, low=-0.3, high=1.3), axis=2).reshape(2, 12, 4)
    boxes[0, 0] = [0.8, 0.1, 0.2, 0.9]
    for dtype, channels in (f32, 1), (f32, 3), (f16, 4):
        images = rand(dtype, 2, 19, 23, channels)
        check("DrawBoundingBoxes", images, boxes)
        check("DrawBoundingBoxesV2", images, boxes, rand(f32, 5, 4))
    refuse("DrawBoundingBoxesV2", rand(f32, 2, 4, 4, 2), boxes, rand(f32, 5, 4))


@pytest.mark.parametrize("op", ["ExtractGlimpse", "ExtractGlimpseV2"])
def test_glimpses(op):
    images = rand(f32, 12, 9, 8, 2, low=1)
    for centered, normalized in itertools.product((False, True), repeat=2):
        offsets = rand(f32, 12, 2) * np.float32(0.4 if normalized else 3)
        attrs = {"centered": centered, "normalized": normalized, "uniform_noise": False}
        check(op, images, [3, 4], offsets, noise="zero", **attrs)
    for noise in "uniform", "gaussian":
        found = on_ours(Op(op, images, [9, 9], offsets + 50, noise=noise, **attrs))[0]
        assert 1 <= found.min() < 1.5 < 2.5 < found.max() <= 3
    refuse(op, images, [3, 4], offsets, noise="zero")


def test_volume_patches():
    for padding in "SAME", "VALID":
        window = {"ksizes": [1, 2, 3, 2, 1], "strides": [1, 1, 2, 2, 1], "padding": padding}
        check("ExtractVolumePatches", rand(f32, 2, 3, 6, 5, 2), **window)


def test_padded_convolutions():
    for dtype, mode in (f32, "REFLECT"), (f64, "SYMMETRIC"):
        images, rest = rand(dtype, 1, 5, 6, 2), ([[0, 0], [2, 1], [1, 2], [0, 0]], rand(dtype, 3, 2, 2, 4))
        attrs = {"mode": mode, "strides": [1, 2, 1, 1], "padding": "VALID", "tol": 32}
        check("FusedPadConv2D", images, *rest, **attrs)
    for corners in False, True:
        inputs = images.astype(f32), [7, 9], rest[0], rest[1].astype(f32)
        check("FusedResizeAndPadConv2D", *inputs, resize_align_corners=corners, **attrs)
