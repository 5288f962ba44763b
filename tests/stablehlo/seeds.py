"""Writes the tests' modules as the fuzzer's first inputs: python -m stablehlo.seeds FOLDER."""

import sys
from pathlib import Path

from jax.interpreters import mlir
from jaxlib.mlir.dialects import stablehlo

from stablehlo.modules import exported, serialized
from stablehlo.programs import PROGRAMS, describe
from stablehlo.texts import TEXTS


def main(folder):
    for name in PROGRAMS:
        # Locations would be most of each file.
        with mlir.make_ir_context():
            text = exported(*describe(name)).mlir_module(False).operation.get_asm(enable_debug_info=False)
        (folder / name).write_bytes(
            stablehlo.serialize_portable_artifact_str(text, stablehlo.get_current_version())
        )
    for name, (text, _, _) in TEXTS.items():
        for version in "0.9.0", "0.14.0", None:
            (folder / f"{name}-{version}").write_bytes(serialized(text, version))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
