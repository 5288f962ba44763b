"""Buffers that are kept between runs, and the memory limit. Each test measures a process of its own."""

import textwrap

import pytest

from support import libraries, programs

PRELUDE = """
    import os, threading, time
    import numpy as np, pytfc
    from pytfc import ops

    MB = 1 << 20

    def megabytes(field):
        return int(open("/proc/self/status").read().split(field + ":")[1].split()[0]) >> 10

    def growth():
        return megabytes("VmRSS") - start

    def wait_until_small():
        deadline = time.monotonic() + 30
        while growth() > 10 and time.monotonic() < deadline:
            time.sleep(0.1)
        assert growth() <= 10, growth()

    graph = pytfc.Graph()
    with graph.as_default():
        count = ops.Placeholder(dtype=pytfc.int32, shape=[])
        ones = ops.Fill([count], 1.0)
        total = ops.Max(ones + ops.ReverseV2(ones, [0]), [0])
    session = pytfc.Session(graph, threads=1)

    def request(size, session=session):
        "It needs two buffers, of `size` megabytes together."
        assert session.run(total, {count: int(size * MB / 8)}) == 2

    request(0.1)
    start = megabytes("VmRSS")
"""


def run(source):
    programs.python(textwrap.dedent(PRELUDE) + textwrap.dedent(source))


@libraries.unsanitized
def test_what_a_run_leaves_is_capped():
    run("""
        request(600)
        assert growth() < 10, growth()
        request(300)
        assert growth() < 256, growth()
    """)


@libraries.unsanitized
def test_idle_buffers_go_back_to_the_system_and_leave_no_thread():
    run("""
        threads = len(os.listdir("/proc/self/task"))
        request(60)
        with pytfc.Context(threads=1):
            ops.Fill([10 * MB], 1.0)
        if not (child := os.fork()):
            try:
                request(60)
                wait_until_small()
                os._exit(0)
            finally:
                os._exit(1)
        wait_until_small()
        assert os.waitpid(child, 0)[1] == 0
        deadline = time.monotonic() + 30
        while len(os.listdir("/proc/self/task")) > threads:
            assert time.monotonic() < deadline
            request(0.1)
            time.sleep(0.1)
    """)


@libraries.unsanitized
def test_a_steady_stream_reuses_its_buffers():
    run("""
        import resource
        faults = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        request(80)
        before = faults()
        for _ in range(5):
            request(80)
        assert faults() - before < 40, faults() - before
    """)


@libraries.unsanitized
def test_ever_larger_requests_leave_no_trail():
    run("""
        for size in np.geomspace(0.5, 24, 60):
            request(size)
        assert megabytes("VmHWM") - start < 24 * 1.5, megabytes("VmHWM") - start
    """)


@libraries.unsanitized
@pytest.mark.parametrize("hoard", ["request(60, other)", "request(60)", "ops.Fill([15 * MB], 1.0)"])
def test_idle_buffers_are_dropped_before_the_limit_refuses(hoard):
    run(f"""
        other = pytfc.Session(graph)
        {hoard}
        pytfc.set_memory_limit((start + 40) * MB)
        request(3)
        request(30)
    """)


@libraries.unsanitized
def test_the_limit_holds_for_many_threads():
    run("""
        def try_request():
            barrier.wait()
            try:
                request(40)
            except pytfc.errors.ResourceExhaustedError:
                refusals.append(1)

        barrier, refusals = threading.Barrier(8), []
        threads = [threading.Thread(target=try_request) for _ in range(8)]
        pytfc.set_memory_limit((start + 70) * MB)
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert megabytes("VmHWM") <= start + 70 + 5, megabytes("VmHWM") - start
        request(40)
    """)


@libraries.unsanitized
def test_filters_are_held_once_whatever_the_batch():
    run("""
        with graph.as_default():
            y = x = ops.Placeholder(dtype=pytfc.float32, shape=[None, 8, 8, 256])
            for seed in range(24):
                taps = np.random.default_rng(seed).standard_normal((3, 3, 256, 256), np.float32) / 48
                y = ops.Conv2D(y, taps, strides=[1] * 4, padding="SAME")
        start = megabytes("VmRSS")
        for batch in 1, 2, 5, 9, 30:
            session.run(y, {x: np.ones((batch, 8, 8, 256), np.float32)})
        filters = 24 * taps.nbytes / MB  # The graph keeps its own.
        assert growth() < filters + 30, growth()
    """)


@libraries.unsanitized
@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_vocabulary_is_never_held_twice(is_transposed):
    run(f"""
        w = pytfc.Variable(ops.Fill([50_000, 512] if {is_transposed} else [512, 50_000], 1.0))
        product = pytfc.function(lambda x: ops.MatMul(x, w, transpose_b={is_transposed}))
        before = megabytes("VmHWM")
        assert product(np.ones((1, 512), np.float32)).numpy().min() == 512
        assert megabytes("VmHWM") - before < 40, megabytes("VmHWM") - before
    """)
