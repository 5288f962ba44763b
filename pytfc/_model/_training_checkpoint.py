"""`pytfc.Checkpoint`: the state of a training run, in the object-based format of `tf.train.Checkpoint`."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from pytfc import ops
from pytfc._binding import _proto
from pytfc._binding._arrays import Array
from pytfc._binding._calls import c_path
from pytfc._eager import _scope
from pytfc._eager._context import default_context
from pytfc._eager._spec import describe, shapes_fit
from pytfc._handle import TensorHandle
from pytfc._model._checkpoint import CheckpointReader, checkpoint_prefix
from pytfc._model._model import Model
from pytfc._model._url_path import is_url
from pytfc._variable import Variable
from pytfc.dtypes import DType
from pytfc.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError
from pytfc.optimizers import Optimizer

_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
_Leaf: TypeAlias = "Variable | np.random.Generator"


def _escaped(name: str) -> str:
    return name.replace(".", "..").replace("/", ".S")


def _key(path: str) -> str:
    return f"{path}/.ATTRIBUTES/VARIABLE_VALUE"


def _children(path: str, item: Any) -> Mapping[Any, Any]:
    if isinstance(item, Variable | np.random.Generator):
        return {}
    if isinstance(item, Model):
        item._source.refuse_if_int8("be part of a checkpoint")
        return item.variables
    if isinstance(item, Optimizer):
        has_schedule = callable(item._learning_rate)
        return {"iterations": item.iterations} | (
            {} if has_schedule else {"learning_rate": item.learning_rate}
        )
    if isinstance(item, list | tuple):
        return dict(enumerate(item))
    if isinstance(item, Mapping):
        return item
    raise TypeError(
        "A checkpoint holds variables, models, optimizers and NumPy's generators, also in lists and dicts, "
        f"but {path} is {item!r:.60}"
    )


class _ObjectGraph:
    """The objects in breadth-first order. As in TensorFlow, each is named by the first path to it."""

    def __init__(self, root: Mapping[str, Any]) -> None:
        self.objects: list[tuple[str, Any]] = [("", root)]
        self.nodes: list[_proto.Message] = []
        self._numbers = {id(root): 0}
        for path, item in self.objects:  # It grows meanwhile.
            edges = [
                {"node_id": self._number(f"{path}/{_escaped(str(name))}", child), "local_name": str(name)}
                for name, child in _children(path, item).items()
            ]
            self.nodes.append({"children": edges})

    def _number(self, path: str, item: Any) -> int:
        if id(item) not in self._numbers:
            self._numbers[id(item)] = len(self.objects)
            self.objects.append((path.removeprefix("/"), item))
        return self._numbers[id(item)]

    def of_type(self, kind: Any) -> list[tuple[str, Any]]:
        return [(path, item) for path, item in self.objects if isinstance(item, kind)]

    def add_slots(self, optimizer_path: str, optimizer: Optimizer) -> None:
        references = self.nodes[self._numbers[id(optimizer)]].setdefault("slot_variables", [])
        for (_, name), (variable, slot) in optimizer._slots.items():
            if id(variable) not in self._numbers:
                raise FailedPreconditionError(
                    f"{optimizer_path} has state for {variable.name}, which the checkpoint does not hold. "
                    "Give it every variable that is trained"
                )
            owner = self._numbers[id(variable)]
            number = self._number(_slot_path(self.objects[owner][0], optimizer_path, name), slot)
            self.nodes += [{}] if number == len(self.nodes) else []
            references.append(
                {"original_variable_node_id": owner, "slot_name": name, "slot_variable_node_id": number}
            )

    def serialized(self) -> bytes:
        nodes = [
            node | {"attributes": [{"name": "VARIABLE_VALUE", "checkpoint_key": _key(path)}]}
            if isinstance(item, Variable | np.random.Generator)
            else node
            for node, (path, item) in zip(self.nodes, self.objects, strict=True)
        ]
        return _proto.encode("TrackableObjectGraph", {"nodes": nodes})


def _slot_path(variable_path: str, optimizer_path: str, name: str) -> str:
    return f"{variable_path}/.OPTIMIZER_SLOT/{optimizer_path}/{name}"


def _value(leaf: _Leaf) -> Any:
    if isinstance(leaf, Variable):
        return leaf.read()
    return json.dumps(leaf.bit_generator.state, default=np.ndarray.tolist)


def _read(reader: CheckpointReader, path: str, like: _Leaf) -> Array:
    if _key(path) not in reader:
        raise NotFoundError(f"The checkpoint has no value for {path}")
    spec = reader.spec(_key(path))
    dtype, shape = (like.dtype, like.shape) if isinstance(like, Variable) else (DType.string, ())
    if spec.dtype != dtype or not shapes_fit(spec.shape, shape):
        raise InvalidArgumentError(f"{path} is {describe(dtype, shape)}, but the checkpoint has {spec}")
    return reader[_key(path)]


def _saved_slots(
    graph: _ObjectGraph, reader: CheckpointReader
) -> Iterator[tuple[Optimizer, Variable, str, Array]]:
    with_slots = {key.removesuffix(_key("")).rpartition("/")[0] + "/" for key in reader}
    for optimizer_path, optimizer in graph.of_type(Optimizer):
        for path, variable in graph.of_type(Variable):
            # A variable that no step had reached has no slots. Any other must have them all.
            if _slot_path(path, optimizer_path, "") in with_slots:
                for name in optimizer._slot_names():
                    slot_path = _slot_path(path, optimizer_path, name)
                    yield optimizer, variable, name, _read(reader, slot_path, variable)


def _refuse_in_graph(action: str) -> None:
    if _scope.current().graph is not None:
        raise FailedPreconditionError(f"A checkpoint cannot be {action} in a graph or a traced function")


class Checkpoint:
    """Saves and restores variables, models, optimizers and NumPy's generators, alone or in lists and dicts.

    The keywords name them in the file, as those of `tf.train.Checkpoint` do.
    """

    def __init__(self, **objects: Any) -> None:
        self._objects = objects
        _ObjectGraph(objects)  # Refuses what cannot be saved now, and not after hours of training.

    def save(self, prefix: str | os.PathLike[str]) -> None:
        """Writes `PREFIX.index` and its data. A kill leaves the earlier checkpoint there, or the new one."""
        _refuse_in_graph("saved")
        graph = _ObjectGraph(self._objects)
        for path, optimizer in graph.of_type(Optimizer):
            graph.add_slots(path, optimizer)
        target = os.fspath(prefix)
        if not is_url(target):
            if not target or target.endswith("/") or Path(target).expanduser().is_dir():
                raise InvalidArgumentError(f"Give a prefix for the files, such as {Path(target, 'last')}")
            target = str(Path(target).expanduser())
            Path(target).parent.mkdir(parents=True, exist_ok=True)
        values = {_key(path): _value(leaf) for path, leaf in graph.of_type(Variable | np.random.Generator)}
        values[_OBJECT_GRAPH] = graph.serialized()
        handles = [value for value in values.values() if isinstance(value, TensorHandle)]
        context = _scope.current().context or (handles[0].context if handles else default_context())
        with _scope.at_top(context):
            ops.SaveV2(c_path(target), list(values), [""] * len(values), list(values.values()))
        context.wait()

    def restore(self, path: str | os.PathLike[str], *, missing_ok: bool = False) -> bool:
        """Assigns all of the objects or, after an error, none. The file may hold more than they need.

        With `missing_ok`, it gives False where there is no checkpoint, as in the first start of a run.
        """
        _refuse_in_graph("restored")
        try:
            reader = CheckpointReader(path)
        except NotFoundError:
            if missing_ok and not Path(f"{checkpoint_prefix(path)}.index").exists():
                return False
            raise
        graph = _ObjectGraph(self._objects)
        with reader:
            values = [(v, _read(reader, name, v)) for name, v in graph.of_type(Variable)]
            generators = graph.of_type(np.random.Generator)
            states = [(g, json.loads(_read(reader, name, g).item())) for name, g in generators]
            slots = list(_saved_slots(graph, reader))
        for generator, state in states:
            type(generator.bit_generator)().state = state  # Refuses the state of another kind of generator.
        for generator, state in states:
            generator.bit_generator.state = state
        for variable, value in values:
            variable.assign(value)
        # Slots are zeroed and not dropped, since a traced step may hold them.
        for _, optimizer in graph.of_type(Optimizer):
            for _, slot in optimizer._slots.values():
                slot.assign(ops.ZerosLike(slot))
        for optimizer, variable, name, value in slots:
            optimizer.slot(variable, name).assign(value)
        return True
