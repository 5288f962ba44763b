"""Finds the model behind a path as people give it, or says what the path is instead."""

from __future__ import annotations

import codecs
import contextlib
import os
import re
from pathlib import Path

from pytfc._binding._calls import buffer_bytes, c_path, call, lib, own
from pytfc._model._checkpoint import checkpoint_prefix, checkpoint_stem
from pytfc._model._url_path import (
    GRAPH_FILES,
    ModelPath,
    UrlPath,
    has_graph_file,
    is_url,
    model_files,
    readable_folder,
)
from pytfc.errors import InvalidArgumentError, NotFoundError

_HEAD_SIZE = 512
_LARGEST_MESSAGE = 2**31 - 1
_LFS_POINTER = b"version https://git-lfs"
_EXPORT = (
    "Export it as a SavedModel where TensorFlow is installed: keras.models.load_model(PATH).export(FOLDER)"
)
_KERAS = f"a Keras model, whose layers are Python code. {_EXPORT}"
_TFLITE = "a TensorFlow Lite model. Run it with LiteRT, or give the SavedModel that it was converted from"
_ONNX = "an ONNX model. Run it with ONNX Runtime, or give the SavedModel that it was converted from"
_ARCHIVE = "an archive. Unpack it, or with fsspec installed give it as zip://::PATH or tar://::PATH"
_CHECKPOINT = (
    "part of a checkpoint that has no .meta graph beside it. Give a SavedModel, or read its weights with "
    "pytfc.CheckpointReader"
)

# What else a file may be: by the end of its name, and then by its first bytes.
_BY_NAME = {
    r"\.keras": _KERAS,
    r"\.(tflite|lite)": _TFLITE,
    r"\.onnx": _ONNX,
    r"\.(pt|pth|safetensors|gguf)": "a model of another framework. Give a SavedModel or a frozen graph",
    r"\.(index|ckpt|data-\d+-of-\d+)": _CHECKPOINT,
    r"\.json": "a JSON file. If it is a TensorFlow.js model, give the SavedModel that it was converted from",
}
_BY_CONTENT = {
    rb"\x89HDF": f"a Keras model or weights in HDF5. {_EXPORT}",
    rb"....TFL3": _TFLITE,
    rb"PK\x03\x04..........................metadata\.json": _KERAS,
    rb"PK\x03\x04|\x1f\x8b|\xfd7zXZ|BZh|.{257}ustar": _ARCHIVE,
    rb"\s*<(!DOCTYPE|!doctype|html)": "a web page, so its download went wrong. Fetch the raw file",
    rb"\x08\x01\x12": "the graph of a SavedModel. Name it saved_model.pb, beside its variables folder",
    rb"\x08[\x03-\x20]": _ONNX,
}


def _head(path: ModelPath) -> bytes:
    with path.open("rb") as file:
        head = file.read(_HEAD_SIZE)
    if head.removeprefix(codecs.BOM_UTF8).startswith(_LFS_POINTER):
        raise InvalidArgumentError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`")
    return head


def _check_graph_file(path: ModelPath) -> None:
    head = _head(path)
    if not head:
        raise InvalidArgumentError(f"{path} is empty")
    if path.stat().st_size > _LARGEST_MESSAGE:
        raise InvalidArgumentError(f"{path} is past the limit of {_LARGEST_MESSAGE} bytes for a graph")
    by_name = (what for ending, what in _BY_NAME.items() if re.search(f"{ending}$", path.name, re.IGNORECASE))
    by_content = (what for start, what in _BY_CONTENT.items() if re.match(start, head, re.DOTALL))
    for what in (*by_name, *by_content):
        raise InvalidArgumentError(f"{path} is {what}")


def _is_saved_model(folder: ModelPath) -> bool:
    return has_graph_file(readable_folder(folder))


def _inside(folder: ModelPath) -> ModelPath:
    """The newest of numbered versions, as TensorFlow Serving keeps them, or else the folder's only model."""
    with contextlib.suppress(NotFoundError):
        found = buffer_bytes(own(call(lib.TFC_FindModel, c_path(folder)), lib.TF_DeleteBuffer))
        return folder / os.fsdecode(found.rpartition(b"/")[2])
    entries = sorted((entry for entry in folder.iterdir() if not entry.name.startswith(".")), key=str)
    models = [entry for entry in entries if entry.suffix == ".pb" and entry.stem != "fingerprint"]
    if not models:
        models = [entry for entry in entries if entry.suffix == ".meta"]
        latest = f"{os.path.basename(checkpoint_prefix(folder))}.meta"  # noqa: PTH119 (it may be a URL)
        models = [entry for entry in models if entry.name == latest] or models
    if len(models) == 1:
        return models[0]
    if models:
        raise InvalidArgumentError(
            f"{folder} holds several models. Give one: {', '.join(m.name for m in models)}"
        )
    if (folder / "config.json").is_file() and (folder / "model.weights.h5").is_file():
        raise InvalidArgumentError(f"{folder} is {_KERAS}")
    for entry in entries:
        if entry.suffix in (".keras", ".h5", ".hdf5", ".tflite", ".onnx", ".index") and entry.is_file():
            _check_graph_file(entry)
    raise NotFoundError(f"{folder} holds no saved_model.pb, no numbered versions and no frozen graph")


def local_path(name: str) -> Path:
    scheme = r"^file://(/(?=[A-Za-z]:))?" if os.name == "nt" else "^file://"
    return Path(re.sub(scheme, "", name)).expanduser()


def locate(given: str | os.PathLike[str]) -> ModelPath:
    """The folder of a SavedModel, or the file of a frozen graph or a .meta graph."""
    name = os.fsdecode(given)
    if re.match(r"https?://", name):
        raise InvalidArgumentError(f"{name} is a web address. Download the model, and give its path")
    path = UrlPath.reach(name) if is_url(name) else local_path(name)
    meta = path.parent / (checkpoint_stem(path.name) + ".meta")
    if name and path.suffix not in (".pb", ".pbtxt") and not path.is_dir() and meta.is_file():
        path = meta
    if not name or not path.exists():
        if Path(f"{path}.index").exists():
            raise InvalidArgumentError(f"{path} is {_CHECKPOINT}")
        raise NotFoundError(f"There is no file or folder {name!r}")
    if path.name in GRAPH_FILES or (
        path.name in ("variables", "fingerprint.pb") and _is_saved_model(path.parent)
    ):
        path = path.parent
    if path.is_dir() and not _is_saved_model(path):
        path = _inside(path)
    if path.is_dir():
        for part in model_files(path):
            # Reading the head also finds the pointers that Git LFS leaves in place of files.
            if part.stat().st_size < _HEAD_SIZE and not _head(part) and part.name in GRAPH_FILES:
                raise InvalidArgumentError(f"{part} is empty")
    elif path.is_file():
        _check_graph_file(path)
    else:
        raise InvalidArgumentError(f"{path} is neither a file nor a folder")
    return path


def decode_text(data: bytes) -> str:
    """Text as editors and shells save it: UTF-8, or UTF-16 with its mark."""
    return data.decode(
        "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    )


def read_graph_def(path: ModelPath) -> bytes | str:
    """Bytes for the binary format, and a str for the text format."""
    data = path.read_bytes()
    # Every binary node starts with a tag and a length, and has the tag of its op, 0x12, soon after.
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or not re.search(
        rb"[\0-\x08\x0e-\x1f]", data[:4096]
    ):
        try:
            return decode_text(data)
        except UnicodeDecodeError:
            pass
    return data
