"""Writes the fuzzer's first inputs, with stock TensorFlow: seeds.py FUZZER FOLDER."""

from __future__ import annotations

import io
import os
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import json_format
from PIL import Image
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.framework import op_def_registry

HERE = Path(__file__).resolve().parent
FUZZER, FOLDER = (Path(argument).resolve() for argument in sys.argv[1:3])
TYPES = tf.float32, tf.int64, tf.string


def halve(x: Any) -> Any:
    return tf.while_loop(lambda y: tf.reduce_sum(y) > 1, lambda y: [y / 2], [x])[0]


HALVE = tf.function(halve).get_concrete_function(tf.TensorSpec([None], tf.float32))


def messages() -> Iterator[tuple[int, Any]]:
    """Each with its place in `types` of parsers.c."""
    graph = HALVE.graph.as_graph_def()
    signature = {"inputs": {"x": {"name": "x:0", "dtype": 1}}, "method_name": "é\n"}
    yield 0, graph
    yield 1, saved_model_pb2.SavedModel(meta_graphs=[{"graph_def": graph, "signature_def": {"f": signature}}])
    for dtype in ["bool", "int8", "uint64", "float16", "float32", "complex128", "S"]:
        for values in [1], [[0, 1], [2, 3]]:
            yield 2, tf.make_tensor_proto(np.array(values).astype(dtype))
    yield from ((3, attr) for node in graph.node for attr in node.attr.values())
    yield from ((4, op_def_registry.get(op)) for op in ("Conv2D", "ParseExampleV2", "Assign", "While"))


def saved_models() -> Iterator[bytes]:
    """One with variables and nested arguments, and one with resources and composite tensors."""
    first, second, words = tf.Module(), tf.Module(), tf.RaggedTensorSpec([None, None], tf.string)
    first.parts = {"a.b": [tf.Variable(1.0), tf.Variable(2.0)]}
    first.__call__ = tf.function(lambda x, n=2, **more: {"y": [x * first.parts["a.b"][1], None]})
    first.__call__.get_concrete_function(tf.TensorSpec([None]), mode=(True, "a", 0.5))
    second.file = tf.saved_model.Asset(__file__)
    second.table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    find = tf.function(
        lambda x: (x, x.to_sparse(), second.table[second.file.asset_path]), input_signature=[words]
    )
    second.find = find.get_concrete_function()
    for module, signatures in (first, {}), (second, find):
        with tempfile.TemporaryDirectory() as folder:
            tf.saved_model.save(module, folder, signatures)
            yield Path(folder, "saved_model.pb").read_bytes()


def op_specs() -> Iterator[bytes]:
    for line in (HERE.parent / "c_api/core/op/op_signatures.txt").read_bytes().splitlines()[2::8]:
        _, inputs, outputs, attrs = [*line.split(b"\t"), b"", b"", b""][:4]
        columns = (b"a", attrs), (b"i", inputs), (b"o", outputs)
        yield b"L" + line
        yield b"S" + b"\n".join(kind + item for kind, items in columns for item in items.split(b"; ") if item)


def variants() -> list[Any]:
    raw, rows = tf.raw_ops, tf.ones([2, 3])
    gaps = raw.TensorListScatterV2(tensor=rows, indices=[1, 3], element_shape=[3], num_elements=5)
    return [
        gaps,
        raw.OptionalFromValue(components=[gaps]),
        raw.TensorMapInsert(input_handle=raw.EmptyTensorMap(), key="a", value=rows),
        raw.RaggedTensorToVariant(rt_nested_splits=[[0, 0, 2]], rt_dense_values=rows, batched_input=False),
        tf.io.serialize_sparse(tf.sparse.from_dense(rows), tf.variant),
    ]


def use_variant(data: Any) -> None:
    raw, value = tf.raw_ops, tf.io.parse_tensor(data, tf.variant)
    for derived in value, tf.zeros_like(value), tf.add_n([value, value]):
        tf.io.serialize_tensor(derived)
    raw.TensorListStack(input_handle=value, element_shape=-1, element_dtype=tf.float32)
    raw.TensorListConcat(input_handle=value, element_dtype=tf.float32)
    raw.TensorListPopBack(input_handle=value, element_shape=-1, element_dtype=tf.float32)
    raw.OptionalGetValue(optional=value, output_types=[tf.variant], output_shapes=[[]])
    raw.TensorMapStackKeys(input_handle=value, key_dtype=tf.string)
    raw.RaggedTensorFromVariant(
        encoded_ragged=value, input_ragged_rank=-1, output_ragged_rank=1, Tvalues=tf.float32
    )
    raw.DeserializeSparse(serialized_sparse=value, dtype=tf.float32)


ROWS = np.arange(6, dtype=np.float32).reshape(2, 3)
SLICE = b"4 3 1,2:0,2\n"
# Names, slices and tensors.
CHECKPOINTS = [
    (["a", "ab", "abc", "b"], [""] * 4, [ROWS, True, tf.zeros([0, 2], tf.int64), 1j]),
    (["words"], [""], [[["one", ""], ["two", "x" * 200]]]),
    (["cut", "cut"], ["4 3 0,2:-", "4 3 2,2:-"], [ROWS, ROWS]),
    (["cut", "cut"], ["4 3 -:0,1", "4 3 -:1,2"], [[["a"]] * 4, [["b", "c"]] * 4]),
]


def checkpoints() -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        for names, slices, tensors in [*CHECKPOINTS, *((["v"], [""], [value]) for value in variants())]:
            tf.raw_ops.SaveV2(
                prefix=f"{folder}/c", tensor_names=names, shape_and_slices=slices, tensors=tensors
            )
            data, index = (Path(folder, name).read_bytes() for name in ("c.data-00000-of-00001", "c.index"))
            yield SLICE + struct.pack("<H", len(data)) + data + index


def old_checkpoints() -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        for names, slices, tensors in CHECKPOINTS:
            tf.raw_ops.SaveSlices(
                filename=f"{folder}/c", tensor_names=names, shapes_and_slices=slices, data=tensors
            )
            yield SLICE + Path(folder, "c").read_bytes()


def parse_examples(data: Any) -> None:
    def kinds(feature: Callable[[Any], Any]) -> dict[str, Any]:
        return {dtype.name: feature(dtype) for dtype in TYPES}

    fixed = kinds(lambda dtype: tf.io.FixedLenFeature([2], dtype, tf.zeros([2], dtype)))
    padded = kinds(lambda dtype: tf.io.FixedLenSequenceFeature([2], dtype, allow_missing=True))
    sparse, ragged = kinds(tf.io.VarLenFeature), kinds(tf.io.RaggedFeature)
    for features in fixed, padded, sparse, ragged:
        tf.io.parse_example([data, "", data], features)
    for context, lists in (fixed, padded), (sparse, sparse), (ragged, ragged):
        tf.io.parse_sequence_example([data, data], context, lists)
    tf.io.parse_single_sequence_example(data, fixed, sparse)
    tf.io.decode_json_example(data)


def examples() -> Iterator[bytes]:
    features = {
        "float32": {"float_list": {"value": [1.5, -2]}},
        "int64": {"int64_list": {"value": [-1, 300]}},
        "string": {"bytes_list": {"value": [b"one", b""]}},
    }
    lists = {name: {"feature": [feature, feature]} for name, feature in features.items()}
    example = tf.train.Example(features={"feature": features})
    yield example.SerializeToString()
    yield json_format.MessageToJson(example).encode()
    sequence = tf.train.SequenceExample(context={"feature": features}, feature_lists={"feature_list": lists})
    yield sequence.SerializeToString()


def decode_wav(data: Any) -> None:
    for channels, samples in (-1, -1), (1, 5), (3, 40):
        tf.audio.decode_wav(data, channels, samples)


def decode_bmp(data: Any) -> None:
    for channels in 0, 3, 4:
        tf.io.decode_bmp(data, channels)
    tf.raw_ops.DecodeImage(contents=data, channels=1, dtype=tf.float32)


def bitmaps() -> Iterator[bytes]:
    for bits, height in (8, 2), (24, -2), (32, 2):
        header = struct.pack("<2sI4xIIiiHH24x", b"BM", 78, 54, 40, 3, height, 1, bits)
        yield header + bytes(range((3 * bits + 31) // 32 * 8))


def decode_image(data: Any) -> None:
    for channels, expands in (0, True), (3, False), (4, True):
        tf.raw_ops.DecodeImage(contents=data, channels=channels, expand_animations=expands)


def images() -> Iterator[bytes]:
    first, *others = (Image.fromarray(np.arange(n, n + 48, dtype=np.uint8).reshape(4, 3, 4)) for n in (0, 99))
    for kind in "GIF", "WEBP", "PNG":
        for frames in [], others:
            first.save(file := io.BytesIO(), kind, save_all=True, append_images=frames)
            yield file.getvalue()
    first.convert("RGB").save(file := io.BytesIO(), "JPEG", optimize=True)
    yield file.getvalue()


def read_records(_: Any) -> None:
    for compression in "", "GZIP", "ZLIB":
        for records in (
            tf.data.TextLineDataset("records", compression),
            tf.data.TFRecordDataset("records", compression),
            tf.data.FixedLengthRecordDataset("records", 3, 1, 2, compression_type=compression),
        ):
            records.batch(999).take(1).get_single_element()


def record_files() -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        for compression in "", "GZIP", "ZLIB":
            with tf.io.TFRecordWriter(f"{folder}/records", compression) as writer:
                for record in b"one\r\n", b"", b"three\n":
                    writer.write(record)
            yield Path(folder, "records").read_bytes()


def conversations() -> Iterator[bytes]:
    opening, *texts = (HERE / "conversations.txt").read_text().split("\n\n")
    library = HALVE.graph.as_graph_def().library
    function = HALVE.function_def
    function.signature.name = "halved"
    for text in texts:
        text = text.replace("FUNCTION", f"function_def {{ {function} }} library {{ {library} }}")
        command = [str(FUZZER), "--target=cluster", "--from-text"]
        yield subprocess.run(
            command, input=(opening + text).encode(), stdout=subprocess.PIPE, check=True
        ).stdout


def stablehlo_modules() -> Iterator[bytes]:
    """Those of the tests."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "stablehlo.seeds", folder]
        subprocess.run(command, cwd=HERE.parent / "tests", env=os.environ | {"PYTHONPATH": ".."}, check=True)
        yield from (path.read_bytes() for path in sorted(Path(folder).iterdir()))


def record_tests() -> None:
    """The tests give no results under the recorder, so many of them fail."""
    paths = os.pathsep.join(map(str, [HERE, HERE.parent, HERE.parent / "tests"]))
    command = [sys.executable, "-m", "pytest", "-p", "recorder", "--tb=no", "tests/ops", "tests/runtime"]
    settings = os.environ | {"PYTHONPATH": paths, "PYTFC_SEEDS": str(FOLDER)}
    subprocess.run(command, cwd=HERE.parent, env=settings, stdout=subprocess.DEVNULL, check=False)
    if not any((FOLDER / "kernels").iterdir()):
        sys.exit("The tests gave no seeds")


def main() -> None:
    seeds = {
        "wire": [bytes([kind]) + message.SerializeToString() for kind, message in messages()],
        "text": [bytes([kind]) + str(message).encode() for kind, message in messages()],
        "op_spec": [*op_specs()],
        "checkpoint": [*checkpoints()],
        "checkpoint_v1": [*old_checkpoints()],
        "image": [*images()],
        "variant": [tf.io.serialize_tensor(value).numpy() for value in variants()],
        "records": [*record_files()],
        "example": [*examples()],
        "wav": [tf.audio.encode_wav(tf.ones([7, channels]) / 3, 8000).numpy() for channels in (1, 2)],
        "bmp": [*bitmaps()],
        "cluster": [*conversations()],
        "stablehlo": [*stablehlo_modules()],
        "saved_model": [*saved_models()],
        "graph": [],
        "kernels": [],
    }
    for target, inputs in seeds.items():
        (FOLDER / target).mkdir(parents=True, exist_ok=True)
        for number, data in enumerate(inputs):
            (FOLDER / target / f"seed-{number}").write_bytes(data)
    decoders = {
        "example": parse_examples,
        "wav": decode_wav,
        "bmp": decode_bmp,
        "image": decode_image,
        "variant": use_variant,
        "records": read_records,
    }
    for target, build in decoders.items():
        with tf.Graph().as_default() as graph:
            build(tf.compat.v1.placeholder(tf.string, [], "bytes"))
        (FOLDER / f"{target}.pb").write_bytes(graph.as_graph_def().SerializeToString())
    record_tests()


if __name__ == "__main__":
    main()
