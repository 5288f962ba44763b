"""A loaded model, and the batches that the command line gives it."""

from __future__ import annotations

import argparse
import functools
import itertools
from collections.abc import Iterator
from typing import Any

from pytfc._model._model import load
from pytfc.cli.inputs.batches import Batch, Example, batches, fit_example, fit_request
from pytfc.cli.inputs.records import Fitted, Record, Target
from pytfc.cli.inputs.sources import Source, sources_of


class _Stream:
    """The sources that give the same inputs, one after another."""

    def __init__(self, first: Record) -> None:
        self.first = first
        self.sources = list[Source]()
        self.begun: dict[Source, Iterator[Record]] = {}

    @property
    def has_examples(self) -> bool:
        return bool(self.first.row) or len(self.sources) > 1 or self.sources[0].is_one_of_many


def _place(source: Source, record: Record) -> str:
    return f"{source.name}, {record.row}" if record.row else source.name


def _streams(sources: list[Source], target: Target) -> list[_Stream]:
    """The first record of each source tells its inputs. So a wrong header fails before any run."""
    streams: dict[frozenset[str], _Stream] = {}
    stream_of: dict[Source, _Stream] = {}
    # A request may choose the signature, which the other files are read for.
    for source in sorted(sources, key=lambda source: source.format not in ("json", "")):
        records = source.records(target)
        first = next(records, None)
        if first is None:
            target.note(f"{source.name} has no rows")
            continue
        keys = frozenset(first.values)
        is_new = keys not in streams
        stream_of[source] = stream = streams.setdefault(keys, _Stream(first))
        if is_new or not source.is_repeatable:
            stream.begun[source] = itertools.chain([first], records)
        else:
            records.close()
    if sources and not streams:
        raise ValueError("There is no row to run")
    for source in filter(stream_of.__contains__, sources):
        stream_of[source].sources.append(source)
    for (keys, one), (others, other) in itertools.combinations(streams.items(), 2):
        if shared := keys & others:
            names = one.sources[0].name, other.sources[0].name
            raise ValueError(f"{' and '.join(names)} both give {min(shared)}, but not the same other inputs")
    return list(streams.values())


class Job:
    def __init__(self, options: argparse.Namespace) -> None:
        sources = sources_of(options)
        names = "signature", "tags", "inputs", "outputs", "threads", "timeout", "confined", "precision"
        settings = {name: getattr(options, name) for name in names}
        self.model = load(options.model, files=options.grants or (), **settings)
        self._target = Target(self.model, options, {source.key for source in sources})
        self._streams = _streams(sources, self._target)
        self.signature = self._target.signature
        self.has_examples = any(stream.has_examples for stream in self._streams)
        self.by_rows = any(stream.first.by_rows for stream in self._streams)
        self.names_files = any(s.has_examples and not s.first.row for s in self._streams)
        """Whether each example is a file, which its results then name."""
        self.total_bytes = sum(s.size for s in sources) if all(s.is_repeatable for s in sources) else None
        self.bytes_read = 0

    def _fitted(self, source: Source, record: Record, fit: Any) -> dict[str, Any]:
        try:
            self._target.check_keys(record.values)
            return {key: fit(key, value, self._target) for key, value in record.values.items()}
        except ValueError as error:
            raise ValueError(f"{_place(source, record)}: {error}") from None

    def _whole(self, stream: _Stream) -> dict[str, Any]:
        (source,) = stream.sources
        fit = functools.partial(fit_request, by_rows=stream.first.by_rows)
        return self._fitted(source, stream.first, fit)

    def _shared(self, stream: _Stream) -> dict[str, Fitted]:
        """A single value beside many examples. It is repeated for each if it has the shape of a row."""
        values = self._fitted(stream.sources[0], stream.first, fit_example)
        specs = self.signature.inputs
        return {key: Fitted(v.array, v.is_row and specs[key].shape is not None) for key, v in values.items()}

    def _examples_of(self, stream: _Stream) -> Iterator[Example]:
        for source in stream.sources:
            counted = 0
            for record in stream.begun.pop(source, None) or source.records(self._target):
                self.bytes_read += source.bytes_read - counted
                counted = source.bytes_read
                values = self._fitted(source, record, fit_example)
                yield Example(values, _place(source, record), "" if record.row else source.name)

    def _examples(self) -> Iterator[Example]:
        """Streams for different inputs go side by side."""
        streams = [stream for stream in self._streams if stream.has_examples]
        for parts in itertools.zip_longest(*map(self._examples_of, streams)):
            found = [part for part in parts if part is not None]
            if len(found) < len(parts):
                ended = streams[parts.index(None)].sources[-1].name
                raise ValueError(f"{found[0].place}: {ended} has ended, and has no value to go with this")
            values = {key: value for part in found for key, value in part.values.items()}
            yield Example(values, found[0].place, next((part.file for part in found if part.file), ""))

    def batches(self) -> Iterator[Batch]:
        """One request if no source has examples. They can be taken only once."""
        singles = [stream for stream in self._streams if not stream.has_examples]
        if not self.has_examples:
            return iter([Batch({key: v for stream in singles for key, v in self._whole(stream).items()}, [])])
        shared = {key: value for stream in singles for key, value in self._shared(stream).items()}
        return batches(self._examples(), shared, self._target)
