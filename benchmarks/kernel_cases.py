"""The cases of kernels.py. Each makes its steps from a side n, for inputs of about n * n elements."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from support.harness import Op, on_stock
from support.signatures import bf16, boolean, c64, f16, f32, f64, i32, i64, string, u8
from support.values import rand, rng, tensor
from support.variables import assigned

Array = np.ndarray[Any, Any]
Case = Callable[[int], Op | tuple[Op, ...]]

SAME = {"strides": [1, 1, 1, 1], "padding": "SAME"}
HALVING = {"ksize": [1, 3, 3, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}
SEEDED = {"seed": 1, "seed2": 2}


def square(n: int, dtype: Any = f32) -> Array:
    return rand(dtype, n, n)


def positive(n: int, dtype: Any = f32) -> Array:
    return rand(dtype, n, n, low=1, high=9)


def flat(n: int, dtype: Any = f32) -> Array:
    return rand(dtype, n * n)


def indices(count: int, limit: int, dtype: Any = i32) -> Array:
    return rand(dtype, count, low=0, high=limit)


def features(n: int) -> Array:
    return rand(f32, 4, n // 16, n // 16, 64)


def photo(n: int, dtype: Any = f32) -> Array:
    return rand(dtype, 1, n // 2, n * 2 // 3, 3, low=0, high=255)


def rows(n: int) -> Array:
    return rand(f32, n * n // 64, 64)


def definite(n: int, side: int) -> Array:
    """A batch of symmetric positive definite matrices."""
    x = rand(f32, max(n // side, 1) ** 2, side, side)
    return x + x.swapaxes(1, 2) + 8 * side * np.eye(side, dtype=f32)


def words(n: int) -> Array:
    """Eight bytes each."""
    return tensor([b"%08d" % number for number in indices(n * n // 8, 50_000)], string)


def sentences(n: int) -> Array:
    return tensor([b" ".join(line) for line in words(n).reshape(-1, 16)], string)


def sparse(n: int) -> tuple[Array, Array, Array]:
    """A quarter of a matrix's elements, in order."""
    places = np.argwhere(rng.random((n, n)) < 0.25)
    return places, rand(f32, len(places)), np.array([n, n], i64)


def shuffled(places: Array, elements: Array, shape: Array) -> tuple[Array, Array, Array]:
    return rng.permutation(places), elements, shape


def splits(n: int) -> Array:
    return np.array([0, *np.sort(indices(n * n // 16, n * n)), n * n], i64)


def boxes(count: int, size: float) -> Array:
    corners = rand(f32, count, 2, low=0, high=1 - size)
    return np.hstack([corners, corners + size])


def encoded(op: str, n: int) -> Array:
    return on_stock(Op(op, photo(n, u8)[0] // 32))[0]


def updating(op: str, count: int, *arguments: Any) -> tuple[Op, ...]:
    """An op on `count` variables, each of which starts as the last argument's absolute value."""
    variables, steps = zip(*(assigned(abs(arguments[-1])) for _ in range(count)), strict=True)
    return *steps, Op(op, *variables, *arguments)


def looking_up(n: int) -> tuple[Op, ...]:
    table, keys = Op("AnonymousHashTable", key_dtype=string, value_dtype=i64), words(n)
    known = np.unique(keys)
    return Op("LookupTableImportV2", table, known, np.arange(len(known))), Op(
        "LookupTableFindV2", table, keys, np.int64(-1)
    )


def unary(*ops: str, dtype: Any = f32) -> dict[str, Case]:
    return {f"{op} {dtype}": lambda n, op=op: Op(op, positive(n, dtype)) for op in ops}


def binary(*ops: str, dtype: Any = f32) -> dict[str, Case]:
    return {f"{op} {dtype}": lambda n, op=op: Op(op, positive(n, dtype), positive(n, dtype)) for op in ops}


def along(*ops: str, dtype: Any = f32) -> dict[str, Case]:
    return {
        f"{op} {dtype}, axis {axis}": lambda n, op=op, axis=axis: Op(op, square(n, dtype), axis)
        for op in ops
        for axis in (0, 1)
    }


def on_matrices(*ops: str) -> dict[str, Case]:
    return {
        f"{op}, side {side}": lambda n, op=op, side=side: Op(op, definite(n // 2, side))
        for op in ops
        for side in (8, 256)
    }


FAMILIES: dict[str, dict[str, Case]] = {
    "arithmetic": {
        **binary("AddV2", "RealDiv", "Maximum", "Pow", "FloorMod", "Less", "Atan2"),
        **binary("AddV2", "FloorDiv", "Equal", "BitwiseAnd", dtype=i32),
        **{
            name: case for dtype in (f64, f16, bf16, c64) for name, case in binary("Mul", dtype=dtype).items()
        },
        "AddV2, rows of 3": lambda n: Op("AddV2", photo(n), rand(f32, 3)),
        "Mul, outer": lambda n: Op("Mul", rand(f32, n, 1), rand(f32, n)),
        "AddN": lambda n: Op("AddN", [square(n)] * 4),
        "SelectV2": lambda n: Op("SelectV2", square(n, boolean), square(n), square(n)),
        "ClipByValue": lambda n: Op("ClipByValue", square(n), -1.0, 1.0),
    },
    "functions": {
        **unary(
            "Exp", "Log", "Log1p", "Expm1", "Tanh", "Sin", "Atan", "Sqrt", "Floor", "Round", "Sign", "IsNan"
        ),
        **unary("Exp", "Log", "Tanh", "Sqrt", dtype=f64),
    },
    "special functions": {**unary("Erf", "Lgamma", "Digamma"), **binary("Igamma", "Zeta")},
    "activations": {**unary("Relu", "Sigmoid", "Elu", "Softplus"), **binary("ReluGrad", "TanhGrad")},
    "casts": {
        f"{source} to {target}": lambda n, a=source, b=target: Op("Cast", square(n, a), DstT=b)
        for source, target in [
            (u8, f32),
            (f32, i32),
            (f32, f16),
            (bf16, f32),
            (f64, f32),
            (i64, i32),
            (boolean, f32),
        ]
    },
    "quantization": {
        "FakeQuantWithMinMaxArgs": lambda n: Op("FakeQuantWithMinMaxArgs", square(n)),
        "QuantizeAndDequantizeV2": lambda n: Op("QuantizeAndDequantizeV2", square(n), -3.0, 3.0),
    },
    "reductions": {
        **along("Sum", "Max", "Prod", "ArgMax"),
        **along("Sum", dtype=i32),
        **along("Mean", dtype=f64),
        **along("Any", dtype=boolean),
        "Mean of pixels": lambda n: Op("Mean", photo(n), [1, 2]),
        "Sum of channels": lambda n: Op("Sum", photo(n), 3),
    },
    "scans": along("Cumsum", "CumulativeLogsumexp"),
    "ordering": {
        "TopKV2 of 10": lambda n: Op("TopKV2", square(n), 10),
        "TopKV2 of all": lambda n: Op("TopKV2", square(n), n),
        "NthElement": lambda n: Op("NthElement", square(n), n // 2),
        "Unique": lambda n: Op("Unique", indices(n * n, n * 50)),
        "UpperBound": lambda n: Op("UpperBound", np.sort(square(n)), square(n)),
        "Where": lambda n: Op("Where", square(n, boolean)),
        "Bincount": lambda n: Op("Bincount", indices(n * n, n), n, np.zeros(0, i32)),
        "Bucketize": lambda n: Op("Bucketize", square(n), boundaries=np.linspace(-3, 3, 20)),
    },
    "movement": {
        "Transpose": lambda n: Op("Transpose", square(n), [1, 0]),
        "Transpose of channels": lambda n: Op("Transpose", photo(n), [0, 3, 1, 2]),
        "ConcatV2": lambda n: Op("ConcatV2", [features(n)] * 2, 3),
        "Pack": lambda n: Op("Pack", [square(n)] * 2, axis=2),
        "Split": lambda n: Op("Split", 3, features(n), num_split=4),
        "StridedSlice": lambda n: Op("StridedSlice", square(n), [0, 0], [n, n], [1, 2]),
        "Pad": lambda n: Op("Pad", photo(n), [[0, 0], [3, 3], [3, 3], [0, 0]]),
        "MirrorPad": lambda n: Op("MirrorPad", photo(n), [[0, 0], [3, 3], [3, 3], [0, 0]], mode="REFLECT"),
        "Tile": lambda n: Op("Tile", square(n // 2), [2, 2]),
        "ReverseV2": lambda n: Op("ReverseV2", photo(n), [2]),
        "DepthToSpace": lambda n: Op("DepthToSpace", features(n), block_size=2),
        "SpaceToBatchND": lambda n: Op("SpaceToBatchND", features(n), [2, 2], [[0, 0], [0, 0]]),
        "Fill": lambda n: Op("Fill", [n, n], 1.0),
        "OneHot": lambda n: Op("OneHot", indices(n, n), n, 1.0, 0.0),
        "MatrixBandPart": lambda n: Op("MatrixBandPart", square(n), -1, 0),
    },
    "gathers and scatters": {
        "GatherV2 of rows": lambda n: Op("GatherV2", rows(n), indices(n * n // 64, n), 0),
        "GatherV2 of elements": lambda n: Op("GatherV2", flat(n), indices(n * n, n * n), 0),
        "GatherNd": lambda n: Op("GatherNd", square(n), indices(n * n, n).reshape(-1, 2)),
        "ScatterNd": lambda n: Op("ScatterNd", indices(n * n, n * n)[:, None], flat(n), [n * n]),
        "DynamicPartition": lambda n: Op("DynamicPartition", flat(n), indices(n * n, 4), num_partitions=4),
        "SegmentSum": lambda n: Op("SegmentSum", rows(n), np.sort(indices(n * n // 64, n))),
        "UnsortedSegmentSum": lambda n: Op("UnsortedSegmentSum", flat(n), indices(n * n, n), n),
    },
    "optimizers": {
        "ResourceApplyAdam": lambda n: updating(
            "ResourceApplyAdam", 3, 0.9, 0.99, 0.01, 0.9, 0.99, 1e-7, square(n)
        ),
        "ResourceApplyGradientDescent": lambda n: updating(
            "ResourceApplyGradientDescent", 1, 0.01, square(n)
        ),
        "AssignAddVariableOp": lambda n: updating("AssignAddVariableOp", 1, square(n)),
    },
    "random": {
        "RandomUniform": lambda n: Op("RandomUniform", [n, n], dtype=f32, **SEEDED),
        "RandomStandardNormal": lambda n: Op("RandomStandardNormal", [n, n], dtype=f32, **SEEDED),
        "TruncatedNormal": lambda n: Op("TruncatedNormal", [n, n], dtype=f32, **SEEDED),
        "RandomShuffle": lambda n: Op("RandomShuffle", flat(n), **SEEDED),
        "Multinomial": lambda n: Op("Multinomial", square(n), 4, **SEEDED),
    },
    "products": {
        **binary("MatMul"),
        **{
            f"MatMul {dtype}": lambda n, t=dtype: Op("MatMul", *[square(n // 2, t)] * 2)
            for dtype in (f64, c64, i32, f16)
        },
        "MatMul by a vector": lambda n: Op("MatMul", rand(f32, 1, n), square(n)),
        "BatchMatMulV2": lambda n: Op("BatchMatMulV2", *[rows(n).reshape(-1, 64, 64)] * 2, adj_y=True),
        "Einsum": lambda n: Op("Einsum", [features(n)] * 2, equation="aecd,abcd->acbe"),
    },
    "convolution": {
        "Conv2D": lambda n: Op("Conv2D", features(n), rand(f32, 3, 3, 64, 64), **SAME),
        "Conv2D of 3 channels": lambda n: Op("Conv2D", photo(n // 2), rand(f32, 3, 3, 3, 32), **SAME),
        "Conv2DBackpropInput": lambda n: Op(
            "Conv2DBackpropInput", features(n).shape, rand(f32, 3, 3, 64, 64), features(n), **SAME
        ),
        "Conv2DBackpropFilter": lambda n: Op(
            "Conv2DBackpropFilter", features(n), [3, 3, 64, 64], features(n), **SAME
        ),
        "Conv3D": lambda n: Op(
            "Conv3D", features(n)[None], rand(f32, 2, 2, 2, 64, 32), strides=[1] * 5, padding="SAME"
        ),
        "DepthwiseConv2dNative": lambda n: Op(
            "DepthwiseConv2dNative", features(n), rand(f32, 3, 3, 64, 1), **SAME
        ),
        "Dilation2D": lambda n: Op("Dilation2D", features(n), rand(f32, 3, 3, 64), rates=[1] * 4, **SAME),
    },
    "pooling": {
        "MaxPool": lambda n: Op("MaxPool", features(n), **HALVING),
        "AvgPool": lambda n: Op("AvgPool", features(n), **HALVING),
        "MaxPoolGrad": lambda n: Op("MaxPoolGrad", features(n), *[features(n // 2)] * 2, **HALVING),
        "AvgPoolGrad": lambda n: Op("AvgPoolGrad", features(n).shape, features(n // 2), **HALVING),
        "MaxPoolWithArgmax": lambda n: Op("MaxPoolWithArgmax", features(n), **HALVING),
    },
    "normalisation": {
        **unary("Softmax", "LogSoftmax", "L2Loss", "BiasAddGrad"),
        **unary("Softmax", dtype=f64),
        **binary("SoftmaxCrossEntropyWithLogits"),
        "BiasAdd": lambda n: Op("BiasAdd", features(n), rand(f32, 64)),
        "FusedBatchNormV3": lambda n: Op("FusedBatchNormV3", features(n), *[rand(f32, 64)] * 4),
        "LRN": lambda n: Op("LRN", features(n)),
    },
    "signals": {
        "RFFT": lambda n: Op("RFFT", square(n), [n]),
        "FFT": lambda n: Op("FFT", flat(n, c64)),
        "FFT2D": lambda n: Op("FFT2D", square(n, c64)),
        "AudioSpectrogram": lambda n: Op("AudioSpectrogram", flat(n)[:, None], window_size=480, stride=320),
        "Mfcc": lambda n: Op("Mfcc", rand(f32, 1, n * n // 256, 257, low=0), 16000),
        "EncodeWav": lambda n: Op("EncodeWav", flat(n)[:, None], 16000),
    },
    "images": {
        **{
            op: lambda n, op=op: Op(op, photo(n), [n * 3 // 5] * 2)
            for op in ("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea")
        },
        "ResizeBilinearGrad": lambda n: Op("ResizeBilinearGrad", photo(n), photo(n // 2)),
        "ScaleAndTranslate": lambda n: Op(
            "ScaleAndTranslate", photo(n), [n // 4, n // 3], [0.5, 0.5], [0, 0]
        ),
        "CropAndResize": lambda n: Op("CropAndResize", photo(n), boxes(100, 0.3), [0] * 100, [n // 16] * 2),
        "ImageProjectiveTransformV2": lambda n: Op(
            "ImageProjectiveTransformV2",
            photo(n),
            [[1, 0.1, 0, -0.1, 1, 0, 0, 0]],
            [n // 2] * 2,
            interpolation="BILINEAR",
        ),
        "RGBToHSV": lambda n: Op("RGBToHSV", photo(n)),
        **{
            op: lambda n, op=op: Op(op, photo(n), 0.3)
            for op in ("AdjustHue", "AdjustSaturation", "AdjustContrastv2")
        },
        "NonMaxSuppressionV3": lambda n: Op(
            "NonMaxSuppressionV3", boxes(n * n // 8, 0.1), rand(f32, n * n // 8), 300, 0.5, 0.0
        ),
    },
    "codecs": {
        "DecodeJpeg": lambda n: Op("DecodeJpeg", encoded("EncodeJpeg", n)),
        "DecodePng": lambda n: Op("DecodePng", encoded("EncodePng", n)),
        "EncodeJpeg": lambda n: Op("EncodeJpeg", photo(n, u8)[0]),
        "DecodeCompressed": lambda n: Op(
            "DecodeCompressed", zlib.compress(flat(n, u8).tobytes()), compression_type="ZLIB"
        ),
    },
    "linear algebra": {
        **on_matrices("Cholesky", "MatrixInverse", "MatrixDeterminant", "Qr", "Svd", "SelfAdjointEigV2"),
        "MatrixSolve": lambda n: Op("MatrixSolve", definite(n, n)[0], rand(f32, n, 16)),
        "MatrixTriangularSolve": lambda n: Op("MatrixTriangularSolve", definite(n, n)[0], rand(f32, n, 128)),
    },
    "sparse": {
        "SparseToDense": lambda n: Op("SparseToDense", sparse(n)[0], np.array([n, n], i64), 1.0, 0.0),
        "SparseReorder": lambda n: Op("SparseReorder", *shuffled(*sparse(n))),
        "SparseAdd": lambda n: Op("SparseAdd", *sparse(n), *sparse(n), 0.0),
        "SparseTensorDenseMatMul": lambda n: Op("SparseTensorDenseMatMul", *sparse(n), rand(f32, n, 32)),
        "SparseReduceSum": lambda n: Op("SparseReduceSum", *sparse(n), [1]),
        "SparseFillEmptyRows": lambda n: Op("SparseFillEmptyRows", *sparse(n), 0.0),
        "SparseSegmentMean": lambda n: Op(
            "SparseSegmentMean", rows(n), indices(16 * n, n), np.sort(indices(16 * n, n))
        ),
    },
    "ragged": {
        "RaggedGather": lambda n: Op(
            "RaggedGather", [splits(n)], flat(n), indices(n * n // 16, n * n // 16), OUTPUT_RAGGED_RANK=1
        ),
        "RaggedTensorToSparse": lambda n: Op("RaggedTensorToSparse", [splits(n)], flat(n)),
        "RaggedTensorToTensor": lambda n: Op(
            "RaggedTensorToTensor", [-1, 32], flat(n), 0.0, [splits(n)], row_partition_types=["ROW_SPLITS"]
        ),
    },
    "strings": {
        "StringToHashBucketFast": lambda n: Op("StringToHashBucketFast", words(n), num_buckets=1000),
        "StringSplitV2": lambda n: Op("StringSplitV2", sentences(n), " "),
        "StringJoin": lambda n: Op("StringJoin", [words(n)] * 2),
        "StringLower": lambda n: Op("StringLower", sentences(n)),
        "StringToNumber": lambda n: Op("StringToNumber", words(n)),
        "AsString": lambda n: Op("AsString", rand(f32, n * n // 8)),
        "StaticRegexReplace": lambda n: Op("StaticRegexReplace", sentences(n), pattern="[1-3]+", rewrite="x"),
        "UnicodeDecode": lambda n: Op("UnicodeDecode", sentences(n), input_encoding="UTF-8"),
        "DecodeCSV": lambda n: Op("DecodeCSV", sentences(n), [[0.0]] * 16, field_delim=" "),
        "LookupTableFindV2": looking_up,
    },
}
