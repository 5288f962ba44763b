"""Interrupts a save at each of its steps in turn. It runs with file_faults.c preloaded."""

import ctypes
import itertools
import os
import shutil
import sys
from pathlib import Path

import pytfc
from pytfc import ops
from saved_models.models import files_in, identify, write_model


def setting(name):
    return ctypes.c_int.in_dll(ctypes.CDLL(None), name)


def finishes(save, step):
    """Whether the save has fewer steps than that."""
    if not (child := os.fork()):
        setting("countdown").value = step
        try:
            save()
        except pytfc.errors.Error:
            os._exit(1)
        os._exit(setting("countdown").value == 0)
    return os.waitpid(child, 0)[1] == 0


def interrupt_everywhere(target, prepare, save, read, old, new):
    """Leaves a copy of each state beside the target."""
    seen, states = [], []
    for step in itertools.count(1):
        shutil.rmtree(target, ignore_errors=True)
        prepare()
        is_last = finishes(save, step)
        seen.append(read())
        if target.exists():
            shutil.copytree(target, f"{target}-{step}")
        save()
        assert read() == new
        states.append(files_in(target))
        if is_last:
            break
    assert (seen[0], seen[-1], set(seen)) == (old, new, {old, new}), (target, seen)
    assert all(state == states[-1] for state in states), (target, states)


def main(work):
    def save_tensor(prefix, value):
        ops.SaveV2(str(prefix), ["w"], [""], [value])

    def merge():
        ops.SaveV2(str(work / "parts/a"), ["other"], [""], [0])
        save_tensor(work / "parts/b", 2)
        ops.MergeV2Checkpoints([str(work / "parts/a"), str(work / "parts/b")], str(work / "merge/c"))

    for name, save in ("save", lambda: save_tensor(work / "save/c", 2)), ("merge", merge):
        prefix = work / name / "c"
        interrupt_everywhere(
            prefix.parent,
            lambda prefix=prefix: save_tensor(prefix, 1),
            save,
            lambda prefix=prefix: pytfc.CheckpointReader(prefix)["w"].item(),
            old=1,
            new=2,
        )

    note = work / "write/note"
    interrupt_everywhere(
        note.parent,
        lambda: ops.WriteFile(str(note), "old"),
        lambda: ops.WriteFile(str(note), "new"),
        note.read_text,
        old="old",
        new="new",
    )

    model, target = pytfc.load(write_model(work / "source", 2, 2), threads=1), work / "model"
    for old in (2, 1), (1, 1), None:

        def read():
            try:
                return identify(target)
            except pytfc.errors.NotFoundError:
                return None

        def prepare(old=old):
            if old:
                write_model(target, *old)

        interrupt_everywhere(target, prepare, lambda: model.save(target), read, old, new=(2, 2))
        for state in work.glob("model-*"):
            # With the same graph, the folder is a plain SavedModel throughout.
            assert old != (2, 1) or (state / "saved_model.pbtxt").exists()
            shutil.rmtree(state)


if __name__ == "__main__":
    setting("fails_instead").value = sys.argv[2] == "failure"
    setting("is_plain_disk").value = sys.argv[2] == "kill on a plain disk"
    main(Path(sys.argv[1]))
