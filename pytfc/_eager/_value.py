"""What eager tensors, the outputs of a graph and variables have in common: Python's operators."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from pytfc import ops
from pytfc._binding._arrays import Array, TypeLike
from pytfc._binding._tensor import as_requested
from pytfc._eager._spec import Shape
from pytfc.dtypes import DType

# A Value, an array, a number, a string, or nested lists of these.
TensorLike: TypeAlias = Any
_Operator: TypeAlias = "Callable[[Value, TensorLike], Value]"


def _type_of(x: TensorLike, y: TensorLike) -> DType:
    return x.dtype if isinstance(x, Value) else y.dtype


def _add(x: TensorLike, y: TensorLike) -> Value:
    return ops.Add(x, y) if _type_of(x, y) is DType.string else ops.AddV2(x, y)


def _divide(x: TensorLike, y: TensorLike) -> Value:
    dtype = _type_of(x, y)
    if dtype.is_integer:
        wide = DType.float32 if dtype.dtype.itemsize < 4 else DType.float64
        x, y = (
            side.astype(wide) if isinstance(side, Value) and side.dtype is dtype else side for side in (x, y)
        )
    return ops.RealDiv(x, y)


def _matmul(x: TensorLike, y: TensorLike) -> Value:
    from pytfc._eager._dispatch import as_values

    x, y = as_values([x, y])
    if x.ndim == 2 and y.ndim == 2:
        return ops.MatMul(x, y)
    # As in NumPy, a vector is a row on the left and a column on the right.
    added = [axis for axis, side in ((-2, x), (-1, y)) if side.ndim == 1]
    product = ops.BatchMatMulV2(x[None] if -2 in added else x, y[:, None] if -1 in added else y)
    return ops.Squeeze(product, squeeze_dims=added) if added else product


def _named(name: str, for_bools: str = "") -> _Operator:
    if for_bools:
        return lambda x, y: getattr(ops, for_bools if _type_of(x, y) is DType.bool_ else name)(x, y)
    return lambda x, y: getattr(ops, name)(x, y)


def _both_ways(operator: _Operator) -> tuple[_Operator, _Operator]:
    return operator, lambda y, x: operator(x, y)


class Value:
    """A tensor that ops take and give: a `TensorHandle`, an `Output` of a graph, or a `Variable`."""

    __slots__ = ()
    # Makes `array + value` come here, rather than to NumPy.
    __array_priority__ = 100

    @property
    def dtype(self) -> DType:
        raise NotImplementedError

    @property
    def shape(self) -> Shape:
        """In a graph, None stands for an unknown rank or size."""
        raise NotImplementedError

    def _view(self) -> Array:
        """The value, without a copy where that is possible. An array that shares memory is read-only."""
        raise NotImplementedError

    def numpy(self) -> Array:
        """An array that is the caller's own. `np.asarray` may share memory instead, read-only."""
        return self._view().copy()

    @property
    def ndim(self) -> int | None:
        shape = self.shape
        return None if shape is None else len(shape)

    @property
    def T(self) -> Value:
        """The tensor with its axes in reverse order."""
        return ops.Transpose(self, ops.Range(ops.Rank(self) - 1, -1, -1))

    def astype(self, dtype: TypeLike) -> Value:
        return ops.Cast(self, DstT=dtype)

    def item(self) -> Any:
        return self._view().item()

    def tolist(self) -> Any:
        return self._view().tolist()

    __add__, __radd__ = _both_ways(_add)
    __sub__, __rsub__ = _both_ways(_named("Sub"))
    __mul__, __rmul__ = _both_ways(_named("Mul"))
    __truediv__, __rtruediv__ = _both_ways(_divide)
    __floordiv__, __rfloordiv__ = _both_ways(_named("FloorDiv"))
    __mod__, __rmod__ = _both_ways(_named("FloorMod"))
    __pow__, __rpow__ = _both_ways(_named("Pow"))
    __matmul__, __rmatmul__ = _both_ways(_matmul)
    __and__, __rand__ = _both_ways(_named("BitwiseAnd", "LogicalAnd"))
    __or__, __ror__ = _both_ways(_named("BitwiseOr", "LogicalOr"))
    __xor__, __rxor__ = _both_ways(_named("BitwiseXor", "NotEqual"))
    __lshift__, __rlshift__ = _both_ways(_named("LeftShift"))
    __rshift__, __rrshift__ = _both_ways(_named("RightShift"))
    __lt__ = _named("Less")
    __le__ = _named("LessEqual")
    __gt__ = _named("Greater")
    __ge__ = _named("GreaterEqual")

    def __eq__(self, other: TensorLike) -> Any:
        return ops.Equal(self, other) if _is_tensor_like(other) else NotImplemented

    def __ne__(self, other: TensorLike) -> Any:
        return ops.NotEqual(self, other) if _is_tensor_like(other) else NotImplemented

    # By identity, so that values can be the keys of a dict.
    __hash__ = object.__hash__

    def __neg__(self) -> Value:
        return ops.Neg(self)

    def __pos__(self) -> Value:
        return ops.Identity(self)

    def __abs__(self) -> Value:
        if self.dtype.is_complex:
            return ops.ComplexAbs(
                self, Tout=DType.float32 if self.dtype is DType.complex64 else DType.float64
            )
        return ops.Abs(self)

    def __invert__(self) -> Value:
        return ops.LogicalNot(self) if self.dtype is DType.bool_ else ops.Invert(self)

    def __getitem__(self, key: Any) -> Value:
        from pytfc._eager._indexing import index

        return index(self, key)

    def __len__(self) -> int:
        shape = self.shape
        if not shape or shape[0] is None:
            raise TypeError(
                "A scalar has no length" if shape == () else f"The length of {self!r} is not known"
            )
        return shape[0]

    def __iter__(self) -> Iterator[Value]:
        return (self[row] for row in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return as_requested(self._view(), dtype, copy)

    def __bool__(self) -> bool:
        return bool(self._view())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        return self._view().__index__()

    def __format__(self, format_spec: str) -> str:
        return format(self.item(), format_spec) if format_spec else str(self)


def _is_tensor_like(value: object) -> bool:
    return isinstance(value, int | float | complex | str | bytes | list | tuple) or hasattr(
        value, "__array__"
    )
