"""The graph that a Python function is traced into."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import Any

from pytfc import ops
from pytfc._binding._calls import Pointer
from pytfc._binding._op_signature import OpSignature
from pytfc._eager._spec import Shape
from pytfc._eager._value import Value
from pytfc._graph._function import Function
from pytfc._graph._graph import Graph, Operation, Output
from pytfc._handle import TensorHandle
from pytfc.dtypes import DType
from pytfc.errors import ClosedError

# An eager tensor up to this size that can have no gradient becomes a constant, so that shapes can use it.
_MAX_EMBEDDED = 128
_READS = frozenset({"ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape"})
_serial = itertools.count()


class Body(Graph):
    """Takes tensors from outside as further parameters, and keeps side effects in program order."""

    def __init__(self, name: str, outer: Graph | None) -> None:
        super().__init__()
        self._name = f"{re.sub('[^A-Za-z0-9_]', '', name) or 'function'}_{next(_serial)}"
        self._outer = outer
        self.parameters: list[Output] = []
        self.captures: dict[Value, Output] = {}
        self.new_variables = 0
        self.depends_on_variable_identity = False
        self._last_write: list[Operation] = []
        self._reads_since: list[Operation] = []

    @property
    def pointer(self) -> Pointer:
        if self.closed:
            raise ClosedError("This tensor exists only inside the traced function or branch that made it")
        return super().pointer

    def outermost_graph(self) -> Graph | None:
        return self._outer.outermost_graph() if isinstance(self._outer, Body) else self._outer

    def count_new_variable(self) -> None:
        self.new_variables += 1
        if isinstance(self._outer, Body):
            self._outer.count_new_variable()

    def placeholder(self, dtype: DType, shape: Shape) -> Output:
        with self.as_default():
            result = ops.Placeholder(dtype=dtype, shape=shape, name="input")
        assert isinstance(result, Output)
        return result

    def add_parameter(self, dtype: DType, shape: Shape) -> Output:
        self.parameters.append(self.placeholder(dtype, shape))
        return self.parameters[-1]

    def _adopt(self, value: Value) -> Output:
        if isinstance(value, Output) and value.graph is self:
            return value
        is_plain = value.dtype.is_integer or value.dtype in (DType.bool_, DType.string)
        if isinstance(value, TensorHandle) and is_plain and value.size <= _MAX_EMBEDDED:
            return super()._adopt(value)
        return self.capture(value)

    def _control_inputs(self, signature: OpSignature) -> list[Operation]:
        if signature.name == "Placeholder":
            return []
        before = super()._control_inputs(signature)
        if not signature.is_stateful:
            return before
        return before + (
            self._last_write if signature.name in _READS else self._reads_since or self._last_write
        )

    def _add_op(self, signature: OpSignature, *arguments: Any, **options: Any) -> Operation:
        operation = super()._add_op(signature, *arguments, **options)
        if signature.name in _READS:
            self._reads_since.append(operation)
        elif signature.is_stateful:
            self._last_write = [operation]
            self._reads_since = []
        return operation

    def finish(self, captures: Sequence[Value], results: Sequence[Value]) -> Function:
        """The function takes the parameters, and then `captures`: this body's own, and maybe others."""
        inputs = [*self.parameters, *(self.capture(value) for value in captures)]
        with self.as_default():
            outputs: list[Any] = [ops.Identity(result) for result in results]
        return Function(self, self._name, inputs, outputs, self._last_write)

    def capture(self, value: Value) -> Output:
        if value not in self.captures:
            self.captures[value] = self.placeholder(value.dtype, value.shape)
        return self.captures[value]
