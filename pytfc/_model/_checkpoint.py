"""Reading a checkpoint without its graph."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from pytfc._binding._arrays import Array
from pytfc._binding._calls import Owner, c_path, c_text, call, ffi, lib, own, text
from pytfc._binding._tensor import tensor_array
from pytfc._eager._spec import TensorSpec
from pytfc._model._url_path import readable_folder


def checkpoint_stem(name: str) -> str:
    """Without the ending of a checkpoint's index, or of a shard of either version."""
    return re.sub(r"(\.index|(\.data)?-[\d?]+-of-\d+)$", "", name)


def checkpoint_prefix(path: str | os.PathLike[str]) -> str | Path:
    folder = Path(readable_folder(Path(path).expanduser()))
    for inside in "variables/variables", "variables":
        if (folder / f"{inside}.index").is_file():
            return folder / inside
    if (folder / "checkpoint").is_file():
        state = (folder / "checkpoint").read_text(encoding="utf-8-sig", errors="replace")
        if latest := re.search(r'^\s*model_checkpoint_path\s*:\s*"(.*)"', state, re.MULTILINE):
            # The file may still hold the place where the folder was written.
            if (folder / f"{latest[1]}.index").is_file():
                return folder / latest[1]
            return folder / checkpoint_stem(Path(latest[1]).name)
    if Path(f"{folder}.index").is_file():
        return folder
    return checkpoint_stem(os.fspath(path if "://" in str(path) else folder))


class CheckpointReader(Owner, Mapping[str, Array]):
    """The tensors of a checkpoint by name, each read and verified when it is asked for.

    `path` is the checkpoint's prefix or one of its files, a folder of checkpoints, or a SavedModel.
    """

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._pointer = own(
            call(lib.TF_NewCheckpointReader, c_path(checkpoint_prefix(path))), lib.TF_DeleteCheckpointReader
        )

    def __len__(self) -> int:
        return int(lib.TF_CheckpointReaderSize(self.pointer))

    def __iter__(self) -> Iterator[str]:
        reader = self.pointer
        return iter([text(lib.TF_CheckpointReaderGetVariable(reader, index)) for index in range(len(self))])

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and bool(lib.TF_CheckpointReaderHasTensor(self.pointer, c_text(name)))

    def _key(self, name: str) -> bytes:
        if name not in self:
            raise KeyError(name)
        return c_text(name)

    def __getitem__(self, name: str) -> Array:
        return tensor_array(
            own(call(lib.TF_CheckpointReaderGetTensor, self.pointer, self._key(name)), lib.TF_DeleteTensor)
        )

    def spec(self, name: str) -> TensorSpec:
        """The shape and type of a tensor, without reading it."""
        reader = self.pointer
        key = self._key(name)
        dims = ffi.new("int64_t[]", lib.TF_CheckpointReaderGetVariableNumDims(reader, key))
        call(lib.TF_CheckpointReaderGetVariableShape, reader, key, dims, len(dims))
        return TensorSpec(list(dims), lib.TF_CheckpointReaderGetVariableDataType(reader, key), name)
