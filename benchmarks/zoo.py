"""Export the models that models.py times, each with its requests and its forms for the other engines.

python benchmarks/zoo.py FOLDER NAME...
"""

import functools
import json
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import conversion
import keras
import numpy as np
import tensorflow as tf
import transformers
from huggingface_hub import hf_hub_download
from keras import applications, layers
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from zoo_files import NAMES, PORTS, Request, write_requests

Layer = Callable[[Any], Any]


@dataclass
class Entry:
    network: Any
    requests: list[Request]
    serve: Callable[..., Any] | None = None  # If the network is not called as it is.
    is_transformer: bool = False
    # Each writes one more form for the other engines into the model's folder.
    better_forms: list[Callable[[Path], None]] = field(default_factory=list)


def uniform(*shape: int, scale: float = 1) -> Any:
    return np.random.default_rng(shape).uniform(0, scale, shape).astype(np.float32)


def tokens(*shape: int) -> Any:
    return np.random.default_rng(shape).integers(1000, 8000, shape, np.int32)


def texts(count: int, longest: int) -> list[Request]:
    """No two have the same shape. Every fourth is a batch of texts of several lengths, padded with zeros."""
    lengths = np.random.default_rng(count).permutation(np.geomspace(8, longest, count).round().astype(int))
    requests = []
    for index, length in enumerate(lengths):
        batch = 2 + index // 4 if index % 4 == 3 else 1
        ends = np.linspace(length, length / 2, batch)
        mask = (np.arange(length) < ends[:, None]).astype(np.int32)
        requests.append({"input_ids": tokens(batch, length) * mask, "attention_mask": mask})
    return requests


def stacked(example: Any, *parts: Layer) -> Entry:
    first = keras.Input(example.shape[1:], dtype=example.dtype.name)
    last = first
    for part in parts:
        last = part(last)
    return Entry(keras.Model(first, last), [{"x": example}])


def mlp() -> Entry:
    hidden = [layers.Dense(units, activation="relu") for units in (128, 64, 32)]
    return stacked(uniform(1, 40), *hidden, layers.Dense(4))


def classifier(family: Callable[..., Any]) -> Entry:
    network = family(weights=None, input_shape=(224, 224, 3), classifier_activation=None)
    # Each batch norm gets the statistics of one batch, so that values stay in a trained model's range.
    for layer in network.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0
    network(uniform(6, 224, 224, 3, scale=255), training=True)
    return Entry(network, [{"x": uniform(1, 224, 224, 3, scale=255)}])


def hourglass(x: Any, widths: tuple[int, ...] = (16, 32, 64)) -> Any:
    if not widths:
        return x
    fine = layers.Conv2D(widths[0], 3, padding="same", activation="relu")(x)
    coarse = hourglass(layers.MaxPool2D()(fine), widths[1:])
    joined = layers.concatenate([layers.Conv2DTranspose(widths[0], 3, 2, padding="same")(coarse), fine])
    return layers.Conv2D(widths[0], 3, padding="same", activation="leaky_relu")(joined)


def unet() -> Entry:
    enlarge = layers.UpSampling2D(interpolation="bilinear")
    return stacked(uniform(1, 128, 128, 3, scale=255), hourglass, layers.Conv2D(2, 1), enlarge)


def causal_convolution() -> Entry:
    dilated = [
        layers.Conv1D(48, 3, padding="causal", dilation_rate=2**level, activation="tanh")
        for level in range(6)
    ]
    return stacked(uniform(1, 2000, 8), *dilated)


def recurrent(layer: Any) -> Entry:
    entry = stacked(tokens(1, 100), layers.Embedding(10_000, 64), layer, layers.Dense(5))
    entry.better_forms.append(lambda folder: conversion.write_recurrent_onnx(entry.network, folder))
    return entry


def lstm() -> Entry:
    entry = recurrent(layers.Bidirectional(layers.LSTM(128)))
    entry.better_forms.append(lambda folder: conversion.write_lstm_tflite(entry.network, folder))
    return entry


def encode(x: Any, width: int = 192, heads: int = 3, depth: int = 4) -> Any:
    # Converters would fold the default scale of 1 and shift of 0, which no trained model has.
    norm = functools.partial(
        layers.LayerNormalization,
        epsilon=1e-6,  # ONNX Runtime fuses none above 1e-5.
        gamma_initializer=keras.initializers.RandomUniform(0.5, 1.5),
        beta_initializer="random_normal",
    )
    for _ in range(depth):
        attended = layers.MultiHeadAttention(heads, width // heads)(x, x)
        x = norm()(attended + x)
        widened = layers.Dense(4 * width, activation="gelu")(x)
        x = norm()(layers.Dense(width)(widened) + x)
    return x


def vision_transformer() -> Entry:
    entry = stacked(uniform(1, 224, 224, 3), layers.Conv2D(192, 16, 16), layers.Reshape((-1, 192)), encode)
    entry.is_transformer = True
    return entry


def masked_transformer() -> Entry:
    """With the mask that Keras derives from the padding."""
    ids = keras.Input((None,), dtype="int32")
    encoded = encode(layers.Embedding(8000, 192, mask_zero=True)(ids))
    network = keras.Model(ids, layers.Dense(4)(layers.GlobalAveragePooling1D()(encoded)))
    requests = [{"input_ids": request["input_ids"]} for request in texts(16, 200)]
    return Entry(network, requests, is_transformer=True)


def resnet50() -> Entry:
    network = transformers.TFAutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    return Entry(network, [{"pixels": uniform(1, 3, 224, 224)}], lambda pixels: network(pixels).logits)


def minilm() -> Entry:
    network = transformers.TFAutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    requests = [text | {"token_type_ids": np.zeros_like(text["input_ids"])} for text in texts(16, 200)]

    def fetch_published(folder: Path) -> None:
        """Exported from PyTorch, which is the form in which ONNX Runtime's optimizer fuses attention."""
        published = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
        shutil.copyfile(published, folder / "published.onnx")

    return Entry(
        network,
        requests,
        lambda *inputs: network(*inputs).last_hidden_state,
        is_transformer=True,
        better_forms=[fetch_published],
    )


def distilbert() -> Entry:
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    network = transformers.TFAutoModelForSequenceClassification.from_pretrained(name)
    return Entry(network, texts(8, 64), lambda *inputs: network(*inputs).logits, is_transformer=True)


def distilgpt2() -> Entry:
    """Each request decodes one token, with the keys and values that the one before has returned."""
    network = transformers.TFAutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")

    def decode(input_ids: Any, *cache: Any) -> tuple[Any, ...]:
        result = network(input_ids, past_key_values=cache or None, use_cache=True)
        return result.logits, *result.past_key_values

    requests = []
    logits, *cache = decode(tokens(1, 40))
    for _ in range(12):
        token = np.argmax(logits[:, -1:], axis=-1).astype(np.int32)
        requests.append({"input_ids": token} | {f"cache_{i}": past.numpy() for i, past in enumerate(cache)})
        logits, *cache = decode(token, *cache)
    return Entry(network, requests, decode, is_transformer=True)


def whisper_encoder() -> Entry:
    encoder = transformers.TFWhisperModel.from_pretrained("openai/whisper-tiny").get_encoder()
    requests = [{"features": uniform(1, 80, 3000, scale=2) - 1}]
    return Entry(encoder, requests, lambda features: encoder(features).last_hidden_state, is_transformer=True)


ENTRIES: dict[str, Callable[[], Entry]] = {
    "mobilenet_v2": lambda: classifier(applications.MobileNetV2),
    "efficientnet_b0": lambda: classifier(applications.EfficientNetB0),
    "gru": lambda: recurrent(layers.GRU(192)),
    **{make.__name__: make for make in (mlp, unet, causal_convolution, lstm)},
    **{make.__name__: make for make in (vision_transformer, masked_transformer)},
    **{make.__name__: make for make in (resnet50, minilm, distilbert, distilgpt2, whisper_encoder)},
}


def specs_of(requests: list[Request]) -> list[Any]:
    """A size is open if it differs between the requests."""
    specs = []
    for name, first in requests[0].items():
        sizes = zip(*(request[name].shape for request in requests), strict=True)
        shape = [seen[0] if len(set(seen)) == 1 else None for seen in sizes]
        specs.append(tf.TensorSpec(shape, first.dtype, name))
    return specs


def write_ports(keys: list[str], folder: Path) -> None:
    [meta_graph] = SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs
    signature = meta_graph.signature_def["serving_default"]
    inputs = [signature.inputs[key].name for key in keys]
    outputs = [signature.outputs[f"output_{i}"].name for i in range(len(signature.outputs))]
    (folder / PORTS).write_text(json.dumps({"inputs": inputs, "outputs": outputs}), encoding="utf-8")


def export(entry: Entry, folder: Path) -> None:
    specs, serve = specs_of(entry.requests), entry.serve or entry.network
    holder = tf.Module()
    holder.weights = [v if isinstance(v, tf.Variable) else v.value for v in entry.network.variables]
    tf.saved_model.save(holder, str(folder), conversion.traced(serve, specs))
    write_requests(folder, entry.requests)

    conversion.write_onnx(serve, specs, folder)
    if len(entry.requests) == 1:
        conversion.write_tflite(serve, specs, folder)
    for write in entry.better_forms:
        write(folder)
    if entry.is_transformer:
        conversion.fuse_transformers(folder)

    write_ports(list(entry.requests[0]), folder)  # Last, since that file marks the folder as complete.


if __name__ == "__main__":
    assert set(ENTRIES) == set(NAMES)
    for argument in sys.argv[2:]:
        print(f"Exporting {argument}", flush=True)
        keras.utils.set_random_seed(0)
        export(ENTRIES[argument](), Path(sys.argv[1], argument))
