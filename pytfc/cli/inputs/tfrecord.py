"""TFRecord files: each record as a string, or the features of its `tf.train.Example` as inputs."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterator
from typing import IO, Any

import google_crc32c

from pytfc._binding import _proto
from pytfc.cli.inputs.records import Record, Target, pick
from pytfc.dtypes import DType

_HEADER = struct.Struct("<QI")
_FOOTER = struct.Struct("<I")
_LARGEST_RECORD = 2**31 - 1
_MASK_DELTA = 0xA282EAD8


def _masked_checksum(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + _MASK_DELTA) & 0xFFFFFFFF


def _records(file: IO[bytes]) -> Iterator[bytes]:
    for number in itertools.count(1):
        if not (header := file.read(_HEADER.size)):
            return
        size, checksum = _HEADER.unpack(header.ljust(_HEADER.size, b"\0"))
        if checksum != _masked_checksum(header[:8]) or size > _LARGEST_RECORD:
            advice = (
                ", or this is no TFRecord file. If it is compressed, end its name in .gz"
                if number == 1
                else ""
            )
            raise ValueError(f"record {number} is damaged{advice}")
        data = file.read(size)
        footer = file.read(_FOOTER.size)
        if footer != _FOOTER.pack(_masked_checksum(data)):
            raise ValueError(
                f"record {number} is {'damaged' if len(footer) == _FOOTER.size else 'cut short'}"
            )
        yield data


def _features(data: bytes) -> dict[str, list[Any]]:
    try:
        features = _proto.decode("Example", data).get("features", {}).get("feature", {})
    except (ValueError, TypeError, AttributeError, struct.error):
        return {}
    return {
        name: [value for kind in (feature or {}).values() for value in kind.get("value", ())]
        for name, feature in features.items()
    }


def read_tfrecord(file: IO[bytes], target: Target, key: str) -> Iterator[Record]:
    columns = target.columns(key)
    specs = target.signature.inputs
    only_input = target.only_input(key)
    is_serialized = None
    for number, data in enumerate(_records(file), 1):
        if is_serialized is None:
            takes_strings = bool(only_input) and specs[only_input].dtype is DType.string
            is_serialized = takes_strings and not pick(_features(data), columns)
            if is_serialized:
                target.note(
                    f"No feature is named {columns[only_input]}, so that input takes each record whole"
                )
        if is_serialized:
            yield Record({only_input: data}, f"record {number}")
            continue
        features = _features(data)
        values = pick(features, columns)
        if not values:
            held = f"the features {', '.join(features)}" if features else "no tf.train.Example"
            raise ValueError(
                f"record {number} holds {held}, but the inputs are {', '.join(columns.values())}"
            )
        # A feature is always a list.
        scalars = {name: value[0] for name, value in values.items() if len(value) == 1}
        values |= {name: value for name, value in scalars.items() if len(specs[name].shape or ()) < 2}
        yield Record(values, f"record {number}")
