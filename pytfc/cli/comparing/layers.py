"""Ranks the layers of a model by the error that each adds to its outputs when it alone is in int8."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from pytfc._binding._arrays import Array
from pytfc._graph._session import Session
from pytfc.cli.comparing.process import Process
from pytfc.dtypes import from_numpy

_ROUNDED = re.compile(r"^ *%\d+: [^#]* = (?:contract|conv|gather) [^#]* int8\b[^#]*  # (.*)", re.MULTILINE)
_CALLS = re.compile(r"(?:[^/]*PartitionedCall[^/]*|__inference_[^/]*)/")

Request = Mapping[str, Array]


def int8_layers(session: Session, requests: Iterable[Request], fetches: Sequence[str]) -> dict[str, str]:
    """The path of each, as the library takes it, with its name for people."""
    paths = {path: None for feeds in requests for path in _ROUNDED.findall(session.plan(fetches, feeds))}
    names = [_CALLS.sub("", path) for path in paths]
    return {path: name if names.count(name) == 1 else path for path, name in zip(paths, names, strict=True)}


def _error(results: Sequence[Array], exact: Sequence[Array]) -> float:
    """The length of the difference over that of the exact floats. For other types, the share that differ."""
    if [result.shape for result in results] != [result.shape for result in exact]:
        return math.inf
    if not from_numpy(exact[0].dtype).is_floating:
        count = sum(np.count_nonzero(a != b) for a, b in zip(results, exact, strict=True))
        return count / max(1, sum(b.size for b in exact))
    a, b = (np.concatenate([x.ravel() for x in side]).astype(np.float64) for side in (results, exact))
    is_finite = np.isfinite(b)
    length = float(np.linalg.norm(a[is_finite] - b[is_finite]))
    return length / (float(np.linalg.norm(b[is_finite])) or 1) if math.isfinite(length) else math.inf


class Ranking:
    def __init__(self, side: Process, requests: Sequence[Request], fetches: Sequence[str]) -> None:
        self._side = side
        self._requests = requests
        self._fetches = fetches
        self._exact = self._outputs({"TFC_PRECISION": "float32"})

    def _outputs(self, environment: Mapping[str, str]) -> list[tuple[Array, ...]]:
        """For each output, its value in each request."""
        self._side.ask("load", self._side.model._replace(environment=environment))
        return list(
            zip(*(self._side.outputs(feeds, self._fetches)[0] for feeds in self._requests), strict=True)
        )

    def error_of(self, path: str) -> float:
        """That of the output which the layer changes most."""
        outputs = self._outputs({"TFC_PRECISION": "int8", "TFC_INT8_LAYER": path})
        return max(map(_error, outputs, self._exact))
