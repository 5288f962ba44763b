"""Gradients of the layers of neural networks."""

import itertools

import numpy as np
import pytest

from gradients.checks import check_gradient, real
from support.signatures import c128, f16, f32, f64, i64
from support.values import rand, tensor

FLAGS = list(itertools.product((False, True), repeat=2))


def test_matmul():
    for (flip_a, flip_b), dtype in itertools.product(FLAGS, (f64, c128)):
        a, b = (3, 2) if flip_a else (2, 3), (4, 3) if flip_b else (3, 4)
        check_gradient("MatMul", rand(dtype, *a), rand(dtype, *b), transpose_a=flip_a, transpose_b=flip_b)
        check_gradient("BatchMatMul", rand(dtype, 2, *a), rand(dtype, 2, *b), adj_x=flip_a, adj_y=flip_b)
        check_gradient("BatchMatMulV2", rand(dtype, 2, 2, *a), rand(dtype, *b), adj_x=flip_a, adj_y=flip_b)
    check_gradient("BatchMatMulV3", real(2, 1, 2, 3), real(3, 3, 2), Tout=f64)
    check_gradient("SparseMatMul", rand(f32, 2, 3), rand(f32, 4, 3), transpose_b=True)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ab,bc->ac", [(2, 3), (3, 2)]),
        ("abc->cb", [(2, 3, 2)]),
        ("aa->a", [(3, 3)]),
        ("aab,bc->c", [(2, 2, 3), (3, 2)]),
        ("...ab,...bc->...ac", [(2, 1, 2, 3), (3, 3, 2)]),
        ("a...b,b...->...a", [(2, 1, 3), (3, 2, 4)]),
        ("...a,ab->...b", [(2, 2, 3), (3, 2)]),
        ("a,->", [(3,), ()]),
        ("a...->...", [(2, 3)]),
    ],
)
def test_einsum(equation, shapes):
    check_gradient("Einsum", [real(*shape) for shape in shapes], equation=equation)


@pytest.mark.parametrize(
    ("ops", "images", "weights", "result"),
    [
        (("Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"), (2, 5, 4, 2), (3, 2, 2, 3), (2, 3, 2, 3)),
        (
            ("Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"),
            (1, 3, 4, 2, 2),
            (2, 2, 2, 2, 3),
            (1, 2, 2, 1, 3),
        ),
        (
            (
                "DepthwiseConv2dNative",
                "DepthwiseConv2dNativeBackpropInput",
                "DepthwiseConv2dNativeBackpropFilter",
            ),
            (2, 5, 4, 2),
            (3, 2, 2, 2),
            (2, 3, 2, 4),
        ),
    ],
)
def test_convolution(ops, images, weights, result):
    attrs = {"strides": [1, *[2] * (len(images) - 2), 1], "padding": "SAME"}
    for dtype in (f32, f64):
        check_gradient(ops[0], rand(dtype, *images), rand(dtype, *weights), **attrs)
    check_gradient(ops[1], images, real(*weights), real(*result), **attrs)
    check_gradient(ops[2], real(*images), weights, real(*result), **attrs)


def test_unusual_convolutions():
    ones = [1, 1, 1, 1]
    check_gradient(
        "Conv2D",
        real(1, 4, 4, 2),
        real(2, 2, 2, 2),
        strides=ones,
        padding="EXPLICIT",
        explicit_paddings=[0, 0, 1, 0, 2, 1, 0, 0],
    )
    # Stock has these three on GPUs alone.
    check_gradient(
        "Conv2D",
        real(1, 5, 5, 2),
        real(2, 2, 2, 2),
        strides=ones,
        padding="SAME",
        dilations=[1, 2, 2, 1],
        skip=["stock"],
    )
    check_gradient(
        "Conv2D", real(1, 4, 4, 4), real(2, 2, 2, 6), strides=ones, padding="VALID", skip=["stock"]
    )
    check_gradient(
        "Conv2D",
        real(1, 2, 4, 4),
        real(2, 2, 2, 3),
        strides=ones,
        padding="SAME",
        data_format="NCHW",
        skip=["stock"],
    )


def test_bias():
    check_gradient("BiasAddV1", real(2, 3), real(3))
    for layout, shape in [("NHWC", (2, 2, 3)), ("NCHW", (2, 3, 2, 2)), ("NCHW", (2, 3, 4))]:
        check_gradient("BiasAdd", real(*shape), real(3), data_format=layout)
        check_gradient("BiasAddGrad", real(*shape), data_format=layout)


@pytest.mark.parametrize("op", ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"])
def test_batch_norm(op):
    for training, layout in itertools.product((False, True), ("NHWC", "NCHW")):
        terms = [rand(f32, 3, low=0.5) for _ in range(4)]
        check_gradient(
            op,
            rand(f32, 2, 3, 2, 3),
            *terms,
            is_training=training,
            data_format=layout,
            wrt=[0, 1, 2],
            outputs=[0],
        )


def test_batch_norm_statistics():
    """Stock has no gradient for the estimates or from the statistics, so float32 differences stand in."""
    for training in (False, True):
        terms = [rand(f32, 2, low=0.5) for _ in range(4)]
        check_gradient(
            "FusedBatchNormV3",
            rand(f32, 2, 2, 2, 2),
            *terms,
            is_training=training,
            exponential_avg_factor=0.5,
            outputs=[0, 1, 2],
            skip=["stock"],
        )
    check_gradient("FusedBatchNormV3", rand(f16, 2, 2, 2, 2), *terms, wrt=[0], outputs=[0])
    check_gradient(
        "BatchNormWithGlobalNormalization",
        real(2, 1, 2, 2),
        *(term.astype(f64) for term in terms),
        variance_epsilon=0.1,
        scale_after_normalization=True,
        skip=["stock"],
    )


def test_response_norm():
    check_gradient("LRN", rand(f32, 1, 2, 2, 5), depth_radius=1, alpha=0.5, beta=0.75, skip=["second"])


def test_softmax():
    for op in ("Softmax", "LogSoftmax"):
        check_gradient(op, real(2, 2, 3))
    check_gradient("SparseSoftmaxCrossEntropyWithLogits", real(3, 4), [1, 0, 3])
    labels = np.array([[0.25, 0.75, 0], [0, 0, 1]])
    check_gradient("SoftmaxCrossEntropyWithLogits", real(2, 3), labels, wrt=[0])
    check_gradient("SoftmaxCrossEntropyWithLogits", real(2, 3), labels, wrt=[1], outputs=[0])


def test_ctc_loss():
    check_gradient(
        "CTCLoss",
        rand(f32, 4, 2, 3),
        [[0, 0], [0, 1], [1, 0]],
        [0, 1, 1],
        [4, 3],
        outputs=[0],
        skip=["second"],
    )


@pytest.mark.parametrize("op", ["BlockLSTM", "BlockLSTMV2"])
def test_block_lstm(op):
    # Stock takes the second version's gates in the order of the first's.
    skip = ["second", "forward", *["stock"] * (op == "BlockLSTMV2")]
    for peepholes, steps in [(False, 3), (True, 2)]:
        shapes = [(3, 2, 2), (2, 3), (2, 3), (5, 12), (3,), (3,), (3,), (12,)]
        inputs = [rand(f32, *shape, low=-1, high=1) for shape in shapes]
        check_gradient(
            op, tensor(steps, i64), *inputs, use_peephole=peepholes, cell_clip=0, outputs=[1, 6], skip=skip
        )


def test_pooling():
    window = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 1, 1], "padding": "SAME"}
    cube = {"ksize": [1, 2, 2, 2, 1], "strides": [1, 1, 2, 1, 1], "padding": "VALID"}
    images = real(2, 4, 3, 2)
    for op in ("AvgPool", "MaxPool"):
        check_gradient(op, images, **window)
    for op in ("AvgPool3D", "MaxPool3D"):
        check_gradient(op, rand(f32, 1, 3, 4, 2, 2), **cube)
    check_gradient("MaxPoolV2", images, window["ksize"], window["strides"], padding="SAME")
    for whole in (False, True):
        check_gradient("MaxPoolWithArgmax", images, include_batch_in_index=whole, **window)
    fractional = {"pooling_ratio": [1, 1.5, 1.3, 1], "overlapping": True, "deterministic": True, "seed": 1}
    for op in ("FractionalAvgPool", "FractionalMaxPool"):
        check_gradient(op, real(2, 8, 7, 2), **fractional, skip=["second", "forward"])
    check_gradient(
        "Dilation2D",
        images,
        real(2, 2, 2),
        strides=[1] * 4,
        rates=[1] * 4,
        padding="SAME",
        skip=["second", "forward"],
    )


def test_resampling():
    images = rand(f32, 2, 3, 4, 2)
    for op, centred in itertools.product(
        ("ResizeBilinear", "ResizeBicubic", "ResizeNearestNeighbor"), (False, True)
    ):
        check_gradient(op, images, [5, 3], half_pixel_centers=centred)
    check_gradient(
        "ScaleAndTranslate", images, [4, 3], [1.5, 0.7], [0.2, -0.3], kernel_type="triangle", wrt=[0]
    )
    boxes = tensor([[0.1, 0.15, 0.8, 0.9], [0.9, 0.2, 0.3, 1.3]])
    check_gradient("CropAndResize", images, boxes, [1, 0], [2, 3], skip=["second", "forward"])
    check_gradient("CropAndResize", images, boxes, [1, 0], [2, 3], wrt=[0])
    turn = tensor([[0.9, 0.2, 0.3, -0.1, 1.1, 0.2, 0.01, 0.02]])
    for op, fill in [("ImageProjectiveTransformV2", []), ("ImageProjectiveTransformV3", [0.0])]:
        check_gradient(op, images, turn, [3, 4], *fill, interpolation="BILINEAR", wrt=[0], skip=["forward"])
    check_gradient("RGBToHSV", rand(f64, 1, 2, 3, 3, low=0.1, high=1), skip=["stock"])
    check_gradient("RGBToHSV", rand(f32, 1, 2, 3, 3, low=0.1, high=1), skip=["second"])


@pytest.mark.parametrize(
    ("rank", "ops"),
    [
        (1, ("FFT", "IFFT", "RFFT", "IRFFT")),
        (2, ("FFT2D", "IFFT2D", "RFFT2D", "IRFFT2D")),
        (3, ("FFT3D", "IFFT3D", "RFFT3D", "IRFFT3D")),
    ],
)
def test_fourier(rank, ops):
    for op in ops[:2]:
        check_gradient(op, rand(c128, 2, 2, 3, 4))
    for length in (4, 5):
        lengths, skip = [2, 3, length][-rank:], ["stock"] * (rank == 3)
        check_gradient(ops[2], real(2, 3, length), lengths, Tcomplex=c128, skip=skip)
        check_gradient(ops[3], rand(c128, 2, 3, 3), lengths, Treal=f64, skip=skip)
    # Stock's gradient has the wrong shape if the op cuts its input.
    check_gradient(ops[2], real(3, 4, 6), lengths, Tcomplex=c128, skip=["stock"])
