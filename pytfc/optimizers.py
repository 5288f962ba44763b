"""Rules that change variables by their gradients, with the arithmetic of Keras, eagerly or in a trace."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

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

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "RMSprop"]

# A number, or a schedule: a function from the count of finished steps to the rate.
LearningRate: TypeAlias = "float | Callable[[Value], TensorLike]"
_SlotKey = tuple[int, str]


class Optimizer:
    """`learning_rate` and `iterations` are variables, so a traced step follows a change of the rate.

    A step clips the gradients, then decays the weights, and then updates them.
    """

    # The defaults also serve the pickles of releases that lacked these options.
    _clipping: tuple[tuple[str, float], ...] = ()
    _weight_decay: float | None = None
    _undecayed: frozenset[Variable] = frozenset()
    _unclaimed_undecayed: frozenset[Variable] = frozenset()
    _undecayed_names: tuple[str, ...] = ()
    _has_stepped = False

    def __init__(
        self,
        learning_rate: LearningRate,
        *,
        weight_decay: float | None = None,
        clipnorm: float | None = None,
        global_clipnorm: float | None = None,
        clipvalue: float | None = None,
    ) -> None:
        limits = {"clipnorm": clipnorm, "global_clipnorm": global_clipnorm, "clipvalue": clipvalue}
        for name, value in {"weight_decay": weight_decay, **limits}.items():
            if value is not None and not value >= 0:
                raise ValueError(f"{name} cannot be {value}")
        self._clipping = tuple((name, limit) for name, limit in limits.items() if limit)
        if len(self._clipping) > 1:
            raise ValueError("Give only one of clipnorm, global_clipnorm and clipvalue")
        self._weight_decay = weight_decay
        self._learning_rate = (
            learning_rate
            if callable(learning_rate)
            else Variable(learning_rate, DType.float64, name="learning_rate", trainable=False)
        )
        self.iterations = Variable(0, DType.int64, name="iterations")
        # By the variable's id and the slot's name: the variable, and the slot.
        self._slots: dict[_SlotKey, tuple[Variable, Variable]] = {}
        # The slots that came from a pickle and that no step has used since, with their variables' old ids.
        self._unclaimed: dict[_SlotKey, int] = {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        # The variables are new objects, with other ids.
        slots = self._slots.items()
        self._unclaimed = {(id(pair[0]), name): old_id for (old_id, name), pair in slots}
        self._slots = {(id(pair[0]), name): pair for (_, name), pair in slots}
        self._unclaimed_undecayed = self._undecayed

    @property
    def learning_rate(self) -> Value:
        """The variable or, with a schedule, the rate of the next step."""
        if isinstance(self._learning_rate, Variable):
            return self._learning_rate
        (rate,) = as_values([self._learning_rate(self.iterations.read())], DType.float64)
        return rate.astype(DType.float64)

    @learning_rate.setter
    def learning_rate(self, value: TensorLike) -> None:
        if not isinstance(self._learning_rate, Variable) or callable(value):
            raise TypeError("A schedule is given when the optimizer is made, and cannot be replaced")
        self._learning_rate.assign(value)

    def exclude_from_weight_decay(
        self, var_list: Iterable[Variable] = (), var_names: Iterable[str] = ()
    ) -> None:
        """Spares these variables, and those in whose name one of these regular expressions is found."""
        if self._has_stepped:
            raise ValueError("Exclude variables from weight decay before the first step")
        self._undecayed |= frozenset(var_list)
        self._undecayed_names += (var_names,) if isinstance(var_names, str) else tuple(var_names)

    def _decays(self, variable: Variable) -> bool:
        if not self._weight_decay:
            return False
        if not self._undecayed and not self._undecayed_names:
            return True
        variable = variable._identity()
        if variable not in self._undecayed:
            # Weights that were saved separately take over from their unpickled copies, as in `_claim`.
            for copy in [copy for copy in self._unclaimed_undecayed if _is_copy(copy, variable)]:
                self._unclaimed_undecayed -= {copy}
                self._undecayed |= {variable}
        is_named = any(re.search(pattern, variable.name) for pattern in self._undecayed_names)
        return not is_named and variable not in self._undecayed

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
        keys = [key for key in self._unclaimed if key[1] == name and _is_copy(self._slots[key][0], variable)]
        keys = [key for key in keys if self._unclaimed[key] == id(variable)] or keys
        if not keys:
            return None
        with _scope.changed(graph=None, observers=()):
            states = {self._slots[key][1].numpy().tobytes() for key in keys}
        if len(states) > 1:
            raise ValueError(
                f"The pickled optimizer has several variables with the name and value of {variable.name!r}, "
                "and their states differ. Pickle it together with its variables, or use a Checkpoint"
            )
        del self._unclaimed[keys[0]]
        return self._slots.pop(keys[0])[1]

    def _slot_names(self) -> Sequence[str]:
        raise NotImplementedError

    def _scalars(self, dtype: DType) -> Sequence[TensorLike]:
        """What every update of this step takes after the rate, for variables of `dtype`."""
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
        variables = [variable for variable, _ in steps]
        gradients = [gradient for _, gradient in steps]
        for kind, limit in self._clipping:
            gradients = _CLIPPERS[kind](gradients, limit)
        rate = self.learning_rate
        self._has_stepped = True
        self.iterations.assign_add(1)
        by_type = {
            dtype: as_values([rate.astype(dtype), *self._scalars(dtype)], dtype)
            for dtype in dict.fromkeys(variable.dtype for variable in variables)
        }
        for variable, gradient in zip(variables, gradients, strict=True):
            typed = by_type[variable.dtype]
            for name in self._slot_names():
                self.slot(variable, name)  # An unpickled slot is found by the value before the decay.
            if self._decays(variable):
                variable.assign_sub(variable * self._weight_decay * typed[0])
            self._update(variable, gradient, typed)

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


def _squared_norm(gradient: Value) -> Value:
    # The squares of 16-bit floats overflow too soon.
    wide = gradient if gradient.dtype is DType.float64 else gradient.astype(DType.float32)
    return ops.Sum(ops.Reshape(ops.Square(wide), [-1]), 0).astype(DType.float64)


def _clip_by_global_norm(gradients: list[Value], limit: float) -> list[Value]:
    norm = ops.Sqrt(ops.AddN([_squared_norm(gradient) for gradient in gradients]))
    # As in Keras, an infinite norm makes every gradient NaN, so that the failure shows.
    scale = limit / ops.Maximum(norm, limit) + (norm - norm)
    return [gradient * scale.astype(gradient.dtype) for gradient in gradients]


def _clip_by_norm(gradients: list[Value], limit: float) -> list[Value]:
    scales = [limit / ops.Maximum(ops.Sqrt(_squared_norm(gradient)), limit) for gradient in gradients]
    return [g * scale.astype(g.dtype) for g, scale in zip(gradients, scales, strict=True)]


def _clip_by_value(gradients: list[Value], limit: float) -> list[Value]:
    return [ops.Maximum(ops.Minimum(gradient, limit), -limit) for gradient in gradients]


_CLIPPERS = {"clipnorm": _clip_by_norm, "global_clipnorm": _clip_by_global_norm, "clipvalue": _clip_by_value}


def _fraction(name: str, value: float) -> float:
    if not 0 <= value < 1:
        raise ValueError(f"{name} must be at least 0 and less than 1, but is {value}")
    return value


class SGD(Optimizer):
    """Gradient descent. With momentum: `velocity = momentum * velocity - rate * gradient`."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.01,
        momentum: float = 0.0,
        nesterov: bool = False,
        **options: float | None,
    ) -> None:
        super().__init__(learning_rate, **options)
        self._momentum = _fraction("momentum", momentum)
        self._nesterov = nesterov

    def _slot_names(self) -> Sequence[str]:
        return ("velocity",) if self._momentum else ()

    def _scalars(self, dtype: DType) -> Sequence[TensorLike]:
        return (self._momentum,)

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
    """The method of Kingma and Ba."""

    _amsgrad = False

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        **options: float | None,
    ) -> None:
        super().__init__(learning_rate, **options)
        self._betas = _fraction("beta_1", beta_1), _fraction("beta_2", beta_2)
        self._epsilon = epsilon
        self._amsgrad = amsgrad

    def _slot_names(self) -> Sequence[str]:
        return ("mean", "square", "largest_square") if self._amsgrad else ("mean", "square")

    def _scalars(self, dtype: DType) -> Sequence[TensorLike]:
        step = self.iterations.astype(dtype)
        return *(beta**step for beta in self._betas), *self._betas, self._epsilon

    def _update(self, variable: Variable, gradient: Value, scalars: Sequence[Value]) -> None:
        rate, power_1, power_2, beta_1, beta_2, epsilon = scalars
        mean = self.slot(variable, "mean")
        square = self.slot(variable, "square")
        arguments = power_1, power_2, rate, beta_1, beta_2, epsilon, gradient
        if self._amsgrad:
            largest = self.slot(variable, "largest_square")
            ops.ResourceApplyAdamWithAmsgrad(variable, mean, square, largest, *arguments)
        else:
            ops.ResourceApplyAdam(variable, mean, square, *arguments)


class AdamW(Adam):
    """Adam with the decoupled weight decay of Loshchilov and Hutter."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        weight_decay: float = 0.004,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        **options: float | None,
    ) -> None:
        super().__init__(
            learning_rate, beta_1, beta_2, epsilon, amsgrad, weight_decay=weight_decay, **options
        )


class RMSprop(Optimizer):
    """Divides each gradient by the root of its moving mean square or, if `centered`, of its variance."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        rho: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-7,
        centered: bool = False,
        **options: float | None,
    ) -> None:
        super().__init__(learning_rate, **options)
        self._rho = _fraction("rho", rho)
        self._momentum = _fraction("momentum", momentum)
        self._epsilon = epsilon
        self._centered = centered

    def _slot_names(self) -> Sequence[str]:
        is_used = {"square": True, "mean": self._centered, "velocity": self._momentum > 0}
        return [name for name in is_used if is_used[name]]

    def _scalars(self, dtype: DType) -> Sequence[TensorLike]:
        return ()

    def _accumulate(self, variable: Variable, name: str, decay: float, added: Value) -> Value:
        slot = self.slot(variable, name)
        value = decay * slot + added
        slot.assign(value)
        return value

    def _update(self, variable: Variable, gradient: Value, scalars: Sequence[Value]) -> None:
        (rate,) = scalars
        rho = self._rho
        square = self._accumulate(variable, "square", rho, (1 - rho) * ops.Square(gradient))
        if self._centered:
            square = square - ops.Square(self._accumulate(variable, "mean", rho, (1 - rho) * gradient))
        step = rate * gradient / ops.Sqrt(square + self._epsilon)
        if self._momentum:
            step = self._accumulate(variable, "velocity", self._momentum, step)
        variable.assign_sub(step)
