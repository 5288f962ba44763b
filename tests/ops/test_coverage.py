"""Each op of required_ops.txt, those that real models and bindings use, has a kernel; and each kernel has a
shape rule and a test."""

import re
from pathlib import Path

from support import libraries, processes
from support.signatures import signature

REQUIRED = set((Path(__file__).parent / "required_ops.txt").read_text(encoding="utf-8").split())
# Not even their outputs' ranks follow from their inputs.
UNKNOWABLE = {"PartitionedCall", "StatefulPartitionedCall", "LookupTableExport", "XlaIf"}


def served():
    return {op for op, _ in processes.cpu_kernels(processes.ours()) if not op.startswith("_")}


def matches(pattern, folder, files):
    paths = (libraries.ROOT / folder).rglob(files)
    return {name for path in paths for name in re.findall(pattern, path.read_text(encoding="utf-8"))}


def test_required_ops_have_kernels():
    assert sorted(REQUIRED - served()) == []


def test_kernels_with_outputs_have_shape_rules():
    without_rule = matches(r'(?<!SUB_OP)[{(]"([\w>]+)",\s+NULL\b', "c_api/ops", "*_ops.c") & served()
    assert "NoOp" in without_rule
    assert sorted(op for op in without_rule - UNKNOWABLE if signature(op).outputs) == []


def test_kernels_have_tests():
    """An op counts as tested if a file of differential tests, or a case proved on stock, names it."""
    folders = ["tests/ops", "tests/runtime", "pytfc/conformance/cases"]
    named = {name for folder in folders for name in matches(r'(?:"|raw_ops\.)([\w>]+)', folder, "*.py")}
    named |= matches(r"\bops\.(\w+)", "tests/python", "test_datasets.py")
    assert sorted(served() - named) == []
