"""`pytfc.load`: a model that is called with arrays."""

from __future__ import annotations

import functools
import os
import types
from collections.abc import Iterable, Mapping
from typing import Any

from pytfc._eager._context import Precision
from pytfc._graph._session import session_options
from pytfc._model._confinement import Folders, limit_files, locate_confined
from pytfc._model._cut import cut_signatures
from pytfc._model._files import locate
from pytfc._model._graph_files import table_initializers
from pytfc._model._info import DEFAULT_SIGNATURE, Names, SignatureInfo
from pytfc._model._objects import SavedFunction, SavedObject
from pytfc._model._signature import Signature
from pytfc._model._source import ModelSource, open_model
from pytfc._model._url_path import is_url
from pytfc._variable import Variable
from pytfc.errors import InvalidArgumentError


class Model:
    """A loaded model. A call goes to its default signature, and may come from many threads at once."""

    def __init__(self, source: ModelSource, infos: Mapping[str, SignatureInfo], default: str | None) -> None:
        self._source = source
        self.path = source.path
        self.tags = source.tags
        self.session = source.session
        self.graph = source.session.graph
        self.signatures: Mapping[str, Signature] = types.MappingProxyType(
            {key: Signature(key, info, source) for key, info in infos.items()}
        )
        self._default = default

    def _find(self, key: str | None) -> Signature:
        """A signature, or a trace of a saved function as one."""
        found = self._source.catalog.choose(list(self.signatures), key)
        return self.signatures[found] if isinstance(found, str) else Signature.of_trace(found, self._source)

    @functools.cached_property
    def signature(self) -> Signature:
        """The one that was asked for, or else "serving_default", the only one, or a trace of `__call__`."""
        return self._find(self._default)

    @functools.cached_property
    def root(self) -> SavedObject:
        """The object that was saved. Its attributes are the model's too, where the names do not clash."""
        return SavedObject(self._source, 0)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in vars(Model):
            raise AttributeError(name)
        return getattr(self.root, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *dir(self.root)]

    def _saved_call(self) -> SavedFunction | None:
        found = self.root._child("__call__") if "__call__" in self.root._children else None
        return found if isinstance(found, SavedFunction) and self._default is None else None

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        """Calls the signature, or the saved object if there is none or it takes other arguments."""
        has_signature = len(self.signatures) == 1 or DEFAULT_SIGNATURE in self.signatures
        if not has_signature and (function := self._saved_call()):
            return function(*args, **named)
        try:
            inputs = self.signature._by_key(args, named)
        except InvalidArgumentError:
            function = self._saved_call()
            if function is None or not function._choose(args, named):
                raise
            return function(*args, **named)
        return self.signature._call(inputs)

    @property
    def variables(self) -> Mapping[str, Variable]:
        """By name. They are the model's own: later calls see what is assigned to them."""
        return types.MappingProxyType(self._source.state.variables)

    @property
    def trainable_variables(self) -> list[Variable]:
        self._source.refuse_if_int8("be trained")
        return [variable for variable in self.variables.values() if variable.trainable]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the SavedModel with its present weights, and touches no other file in the folder.

        An old model there is replaced whole or not at all.
        """
        if is_url(os.fspath(path)):
            raise InvalidArgumentError(f"{path} is a URL. Save to a local folder, and upload that")
        self._source.save(path)

    @property
    def closed(self) -> bool:
        return self.session.closed

    def close(self) -> None:
        """Frees the model, and cancels the runs in progress. Earlier results stay valid."""
        self._source.close()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        about = (
            "closed"
            if self.closed
            else "; ".join(map(str, self.signatures.values() or self._source.catalog.function_paths()))
        )
        return f"<Model {str(self.path)!r}: {about}>"


def load(
    path: str | os.PathLike[str],
    *,
    signature: str | None = None,
    tags: str | Iterable[str] | None = None,
    inputs: Names | None = None,
    outputs: Names | None = None,
    threads: int | None = None,
    timeout: float | None = None,
    confined: bool = False,
    files: Folders = (),
    precision: Precision | None = None,
) -> Model:
    """Loads a SavedModel, the newest of a folder of numbered versions, a frozen graph or a .meta graph.

    `signature` picks the signature or saved function that a call runs, and `tags` one of the model's graphs.
    `inputs` and `outputs` make a signature out of any tensors, inside functions too: a list of their names,
    or a dict from key to name. A frozen graph given neither uses its placeholders and its final nodes.
    `threads` is all that one run may use (None: one for each core), and `timeout` is its limit in seconds.
    `precision="int8"` trades a small error for speed and memory, for inference alone (None: $TFC_PRECISION).

    The model's ops may read its own files and write none. `files` grants them a folder, or several, to read
    and write. A `confined` model takes no grant, follows no link out of its folder, and runs on arrays alone.
    """
    if confined and files:
        raise ValueError("A confined model cannot be granted files")
    options = session_options(threads, timeout, confined=bool(confined), precision=precision)
    grants = [] if confined else limit_files(options, files)
    source, infos = open_model(
        locate_confined(path) if confined else locate(path), tags, options, bool(confined)
    )
    source.is_confined = bool(confined)
    source.grants = grants
    if inputs is not None or outputs is not None or (source.is_frozen and not infos):
        whole = source.catalog.signatures_to_cut(source.session.graph, infos, signature)
        infos = cut_signatures(source.session.graph, whole, signature, inputs, outputs)
        signature = signature or next(iter(infos))
    if source.is_frozen and (initializers := table_initializers(source.session.graph, infos.values())):
        source.session.run(initializers)
    model = Model(source, infos, signature)
    if signature is not None:
        model.signature  # noqa: B018 (raises if there is none)
    return model
