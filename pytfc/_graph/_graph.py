"""Graphs, their operations and the outputs of those."""

from __future__ import annotations

import collections
import contextlib
import itertools
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pytfc._binding import _attrs, _proto
from pytfc._binding._arrays import Array, to_array
from pytfc._binding._calls import Pointer, c_text, call, call_for_bytes, ffi, lib, own, text
from pytfc._binding._op_signature import OpSignature
from pytfc._binding._tensor import new_tensor, tensor_array
from pytfc._eager import _scope
from pytfc._eager._spec import Shape, as_shape, describe
from pytfc._eager._value import Value
from pytfc._handle import TensorHandle
from pytfc.dtypes import DType
from pytfc.errors import InvalidArgumentError, NotFoundError

_CONST = OpSignature(
    {"name": "Const", "attr": [{"name": "value", "type": "tensor"}, {"name": "dtype", "type": "type"}]}
)


def port_of(output: Output) -> tuple[Pointer, int]:
    return output.operation._node, output.index


class Operation:
    """A node of a graph, which owns it."""

    def __init__(self, graph: Graph, node: Pointer, keeps_alive: Pointer) -> None:
        self.graph = graph
        self._node = node
        self._keeps_alive = keeps_alive
        self.name = text(lib.TF_OperationName(node))
        self.type = text(lib.TF_OperationOpType(node))

    @property
    def pointer(self) -> Pointer:
        self.graph.pointer  # noqa: B018 (raises if closed)
        return self._node

    @property
    def device(self) -> str:
        return text(lib.TF_OperationDevice(self.pointer))

    @property
    def inputs(self) -> list[Output]:
        ports = [
            lib.TF_OperationInput((self._node, i)) for i in range(lib.TF_OperationNumInputs(self.pointer))
        ]
        return [self.graph._output(port.oper, port.index) for port in ports]

    @property
    def outputs(self) -> list[Output]:
        return [self.graph._output(self._node, i) for i in range(lib.TF_OperationNumOutputs(self.pointer))]

    @property
    def control_inputs(self) -> list[Operation]:
        nodes = ffi.new("TF_Operation *[]", lib.TF_OperationNumControlInputs(self.pointer))
        lib.TF_OperationGetControlInputs(self._node, nodes, len(nodes))
        return [self.graph._operation(node) for node in nodes]

    def attr(self, name: str) -> Any:
        """The value of an attr. Strings come as bytes, tensors as arrays and functions as their names."""
        key = c_text(name)
        about = call(lib.TF_OperationGetAttrMetadata, self.pointer, key)
        if about.type == lib.TF_ATTR_TENSOR and not about.is_list:
            result = ffi.new("TF_Tensor **")
            call(lib.TF_OperationGetAttrTensor, self._node, key, result)
            return tensor_array(own(result[0], lib.TF_DeleteTensor))
        encoded = call_for_bytes(lib.TF_OperationGetAttrValueProto, self._node, key)
        return _attrs.from_message(_proto.decode("AttrValue", encoded))

    def __repr__(self) -> str:
        return f"<Operation {self.name!r} {self.type}>"


class Output(Value):
    """A tensor of a graph. It has a value only while a session or a function runs."""

    def __init__(self, operation: Operation, index: int) -> None:
        self.operation = operation
        self.index = index
        self.graph = operation.graph
        self.name = f"{operation.name}:{index}"

    @property
    def dtype(self) -> DType:
        return DType(lib.TF_OperationOutputType(port_of(self)))

    @property
    def shape(self) -> Shape:
        graph = self.graph.pointer
        rank = call(lib.TF_GraphGetTensorNumDims, graph, port_of(self))
        if rank < 0:
            return None
        dims = ffi.new("int64_t[]", rank)
        call(lib.TF_GraphGetTensorShape, graph, port_of(self), dims, rank)
        return as_shape(list(dims))

    def set_shape(self, shape: Sequence[int | None] | None) -> None:
        """Adds to what is known of the shape."""
        if shape is not None:
            dims = [-1 if size is None else size for size in shape]
            call(lib.TF_GraphSetTensorShape, self.graph.pointer, port_of(self), dims, len(dims))

    def constant_value(self) -> Array | None:
        """The value, if it depends on no feed and no state."""
        result = ffi.new("TF_Tensor **")
        if not call(lib.TF_TryEvaluateConstant, self.graph.pointer, port_of(self), result):
            return None
        return tensor_array(own(result[0], lib.TF_DeleteTensor))

    def _view(self) -> Array:
        raise TypeError(
            f"{self!r} has no value until its graph runs. To branch or loop on it, use pytfc.cond or "
            "pytfc.while_loop"
        )

    def __repr__(self) -> str:
        return f"<Output {self.name!r} {describe(self.dtype, None if self.graph.closed else self.shape)}>"


class Graph(_scope.Selectable):
    """A `TF_Graph`. Inside `with graph.as_default():`, the calls of `pytfc.ops` add operations to it.

    Closing it leaves its sessions usable.
    """

    _field = "graph"

    def __init__(self) -> None:
        self._pointer = own(lib.TF_NewGraph(), lib.TF_DeleteGraph)
        lib.TF_SetRequireShapeInferenceFns(self._pointer, False)
        # Each operation and output has one Python object at a time, so that they can be compared and hashed.
        self._members: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()
        self._name_counts: collections.Counter[str] = collections.Counter()
        self._lock = threading.RLock()
        self._nodes: list[Pointer] = []
        self._callees: dict[Any, None] = {}  # The definitions of the functions that were added, in order.
        self._exposures: list[Any] = []  # What was added to reach inner tensors.

    @classmethod
    def from_graph_def(cls, graph_def: bytes | str) -> Graph:
        graph = cls()
        graph.import_graph_def(graph_def)
        return graph

    def import_graph_def(
        self, graph_def: bytes | str, *, prefix: str = "", input_map: Mapping[str, Output] | None = None
    ) -> None:
        """Adds the nodes of a GraphDef: bytes for the binary format, or a str for the text format.

        `input_map` replaces tensors of the GraphDef, by name, with tensors of this graph.
        """
        graph = self.pointer
        if isinstance(graph_def, str):
            source = graph_def.removeprefix("\ufeff").encode()
            buffer = own(call(lib.TFC_GraphDefFromText, source, len(source)), lib.TF_DeleteBuffer)
        else:
            data = ffi.from_buffer(graph_def)
            buffer = ffi.new("TF_Buffer *", {"data": data, "length": len(data)})
        options = own(lib.TF_NewImportGraphDefOptions(), lib.TF_DeleteImportGraphDefOptions)
        lib.TF_ImportGraphDefOptionsSetPrefix(options, c_text(prefix))
        for name, output in (input_map or {}).items():
            node, _, index = name.partition(":")
            port = port_of(self._adopt(output))
            lib.TF_ImportGraphDefOptionsAddInputMapping(options, c_text(node), int(index or 0), port)
        call(lib.TF_GraphImportGraphDef, graph, buffer, options)

    def to_graph_def(self) -> bytes:
        return call_for_bytes(lib.TF_GraphToGraphDef, self.pointer)

    @property
    def operations(self) -> list[Operation]:
        return [self._operation(node) for node in self._all_nodes()]

    def operation(self, name: str) -> Operation:
        return self._operation(find_node(self.pointer, name))

    def output(self, name: str) -> Output:
        """The tensor "node:1", or "node" for "node:0"."""
        port = call(lib.TFC_GraphOutputByName, self.pointer, c_text(name))
        return self._output(port.oper, port.index)

    @contextlib.contextmanager
    def control_dependencies(self, before: Iterable[Operation | Output]) -> Iterator[None]:
        """The operations that a `with` block adds will run after these."""
        operations = [item.operation if isinstance(item, Output) else item for item in before]
        for operation in operations:
            if operation.graph is not self:
                raise InvalidArgumentError(f"{operation!r} belongs to another graph")
        with _scope.changed(graph=self, control_inputs=(*_scope.current().control_inputs, *operations)):
            yield

    def _all_nodes(self) -> list[Pointer]:
        """Oldest first. The list grows with the graph."""
        with self._lock:
            graph = self.pointer
            position = ffi.new("size_t *", len(self._nodes))
            while node := lib.TF_GraphNextOperation(graph, position):
                self._nodes.append(node)
            return self._nodes

    def _operation(self, node: Pointer) -> Operation:
        with self._lock:
            found: Operation | None = self._members.get(node)
            if found is None:
                self._members[node] = found = Operation(self, node, self.pointer)
            return found

    def _output(self, node: Pointer, index: int) -> Output:
        with self._lock:
            found: Output | None = self._members.get((node, index))
            if found is None:
                self._members[node, index] = found = Output(self._operation(node), index)
            return found

    def _adopt(self, value: Value) -> Output:
        """`value` as a tensor of this graph."""
        if isinstance(value, Output) and value.graph is self:
            return value
        if not isinstance(value, TensorHandle):
            raise InvalidArgumentError(f"{value!r} belongs to another graph")
        if value.dtype in (DType.resource, DType.variant):
            raise InvalidArgumentError(
                "A graph cannot hold an eager variable or resource: use pytfc.function"
            )
        return self._constant(value._view(), value.dtype)

    def _constant(self, array: Array, dtype: DType) -> Output:
        attrs = {"value": new_tensor(array, dtype, share=False), "dtype": dtype}
        return self._add_op(_CONST, [], attrs, None, ordered=False).outputs[0]

    def _free_name(self, stem: str) -> bytes:
        for count in itertools.count(self._name_counts[stem]):
            name = c_text(f"{stem}_{count}" if count else stem)
            if not lib.TF_GraphOperationByName(self.pointer, name):
                break
        self._name_counts[stem] = count
        return name

    def _control_inputs(self, signature: OpSignature) -> list[Operation]:
        return [operation for operation in _scope.current().control_inputs if operation.graph is self]

    def _add_op(
        self,
        signature: OpSignature,
        inputs: Sequence[Sequence[Any]],
        attrs: dict[str, Any],
        name: str | None,
        ordered: bool = True,
    ) -> Operation:
        """`inputs` has a list of this graph's outputs for each argument."""
        graph = self.pointer
        device = _scope.current().device
        # Whatever may raise comes first: a description cannot be given up.
        settings: list[tuple[Any, ...]] = []
        for key, value in attrs.items():
            kind = signature.attr_types[key]
            if kind == "tensor":
                tensor = value if isinstance(value, ffi.CData) else new_tensor(*to_array(value), share=False)
                settings.append((lib.TF_SetAttrTensor, key.encode(), tensor))
            else:
                encoded = _attrs.encode(key, kind, value)
                settings.append((lib.TF_SetAttrValueProto, key.encode(), encoded, len(encoded)))
        with self._lock:
            before = self._control_inputs(signature) if ordered else []
            description = lib.TF_NewOperation(
                graph, signature.c_name, self._free_name(name or signature.name)
            )
            for argument, group in zip(signature.inputs, inputs, strict=True):
                if argument.is_list:
                    lib.TF_AddInputList(description, [port_of(output) for output in group], len(group))
                else:
                    lib.TF_AddInput(description, port_of(group[0]))
            for operation in before:
                lib.TF_AddControlInput(description, operation._node)
            for setter, *arguments in settings:
                setter(description, *arguments, ffi.NULL)  # The finish reports a mistake.
            lib.TF_SetDevice(description, device)
            return self._operation(call(lib.TF_FinishOperation, description))


def find_node(graph: Pointer, name: str) -> Pointer:
    node = lib.TF_GraphOperationByName(graph, c_text(name))
    if not node:
        raise NotFoundError(f"The graph has no operation {name!r}")
    return node
