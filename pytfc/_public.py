"""Everything that `import pytfc` offers."""

from pytfc import collectives, dtypes, errors, ops, optimizers, schedules
from pytfc._autodiff._custom_gradient import custom_gradient, stop_gradient
from pytfc._autodiff._tape import ForwardAccumulator, GradientTape
from pytfc._binding._calls import ffi, lib, text
from pytfc._binding._status import Buffer, Status
from pytfc._binding._tensor import Tensor
from pytfc._cluster._server import ClusterSpec, Server, Tls
from pytfc._eager._context import CancellationManager, Context, Executor, default_context
from pytfc._eager._scope import device
from pytfc._eager._spec import TensorSpec
from pytfc._eager._value import Value
from pytfc._graph._function import Function
from pytfc._graph._graph import Graph, Operation, Output
from pytfc._graph._session import PartialRun, Session
from pytfc._handle import TensorHandle, from_dlpack, tensor
from pytfc._model._checkpoint import CheckpointReader
from pytfc._model._composite import Ragged, Sparse
from pytfc._model._confinement import set_memory_limit
from pytfc._model._model import Model, load
from pytfc._model._objects import SavedFunction, SavedObject
from pytfc._model._signature import Signature
from pytfc._model._training_checkpoint import Checkpoint
from pytfc._plugins._devices import CustomDevice, DeviceOp, ParallelDevice
from pytfc._plugins._file_system import FileInfo, FileSystem
from pytfc._plugins._fsspec import FsspecFileSystem
from pytfc._plugins._graph_optimizer import GraphItem, GraphOptimizer
from pytfc._plugins._libraries import load_file_system, load_op_library, load_pluggable_library
from pytfc._plugins._numpy_op import numpy_op
from pytfc._tracing._control_flow import cond, while_loop
from pytfc._tracing._traced_function import TracedFunction, function
from pytfc._variable import Variable
from pytfc.dtypes import DType

__version__ = text(lib.TFC_Version())

bool_, string, resource, variant = DType.bool_, DType.string, DType.resource, DType.variant
int8, int16, int32, int64 = DType.int8, DType.int16, DType.int32, DType.int64
uint8, uint16, uint32, uint64 = DType.uint8, DType.uint16, DType.uint32, DType.uint64
bfloat16, float16, float32, float64 = DType.bfloat16, DType.float16, DType.float32, DType.float64
complex64, complex128 = DType.complex64, DType.complex128

__all__ = [
    "Buffer",
    "CancellationManager",
    "Checkpoint",
    "CheckpointReader",
    "ClusterSpec",
    "Context",
    "CustomDevice",
    "DType",
    "DeviceOp",
    "Executor",
    "FileInfo",
    "FileSystem",
    "ForwardAccumulator",
    "FsspecFileSystem",
    "Function",
    "GradientTape",
    "Graph",
    "GraphItem",
    "GraphOptimizer",
    "Model",
    "Operation",
    "Output",
    "ParallelDevice",
    "PartialRun",
    "Ragged",
    "SavedFunction",
    "SavedObject",
    "Server",
    "Session",
    "Signature",
    "Sparse",
    "Status",
    "Tensor",
    "TensorHandle",
    "TensorSpec",
    "Tls",
    "TracedFunction",
    "Value",
    "Variable",
    "__version__",
    "bfloat16",
    "bool_",
    "collectives",
    "complex64",
    "complex128",
    "cond",
    "custom_gradient",
    "default_context",
    "device",
    "dtypes",
    "errors",
    "ffi",
    "float16",
    "float32",
    "float64",
    "from_dlpack",
    "function",
    "int8",
    "int16",
    "int32",
    "int64",
    "lib",
    "load",
    "load_file_system",
    "load_op_library",
    "load_pluggable_library",
    "numpy_op",
    "ops",
    "optimizers",
    "resource",
    "schedules",
    "set_memory_limit",
    "stop_gradient",
    "string",
    "tensor",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "variant",
    "while_loop",
]  # fmt: skip
