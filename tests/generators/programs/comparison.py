"""The process that builds a program, and runs its requests on stock and on each of our engines."""

import contextlib
import faulthandler
import functools
import re
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

import pytfc
from generators.programs import prelude
from support import twins, worker
from support.twins import v1

TOLERANCE = 1e-4  # As a share of a result's largest value.
# Some programs magnify rounding errors. Stock shows by how much, if each step gets noise of this size.
NOISE, NOISY_RUNS, NOISE_MARGIN = 2.0**-22, 4, 4


class Built(NamedTuple):
    graph: tf.Graph
    results: list
    assignments: list
    initializer: str


def add_noise(x):
    largest = tf.reduce_max(tf.where(tf.abs(x) < 1e3, tf.abs(x), 0.0))
    noisy = x + tf.random.normal(tf.shape(x), stddev=NOISE, seed=1) * tf.maximum(largest, 0.0)
    noisy.set_shape(x.shape)
    return noisy


@contextlib.contextmanager
def building_in(style):
    if style in ("frames", "references"):
        v1.disable_control_flow_v2()
    if style == "references":
        v1.disable_resource_variables()
    try:
        with tf.Graph().as_default() as graph:
            yield graph
    finally:
        v1.enable_control_flow_v2()
        v1.enable_resource_variables()


def settings_of(source):
    """The constants at its top."""
    settings = {}
    exec(source.partition("\n]\n")[0] + "]", settings)
    return settings


def build(source):
    settings = settings_of(source)
    with building_in(settings["STYLE"]) as graph:
        names = vars(prelude) | {"add_noise": add_noise}
        exec(compile(source, "program", "exec"), names)
        inputs = []
        for name, shape in (settings["SHAPES"] | {"turns": []}).items():
            dtype = tf.float32 if name in "xy" else tf.int32
            inputs.append(v1.placeholder(dtype, shape if settings["DECLARES_SHAPES"] else None, name))
            inputs[-1].set_shape(shape)
        program = prelude.function(names["program"]) if settings["STYLE"] == "function" else names["program"]
        outputs = program(*inputs, tf.cast(inputs[-1] >= 0, tf.float32))
        # The C API refuses to fetch what is fed.
        results = [(tf.identity(y) if y.op.type == "Placeholder" else y).name for y in outputs]
        assignments = [tf.group(v1.assign(weight, weight * 0.75)).name for weight in v1.global_variables()]
        return Built(graph, results, assignments, v1.global_variables_initializer().name)


def feeds_for(request):
    rng = np.random.default_rng([*request["x"], request["turns"]])
    x, y = (rng.standard_normal(request[name], np.float32) for name in "xy")
    if "outlier" in request and x.size:
        x.flat[rng.integers(x.size)] = float(request["outlier"])
    ids = rng.integers(1000, size=request["ids"], dtype=np.int32)
    return {"x:0": x, "y:0": y, "ids:0": ids, "turns:0": np.int32(request["turns"])}


def play(built, requests, session, run=None):
    """For each request, the results or the error."""
    session.run(built.initializer)
    for request in requests:
        if "assigns" in request and built.assignments:
            session.run(built.assignments[request["assigns"] % len(built.assignments)])
        try:
            yield (run or session.run)(built.results, feeds_for(request))
        except (tf.errors.OpError, pytfc.errors.Error) as error:
            yield error


def play_on_stock(built, requests):
    with v1.Session(graph=built.graph, config=twins.PLAIN) as session:
        return list(play(built, requests, session))


def graph_def_of(built):
    """Without the options that keep stock from optimising its functions, since we are to optimise ours."""
    graph_def = built.graph.as_graph_def()
    for nodes in graph_def.node, *(function.node_def for function in graph_def.library.function):
        for node in nodes:
            node.attr.pop("config_proto", None)
    return graph_def.SerializeToString()


def play_in_session(built, requests, threads, is_plain=False):
    with pytfc.Graph.from_graph_def(graph_def_of(built)) as graph:
        session = twins.plain_session(graph) if is_plain else pytfc.Session(graph, threads=threads)
        with session:
            return list(play(built, requests, session))


def play_as_function(built, requests, threads):
    """A model that is given tensors runs as a function in an eager context."""
    with tempfile.TemporaryDirectory() as folder, pytfc.Context(threads=threads):
        path = Path(folder, "graph.pb")
        path.write_bytes(graph_def_of(built))
        outputs = {str(index): name for index, name in enumerate(built.results)}
        with pytfc.load(path, inputs=["x", "y", "ids", "turns"], outputs=outputs) as model:

            def run(_, feeds):
                results = model({name[:-2]: pytfc.tensor(value) for name, value in feeds.items()})
                return [result.numpy() for result in results.values()]

            return list(play(built, requests, model.session, run))


def error_between(ours, stock):
    """The largest difference. An infinity or a NaN must be matched."""
    with np.errstate(invalid="ignore", over="ignore"):
        is_same = (ours == stock) | (np.isnan(ours) & np.isnan(stock))
        return np.where(is_same, 0, np.nan_to_num(np.abs(ours - stock), nan=np.inf, posinf=np.inf)).max(
            initial=0
        )


class Reference:
    """What stock gives for some requests, in their order."""

    def __init__(self, source, built, requests):
        self.source, self.requests = source, requests
        self.answers = play_on_stock(built, requests)
        for request, answer in zip(requests, self.answers, strict=True):
            if isinstance(answer, Exception) and "may_fail" not in request:
                raise ValueError(
                    f"The program is wrong, since stock refuses {request}: {answer.message[-400:]}"
                )

    @functools.cached_property
    def noisy_answers(self):
        noisy = build(re.sub(r"^( +v\d+ = )(.*)", r"\1add_noise(\2)", self.source, flags=re.MULTILINE))
        with v1.Session(graph=noisy.graph, config=twins.PLAIN) as session:
            return [list(play(noisy, self.requests, session)) for _ in range(NOISY_RUNS)]

    def rounding_error(self, number, index):
        stock = self.answers[number][index]
        runs = [answers[number][index] for answers in self.noisy_answers]
        return max(error_between(np.where(np.isfinite(run + stock), run, stock), stock) for run in runs)

    def difference(self, number, answer):
        expected = self.answers[number]
        if isinstance(expected, Exception):
            is_fine = isinstance(answer, Exception) or not self.requests[number]["must_fail_alike"]
            return None if is_fine else f"ran, but stock says {' '.join(expected.message.split())[-200:]}"
        if isinstance(answer, Exception):
            return f"raised {answer!r}"
        for index, (ours, stock) in enumerate(zip(answer, map(np.asarray, expected), strict=True)):
            if (ours.dtype, ours.shape) != (stock.dtype, stock.shape):
                return (
                    f"result {index} is {ours.dtype}{list(ours.shape)}, not {stock.dtype}{list(stock.shape)}"
                )
            error, largest = error_between(ours, stock), np.abs(stock[np.isfinite(stock)]).max(initial=0)
            if np.isinf(error):
                counts = [
                    f"{np.isnan(a).sum()} NaN and {np.isinf(a).sum()} infinities" for a in (ours, stock)
                ]
                return f"result {index} of shape {list(ours.shape)} has {counts[0]}, and stock's {counts[1]}"
            allowed = TOLERANCE * largest
            if error > allowed and error > allowed + NOISE_MARGIN * self.rounding_error(number, index):
                return f"result {index} of shape {list(ours.shape)} is off by {error:.3g} in {largest:.3g}"
        return None


def differences(source):
    """The first difference from stock in each engine."""
    settings, built = settings_of(source), build(source)
    requests, threads = settings["REQUESTS"], settings["THREADS"]
    forwards, backwards = Reference(source, built, requests), Reference(source, built, requests[::-1])
    engines = [
        ("session", forwards, play_in_session),
        ("session, requests reversed", backwards, play_in_session),
        ("unoptimised session", forwards, functools.partial(play_in_session, is_plain=True)),
    ]
    if settings["STYLE"] in ("graph", "function"):
        engines.append(("eager function", forwards, play_as_function))
    for name, reference, engine in engines:
        for number, answer in enumerate(engine(built, reference.requests, threads)):
            if difference := reference.difference(number, answer):
                yield f"{name}: request {number}, {reference.requests[number]}: {difference}"
                break


class Comparer(worker.Library):
    def differences(self, source):
        try:
            return list(differences(source))
        except Exception:
            return [traceback.format_exc(limit=-6)]

    def graph_def(self, source):
        return graph_def_of(build(source))


if __name__ == "__main__":
    faulthandler.enable()
    tf.get_logger().setLevel("ERROR")
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    worker.SECONDS_FOR_A_REQUEST = 180  # A program takes about a second, but far more under a sanitizer.
    worker.main(sys.argv[1], Comparer)
