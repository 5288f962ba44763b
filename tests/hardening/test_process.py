"""The process around the library: fork, dlclose, the locale, and a full disk."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from support import libraries, programs

FORK = """
    import os, signal, threading, time
    import numpy as np, pytfc

    def in_a_child(work):
        if not (child := os.fork()):
            signal.alarm(60)
            try:
                work()
                os._exit(0)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0

    def multiply(context):
        with context.as_default():
            x = pytfc.tensor(np.ones((300, 300), np.float32))
            assert (x @ x).numpy().min() == 300

    def multiply_on_threads(context):
        multiply(context)
        assert len(os.listdir("/proc/self/task")) >= 3
"""


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_child_and_its_child_get_threads_of_their_own(asynchronous):
    source = f"""
    context = pytfc.Context(threads=3, asynchronous={asynchronous})
    multiply_on_threads(context)
    context.wait()
    in_a_child(lambda: (multiply_on_threads(context), context.wait(), in_a_child(lambda: multiply(context))))
    multiply(context)
    """
    programs.python(FORK + source)


def test_children_repeat_only_seeded_random_numbers():
    source = """
    def uniform(seed):
        return pytfc.ops.RandomUniform([4], dtype=pytfc.float64, seed=seed)

    def report():
        draws = uniform(0), traced(), pytfc.ops.RandomShuffle(np.arange(30)), uniform(1)
        print(*(draw.numpy().tobytes().hex() for draw in draws), flush=True)

    traced = pytfc.function(lambda: uniform(0))
    report()
    in_a_child(report)
    in_a_child(report)
    report()
    """
    rows = [line.split() for line in programs.python(FORK + source).splitlines()[1:]]
    assert [len(set(column)) for column in zip(*rows, strict=True)] == [3, 3, 3, 1]


def test_fork_while_another_thread_keeps_the_pool_busy():
    source = """
    busy, own, done = pytfc.Context(threads=3), pytfc.Context(threads=3), threading.Event()
    multiply(busy), multiply(own)

    def keep_busy():
        while not done.is_set():
            multiply(busy)

    threading.Thread(target=keep_busy).start()
    try:
        for _ in range(20):
            in_a_child(lambda: multiply_on_threads(own))
    finally:
        done.set()
    """
    programs.python(FORK + source)


def test_dlclose(our_library, tmp_path):
    source, program = Path(__file__).with_name("unloading.c"), tmp_path / "program"
    programs.run("cc", f"-I{libraries.INCLUDE}", source, "-pthread", "-ldl", "-o", program)
    assert set(programs.run(program, our_library).split()) == {"300"}


def test_a_comma_decimal_locale(tmp_path):
    """The locale is made here, since few machines have one installed."""
    characters = "".join(f"<U{code:04X}> /x{code:02x}\n" for code in range(128))
    (tmp_path / "charmap").write_text(
        f"<code_set_name> ASCII\n<escape_char> /\nCHARMAP\n{characters}END CHARMAP\n"
    )
    numbers = 'decimal_point "<U002C>"\nthousands_sep "<U002E>"\ngrouping 3\n'
    (tmp_path / "source").write_text(f"LC_NUMERIC\n{numbers}END LC_NUMERIC\n")
    command = ["localedef", "-c", "-f", "./charmap", "-i", "./source", "./comma"]
    subprocess.run(command, cwd=tmp_path, capture_output=True)  # It warns of the categories left out.
    source = """
        import locale, sys, numpy as np, pytfc
        from pytfc import ops

        def message(op):
            try:
                op()
            except pytfc.errors.Error as error:
                return error

        locale.setlocale(locale.LC_NUMERIC, sys.argv[1])
        print(locale.format_string("%.1f", 0.5))
        x = pytfc.tensor([1234.5, 1e-7])
        graph = pytfc.Graph.from_graph_def('''node { name: "c" op: "Const"
            attr { key: "dtype" value { type: 1 } }
            attr { key: "value" value { tensor { dtype: 1 float_val: 2.5 } } } }''')
        json = '{"features": {"feature": {"x": {"floatList": {"value": [0.5]}}}}}'
        for result in (
            ops.AsString(x), ops.AsString(x, shortest=True), ops.AsString(x, scientific=True, precision=2),
            ops.AsString(np.complex64(1.5)), ops.StringFormat([x]), ops.StringToNumber(["1.5", "2.5e-1"]),
            ops.DecodeCSV(["1.5,2.25"], [x[:1], x[:1]])[1], ops.DecodeJSONExample(json),
        ):
            print(result.numpy().tolist())
        print(pytfc.Session(graph).run("c:0"), ops.LeakyRelu(-x).numpy())
        print(message(lambda: ops.StringToNumber("1,5")), message(lambda: ops.Assert(False, [x])))
    """
    plain, comma = (
        programs.python(source, name, env={"LOCPATH": str(tmp_path)}).splitlines() for name in ("C", "comma")
    )
    assert (plain[0], comma[0]) == ("0.5", "0,5")
    assert comma[1:] == plain[1:]


FULL_DISK = """
    import resource, shutil, signal, sys
    from pathlib import Path
    import numpy as np, pytest, pytfc
    from pytfc import ops

    disk, model = Path(sys.argv[2]), pytfc.load(sys.argv[1])

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in disk.rglob("*")}

    def save(size):
        ops.SaveV2(str(disk / "c"), ["x"], [""], [pytfc.tensor(np.ones(size, np.float32))])

    save(10)
    model.save(disk / "model")
    writer = ops.SummaryWriter()
    ops.CreateSummaryFileWriter(writer, str(disk / "log"), 0, 0, ".events")
    if sys.argv[3] == "tmpfs":
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - 4096))
    else:
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    before = contents()
    for write in lambda: save(2000), lambda: save(100_000), lambda: model.save(disk / "model"):
        with pytest.raises((pytfc.errors.Error, OSError), match="No space|too large"):
            write()
        assert contents() == before
    for write in (
        lambda: ops.WriteFile(str(disk / "text"), bytes(9000)),
        lambda: ops.PrintV2("x" * 9000, output_stream=f"file://{disk}/text"),
        lambda: ops.WriteScalarSummary(writer, 1, "x" * 9000, 1.0),
    ):
        with pytest.raises(pytfc.errors.Error, match="No space|too large"):
            write()
"""


@pytest.mark.parametrize("kind", ["tmpfs", "limit"])
def test_a_full_disk_is_an_error_and_spoils_no_earlier_save(kind, tmp_path):
    mount = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs -o size=2m none "$0" && exec "$@"',
    ]
    if kind == "tmpfs" and subprocess.run([*mount, tmp_path, "true"], capture_output=True).returncode:
        pytest.skip("no file system can be mounted here")
    command = sys.executable, "-B", "-c", textwrap.dedent(FULL_DISK), programs.DIGITS, tmp_path, kind
    programs.run(*([*mount, tmp_path] if kind == "tmpfs" else []), *command, cwd=libraries.ROOT)


@libraries.unsanitized
def test_a_thousand_loads_leave_memory_flat():
    source = """
        import sys, numpy as np, pytfc

        for count in 50, 1000:
            for _ in range(count):
                with pytfc.load(sys.argv[1]) as model:
                    inputs = model.signature.inputs.items()
                    model({key: np.ones([size or 1 for size in spec.shape]) for key, spec in inputs})
            print(open("/proc/self/status").read().split("RssAnon:")[1].split()[0])
    """
    before, after = map(int, programs.python(source, programs.DIGITS).split())
    assert after - before < 500  # Kilobytes.
