"""Modules of every version, and the attrs of XlaCallModule."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jaxlib.mlir.dialects import stablehlo

from pytfc import errors
from stablehlo.modules import assert_same, call, call_exported, call_text, exported
from stablehlo.programs import describe, random_input
from stablehlo.texts import TEXTS, X

# Each changes the bytecode's format, or is the first with a new version of an op.
VERSIONS = "0.9.0", "0.10.0", "0.12.0", "0.14.0", "0.15.0", "0.20.0", "1.1.0", "1.6.0", "1.10.0", None
NEGATE = "func.func @main(%x: [?x3xf32]) -> [?x3xf32] { %y = s.negate %x : [?x3xf32] return %y : [?x3xf32] }"


@pytest.mark.parametrize("name", TEXTS)
def test_text(name):
    text, inputs, results = TEXTS[name]
    for version in VERSIONS:
        assert_same(call_text(text, *inputs, written_by=version), results, 1e-6)


@pytest.mark.parametrize("name", ["scan", "scatters", "open_convolution", "dots", "max_pool"])
def test_older_versions_of_a_program(name):
    function, shapes, dtypes = describe(name)
    program, rng = exported(function, shapes, dtypes), np.random.default_rng(0)
    inputs = [
        random_input(rng, *described, {"b": 2, "n": 4}) for described in zip(shapes, dtypes, strict=True)
    ]
    expected = call_exported(program, inputs)
    for version in VERSIONS[:-1]:
        older = stablehlo.serialize_portable_artifact_str(program.mlir_module(), version)
        assert_same(call(older, inputs, [result.dtype for result in expected]), expected, 0)


def test_versions_of_the_op():
    for version in range(5, 11):
        assert_same(call_text(NEGATE, X, version=version), -X)
    assert_same(call_text(NEGATE, X, version=5, platforms=[]), -X)
    for version in 4, 11:
        with pytest.raises(errors.InvalidArgumentError, match=f"version {version}, and versions 5 to 10"):
            call_text(NEGATE, X, version=version)


def test_the_branch_for_a_cpu_is_taken():
    def function(x):
        other = lambda y: jax.ffi.ffi_call("elsewhere", y)(y)  # noqa: E731
        return jax.lax.platform_dependent(x, cpu=jnp.sin, default=other)

    checks = [jax.export.DisabledSafetyCheck.custom_call("elsewhere")]
    program = exported(function, ["b, 3"], ["f4"], platforms=["tpu", "cpu", "cuda"], disabled_checks=checks)
    assert_same(call_exported(program, [X], platforms=["TPU", "CPU", "CUDA"]), np.sin(X))


def test_a_module_for_another_platform():
    with pytest.raises(errors.NotFoundError, match=r"CPU is not among the platforms .*\[TPU\]"):
        call_text(NEGATE, X, platforms=["TPU"])
    assert_same(call_text(NEGATE, X, platforms=["TPU"], disabled_checks=["platform"]), -X)


def test_shape_assertions():
    program = exported(lambda x, y: x.sum() + y.sum(), ["b, 3", "b, 3"], ["f4", "f4"])
    for _ in range(2):
        with pytest.raises(errors.InvalidArgumentError, match=r"assertion failed.*\(= 1\).*'b' \(= 2\)"):
            call_exported(program, [X, X[:1]])
        assert_same(call_exported(program, [X, X]), np.float32(10))
    assert_same(call_exported(program, [X, X[:1]], disabled_checks=["shape_assertions"]), np.float32(7))


def test_an_assertion_fails_before_what_it_guards():
    program = exported(lambda x, y: x @ y.T + x.reshape(-1, 2).sum(), ["2*b, n", "2*b, n"], ["f4", "f4"])
    for inputs in [X, X[:, :2]], [X[:1], X[:1]], [X[:0], X[:0]]:
        with pytest.raises(errors.InvalidArgumentError, match="shape assertion failed"):
            call_exported(program, inputs)


def test_sharding_annotations():
    mesh = jax.sharding.Mesh(jax.devices()[:1], ["rows"])
    rows = jax.sharding.PartitionSpec("rows")

    def function(x):
        x = jax.lax.with_sharding_constraint(2 * x, jax.sharding.NamedSharding(mesh, rows))
        return jax.shard_map(lambda y: y + jax.lax.psum(y, "rows"), mesh=mesh, in_specs=rows, out_specs=rows)(
            x
        )

    assert_same(call_exported(exported(function, ["2, 3"], ["f4"]), [X]), 4 * X)


def test_a_composite_runs_as_its_decomposition():
    function = jax.lax.composite(lambda x: x * x + 1, "own.square")
    assert_same(call_exported(exported(function, ["2, 3"], ["f4"]), [X]), X * X + 1)


def test_unseeded_random_numbers():
    text = """func.func @main(%a: [f32], %b: [f32]) -> ([4000xf32], [4000xf32]) {
      %n = s.constant dense<4000> : [1xi64]
      %u = s.rng %a, %b, %n, distribution = UNIFORM : ([f32], [f32], [1xi64]) -> [4000xf32]
      %g = s.rng %a, %b, %n, distribution = NORMAL : ([f32], [f32], [1xi64]) -> [4000xf32]
      return %u, %g : [4000xf32], [4000xf32]
    }"""
    (uniform, normal), (again, _) = (call_text(text, np.float32(2), np.float32(3)) for _ in range(2))
    np.testing.assert_allclose(
        [uniform.min(), uniform.max(), normal.mean(), normal.std()], [2, 3, 2, 3], atol=0.3
    )
    assert (uniform != again).any()
