"""The name under which pickles hold a `Tensor`."""

from pytfc._binding._tensor import Tensor

__all__ = ["Tensor"]
