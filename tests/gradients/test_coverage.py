"""Each op with a kernel has a rule if stock's Python has one, and each rule has a test."""

import re
from pathlib import Path

from gradients.checks import ours, stock
from ops.test_coverage import served

HAS_RULE, STOPS = 1, 0
# Their loops are differentiated as While nodes.
FRAME_OPS = {"Enter", "RefEnter", "Exit", "RefExit", "NextIteration", "RefNextIteration"}
# Stock has a function for these, which gives no gradient.
GIVE_NOTHING = {"ArgMax", "ArgMin", "Ceil", "Floor", "FloorDiv", "LoopCond", "Rint", "Round", "TruncateDiv"}
# Forward mode needs this one's gradient.
ONLY_OURS = {"ResizeBilinearGrad"}
# The graphs of test_control_flow.py, and of tests/runtime/test_added_gradients.py, hold these.
IN_PROGRAMS = {
    "Case", "If", "While", "StatelessCase", "StatelessIf", "StatelessWhile", "PartitionedCall",
    "StatefulPartitionedCall", "ReadVariableOp", "ResourceGather", "ResourceGatherNd", "PreventGradient",
    "RefSwitch", "RefMerge", "RefIdentity",
}  # fmt: skip


def test_rules_match_stock():
    theirs, own = stock().ask("rules", sorted(served())), ours().ask("rules", sorted(served()))
    expected = {
        op: HAS_RULE if has and op not in GIVE_NOTHING else STOPS
        for op, has in theirs.items()
        if has is not None
    }
    assert [op for op in expected.keys() - FRAME_OPS - ONLY_OURS if own[op] != expected[op]] == []


def test_rules_have_tests():
    """An op that computes another's gradient is tested by that one's second gradient and forward mode."""
    texts = [path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("test_*.py")]
    named = IN_PROGRAMS | {name for text in texts for name in re.findall(r'"(\w+)"', text)}
    rules = ours().ask("rules", sorted(served()))
    untested = [
        op for op, kind in rules.items() if kind == HAS_RULE and not {op, op.split("Grad")[0]} & named
    ]
    assert untested == []
