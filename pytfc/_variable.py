"""Tensors that can change."""

from __future__ import annotations

from typing import Any

import numpy as np

from pytfc import ops
from pytfc._binding._arrays import Array, TypeLike
from pytfc._eager import _scope
from pytfc._eager._spec import Shape, TensorSpec, describe, shapes_fit
from pytfc._eager._value import TensorLike, Value
from pytfc._graph._graph import Operation, Output
from pytfc._handle import TensorHandle
from pytfc._tracing._body import Body
from pytfc.dtypes import DType, as_dtype
from pytfc.errors import ClosedError, InvalidArgumentError

# TensorFlow's name for a resource that no device holds, and that goes with its last handle.
_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"


def _known_value(value: TensorLike) -> TensorLike:
    known = value.constant_value() if isinstance(value, Output) else value
    if known is None:
        raise InvalidArgumentError(
            "The first value of a variable cannot depend on the run of a traced function"
        )
    return known


class Variable(Value):
    """A tensor of fixed type and shape whose value can be assigned. Ops read it when they take it.

    One that is made in a `Graph` has its value in each session, once that has run its `initializer`.
    Tapes watch the floating-point variables that are `trainable`.
    """

    initializer: Operation | None = None
    # For a parameter of a traced function: the variable that was passed, and that function's body.
    _argument: tuple[Variable, Body] | None = None

    def __init__(
        self,
        value: TensorLike,
        dtype: TypeLike | None = None,
        *,
        name: str = "Variable",
        trainable: bool = True,
    ) -> None:
        from pytfc._eager._dispatch import as_values, choose_place

        graph = _scope.current().graph
        if isinstance(graph, Body):
            # It must outlast the call, so it is made outside the function.
            graph.count_new_variable()
            value, graph = _known_value(value), graph.outermost_graph()
        with _scope.changed(graph=graph):
            (first,) = as_values([value], None if dtype is None else as_dtype(dtype))
            if dtype is not None and first.dtype != as_dtype(dtype):
                first = first.astype(dtype)
            self.name = name
            self._dtype = first.dtype
            self._shape = first.shape
            self.trainable = trainable and first.dtype.has_gradient
            with choose_place([first]).as_default():
                # In a graph, the empty name stands for that of the node, and is exported as such.
                shared_name = "" if isinstance(first, Output) else _ANONYMOUS
                self._handle: Value | None = ops.VarHandleOp(
                    dtype=self._dtype, shape=self._shape, shared_name=shared_name, name=name
                )
                self.initializer = ops.AssignVariableOp(self._handle, first)

    @classmethod
    def _over(cls, handle: Value, spec: TensorSpec, trainable: bool) -> Variable:
        """For a resource that exists already."""
        variable = cls.__new__(cls)
        variable._handle = handle
        variable.trainable = trainable
        variable.name = spec.name
        variable._dtype = spec.dtype
        variable._shape = spec.shape
        return variable

    @property
    def handle(self) -> Value:
        """The resource tensor, for ops such as ResourceGather. They also take the variable itself."""
        handle = self._handle
        if handle is None:
            raise ClosedError("This Variable is closed")
        for observer in _scope.current().observers:
            observer._note_variable(self, handle)
        return handle

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def device(self) -> str:
        handle = self.handle
        assert isinstance(handle, TensorHandle | Output)
        return handle.device if isinstance(handle, TensorHandle) else handle.operation.device

    def read(self) -> Value:
        """The present value, which later assignments leave as it is."""
        value = ops.ReadVariableOp(self.handle, dtype=self._dtype)
        if isinstance(value, Output):
            value.set_shape(self._shape)
        return value

    def _view(self) -> Array:
        return self.read()._view()

    def numpy(self) -> Array:
        """A copy of the present value."""
        return self.read().numpy()

    def _write(self, op: Any, value: TensorLike) -> Any:
        from pytfc._eager._dispatch import as_values

        (operand,) = as_values([value], self._dtype, beside=self.handle)
        if operand.dtype != self._dtype or not shapes_fit(operand.shape, self._shape):
            raise InvalidArgumentError(
                f"The variable is {describe(self._dtype, self._shape)}, "
                f"but the value is {describe(operand.dtype, operand.shape)}"
            )
        operation = op(self.handle, operand)
        return self if operation is None or isinstance(operation.graph, Body) else operation

    def assign(self, value: TensorLike) -> Any:
        """Gives the variable itself, or in a `Graph` the operation for a session to run."""
        return self._write(ops.AssignVariableOp, value)

    def assign_add(self, value: TensorLike) -> Any:
        return self._write(ops.AssignAddVariableOp, value)

    def assign_sub(self, value: TensorLike) -> Any:
        return self._write(ops.AssignSubVariableOp, value)

    def _refuse_in_place(self, other: TensorLike) -> Value:
        raise TypeError("This would replace the variable with a tensor: use assign, assign_add or assign_sub")

    __iadd__ = __isub__ = __imul__ = __itruediv__ = _refuse_in_place

    def _as_parameter(self, body: Body) -> Variable:
        spec = TensorSpec(self._shape, self._dtype, self.name)
        parameter = Variable._over(body.add_parameter(DType.resource, ()), spec, self.trainable)
        parameter._argument = self, body
        return parameter

    def _identity(self) -> Variable:
        """The variable behind any parameters. A trace that asks for it then serves that variable alone."""
        if self._argument is None:
            return self
        original, body = self._argument
        body.depends_on_variable_identity = True
        return original._identity()

    @property
    def closed(self) -> bool:
        return self._handle is None

    def close(self) -> None:
        """Lets the value go, once no traced function holds it."""
        self._handle = None

    def __enter__(self) -> Variable:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Variable, (self.numpy(), self._dtype), {"name": self.name, "trainable": self.trainable}

    def __repr__(self) -> str:
        start = f"<Variable {self.name!r} {describe(self._dtype, self._shape)}"
        if not isinstance(self._handle, TensorHandle) or self._handle.context.closed:
            return f"{start}{' closed' * self.closed}>"
        with _scope.changed(graph=None):
            return f"{start} {np.array2string(self.numpy(), separator=', ')}>"
