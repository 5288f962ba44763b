"""`pytfc check`."""

import argparse
import re

from pytfc._model._files import locate
from pytfc._model._info import OpCount, check_weights, count_ops
from pytfc.cli._inspect import inspect

_OUT_OF_SCOPE = {
    r"Xla.*": "XLA is not supported: export without jit_compile, or with native_serialization=False",
    r".*Dataset(V\d)?|.*Iterator.*": "tf.data is not supported: feed the tensors that it would give",
    r"Cudnn.*|Nccl.*|TPU.*|TRT.*": "it needs an accelerator",
    r".*PyFunc.*": "it calls back into the Python program that wrote the model",
    r"Save|Restore|SaveSlices|RestoreSlice": "version 1 checkpoints are not supported",
}


def _explain(count: OpCount) -> str:
    reasons = [
        f"; {reason}" for pattern, reason in _OUT_OF_SCOPE.items() if re.fullmatch(pattern, count.type)
    ]
    where = f"node {count.example}" + f" and {count.nodes - 1} more" * (count.nodes > 1)
    return f"  {count.type}, in {where}{''.join(reasons)}"


def main(options: argparse.Namespace) -> int:
    path = locate(options.model)
    (found,) = inspect(path, options, every_graph=False)
    reached = {key: count_ops(found.graph, info) for key, info in found.signatures.items() if info.outputs}
    if not reached:
        reached["the whole graph"] = count_ops(found.graph)
    has_variables = check_weights(path, found.graph, found.restore_op, found.signatures.values())
    if targets := [name for name in (found.restore_op * has_variables, found.init_op) if name]:
        reached["loading"] = count_ops(found.graph, targets=targets)
    for name, counts in reached.items():
        missing = [count for count in counts if not count.has_kernel]
        if missing:
            print(
                f"{name}: no kernel for {len(missing)} of its {len(counts)} op types",
                *map(_explain, missing),
                sep="\n",
            )
        else:
            print(f"{name}: ok, all {len(counts)} op types have a kernel")
    return int(any(not count.has_kernel for counts in reached.values() for count in counts))
