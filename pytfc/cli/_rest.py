"""JSON in the form of TensorFlow Serving's REST API for predictions."""

import base64
import binascii
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pytfc._binding._arrays import Array
from pytfc._model._files import decode_text


class Request(NamedTuple):
    inputs: Any
    """A dict from key to value, or the value of the only input."""
    by_rows: bool = False
    signature: str | None = None


def _decode_object(fields: dict[str, Any]) -> Any:
    if fields.keys() != {"b64"}:
        return fields
    try:
        return base64.b64decode(
            "".join(fields["b64"].split()), b"-_" if {"-", "_"} & set(fields["b64"]) else None, True
        )
    except (binascii.Error, AttributeError) as error:
        raise ValueError(f'A "b64" value is not Base64: {error}') from None


def _columns(instances: Any) -> Any:
    if not isinstance(instances, list) or not instances:
        raise ValueError('"instances" must be a list with an item for each row')
    if not any(isinstance(row, dict) for row in instances):
        return instances
    for number, row in enumerate(instances):
        if not isinstance(row, dict) or row.keys() != instances[0].keys():
            raise ValueError(f"Instance {number} does not have the same inputs as the first")
    return {key: [row[key] for row in instances] for key in instances[0]}


def parse(data: bytes) -> Request:
    """Also takes a bare value, or a bare object of inputs."""
    try:
        body = json.loads(decode_text(data), object_hook=_decode_object)
    except RecursionError:
        raise ValueError("The JSON is nested too deeply") from None
    if not isinstance(body, dict) or not {"instances", "inputs"} & body.keys():
        return Request(body)
    if {"instances", "inputs"} <= body.keys():
        raise ValueError('A request has "instances" or "inputs", not both')
    if body.keys() - {"instances", "inputs", "signature_name"}:
        return Request(body)
    by_rows = "instances" in body
    return Request(
        _columns(body["instances"]) if by_rows else body["inputs"],
        by_rows,
        body.get("signature_name") or None,
    )


def _string(value: bytes, is_binary: bool) -> Any:
    try:
        if not is_binary:
            return value.decode()
    except UnicodeDecodeError:
        pass
    return {"b64": base64.b64encode(value).decode()}


def _plain(key: str, array: Array) -> Any:
    if array.dtype == object:
        items = [_string(item, key.endswith("_bytes")) for item in array.flat]
        return np.array(items, object).reshape(array.shape).tolist()
    if array.dtype.kind == "c":
        return _plain(key, np.stack([array.real, array.imag], axis=-1))
    if array.dtype.kind == "f" and array.itemsize < 8:
        # By way of the shortest text that reads back the same, so that 0.1 is not 0.10000000149011612.
        return array.astype(str).astype(np.float64).tolist()
    return array.tolist()


def response(outputs: Mapping[str, Array], by_rows: bool) -> str:
    values = {key: _plain(key, array) for key, array in outputs.items()}
    only = next(iter(values.values())) if len(values) == 1 else None
    lengths = {array.shape[:1] for array in outputs.values()}
    if by_rows and len(values) == 1:
        return json.dumps({"predictions": only})
    if by_rows and len(lengths) == 1 and lengths != {()}:
        return json.dumps(
            {
                "predictions": [
                    dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)
                ]
            }
        )
    return json.dumps({"outputs": only if len(values) == 1 else values})
