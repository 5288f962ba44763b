"""`pytfc.load`: a model that is called with arrays."""

from __future__ import annotations

import os
import types
from collections.abc import Iterable, Mapping
from typing import Any

from pytfc._binding._arrays import Array, ConversionError, to_array
from pytfc._binding._calls import NULL, Pointer, call, ffi, lib, text
from pytfc._binding._tensor import new_tensor
from pytfc._eager import _scope
from pytfc._eager._dispatch import choose_place, convert
from pytfc._eager._spec import Shape, TensorSpec, describe, shapes_fit
from pytfc._eager._value import TensorLike, Value
from pytfc._graph._graph import Output
from pytfc._graph._session import Port, session_options, take_results
from pytfc._handle import TensorHandle
from pytfc._model._confinement import Folders, limit_files, locate_confined
from pytfc._model._cut import cut_signatures
from pytfc._model._files import locate
from pytfc._model._info import Names, SignatureInfo, choose_signature
from pytfc._model._source import ModelSource, open_model
from pytfc._model._url_path import is_url
from pytfc._tracing._body import Body
from pytfc._variable import Variable
from pytfc.dtypes import DType
from pytfc.errors import ClosedError, InvalidArgumentError, UnimplementedError


class Signature:
    """One way to call a model. `inputs` and `outputs` give the `TensorSpec` for each key."""

    def __init__(self, key: str, info: SignatureInfo, source: ModelSource) -> None:
        self.key, self._session, self._source = key, source.session, source
        self.inputs: Mapping[str, TensorSpec] = types.MappingProxyType(info.inputs)
        self.outputs: Mapping[str, TensorSpec] = types.MappingProxyType(info.outputs)
        self._ports: dict[str, Port] = {}

    def __call__(self, /, *args: Any, **named: TensorLike) -> dict[str, Any]:
        """Takes the inputs by key, or as one dict. The only input needs no key.

        Gives arrays. Given a tensor, under a tape or in a traced function, it gives tensors, with gradients.
        """
        session = self._session._pointer
        if session is None:
            raise ClosedError("This Model is closed")
        named, scope = self._by_key(args, named), _scope.current()
        if (
            scope.observers
            or isinstance(scope.graph, Body)
            or any(isinstance(v, Value) for v in named.values())
        ):
            return self._call_as_function(named)
        self._source.wait_for_writes()
        arrays, tensors = {}, {}
        for key, value in named.items():
            spec = self.inputs[key]
            arrays[spec.name] = array = self._convert(key, value)
            tensors[spec.name] = new_tensor(array, spec.dtype, share=True)
        wanted = [spec.name for spec in self.outputs.values() if spec.name not in arrays]
        values = dict(zip(wanted, self._run(session, tensors, wanted), strict=True))
        return {
            key: values[spec.name] if spec.name in values else arrays[spec.name].copy()
            for key, spec in self.outputs.items()
        }

    def _call_as_function(self, named: dict[str, TensorLike]) -> dict[str, Any]:
        self._source.refuse_if_confined("be given tensors, differentiated or traced")
        place, feeds = choose_place(named.values()), {}
        for key, value in named.items():
            spec = self.inputs[key]
            given = convert(
                value if isinstance(value, Value) else self._convert(key, value), spec.dtype, place
            )
            if given.dtype != spec.dtype and given.dtype.is_floating and spec.dtype.is_floating:
                if isinstance(given, TensorHandle):
                    self._convert(key, given)  # Refuses a value that overflows.
                given = given.astype(spec.dtype)
            if given.dtype != spec.dtype or not shapes_fit(given.shape, spec.shape):
                raise self._wrong_input(key, given.dtype, given.shape)
            feeds[spec.name] = given
        for spec in self.outputs.values():
            self._port(spec.name)
        results = self._source.state.call(feeds, [spec.name for spec in self.outputs.values()], place)
        for result, spec in zip(results, self.outputs.values(), strict=True):
            if isinstance(result, Output) and shapes_fit(result.shape, spec.shape):
                result.set_shape(spec.shape)
        return dict(zip(self.outputs, results, strict=True))

    def _run(self, session: Pointer, feeds: dict[str, Pointer], wanted: list[str]) -> list[Array]:
        if not wanted:
            return []
        inputs, outputs = [self._port(name) for name in feeds], [self._port(name) for name in wanted]
        results = ffi.new("TF_Tensor *[]", len(outputs))
        lists = inputs, list(feeds.values()), len(inputs), outputs, results, len(outputs), NULL, 0
        call(lib.TF_SessionRun, session, NULL, *lists, NULL)
        return take_results(results)

    def _port(self, name: str) -> Port:
        if name not in self._ports:
            if not name:
                raise UnimplementedError(
                    f"{self} has a sparse or ragged tensor. Run its parts through model.session"
                )
            self._ports[name] = self._session._port(name)
        return self._ports[name]

    def _mistake(self, what: str) -> str:
        return f"{what}. The signature is {self}"

    def _by_key(self, args: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        if len(args) == 1 and isinstance(args[0], Mapping):
            named = {**args[0], **named}
        elif args:
            required = self.required_inputs()
            if len(args) > 1 or len(required) != 1 or required[0] in named:
                raise InvalidArgumentError(self._mistake("Give each input by its key"))
            named[required[0]] = args[0]
        if named.keys() != self.inputs.keys():
            if unknown := [key for key in named if key not in self.inputs]:
                raise InvalidArgumentError(
                    self._mistake(f"There is no input {', '.join(map(repr, unknown))}")
                )
            if missing := [key for key in self.required_inputs() if key not in named]:
                raise InvalidArgumentError(
                    self._mistake(f"No value was given for {', '.join(map(repr, missing))}")
                )
        return named

    def required_inputs(self) -> list[str]:
        """The keys of the inputs that the graph has no default for."""
        session = self._session.pointer  # noqa: F841 (keeps the graph alive)
        kinds = {
            key: text(lib.TF_OperationOpType(self._port(spec.name)[0])) for key, spec in self.inputs.items()
        }
        return [key for key, kind in kinds.items() if kind != "PlaceholderWithDefault"]

    def convert_inputs(self, inputs: Mapping[str, TensorLike]) -> dict[str, Array]:
        """Checks and converts inputs as a call does, for a caller who uses them many times."""
        return {key: self._convert(key, value) for key, value in self._by_key((), dict(inputs)).items()}

    def _convert(self, key: str, value: TensorLike) -> Array:
        spec = self.inputs[key]
        try:
            array, _ = to_array(value, spec.dtype)
        except ConversionError as error:
            raise ConversionError(self._mistake(f"Input {key!r}: {error}")) from None
        if array.shape != spec.shape and not shapes_fit(array.shape, spec.shape):
            raise self._wrong_input(key, spec.dtype, array.shape)
        return array

    def _wrong_input(self, key: str, dtype: DType, shape: Shape) -> InvalidArgumentError:
        spec = self.inputs[key]
        lacks_batch = shape is not None and spec.shape is not None and shapes_fit((1, *shape), spec.shape)
        advice = " (for a batch of one, add a first axis)" * lacks_batch
        return InvalidArgumentError(
            self._mistake(f"Input {key!r} must be {spec}, but is {describe(dtype, shape)}{advice}")
        )

    def __str__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{k}: {spec}" for k, spec in side.items()) for side in (self.inputs, self.outputs)
        )
        return f"{self.key}({inputs}) -> ({outputs})"

    def __repr__(self) -> str:
        return f"<Signature {self}>"


class Model:
    """A loaded model. A call goes to its default signature, and may come from many threads at once."""

    def __init__(self, source: ModelSource, infos: Mapping[str, SignatureInfo], default: str | None) -> None:
        self._source = source
        self.path, self.tags, self.session, self.graph = (
            source.path,
            source.tags,
            source.session,
            source.session.graph,
        )
        self.signatures: Mapping[str, Signature] = types.MappingProxyType(
            {key: Signature(key, info, source) for key, info in infos.items()}
        )
        self._default = default

    @property
    def signature(self) -> Signature:
        """The one that was asked for, or else "serving_default", or else the only one."""
        return self.signatures[choose_signature(self.signatures, self._default)]

    def __call__(self, /, *args: Any, **named: TensorLike) -> dict[str, Any]:
        return self.signature(*args, **named)

    @property
    def variables(self) -> Mapping[str, Variable]:
        """By name. They are the model's own: later calls see what is assigned to them."""
        return types.MappingProxyType(self._source.state.variables)

    @property
    def trainable_variables(self) -> list[Variable]:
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
        about = "closed" if self.closed else "; ".join(map(str, self.signatures.values()))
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
) -> Model:
    """Loads a SavedModel, the newest of a folder of numbered versions, or a frozen graph.

    `signature` picks what a call of the model runs, and `tags` picks among the graphs of a SavedModel.
    `inputs` and `outputs` make a signature out of any tensors, inside functions too: a list of their names,
    or a dict from key to name. A frozen graph given neither uses its placeholders and its final nodes.
    `threads` is all that one run may use (None: one for each core), and `timeout` is its limit in seconds.

    The model's ops may read its own files and write none. `files` grants them a folder, or several, to read
    and write. A `confined` model takes no grant, follows no link out of its folder, and runs on arrays alone.
    """
    if confined and files:
        raise ValueError("A confined model cannot be granted files")
    options = session_options(threads, timeout, confined=bool(confined))
    grants = [] if confined else limit_files(options, files)
    source, infos = open_model(locate_confined(path) if confined else locate(path), tags, options)
    source.is_confined, source.grants = bool(confined), grants
    if inputs is not None or outputs is not None or source.is_frozen:
        infos = cut_signatures(source.session.graph, infos, signature, inputs, outputs)
    if signature is not None:
        choose_signature(infos, signature)
    return Model(source, infos, signature)
