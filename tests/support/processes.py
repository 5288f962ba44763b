"""The two workers, and what their libraries say of their kernels."""

import atexit
import functools
import os
import pickle
import subprocess
import sys

from support import libraries


class Worker:
    def __init__(self, library, module="support.worker", python="", **settings):
        environment = {**os.environ, "PYTHONPATH": str(libraries.ROOT / "tests"), "OPENBLAS_NUM_THREADS": "1"}
        self.start = functools.partial(
            subprocess.Popen,
            [*(python.split() or [sys.executable]), "-m", module, str(library)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment | settings,
        )
        self.process = self.start()
        atexit.register(lambda: self.process.communicate())

    def send(self, method, *arguments):
        pickle.dump((method, arguments), self.process.stdin)
        self.process.stdin.flush()

    def receive(self):
        """The reply; or a str, if the library crashed or hung."""
        try:
            return pickle.load(self.process.stdout)
        except EOFError:  # A worker under Wine cannot fork.
            dead, self.process = self.process, self.start()
            dead.communicate()
            return f"the process died with status {dead.returncode}"

    def ask(self, method, *arguments):
        self.send(method, *arguments)
        return self.receive()


forced_isa = None
uses_text_ops = False


def stock():
    return _stock_with(uses_text_ops)


@functools.cache
def _stock_with(text_ops):
    settings = {"LD_PRELOAD": "", "TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}
    if text_ops:
        settings["PYTFC_OP_LIBRARIES"] = os.pathsep.join(map(str, libraries.text_op_libraries()))
    return Worker(libraries.stock_library(), **settings)


def ours(precision="float32"):
    return _ours_with(forced_isa, precision)


@functools.cache
def _ours_with(isa, precision):
    """$PYTFC_WORKER_PYTHON may be a command that runs Python under an emulator."""
    settings = {"TFC_PRECISION": precision} | ({"TFC_ISA": isa} if isa else {})
    return Worker(libraries.our_library(), python=os.environ.get("PYTFC_WORKER_PYTHON", ""), **settings)


def _fields(message, number):
    """The values of one length-delimited field of a protobuf message that has no fixed-width fields."""
    at, values = 0, []

    def varint():
        nonlocal at
        value = shift = 0
        while True:
            value |= (message[at] & 127) << shift
            at, shift = at + 1, shift + 7
            if message[at - 1] < 128:
                return value

    while at < len(message):
        tag, size = varint(), varint()
        if tag & 7 == 2:
            at += size
            if tag >> 3 == number:
                values.append(message[at - size : at])
    return values


def cpu_kernels(worker, op=None):
    """For each CPU kernel, its op and its constraints: {attr: type codes}."""
    return [
        (
            _fields(kernel, 1)[0].decode(),
            {
                _fields(constraint, 1)[0].decode(): b"".join(
                    _fields(_fields(_fields(constraint, 2)[0], 1)[0], 6)
                )
                for constraint in _fields(kernel, 3)
            },
        )
        for kernel in _fields(worker.ask("kernel_list", op), 1)
        if _fields(kernel, 2) in ([b"CPU"], [b"DEFAULT"]) and not _fields(kernel, 5)
    ]
