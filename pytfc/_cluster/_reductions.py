"""The reductions of collectives, for groups and for the parallel device."""

_REDUCTIONS = {
    "sum": ("Add", "Id"),
    "mean": ("Add", "Div"),
    "product": ("Mul", "Id"),
    "min": ("Min", "Id"),
    "max": ("Max", "Id"),
}


def reduction_ops(reduction: str) -> tuple[str, str]:
    """The `merge_op` and `final_op` of CollectiveReduceV2."""
    if reduction not in _REDUCTIONS:
        raise ValueError(f"reduction must be one of {', '.join(_REDUCTIONS)}, but is {reduction!r}")
    return _REDUCTIONS[reduction]
