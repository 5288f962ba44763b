"""The names of the zoo's models, and the files that its folders hold beside each model."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

RANDOM = (
    "mlp mobilenet_v2 efficientnet_b0 unet causal_convolution lstm gru vision_transformer masked_transformer"
)
TRAINED = "resnet50 whisper_encoder minilm distilbert distilgpt2"
NAMES = [*RANDOM.split(), *TRAINED.split()]
PORTS = "ports.json"
TF_DTYPES = {"float32": 1, "int32": 3}

Request = dict[str, Any]


def write_requests(folder: Path, requests: list[Request]) -> None:
    """Once for Python, and once in the form that time_model.c reads."""
    arrays = {f"{i} {name}": array for i, request in enumerate(requests) for name, array in request.items()}
    np.savez(folder / "requests.npz", **arrays)
    with (folder / "requests.bin").open("wb") as file:
        for array in arrays.values():
            file.write(np.array([TF_DTYPES[array.dtype.name], array.ndim, *array.shape], np.int64).tobytes())
            file.write(array.tobytes())


def read_requests(folder: Path) -> list[Request]:
    requests: dict[str, Request] = {}
    with np.load(folder / "requests.npz") as arrays:
        for key, array in arrays.items():
            index, name = key.split()
            requests.setdefault(index, {})[name] = array
    return list(requests.values())


def pack_results(results: Iterable[Any]) -> bytes:
    """As time_model.c writes them: each one's size in bytes, then its elements."""
    return b"".join(np.int64(result.nbytes).tobytes() + result.tobytes() for result in results)


def unpack_results(data: bytes) -> list[Any]:
    stream, results = io.BytesIO(data), []
    while size := stream.read(8):
        results.append(np.frombuffer(stream.read(np.frombuffer(size, np.int64)[0]), np.float32))
    return results
