"""Making StableHLO modules, from JAX programs or from text, and running them as an eager XlaCallModule."""

import re

import jax
import numpy as np
from jax import export
from jaxlib.mlir.dialects import stablehlo

from pytfc import ops

ELEMENTS = {"i1": bool, "i8": "i1", "i32": "i4", "i64": "i8", "ui8": "u1", "ui32": "u4", "ui64": "u8"}
ELEMENTS |= {"f32": "f4", "f64": "f8"}
# XLA's optimiser takes most of the time, and changes no answer.
UNOPTIMISED = {"xla_backend_optimization_level": 0}


def call(module, inputs, dtypes, **attrs):
    attrs = {"version": 10, "platforms": ["CPU"]} | attrs
    results = ops.XlaCallModule(inputs, module=module, Tout=dtypes, Sout=[None] * len(dtypes), **attrs)
    return [result.numpy() for result in results]


def exported(function, shapes, dtypes, **options):
    """A shape is text, with a letter for each open size."""
    scope = export.SymbolicScope()
    specs = [
        jax.ShapeDtypeStruct(export.symbolic_shape(shape, scope=scope), dtype)
        for shape, dtype in zip(shapes, dtypes, strict=True)
    ]
    return export.export(jax.jit(function, keep_unused=True), **options)(*specs)


def call_exported(program, inputs, **attrs):
    dtypes = [np.dtype(aval.dtype) for aval in program.out_avals]
    return call(program.mlir_module_serialized, inputs, dtypes, **attrs)


def serialized(text, version=None):
    """In the text, `s.` stands for `stablehlo.`, and `[2x3xf32]` for `tensor<2x3xf32>`."""
    text = re.sub(r"\[((?:[\d?]+x)*(?:u?i|f)\d+\w*)\]", r"tensor<\1>", re.sub(r"\bs\.", "stablehlo.", text))
    return stablehlo.serialize_portable_artifact_str(text, version or stablehlo.get_current_version())


def call_text(text, *inputs, written_by=None, **attrs):
    results = re.search(r"@main\(.*?\) -> (.*?)\{", text, re.S)[1]
    dtypes = [np.dtype(ELEMENTS[name]) for name in re.findall(r"((?:u?i|f)\d+)\]", results)]
    return call(serialized(text, written_by), [*inputs], dtypes, **attrs)


def assert_same(ours, expected, tolerance=2e-5):
    """Floats are held to a share of the largest value, and all else must be equal."""
    for mine, theirs in zip(ours, jax.tree.leaves(expected), strict=True):
        theirs = np.asarray(theirs)
        assert (mine.dtype, mine.shape) == (theirs.dtype, theirs.shape)
        if theirs.dtype.kind in "fc":
            largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(mine, theirs, rtol=0, atol=tolerance * largest)
        else:
            np.testing.assert_array_equal(mine, theirs)
