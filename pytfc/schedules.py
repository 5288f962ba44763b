"""Learning rates that change with the step, with the names, arguments and values of those in Keras."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

from pytfc import ops
from pytfc._eager._dispatch import as_values
from pytfc._eager._value import TensorLike, Value
from pytfc.dtypes import DType

__all__ = ["CosineDecay", "ExponentialDecay", "InverseTimeDecay", "PiecewiseConstantDecay", "PolynomialDecay"]


def _as_float(step: TensorLike) -> Value:
    return as_values([step], DType.float64)[0].astype(DType.float64)


@dataclasses.dataclass
class _Decay:
    initial_learning_rate: float
    decay_steps: float

    def __post_init__(self) -> None:
        if not self.decay_steps > 0:
            raise ValueError(f"decay_steps must be positive, but is {self.decay_steps}")

    def _periods(self, step: TensorLike, whole: bool) -> Value:
        periods = _as_float(step) / self.decay_steps
        return ops.Floor(periods) if whole else periods


@dataclasses.dataclass
class ExponentialDecay(_Decay):
    """Multiplies the rate by `decay_rate` every `decay_steps`: smoothly, or at once with `staircase`."""

    decay_rate: float
    staircase: bool = False

    def __call__(self, step: TensorLike) -> Value:
        return self.initial_learning_rate * self.decay_rate ** self._periods(step, self.staircase)


@dataclasses.dataclass
class InverseTimeDecay(_Decay):
    """Divides the rate by `1 + decay_rate * step / decay_steps`."""

    decay_rate: float
    staircase: bool = False

    def __call__(self, step: TensorLike) -> Value:
        return self.initial_learning_rate / (1 + self.decay_rate * self._periods(step, self.staircase))


@dataclasses.dataclass
class PolynomialDecay(_Decay):
    """Falls to `end_learning_rate` in `decay_steps`. With `cycle`, it then aims at the next multiple."""

    end_learning_rate: float = 0.0001
    power: float = 1.0
    cycle: bool = False

    def __call__(self, step: TensorLike) -> Value:
        periods = self._periods(step, whole=False)
        done = periods / ops.Maximum(ops.Ceil(periods), 1) if self.cycle else ops.Minimum(periods, 1)
        drop = self.initial_learning_rate - self.end_learning_rate
        return drop * (1 - done) ** self.power + self.end_learning_rate


@dataclasses.dataclass
class CosineDecay(_Decay):
    """Falls along a cosine to `alpha` times its peak, after a linear rise to `warmup_target` if given."""

    alpha: float = 0.0
    _: dataclasses.KW_ONLY
    warmup_target: float | None = None
    warmup_steps: float = 0

    def _falling(self, step: Value, peak: float) -> Value:
        cosine = (1 + ops.Cos(math.pi * ops.Minimum(step / self.decay_steps, 1))) / 2
        return peak * ((1 - self.alpha) * cosine + self.alpha)

    def __call__(self, step: TensorLike) -> Value:
        steps = _as_float(step)
        start = self.initial_learning_rate
        peak = self.warmup_target
        if peak is None:
            return self._falling(steps, start)
        rising = start + (peak - start) * steps / self.warmup_steps
        return ops.SelectV2(steps < self.warmup_steps, rising, self._falling(steps - self.warmup_steps, peak))


@dataclasses.dataclass
class PiecewiseConstantDecay:
    """`values[i]` up to and including step `boundaries[i]`, and the last value from then on."""

    boundaries: Sequence[float]
    values: Sequence[float]

    def __post_init__(self) -> None:
        if len(self.values) != len(self.boundaries) + 1 or sorted(self.boundaries) != list(self.boundaries):
            raise ValueError("The boundaries must rise, and there must be one more value than boundaries")

    def __call__(self, step: TensorLike) -> Value:
        passed = ops.Sum((_as_float(step) > list(self.boundaries)).astype(DType.int32), 0)
        return ops.GatherV2(as_values([list(self.values)], DType.float64)[0], passed, 0)
