"""Variables with a first value, for tests of the ops that update them."""

import itertools

from support.harness import Op

_names = (f"operand_{number}" for number in itertools.count())


def assigned(value):
    """A new resource variable, and the step that gives it the value."""
    variable = Op("VarHandleOp", dtype=value.dtype, shape=value.shape, shared_name=next(_names))
    return variable, Op("AssignVariableOp", variable, value)


def read(variable):
    return Op("ReadVariableOp", variable, dtype=variable.attrs["dtype"])


def reference(value):
    """A reference to a new version 1 variable that holds the value."""
    return Op("Assign", Op("VariableV2", dtype=value.dtype, shape=value.shape), value)
