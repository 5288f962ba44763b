"""A loaded model's variables, and its signatures as functions of them. Inference needs none of this."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence

from pytfc import ops
from pytfc._binding import _proto
from pytfc._binding._calls import NULL, call, ffi, lib, own
from pytfc._eager._context import Context, default_context
from pytfc._eager._dispatch import convert
from pytfc._eager._spec import TensorSpec
from pytfc._eager._value import Value
from pytfc._graph._function import Function
from pytfc._graph._graph import Graph, Operation, Output, port_of
from pytfc._graph._session import Session
from pytfc._handle import TensorHandle, wrap
from pytfc._model._confinement import mark_file_ops
from pytfc._variable import Variable
from pytfc.dtypes import DType

_REFERENCE_VARIABLES = ("Variable", "VariableV2")
_VARIABLES = ("VarHandleOp", *_REFERENCE_VARIABLES)
_serial = itertools.count()


def _holds_state(node: Operation) -> bool:
    """Variables, and resources such as tables."""
    makes_resource = not node.inputs or node.type.endswith("PartitionedCall")
    return node.type in _VARIABLES or (makes_resource and [o.dtype for o in node.outputs] == [DType.resource])


def _fetch_handles(session: Session, nodes: Sequence[Operation]) -> dict[str, TensorHandle]:
    """A resource tensor holds its resource, so these work in any context."""
    outputs = []
    for node in nodes:
        if node.type not in _REFERENCE_VARIABLES:
            outputs.append(node.outputs[0])
            continue
        # Both kinds of variable are one resource here, found by its name.
        with node.graph.as_default():
            attrs = {name: node.attr(name) for name in ("dtype", "shape", "container")}
            handle = ops.VarHandleOp(**attrs, shared_name=node.attr("shared_name") or node.name)
        assert isinstance(handle, Output)
        outputs.append(handle)
    results = ffi.new("TF_Tensor *[]", len(nodes))
    if nodes:
        ports = [port_of(output) for output in outputs]
        call(
            lib.TF_SessionRun, session.pointer, NULL, NULL, NULL, 0, ports, results, len(ports), NULL, 0, NULL
        )
    tensors = [own(tensor, lib.TF_DeleteTensor) for tensor in results]
    handles = [wrap(call(lib.TFE_NewTensorHandle, tensor), default_context()) for tensor in tensors]
    return {node.name: handle for node, handle in zip(nodes, handles, strict=True)}


def listed_as_trainable(message: bytes, tags: Sequence[str]) -> dict[str, bool]:
    """The nodes in a TensorFlow 1 model's collection."""
    for graph in _proto.decode("StateOfModel", message).get("meta_graphs", ()):
        if set(graph.get("meta_info_def", {}).get("tags", ())) == set(tags):
            listed = (graph.get("collection_def", {}).get("trainable_variables") or {}).get("bytes_list", {})
            variables = (_proto.decode("VariableDef", item) for item in listed.get("value", ()))
            return {variable.get("variable_name", "").partition(":")[0]: True for variable in variables}
    return {}


class ModelState:
    def __init__(self, session: Session, trainable: Mapping[str, bool], folders: Sequence[bytes]) -> None:
        """`trainable` tells of variables by node name, in the model's order. If it is empty, all are.

        `folders` are the model's own, or b"", and those that it was granted.
        """
        self.session = session
        self._folders = folders
        by_name = {node.name: node for node in session.graph.operations if node.type in _VARIABLES}
        handles = _fetch_handles(session, list(by_name.values()))
        self.variables: dict[str, Variable] = {}
        for name in (name for name in {**trainable, **by_name} if name in by_name):
            spec = TensorSpec(by_name[name].attr("shape"), by_name[name].attr("dtype"), name)
            self.variables[name] = Variable._over(
                handles[name], spec, spec.dtype.has_gradient and trainable.get(name, not trainable)
            )
        self._functions: dict[tuple[tuple[str, ...], ...], tuple[Function, list[tuple[Value, DType]]]] = {}

    def _make_function(
        self, feeds: Iterable[str], fetches: Iterable[str]
    ) -> tuple[Function, list[tuple[Value, DType]]]:
        graph = self.session.graph
        inputs = [graph.output(name) for name in feeds]
        outputs = [graph.output(name) for name in fetches]
        state: dict[Operation, None] = {}
        body: dict[Operation, None] = {}
        fed = set(inputs)
        pending = [output.operation for output in outputs if output not in fed]
        while pending:
            node = pending.pop()
            if _holds_state(node):
                state[node] = None
            elif node not in body:
                body[node] = None
                pending += [
                    value.operation for value in node.inputs if value not in fed
                ] + node.control_inputs
        inputs += [node.outputs[0] for node in state]
        function = Function(graph, f"signature_{next(_serial)}", inputs, outputs, body=list(body))
        function._rewrite(lambda function_def: mark_file_ops(function_def, self._folders))
        others = _fetch_handles(self.session, [node for node in state if node.name not in self.variables])
        held: dict[str, Value] = {**others, **self.variables}
        return function, [(held[node.name], node.outputs[0].dtype) for node in state]

    def call(
        self, feeds: Mapping[str, Value], fetches: Sequence[str], place: Graph | Context
    ) -> Sequence[Value]:
        """Runs or traces the part of the graph between tensors, so that tapes see it."""
        key = tuple(feeds), tuple(fetches)
        if key not in self._functions:
            self._functions[key] = self._make_function(*key)
        function, state = self._functions[key]
        held = [convert(value, dtype, place) for value, dtype in state]
        return function._call(place, [*feeds.values(), *held])
