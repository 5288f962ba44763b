"""Custom devices written in Python, and the parallel device."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pytfc
from pytfc import errors, ops
from support import libraries


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def context(request):
    with pytfc.Context(cpus=2, asynchronous=request.param, timeout=20) as context:
        yield context


class Logger(pytfc.CustomDevice):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.seen = []

    def execute(self, op):
        self.seen.append(op.name)
        self.attrs = op.attrs
        return super().execute(op)


def test_a_device_sees_the_ops_that_are_placed_on_it_or_follow_an_input(context):
    with Logger("LOG:0") as device:
        product = ops.MatMul([[1.0, 2.0]], [[3.0, 4.0]], transpose_b=True)
    assert device.attrs == {"transpose_b": True, "T": pytfc.float32}
    total = product + 1
    ops.Neg(1.0)
    assert (total.device, total.shape, total.item()) == (device.name, (1, 1), 12)
    assert device.seen == ["MatMul", "AddV2"]
    assert pytfc.tensor(2).to_device("/device:LOG:0").to_device("CPU:1").item() == 2


def test_variables_functions_and_gradients_work_on_it(context):
    cube = pytfc.function(lambda x: x * x * x)
    with Logger() as device:
        w = pytfc.Variable(2.0)
    with pytfc.GradientTape() as tape:
        loss = cube(w + 1)
    assert loss.device == device.name
    assert tape.gradient(loss, w).item() == 27


def test_it_may_hold_any_object(context):
    class Arrays(pytfc.CustomDevice):
        def copy_to_device(self, handle):
            return self.wrap(handle.numpy())

        def copy_from_device(self, handle, device):
            return self.unwrap(handle)

        def execute(self, op):
            return [self.wrap({"Neg": np.negative}[op.name](*map(self.unwrap, op.inputs)))]

    device = Arrays()
    result = -pytfc.tensor([1, 2]).to_device(device.name)
    held = weakref.ref(device.unwrap(result))
    assert (result.shape, result.numpy().tolist()) == ((2,), [-1, -2])
    with pytest.raises(KeyError, match="Square") as caught:
        ops.Square(result)
    assert caught.traceback[-1].name == "execute"
    del result, caught
    gc.collect()
    assert held() is None


def test_mistakes_of_a_device_are_errors(context):
    class Endless(pytfc.CustomDevice):
        def execute(self, op):
            return op.run(op.inputs, self.name)

    class Generous(pytfc.CustomDevice):
        def execute(self, op):
            self.op = op
            return [1.0, 2.0]

    with Endless(), pytest.raises(errors.ResourceExhaustedError, match="to itself"):
        ops.Neg(1.0)
    with Generous() as device, pytest.raises(errors.InvalidArgumentError, match="2 results"):
        ops.Neg(1.0)
    with pytest.raises(errors.ClosedError):
        device.op.run([1.0])
    with pytest.raises(errors.AlreadyExistsError):
        Logger("CPU:0")


def test_a_device_goes_with_its_context():
    context = pytfc.Context()
    device = weakref.ref(Logger(context=context))
    assert device() is not None
    del context
    assert device() is None


def values(device, tensor):
    return [part.numpy().tolist() for part in device.unpack(tensor)]


def test_parallel_ops_run_on_each_component(context):
    device = pytfc.ParallelDevice(["CPU:1", "CPU:0"])
    x = device.pack([[1.0, 2.0], [3.0, 4.0]])
    y = x * 10 + x
    assert (y.shape, values(device, y)) == ((2,), [[11, 22], [33, 44]])
    assert [part.device[-5:] for part in device.unpack(y)] == ["CPU:1", "CPU:0"]
    assert [values(device, half) for half in ops.Split(0, x, num_split=2)] == [[[1], [3]], [[2], [4]]]
    assert values(device, 7) == values(device, pytfc.tensor(7).to_device(device.name)) == [7, 7]
    assert repr(x) == '<TensorHandle float32 {"CPU:1": [1 2], "CPU:0": [3 4]}>'


def test_parallel_mistakes_are_named(context):
    device = pytfc.ParallelDevice()
    with pytest.raises(errors.UnimplementedError, match="Unpack"):
        device.pack([1, 2]).numpy()
    with pytest.raises(errors.UnimplementedError, match="different shapes"):
        device.pack([[1], [1, 2]]).shape  # noqa: B018
    for parts, words in (([1], "2 components"), ([1, 2.0], "one type")):
        with pytest.raises(errors.InvalidArgumentError, match=words):
            device.pack(parts)
    for components, words in (([], "from 1"), (["CPU:5"], "unknown"), (["CPU:0", "CPU:0"], "twice")):
        with pytest.raises(errors.InvalidArgumentError, match=words):
            pytfc.ParallelDevice(components)


@pytest.mark.parametrize(
    ("reduction", "expected"), [("sum", 8), ("mean", 4), ("product", 12), ("min", 2), ("max", 6)]
)
def test_components_reduce(context, reduction, expected):
    device = pytfc.ParallelDevice()
    x = device.pack([2.0, 6.0])
    traced = pytfc.function(lambda x: device.all_reduce(x, reduction))
    assert values(device, device.all_reduce(x, reduction)) == values(device, traced(x)) == [expected] * 2


def test_data_parallel_training_equals_training_on_the_whole_batch(context):
    device, x = pytfc.ParallelDevice(), np.random.default_rng(1).normal(size=(8, 3)).astype(np.float32)

    def gradient(w, batch):
        with pytfc.GradientTape() as tape:
            loss = ops.Mean(ops.Square(ops.MatMul(batch, w) - 1), [0, 1])
        return tape.gradient(loss, w)

    whole = pytfc.Variable(np.ones((3, 1), np.float32))
    with device:
        mirrored = pytfc.Variable(np.ones((3, 1), np.float32))
    for _ in range(3):
        whole.assign_sub(0.1 * gradient(whole, x))
        mirrored.assign_sub(0.1 * device.all_reduce(gradient(mirrored, device.pack(np.split(x, 2))), "mean"))
    np.testing.assert_allclose(values(device, mirrored), [whole.numpy()] * 2, rtol=1e-5)


@pytest.mark.parametrize("failing", [0, 1])
def test_one_failure_cancels_the_others_and_is_the_error(context, failing):
    device = pytfc.ParallelDevice()
    step = pytfc.function(lambda divisor: device.all_reduce(10 // divisor))
    with pytest.raises(errors.InvalidArgumentError, match="division by zero"):
        step(device.pack([int(index != failing) for index in range(2)]))
    assert values(device, step(device.pack([2, 5]))) == [7, 7]


def test_the_caller_can_cancel_the_components(context):
    device = pytfc.ParallelDevice()
    endless = pytfc.function(lambda x: pytfc.while_loop(lambda x: ops.Equal(x, x), lambda x: [-x], [x]))
    with pytfc.CancellationManager() as manager, pytest.raises(errors.CancelledError):
        threading.Timer(0.05, manager.cancel).start()
        endless(device.pack([1, 2]))


def test_threads_share_a_parallel_device(context):
    device = pytfc.ParallelDevice()

    def total(number):
        return values(device, device.all_reduce(device.pack([number, 1])))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(40))) == [[number + 1] * 2 for number in range(40)]


def test_devices_nest(context):
    logger = Logger()
    device = pytfc.ParallelDevice([logger.name, "CPU:1"])
    assert values(device, -device.pack([1, 2])) == [-1, -2]
    assert logger.seen == ["Identity", "Neg"]


def test_a_component_cannot_wait_for_its_own_parallel_device(context):
    class Circular(pytfc.CustomDevice):
        def execute(self, op):
            return op.run(op.inputs, parallel.name)

    parallel = pytfc.ParallelDevice([Circular().name, "CPU:1"])
    with parallel, pytest.raises(errors.FailedPreconditionError, match="wait for itself"):
        ops.Neg(1.0)


@libraries.needs_module("grpc")
def test_components_may_be_on_other_tasks():
    addresses = [f"127.0.0.1:{pytfc.lib.TF_PickUnusedPortOrDie()}" for _ in range(2)]
    cluster = pytfc.ClusterSpec({"worker": addresses}, task=0)
    with pytfc.Server(cluster.for_task("worker", 1)), pytfc.Context() as context:
        context.connect(cluster, timeout=20)
        device = pytfc.ParallelDevice(
            [f"/job:worker/replica:0/task:{task}/device:CPU:0" for task in range(2)]
        )
        with device:
            w = pytfc.Variable(10.0)
        w.assign_add(device.pack([1.0, 2.0]))
        assert values(device, pytfc.function(lambda x: x * 2)(w.read())) == [22, 24]
        assert ["task:1" in part.device for part in device.unpack(w)] == [False, True]
