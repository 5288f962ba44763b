"""Every op of TensorFlow under its own name, as in `ops.MatMul(a, b, transpose_b=True)`.

Inputs come first and attrs after them. A call runs at once, unless a graph is selected or is the source of an
input: then it adds an operation to that graph. The build writes the signatures to ops.pyi.
"""


def __getattr__(name: str) -> object:
    # Imported here, since the operators of tensors are themselves written with this module.
    from pytfc._eager import _dispatch

    return globals().setdefault(name, _dispatch.find_op(name))


def __dir__() -> list[str]:
    from pytfc._eager import _dispatch

    return _dispatch.op_names()
