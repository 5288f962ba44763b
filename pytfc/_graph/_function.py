"""`TF_Function`: a graph that is called like an op."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pytfc._binding import _proto
from pytfc._binding._calls import NULL, Owner, Pointer, c_text, call, call_for_bytes, lib, own
from pytfc._binding._op_signature import OpSignature
from pytfc._eager import _execute, _scope
from pytfc._eager._context import Context
from pytfc._eager._value import TensorLike, Value
from pytfc._graph import _library
from pytfc._graph._graph import Graph, Operation, Output, port_of
from pytfc.dtypes import DType


def _forget(context: weakref.ref[Context], name: bytes) -> None:
    owner = context()
    pointer = None if owner is None else owner._pointer
    if pointer is not None:
        lib.TFE_ContextRemoveFunction(pointer, name, NULL)


def _parse(function_def: bytes) -> Pointer:
    return call(lib.TF_FunctionImportFunctionDef, function_def, len(function_def))


class _Definition:
    """Shared by a Function and those that call it. When it goes, contexts drop their copies."""

    def __init__(self, pointer: Pointer, name: bytes, callees: Iterable[_Definition]) -> None:
        self.pointer = pointer
        self.name = name
        self.callees = list(callees)
        self.calls: weakref.WeakKeyDictionary[Context, Pointer] = weakref.WeakKeyDictionary()

    def add_to_context(self, context: Context) -> Pointer:
        """Gives an op that calls the function."""
        op = self.calls.get(context)
        if op is None:
            for callee in self.callees:
                callee.add_to_context(context)
            call(lib.TFE_ContextAddFunction, context.pointer, self.pointer)
            weakref.finalize(self, _forget, weakref.ref(context), self.name).atexit = False
            op = self.calls[context] = _execute.new_op(context, self.name, _scope.TOP)
        return op

    def add_to_graph(self, graph: Graph) -> None:
        if self not in graph._callees:
            for callee in self.callees:
                callee.add_to_graph(graph)
            call(lib.TF_GraphCopyFunction, graph.pointer, self.pointer, NULL)
            graph._callees[self] = None


class Function(Owner):
    """The part of a graph between `inputs` and `outputs`. Each call also runs `control_outputs`.

    `body` lists its operations, unless they are all of the graph's. Like an op, a call runs at once or adds
    to a graph. It gives one tensor, or a tuple of any other number.
    """

    def __init__(
        self,
        graph: Graph,
        name: str,
        inputs: Sequence[Output],
        outputs: Sequence[Output],
        control_outputs: Sequence[Operation] = (),
        *,
        body: Sequence[Operation] | None = None,
    ) -> None:
        nodes = (-1, NULL) if body is None else (len(body), [operation.pointer for operation in body])
        controls = [operation.pointer for operation in control_outputs]
        function = call(
            lib.TF_GraphToFunctionWithControlOutputs,
            *(graph.pointer, c_text(name), False, *nodes),
            *(len(inputs), [port_of(value) for value in inputs]),
            *(len(outputs), [port_of(value) for value in outputs], NULL),
            *(len(controls), controls, NULL, NULL, NULL),
        )
        self._take(function, graph._callees)
        if lib.TF_GraphNumFunctions(graph.pointer) > len(graph._callees):
            # Those that were imported, or made for gradients.
            known = {callee.name for callee in graph._callees}
            (_, caller), *others = _library.with_private_callees(self.to_function_def(), graph, known)
            callees = [_Definition(own(_parse(data), lib.TF_DeleteFunction), key, ()) for key, data in others]
            self._take(_parse(caller), [*graph._callees, *callees])

    @classmethod
    def from_function_def(cls, function_def: bytes) -> Function:
        function = cls.__new__(cls)
        function._take(_parse(function_def), ())
        return function

    def _take(self, new_function: Pointer, callees: Iterable[_Definition]) -> None:
        self._pointer = own(new_function, lib.TF_DeleteFunction)
        op_def = _proto.decode("FunctionHead", self.to_function_def()).get("signature", {})
        self._signature = OpSignature({"name": "", **op_def})
        self.name = self._signature.name
        self._definition: _Definition | None = _Definition(self._pointer, self._signature.c_name, callees)

    def _rewrite(self, change: Callable[[bytes], bytes]) -> None:
        """Changes the FunctionDefs of this function and of its callees, before any of them is in use."""
        assert self._definition is not None
        for definition in self._definition, *self._definition.callees:
            old = call_for_bytes(lib.TF_FunctionToFunctionDef, definition.pointer)
            if (new := change(old)) != old:
                definition.pointer = own(_parse(new), lib.TF_DeleteFunction)
        self._pointer = self._definition.pointer

    @property
    def input_types(self) -> list[DType]:
        return [DType(argument.type) for argument in self._signature.inputs]

    @property
    def output_types(self) -> list[DType]:
        return [DType(argument.type) for argument in self._signature.outputs]

    def to_function_def(self) -> bytes:
        return call_for_bytes(lib.TF_FunctionToFunctionDef, self.pointer)

    def close(self) -> None:
        """The graphs and functions that call this one keep working."""
        super().close()
        self._definition = None

    def _add_to(self, place: Graph | Context) -> Pointer:
        definition = self._definition
        self.pointer  # noqa: B018 (raises if closed)
        assert definition is not None
        if isinstance(place, Context):
            return definition.add_to_context(place)
        definition.add_to_graph(place)
        return None

    def _call(self, place: Graph | Context, inputs: Sequence[Value]) -> Sequence[Value]:
        definition = self._definition  # noqa: F841 (keeps it in the context, if another thread closes this)
        op = self._add_to(place)
        signature = self._signature
        if isinstance(place, Graph):
            return place._add_op(signature, [[value] for value in inputs], {}, None).outputs
        scope = _scope.current()
        if scope.device or scope.cancellation or place.closed:
            op = _execute.new_op(place, signature.c_name, scope)
        return _execute.run(place, op, inputs, [], len(signature.outputs))

    def __call__(self, *inputs: TensorLike) -> Any:
        from pytfc._eager._dispatch import choose_place, convert

        types = self.input_types
        place = choose_place(inputs)
        if len(inputs) != len(types):
            raise TypeError(f"{self!r} takes {len(types)} tensors, but got {len(inputs)}")
        results = self._call(place, [convert(*pair, place) for pair in zip(inputs, types, strict=True)])
        return results[0] if len(results) == 1 else tuple(results)

    def __repr__(self) -> str:
        return f"<Function {self.name!r}>"
