"""How many workers there are, where they run, when they sleep, and which signals reach them."""

import os
import textwrap
from pathlib import Path

import pytest

from support import libraries, programs

PRELUDE = """
    import os, signal, threading, time
    import numpy as np, pytfc

    def workers_after_a_product(**settings):
        before = set(os.listdir("/proc/self/task"))
        with pytfc.Context(**settings):
            x = pytfc.tensor(np.ones((400, 400), np.float32))
            x @ x
        return set(os.listdir("/proc/self/task")) - before

    def status(worker, field):
        return open(f"/proc/self/task/{worker}/status").read().split("\\n" + field + ":")[1].split()[0]

    def wait_until_asleep(workers):
        while any(status(worker, "State") != "S" for worker in workers):
            time.sleep(0.01)
"""
several_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two CPUs")


def run(source, **environment):
    return programs.python(textwrap.dedent(PRELUDE) + textwrap.dedent(source), env=environment)


@libraries.unsanitized
@pytest.mark.parametrize(("variable", "threads", "workers"), [("1", None, 0), ("5", None, 4), ("5", 3, 2)])
def test_the_environment_gives_the_default_thread_count(variable, threads, workers):
    printed = run(f"print(len(workers_after_a_product(threads={threads})))", TF_NUM_INTRAOP_THREADS=variable)
    assert int(printed) == workers


@several_cpus
@libraries.unsanitized
@pytest.mark.parametrize(
    "call", ["first_call()", "(t := threading.Thread(target=first_call)).start(), t.join()"]
)
def test_workers_do_not_inherit_a_pinned_callers_affinity(call):
    run(f"""
        pytfc.tensor(1)  # Loads the library.
        allowed, workers = os.sched_getaffinity(0), set()

        def first_call():
            os.sched_setaffinity(0, [min(allowed)])
            workers.update(workers_after_a_product(threads=2))

        {call}
        wait_until_asleep(workers)
        assert [os.sched_getaffinity(int(worker)) for worker in workers] == [allowed]
    """)


@libraries.unsanitized
def test_workers_take_the_signals_of_crashes_and_profilers_but_not_ctrl_c():
    run("""
        [worker] = workers_after_a_product(threads=2)
        wait_until_asleep([worker])
        blocks = lambda name: int(status(worker, "SigBlk"), 16) >> (signal.Signals["SIG" + name] - 1) & 1
        assert not any(map(blocks, ["SEGV", "BUS", "FPE", "ILL", "ABRT", "PROF"]))
        assert all(map(blocks, ["INT", "TERM", "ALRM"]))
    """)


@libraries.unsanitized
def test_with_spinning_disabled_a_worker_never_yields(tmp_path):
    """A spinning thread calls sched_yield, which a preloaded library counts."""
    (tmp_path / "count.c").write_text("int yields; int sched_yield(void) { return yields++, 0; }")
    programs.run("cc", "-shared", "-fPIC", tmp_path / "count.c", "-o", tmp_path / "count.so")
    source = """
        import ctypes

        from pytfc._binding._calls import ffi, lib

        def yields_with(config):
            yields, status = ctypes.c_int.in_dll(ctypes.CDLL(None), "yields"), lib.TF_NewStatus()
            options = lib.TFE_NewContextOptions()
            lib.TFE_ContextOptionsSetConfig(options, config, len(config), status)
            op = lib.TFE_NewOp(lib.TFE_NewContext(options, status), b"MatMul", status)
            x = lib.TF_AllocateTensor(lib.TF_FLOAT, [400, 400], 2, 640_000)
            ffi.memmove(lib.TF_TensorData(x), bytes(640_000), 640_000)
            for _ in range(2):
                lib.TFE_OpAddInput(op, lib.TFE_NewTensorHandle(x, status), status)
            before, yields.value = set(os.listdir("/proc/self/task")), 0
            lib.TFE_Execute(op, ffi.new("TFE_TensorHandle *[1]"), ffi.new("int *", 1), status)
            assert lib.TF_GetCode(status) == 0
            workers.update(set(os.listdir("/proc/self/task")) - before)
            wait_until_asleep(workers)
            return yields.value

        workers, two_threads, no_spinning = set(), b"\\x10\\x02", b"\\x82\\x01\\x02\\x48\\x01"
        assert yields_with(two_threads + no_spinning) == 0
        assert len(workers) == 1
        assert any(yields_with(two_threads) for _ in range(20))
    """
    run(source, LD_PRELOAD=str(tmp_path / "count.so"), OPENBLAS_NUM_THREADS="1")


@pytest.fixture(scope="module")
def quota_program(tmp_path_factory):
    program, core = tmp_path_factory.mktemp("quota") / "quota", libraries.ROOT / "c_api"
    sources = Path(__file__).with_name("quota.c"), core / "base/linux/cgroup.c"
    programs.run("cc", "-D_GNU_SOURCE", f"-I{core}", *sources, "-o", program)
    return program


V1, V2, NONE = "cgroup cgroup rw,cpu,cpuacct", "cgroup2 cgroup2 rw", 2**31 - 1


@pytest.mark.parametrize(
    ("groups", "root", "kind", "quotas", "expected"),
    [
        ("0::/", "/", V2, {".": 1.5}, 2),
        ("0::/a/b", "/", V2, {"a": None, "a/b": 3, "other": 1}, 3),
        ("0::/a/b", "/", V2, {"a": 2, "a/b": 4}, 2),
        ("0::/a/b", "/", V2, {"a": None, "a/b": None}, NONE),
        ("3:cpuset:/other\n2:cpu,cpuacct:/a/b\n0::/", "/", V1, {".": None, "a": 5, "a/b": 6, "other": 1}, 5),
        ("2:cpu,cpuacct:/docker/id", "/docker/id", V1, {".": 0.5}, 1),
        ("2:cpu,cpuacct:/docker/id/job", "/docker/id", V1, {".": 8, "job": 3}, 3),
        ("2:cpu,cpuacct:/docker/idle", "/docker/id", V1, {".": 1}, NONE),
    ],
)
def test_the_quota_is_the_tightest_above_the_process(
    quota_program, tmp_path, groups, root, kind, quotas, expected
):
    mount = tmp_path / "control groups"
    for name, cpus in quotas.items():
        (mount / name).mkdir(parents=True, exist_ok=True)
        quota = int(cpus * 50000) if cpus else {V1: -1, V2: "max"}[kind]
        files = {
            V1: {"cpu.cfs_quota_us": quota, "cpu.cfs_period_us": 50000},
            V2: {"cpu.max": f"{quota} 50000"},
        }
        for file, text in files[kind].items():
            (mount / name / file).write_text(f"{text}\n")
    escaped = str(mount).replace(" ", r"\040")
    (tmp_path / "cgroup").write_text(groups + "\n")
    (tmp_path / "mountinfo").write_text(
        f"1 0 8:1 / / rw - ext4 /dev/sda1 rw\n2 1 0:3 {root} {escaped} rw shared:9 - {kind}\n"
    )
    assert int(programs.run(quota_program, tmp_path / "cgroup", tmp_path / "mountinfo")) == expected
