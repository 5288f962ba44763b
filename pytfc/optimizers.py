"""Rules that change variables by their gradients, each on one fused kernel, eagerly or in a trace."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from pytfc import ops
from pytfc._autodiff._tape import GradientTape
from pytfc._eager import _scope
from pytfc._eager._dispatch import as_values
from pytfc._eager._spec import describe, shapes_fit
from pytfc._eager._value import TensorLike, Value
from pytfc._handle import TensorHandle
from pytfc._variable import Variable
from pytfc.dtypes import DType
from pytfc.errors import InvalidArgumentError

__all__ = ["SGD", "Adam", "Optimizer"]

_SlotKey = tuple[int, str]


class Optimizer:
    """`learning_rate` and `iterations` are variables, so a traced step follows a change of the rate."""

    def __init__(self, learning_rate: float) -> None:
        self._learning_rate = Variable(learning_rate, DType.float64, name="learning_rate", trainable=False)
        self.iterations = Variable(0, DType.int64, name="iterations")
        # By the variable's id and the slot's name: the variable, and the slot.
        self._slots: dict[_SlotKey, tuple[Variable, Variable]] = {}
        # The slots that came from a pickle, and that no step has used since.
        self._unclaimed: dict[_SlotKey, None] = {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        # The variables are new objects, with other ids.
        self._slots = {(id(pair[0]), name): pair for (_, name), pair in self._slots.items()}
        self._unclaimed = dict.fromkeys(self._slots)

    @property
    def learning_rate(self) -> Variable:
        return self._learning_rate

    @learning_rate.setter
    def learning_rate(self, value: TensorLike) -> None:
        self._learning_rate.assign(value)

    def slot(self, variable: Variable, name: str) -> Variable:
        """State that goes with a variable. It starts as zeros."""
        variable = variable._identity()
        key = id(variable), name
        if key not in self._slots:
            claimed = self._claim(variable, name)
            self._slots[key] = variable, _new_slot(variable, name) if claimed is None else claimed
        self._unclaimed.pop(key, None)
        return self._slots[key][1]

    def _claim(self, variable: Variable, name: str) -> Variable | None:
        """Takes over the slot of an unpickled copy of `variable`, for weights that were saved separately."""
        for key in self._unclaimed:
            if key[1] == name and _is_copy(self._slots[key][0], variable):
                del self._unclaimed[key]
                return self._slots.pop(key)[1]
        return None

    def _scalars(self) -> Sequence[TensorLike]:
        """What every update of this step takes, as float64."""
        raise NotImplementedError

    def _update(self, variable: Variable, gradient: Value, scalars: Sequence[Value]) -> None:
        raise NotImplementedError

    def apply_gradients(self, pairs: Iterable[tuple[TensorLike | None, Variable]]) -> None:
        """Takes one step, with a gradient for each variable. A mistake in any pair changes nothing."""
        pairs = list(pairs)
        for _, variable in pairs:
            if not isinstance(variable, Variable):
                raise TypeError(f"Each pair is a gradient and a Variable, but got {variable!r:.60}")
        steps = [(v, _checked(gradient, v)) for gradient, v in pairs if gradient is not None]
        if len(steps) < len(pairs) or not steps:
            message = f"There is no gradient for {[v.name for gradient, v in pairs if gradient is None]}"
            if not steps:
                raise InvalidArgumentError(f"{message}: was the loss computed inside the tape's block?")
            warnings.warn(message, stacklevel=2)
        self.iterations.assign_add(1)
        scalars = as_values(self._scalars(), DType.float64)
        by_type = {
            dtype: [s.astype(dtype) for s in scalars] for dtype in dict.fromkeys(v.dtype for v, _ in steps)
        }
        for variable, gradient in steps:
            self._update(variable, gradient, by_type[variable.dtype])

    def minimize(self, loss: Callable[[], Value], variables: Iterable[Variable]) -> Value:
        """Computes `loss()`, takes one step on `variables`, and gives that loss."""
        variables = list(variables)
        with GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(variables)
            value = loss()
        self.apply_gradients(zip(tape.gradient(value, variables), variables, strict=True))
        return value


def _new_slot(variable: Variable, name: str) -> Variable:
    shape: Any = variable.shape
    if shape is None or None in shape:
        shape = variable.numpy().shape
    return Variable(np.zeros(shape, variable.dtype), name=f"{variable.name}/{name}", trainable=False)


def _is_copy(copy: Variable, variable: Variable) -> bool:
    if (
        copy.name != variable.name
        or copy.dtype != variable.dtype
        or not shapes_fit(copy.shape, variable.shape)
    ):
        return False
    with _scope.changed(graph=None, observers=()):
        return (
            isinstance(variable.handle, TensorHandle) and copy.numpy().tobytes() == variable.numpy().tobytes()
        )


def _checked(given: TensorLike, variable: Variable) -> Value:
    (gradient,) = as_values([given], variable.dtype)
    if gradient.dtype != variable.dtype or not shapes_fit(gradient.shape, variable.shape):
        raise InvalidArgumentError(
            f"The gradient for {variable.name} is {describe(gradient.dtype, gradient.shape)}, "
            f"but must be {describe(variable.dtype, variable.shape)}"
        )
    return gradient


def _fraction(name: str, value: float) -> float:
    if not 0 <= value < 1:
        raise ValueError(f"{name} must be at least 0 and less than 1, but is {value}")
    return value


class SGD(Optimizer):
    """Gradient descent. With momentum: `velocity = momentum * velocity - rate * gradient`, as in Keras."""

    def __init__(self, learning_rate: float = 0.01, momentum: float = 0.0, nesterov: bool = False) -> None:
        super().__init__(learning_rate)
        self._momentum, self._nesterov = _fraction("momentum", momentum), nesterov

    def _scalars(self) -> Sequence[TensorLike]:
        return self.learning_rate, self._momentum

    def _update(self, variable: Variable, gradient: Value, scalars: Sequence[Value]) -> None:
        rate, momentum = scalars
        if self._momentum:
            velocity = self.slot(variable, "velocity")
            ops.ResourceApplyKerasMomentum(
                variable, velocity, rate, gradient, momentum, use_nesterov=self._nesterov
            )
        else:
            ops.ResourceApplyGradientDescent(variable, rate, gradient)


class Adam(Optimizer):
    """The method of Kingma and Ba, with the defaults of Keras."""

    def __init__(
        self, learning_rate: float = 0.001, beta_1: float = 0.9, beta_2: float = 0.999, epsilon: float = 1e-7
    ) -> None:
        super().__init__(learning_rate)
        self._betas, self._epsilon = (_fraction("beta_1", beta_1), _fraction("beta_2", beta_2)), epsilon

    def _scalars(self) -> Sequence[TensorLike]:
        step = self.iterations.astype(DType.float64)
        return *(beta**step for beta in self._betas), self.learning_rate, *self._betas, self._epsilon

    def _update(self, variable: Variable, gradient: Value, scalars: Sequence[Value]) -> None:
        power_1, power_2, rate, beta_1, beta_2, epsilon = scalars
        mean, square = self.slot(variable, "mean"), self.slot(variable, "square")
        ops.ResourceApplyAdam(
            variable, mean, square, power_1, power_2, rate, beta_1, beta_2, epsilon, gradient
        )
