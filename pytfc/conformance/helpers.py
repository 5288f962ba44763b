"""Short ways for cases to make tensors, graphs, sessions and eager ops through the library under test."""

import itertools
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np

from pytfc._binding import _proto
from pytfc._binding._proto import Message
from pytfc.conformance.api import Api, Port
from pytfc.dtypes import DType, from_numpy

FLOAT, INT32, INT64, BOOL, STRING = DType.float32, DType.int32, DType.int64, DType.bool_, DType.string
TASK = "/job:localhost/replica:0/task:0"
CPU0 = f"{TASK}/device:CPU:0"
CPU1 = f"{TASK}/device:CPU:1"


def as_array(value: Any) -> Any:
    """Python's floats become float32, and its ints int32."""
    array = np.asarray(value)
    if array.dtype.kind in "SU":
        return np.asarray(value, object)
    if isinstance(value, np.ndarray | np.generic):
        return array
    return array.astype({"f": "float32", "i": "int32"}.get(array.dtype.kind, array.dtype))


def cells(c: Api, tensor: Any) -> Any:
    return c.ffi.cast("TF_TString *", c.TF_TensorData(tensor) or 0)


def cell_text(c: Api, cell: Any) -> bytes:
    return bytes(c.ffi.buffer(c.TF_StringGetDataPointer(cell), c.TF_StringGetSize(cell)))


def new_tensor(c: Api, value: Any) -> Any:
    array = as_array(value)
    dtype = from_numpy(array.dtype)
    size = array.size * 24 if dtype is STRING else array.nbytes
    tensor = c.TF_AllocateTensor(dtype, list(array.shape), array.ndim, size)
    if dtype is STRING:
        for index, item in enumerate(array.flat):
            text = item.encode() if isinstance(item, str) else item
            c.TF_StringInit(cells(c, tensor) + index)
            c.TF_StringCopy(cells(c, tensor) + index, text, len(text))
    elif size:
        c.ffi.memmove(c.TF_TensorData(tensor), array.tobytes(), size)
    return tensor


def tensor_shape(c: Api, tensor: Any) -> list[int]:
    return [c.TF_Dim(tensor, index) for index in range(c.TF_NumDims(tensor))]


def tensor_array(c: Api, tensor: Any) -> Any:
    dtype = DType(c.TF_TensorType(tensor))
    count = c.TF_TensorElementCount(tensor)
    array = np.empty(count, dtype.dtype)
    if dtype is STRING:
        array[:] = [cell_text(c, cells(c, tensor) + index) for index in range(count)]
    elif count:
        c.ffi.memmove(array.view(np.uint8), c.TF_TensorData(tensor), array.nbytes)
    return array.reshape(tensor_shape(c, tensor))


def tensor_value(c: Api, tensor: Any) -> Any:
    """The elements, as nested lists."""
    return tensor_array(c, tensor).tolist()


class Memory:
    """Memory of the case's own, `offset` bytes past a 64-byte boundary, that records its deallocations."""

    def __init__(self, c: Api, size: int, offset: int = 0) -> None:
        block = c.new("char[]", size + 128)
        self.data = c.ffi.cast("void *", block + -int(c.ffi.cast("uintptr_t", block)) % 64 + offset)
        self.floats = c.ffi.cast("float *", self.data)
        self.size = size
        self.freed: list[tuple[Any, int]] = []
        self.deallocator = c.callback(
            "void(void *, size_t, void *)", lambda data, length, _: self.freed.append((data, length))
        )
        self._c = c

    def tensor(self, dims: list[int], dtype: DType = FLOAT) -> Any:
        return self._c.TF_NewTensor(dtype, dims, len(dims), self.data, self.size, self.deallocator, None)


def new_buffer(c: Api, kind: str, message: Message) -> Any:
    return c.TF_NewBufferFromString(*serialized(kind, message))


def serialized(kind: str, message: Message) -> tuple[bytes, int]:
    """The data and length arguments of a call that takes a message."""
    data = _proto.encode(kind, message)
    return data, len(data)


def buffer_bytes(c: Api, buffer: Any) -> bytes:
    return bytes(c.ffi.buffer(buffer.data, buffer.length)) if buffer.length else b""


def parsed(c: Api, kind: str, buffer: Any) -> Message:
    return _proto.decode(kind, buffer_bytes(c, buffer))


def exported(c: Api, kind: str, call: Callable[..., None], *arguments: Any) -> Message:
    """The message that `call` writes to the buffer that is its last argument."""
    buffer = c.TF_NewBuffer()
    call(*arguments, buffer)
    return parsed(c, kind, buffer)


def shape(*dims: int) -> Message:
    """An AttrValue that holds a shape."""
    return {"shape": _proto.shape_message(dims)}


def func(name: str) -> Message:
    """An AttrValue that names a function."""
    return {"func": {"name": name}}


def attr_value(value: Any) -> Message:
    """An AttrValue from a DType, bool, int, float, string or array, or a list of one of those."""
    if isinstance(value, dict):
        return value
    if isinstance(value, list):
        items = [attr_value(item) for item in value]
        return {"list": {key: [item[key] for item in items] for key in (items[0] if items else ())}}
    if isinstance(value, np.ndarray):
        dtype = from_numpy(value.dtype)
        content = {"string_val": list(value.flat)} if dtype is STRING else {"tensor_content": value.tobytes()}
        return {"tensor": {"dtype": dtype, "tensor_shape": _proto.shape_message(value.shape), **content}}
    return {{DType: "type", bool: "b", int: "i", float: "f", str: "s", bytes: "s"}[type(value)]: value}


def node_def(name: str, op: str, /, *inputs: str, device: str = "", **attrs: Any) -> Message:
    values = {key: attr_value(value) for key, value in attrs.items()}
    return {"name": name, "op": op, "input": list(inputs), "device": device, "attr": values}


def const_def(name: str, value: Any) -> Message:
    array = as_array(value)
    return node_def(name, "Const", dtype=from_numpy(array.dtype), value=array)


def graph_def(*nodes: Message, **fields: Any) -> Message:
    return {"node": list(nodes), "versions": {"producer": 1000}, **fields}


def in_thread(function: Callable[[], Any]) -> "Future[Any]":
    future: Future[Any] = Future()

    def work() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


class Graph:
    def __init__(self, c: Api, pointer: Any = None) -> None:
        self.c = c
        self.pointer = pointer or c.TF_NewGraph()
        self._numbers = itertools.count()

    def begin(self, op: str, /, *inputs: Port | list[Port], name: str = "", **attrs: Any) -> Any:
        """An unfinished operation."""
        description = self.c.TF_NewOperation(self.pointer, op, name or f"{op}_{next(self._numbers)}")
        for item in inputs:
            if isinstance(item, list):
                self.c.TF_AddInputList(description, item, len(item))
            else:
                self.c.TF_AddInput(description, item)
        for key, value in attrs.items():
            self.c.TF_SetAttrValueProto(description, key, *serialized("AttrValue", attr_value(value)))
        return description

    def finish(self, description: Any) -> Port:
        return Port(self.c.TF_FinishOperation(description))

    def op(
        self,
        op: str,
        /,
        *inputs: Port | list[Port],
        after: Sequence[Port] = (),
        device: str = "",
        **attrs: Any,
    ) -> Port:
        description = self.begin(op, *inputs, **attrs)
        for control in after:
            self.c.TF_AddControlInput(description, control)
        if device:
            self.c.TF_SetDevice(description, device)
        return self.finish(description)

    def const(self, value: Any, name: str = "") -> Port:
        array = as_array(value)
        return self.op("Const", name=name, dtype=from_numpy(array.dtype), value=array)

    def placeholder(self, name: str = "", dtype: DType = FLOAT, dims: list[int] | None = None) -> Port:
        return self.op("Placeholder", name=name, dtype=dtype, shape={"shape": _proto.shape_message(dims)})

    def variable(self, name: str, value: Any) -> tuple[Port, Port]:
        """A resource variable, and the operation that gives it `value`."""
        array = as_array(value)
        handle = self.op(
            "VarHandleOp",
            name=name,
            shared_name=name,
            dtype=from_numpy(array.dtype),
            shape=shape(*array.shape),
        )
        return handle, self.op("AssignVariableOp", handle, self.const(array))

    def find(self, name: str) -> Port:
        operation = self.c.TF_GraphOperationByName(self.pointer, name)
        assert operation, f"no operation {name} among {self.names()}"
        return Port(operation)

    def names(self) -> list[str]:
        position = self.c.new("size_t *")
        operations = iter(lambda: self.c.TF_GraphNextOperation(self.pointer, position), None)
        return [self.c.TF_OperationName(operation) for operation in operations]

    def shape(self, output: Port) -> list[int] | None:
        rank = self.c.TF_GraphGetTensorNumDims(self.pointer, output)
        if rank < 0:
            return None
        dims = self.c.new("int64_t[]", rank)
        self.c.TF_GraphGetTensorShape(self.pointer, output, dims, rank)
        return list(dims)

    def node_def(self, operation: Port) -> Message:
        return exported(self.c, "NodeDef", self.c.TF_OperationToNodeDef, operation)

    def graph_def(self) -> Message:
        return exported(self.c, "GraphDef", self.c.TF_GraphToGraphDef, self.pointer)

    def load(self, message: Message, options: Any = None) -> Any:
        """Imports a GraphDef, and gives the TF_ImportGraphDefResults."""
        options = options or self.c.TF_NewImportGraphDefOptions()
        return self.c.TF_GraphImportGraphDefWithResults(
            self.pointer, new_buffer(self.c, "GraphDef", message), options
        )

    def to_function(
        self,
        name: str,
        inputs: list[Port],
        outputs: list[Port],
        body: list[Port] | None = None,
        output_names: list[str] | None = None,
    ) -> Any:
        count = -1 if body is None else len(body)
        return self.c.TF_GraphToFunction(
            self.pointer,
            name,
            0,
            count,
            body,
            len(inputs),
            inputs,
            len(outputs),
            outputs,
            output_names,
            None,
            None,
        )

    def add_function(self, function: Any) -> None:
        self.c.TF_GraphCopyFunction(self.pointer, function, None)

    def run(self, fetch: Port, feeds: Mapping[Port, Any] | None = None) -> Any:
        """One value, from a new session."""
        return Session(self).run([fetch], feeds)[0]


def unary_function(c: Api, name: str, op: str, dtype: DType = FLOAT) -> Any:
    body = Graph(c)
    x = body.placeholder("x", dtype)
    return body.to_function(name, [x], [body.op(op, x, name="y")])


def endless_loop(graph: Graph, start: Port) -> Port:
    """A While over an int32 whose condition always holds."""
    c = graph.c
    condition = Graph(c)
    x = condition.placeholder("x", INT32)
    graph.add_function(condition.to_function("always", [x], [condition.op("Equal", x, x)]))
    graph.add_function(unary_function(c, "negate", "Neg", INT32))
    return graph.op("While", [start], cond=func("always"), body=func("negate"))


def session_options(c: Api, **config: Any) -> Any:
    options = c.TF_NewSessionOptions()
    c.TF_SetConfig(options, *serialized("Config", config))
    return options


class Session:
    def __init__(self, graph: Graph, pointer: Any = None, **config: Any) -> None:
        self.c = graph.c
        self.pointer = pointer or self.c.TF_NewSession(graph.pointer, session_options(self.c, **config))

    def run_tensors(
        self,
        fetches: list[Port],
        feeds: Mapping[Port, Any] | None = None,
        targets: Sequence[Port] = (),
        options: Any = None,
        metadata: Any = None,
    ) -> list[Any]:
        c, feeds = self.c, feeds or {}
        values = [
            value if isinstance(value, c.ffi.CData) else new_tensor(c, value) for value in feeds.values()
        ]
        results = c.new("TF_Tensor *[]", len(fetches))
        c.TF_SessionRun(
            self.pointer,
            options,
            list(feeds),
            values,
            len(feeds),
            fetches,
            results,
            len(fetches),
            list(targets),
            len(targets),
            metadata,
        )
        return [c.own(result) for result in results]

    def run(self, fetches: list[Port], feeds: Mapping[Port, Any] | None = None, **more: Any) -> list[Any]:
        return [tensor_value(self.c, tensor) for tensor in self.run_tensors(fetches, feeds, **more)]


def new_handle(c: Api, value: Any) -> Any:
    return c.TFE_NewTensorHandle(new_tensor(c, value))


def handle_value(c: Api, handle: Any) -> Any:
    return tensor_value(c, c.TFE_TensorHandleResolve(handle))


class Context:
    def __init__(self, c: Api, asynchronous: bool = False, cpus: int = 1, pointer: Any = None) -> None:
        self.c = c
        options = c.TFE_NewContextOptions()
        c.TFE_ContextOptionsSetAsync(options, asynchronous)
        c.TFE_ContextOptionsSetConfig(options, *serialized("Config", {"device_count": {"CPU": cpus}}))
        self.pointer = pointer or c.TFE_NewContext(options)

    def handle(self, value: Any) -> Any:
        return value if isinstance(value, self.c.ffi.CData) else new_handle(self.c, value)

    def op(self, name: str, /, *inputs: Any, device: str = "", **attrs: Any) -> Any:
        """An op that is ready to execute. An input is a handle or a value; a tuple of them is a list."""
        c = self.c
        op = c.TFE_NewOp(self.pointer, name)
        for item in inputs:
            if isinstance(item, tuple):
                c.TFE_OpAddInputList(op, [self.handle(part) for part in item], len(item))
            else:
                c.TFE_OpAddInput(op, self.handle(item))
        for key, value in attrs.items():
            c.TFE_OpSetAttrValueProto(op, key, *serialized("AttrValue", attr_value(value)))
        if device:
            c.TFE_OpSetDevice(op, device)
        return op

    def execute(self, op: Any, room: int = 8) -> list[Any]:
        results = self.c.new("TFE_TensorHandle *[]", room)
        count = self.c.new("int *", room)
        self.c.TFE_Execute(op, results, count)
        return [self.c.own(results[index]) for index in range(count[0])]

    def call(self, name: str, /, *inputs: Any, **attrs: Any) -> list[Any]:
        return self.execute(self.op(name, *inputs, **attrs))

    def result(self, op: Any) -> Any:
        """Executes an op that has one result, and gives its value."""
        (handle,) = self.execute(op)
        return handle_value(self.c, handle)

    def value(self, name: str, /, *inputs: Any, **attrs: Any) -> Any:
        return self.result(self.op(name, *inputs, **attrs))

    def variable(self, name: str, value: Any, device: str = "") -> Any:
        array = as_array(value)
        dtype = from_numpy(array.dtype)
        (handle,) = self.call(
            "VarHandleOp", dtype=dtype, shape=shape(*array.shape), shared_name=name, device=device
        )
        self.call("AssignVariableOp", handle, array)
        return handle
