"""The process that holds one library, and runs the harness's requests on it through the C ABI."""

import contextlib
import ctypes
import faulthandler
import os
import pickle
import runpy
import select
import signal
import sys
import time

import cffi
import numpy as np

from support import libraries
from support.signatures import BY_CODE, CODES, resource, string, variant

SECONDS_FOR_A_REQUEST = 30
ffi = cffi.FFI()


class Failed(Exception):
    """Its arguments are a status's code and message."""


class Library:
    def __init__(self, lib):
        self.lib = lib
        self.status = lib.TF_NewStatus()
        self.context = None
        self.cleanup = contextlib.ExitStack()

    def call(self, name, *arguments):
        result = getattr(self.lib, name)(*arguments, self.status)
        if code := self.lib.TF_GetCode(self.status):
            message = ffi.string(self.lib.TF_Message(self.status)).decode(errors="replace")
            self.lib.TF_SetStatus(self.status, 0, b"")
            raise Failed(code, message)
        return result

    def owned(self, pointer, deleter):
        self.cleanup.callback(getattr(self.lib, deleter), pointer)
        return pointer

    def to_tensor(self, array):
        size = array.size * 24 if array.dtype == string else array.nbytes
        tensor = self.lib.TF_AllocateTensor(CODES[array.dtype], list(array.shape), array.ndim, size)
        data = self.lib.TF_TensorData(tensor)
        if array.dtype == string:
            for i, text in enumerate(array.flat):
                cell = ffi.cast("TF_TString *", data) + i
                self.lib.TF_StringInit(cell)
                self.lib.TF_StringCopy(cell, text, len(text))
        elif size:
            ffi.memmove(data, array.tobytes(), size)
        return self.owned(tensor, "TF_DeleteTensor")

    def to_array(self, tensor):
        lib = self.lib
        dtype = BY_CODE[lib.TF_TensorType(self.owned(tensor, "TF_DeleteTensor"))]
        array = np.zeros([lib.TF_Dim(tensor, i) for i in range(lib.TF_NumDims(tensor))], dtype)
        if dtype == string:
            cells = ffi.cast("TF_TString *", lib.TF_TensorData(tensor))
            for i in range(array.size):
                size = lib.TF_StringGetSize(cells + i)
                array.flat[i] = ffi.unpack(lib.TF_StringGetDataPointer(cells + i), size) if size else b""
        elif array.size:
            ffi.memmove(array.reshape(-1).view(np.uint8), lib.TF_TensorData(tensor), array.nbytes)
        return array

    def set_attrs(self, prefix, target, attrs):
        for name, (kind, is_list, value) in attrs.items():
            setter = prefix + kind.capitalize() + "List" * is_list
            if kind == "string" and is_list:
                kept = [ffi.new("char[]", text) for text in value]
                arguments = [kept, [*map(len, value)], len(value)]
            elif kind == "shape" and is_list:
                kept = [ffi.new("int64_t[]", dims or [0]) for dims in value]
                arguments = [kept, [-1 if dims is None else len(dims) for dims in value], len(value)]
            elif kind == "shape":
                arguments = [value or [0], -1 if value is None else len(value)]
            elif kind == "tensor":
                arguments = [self.to_tensor(value)]
            else:
                arguments = [value, len(value)] if is_list or kind == "string" else [value]
            if kind == "tensor" or (kind == "shape" and prefix.startswith("TFE")):
                self.call(setter, target, name.encode(), *arguments)
            else:
                getattr(self.lib, setter)(target, name.encode(), *arguments)

    def eager_step(self, step, handles):
        def handle(source):
            if isinstance(source, tuple):
                return handles[source[0]][source[1]]
            return self.owned(
                self.call("TFE_NewTensorHandle", self.to_tensor(source)), "TFE_DeleteTensorHandle"
            )

        op = self.owned(self.call("TFE_NewOp", self.context, step["op"].encode()), "TFE_DeleteOp")
        # Stock's TFE_OpAddInputList goes wrong on an empty list, and on two lists that share a length attr.
        lists = [source for source in step["inputs"] if isinstance(source, list)]
        for source in step["inputs"]:
            if isinstance(source, list) and source and len(lists) == 1:
                self.call("TFE_OpAddInputList", op, [*map(handle, source)], len(source))
            else:
                for item in source if isinstance(source, list) else [source]:
                    self.call("TFE_OpAddInput", op, handle(item))
        self.set_attrs("TFE_OpSetAttr", op, step["attrs"])
        outputs, count = (
            ffi.new("TFE_TensorHandle *[]", len(step["outputs"])),
            ffi.new("int *", len(step["outputs"])),
        )
        self.call("TFE_Execute", op, outputs, count)
        return [self.owned(outputs[i], "TFE_DeleteTensorHandle") for i in range(count[0])]

    def resolve(self, handle):
        dtype = BY_CODE[self.lib.TFE_TensorHandleDataType(handle)]
        if dtype not in (resource, variant):
            return self.to_array(self.call("TFE_TensorHandleResolve", handle))
        rank = self.call("TFE_TensorHandleNumDims", handle)
        return np.zeros([self.call("TFE_TensorHandleDim", handle, i) for i in range(rank)], dtype)

    def run_eagerly(self, steps):
        """For each step, a list of arrays, or else a status's code and message."""
        if self.context is None:
            options = self.owned(self.lib.TFE_NewContextOptions(), "TFE_DeleteContextOptions")
            self.context = self.call("TFE_NewContext", options)
        handles, results = {}, []
        for index, step in enumerate(steps):
            try:
                handles[index] = self.eager_step(step, handles)
                results.append([*map(self.resolve, handles[index])])
            except Failed as failure:
                results.append(failure.args)
            except KeyError:
                results.append((-1, "an input's op failed"))
        return results

    def time_last_step(self, steps, seconds):
        """Its shortest run within about that time, with its inputs made beforehand; or else a status."""
        *earlier, last = steps
        self.run_eagerly([])
        handles = {}

        def premade(source):
            if isinstance(source, list):
                return [*map(premade, source)]
            if isinstance(source, tuple):
                return source
            handle = self.call("TFE_NewTensorHandle", self.to_tensor(source))
            handles[len(handles)] = [self.owned(handle, "TFE_DeleteTensorHandle")]
            return len(handles) - 1, 0

        try:
            for index, step in enumerate(earlier):
                handles[index] = self.eager_step(step, handles)
            last, times = last | {"inputs": premade(last["inputs"])}, []
            lasting, self.cleanup = self.cleanup, contextlib.ExitStack()
            with lasting.pop_all():
                while len(times) < 3 or sum(times) < seconds:
                    with self.cleanup:
                        start = time.perf_counter()
                        self.eager_step(last, handles)
                        times.append(time.perf_counter() - start)
        except Failed as failure:
            return failure.args
        return min(times)

    def add_node(self, graph, op, inputs, attrs):
        description = self.lib.TF_NewOperation(graph, op.encode(), b"n%d" % self.num_nodes)
        self.num_nodes += 1
        for port in inputs:
            if isinstance(port, list):
                self.lib.TF_AddInputList(description, port, len(port))
            else:
                self.lib.TF_AddInput(description, port)
        self.set_attrs("TF_SetAttr", description, attrs)
        return self.call("TF_FinishOperation", description)

    def build(self, steps, declare):
        """`declare(array, position)` gives a placeholder's shape, or the array to have a constant."""
        graph = self.owned(self.lib.TF_NewGraph(), "TF_DeleteGraph")
        self.made = made = []
        self.num_nodes = 0

        def port(source, position):
            if isinstance(source, list):
                return [port(item, position) for item in source]
            if isinstance(source, tuple):
                return made[source[0]], source[1]
            declared = declare(source, position)
            op, name, kind = (
                ("Const", "value", "tensor") if declared is source else ("Placeholder", "shape", "shape")
            )
            attrs = {"dtype": ("type", False, CODES[source.dtype]), name: (kind, False, declared)}
            return self.add_node(graph, op, [], attrs), 0

        for step in steps:
            inputs = [port(source, position) for position, source in enumerate(step["inputs"])]
            made.append(self.add_node(graph, step["op"], inputs, step["attrs"]))
        return graph, made

    def run_in_session(self, steps):
        try:
            graph, nodes = self.build(steps, lambda array, _: array)
        except Failed as failure:
            return [failure.args] * len(steps)
        options = self.owned(self.lib.TF_NewSessionOptions(), "TF_DeleteSessionOptions")
        session, results = self.call("TF_NewSession", graph, options), []
        self.cleanup.callback(self.call, "TF_DeleteSession", session)
        for step, node in zip(steps, nodes, strict=True):
            has_value = step["op"] not in ("Variable", "VariableV2")
            fetches = [
                (node, i)
                for i, dtype in enumerate(step["outputs"])
                if has_value and dtype not in (resource, variant)
            ]
            values, null = ffi.new("TF_Tensor *[]", len(fetches)), ffi.NULL
            try:
                self.call(
                    "TF_SessionRun",
                    session,
                    null,
                    null,
                    null,
                    0,
                    fetches,
                    values,
                    len(fetches),
                    [node],
                    1,
                    null,
                )
                results.append([*map(self.to_array, values)])
            except Failed as failure:
                results.append(failure.args)
        return results

    def run_as_model(self, steps):
        """The last step's first output, from a session that is fed the Identity steps."""
        graph, nodes = self.build(steps, lambda array, _: array)
        options = self.owned(self.lib.TF_NewSessionOptions(), "TF_DeleteSessionOptions")
        session = self.call("TF_NewSession", graph, options)
        self.cleanup.callback(self.call, "TF_DeleteSession", session)
        fed = [index for index, step in enumerate(steps) if step["op"] == "Identity"]
        feeds = [(nodes[i], 0) for i in fed], [self.to_tensor(steps[i]["inputs"][0]) for i in fed], len(fed)
        result, null = ffi.new("TF_Tensor *[1]"), ffi.NULL
        self.call("TF_SessionRun", session, null, *feeds, [(nodes[-1], 0)], result, 1, null, 0, null)
        return self.to_array(result[0])

    def static_shape(self, graph, port):
        rank = self.call("TF_GraphGetTensorNumDims", graph, port)
        if rank < 0:
            return None
        dims = ffi.new("int64_t[]", rank)
        self.call("TF_GraphGetTensorShape", graph, port, dims, rank)
        return list(dims)

    def static_shapes(self, steps, seed):
        """For each way of declaring the inputs, the shapes of each step's outputs, or else a status."""

        def partly(array, position):
            return [
                dim if seed >> (axis + 3 * position) % 31 & 1 else -1 for axis, dim in enumerate(array.shape)
            ]

        ways = {
            "constant": lambda array, _: array,
            "known": lambda array, _: list(array.shape),
            "partly known": partly,
            "partly known, then constant": lambda array, position: array if position else partly(array, 1),
            "unknown": lambda array, _: None,
            "unknown, then constant": lambda array, position: array if position else None,
        }
        results = {}
        for way, declare in ways.items():
            try:
                graph, nodes = self.build(steps, declare)
                results[way] = [
                    [self.static_shape(graph, (node, i)) for i in range(len(step["outputs"]))]
                    for step, node in zip(steps, nodes, strict=True)
                ]
            except Failed as failure:
                results[way] = failure.args
        return results

    def refusals(self, steps):
        """For each way of declaring the inputs, why the graph cannot be built, or None.

        A reason is the index of the step that was refused, with the status's code and message.
        """
        ways = {"constant": lambda array, _: array, "known": lambda array, _: list(array.shape)}
        results = dict.fromkeys(ways)
        for way, declare in ways.items():
            try:
                self.build(steps, declare)
            except Failed as failure:
                results[way] = (len(self.made), *failure.args)
        return results

    def kernel_list(self, op):
        """A KernelList message, for one op or for all."""
        buffer = (
            self.call("TF_GetRegisteredKernelsForOp", op.encode())
            if op
            else self.call("TF_GetAllRegisteredKernels")
        )
        return (
            bytes(ffi.buffer(self.owned(buffer, "TF_DeleteBuffer").data, buffer.length))
            if buffer.length
            else b""
        )


def alarm(seconds):
    """Ends the process after that long. Zero cancels it."""
    if sys.platform != "win32":
        signal.alarm(seconds)
    elif seconds:
        faulthandler.dump_traceback_later(seconds, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()


def serve(library, requests, replies):
    with contextlib.suppress(EOFError):
        while True:
            method, arguments = pickle.load(requests)
            alarm(SECONDS_FOR_A_REQUEST)
            with library.cleanup:
                reply = getattr(library, method)(*arguments)
            alarm(0)
            pickle.dump(reply, replies)
            replies.flush()


def fork_until_the_end(replies):
    """Returns in each child, so that a crash or a hang does not cost another load of the library."""
    import resource as limits

    limits.setrlimit(limits.RLIMIT_CORE, (0, 0))
    hang_up = select.poll()
    hang_up.register(sys.stdin, select.POLLHUP)
    while child := os.fork():
        status = os.waitpid(child, 0)[1]
        if not status or hang_up.poll(0):  # Stock may crash as it exits.
            sys.exit()
        pickle.dump(f"the process died with status {os.waitstatus_to_exitcode(status)}", replies)
        replies.flush()


def main(path, library_class=Library):
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    cdef = runpy.run_path(libraries.ROOT / "pytfc/_binding/_cdef.py")
    ffi.cdef(cdef["declarations"](libraries.INCLUDE))
    lib = ffi.dlopen(path)
    for op_library in filter(None, os.environ.get("PYTFC_OP_LIBRARIES", "").split(os.pathsep)):
        ctypes.CDLL(op_library, ctypes.RTLD_GLOBAL)
    if sys.platform != "win32":
        fork_until_the_end(replies)
    library = library_class(lib)
    serve(library, sys.stdin.buffer, replies)
    if library.context:
        lib.TFE_DeleteContext(library.context)
    lib.TF_DeleteStatus(library.status)


if __name__ == "__main__":
    main(sys.argv[1])
