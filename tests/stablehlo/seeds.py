"""Writes the tests' modules as the fuzzer's first inputs: python -m stablehlo.seeds FOLDER."""

import sys
from pathlib import Path

from jax.interpreters import mlir

from stablehlo.modules import exported, serialized
from stablehlo.programs import PROGRAMS, describe
from stablehlo.texts import TEXTS


def main(folder):
    for name in PROGRAMS:
        program = exported(*describe(name))
        with mlir.make_ir_context():
            text = program.mlir_module(False).operation.get_asm(enable_debug_info=False)
        # Locations would be most of each file. Only JAX can write the attributes of its partitioner.
        (folder / name).write_bytes(program.mlir_module_serialized if "#sdy." in text else serialized(text))
    for name, (text, _, _) in TEXTS.items():
        for version in "0.9.0", "0.14.0", None:
            (folder / f"{name}-{version}").write_bytes(serialized(text, version))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
