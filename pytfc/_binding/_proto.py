"""A small protobuf codec between bytes and dicts, for the few messages that Python handles.

A decoded dict holds only the fields that were present. Fields that the schema lacks are skipped.
"""

import functools
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

Message = dict[str, Any]

# Each field is number:name:type, with "*" after a repeated type and "{}" after the value type of a map.
_SCHEMA = {
    "ApiDef": "1:graph_op_name:str 2:visibility:int 3:endpoint:Endpoint* 4:in_arg:ApiArg* 5:out_arg:ApiArg* "
    "6:attr:ApiArg* 7:summary:str 8:description:str 11:arg_order:str*",
    "ApiArg": "1:name:str 2:rename_to:str",
    "ArgDef": "1:name:str 3:type:int 4:type_attr:str 5:number_attr:str 6:type_list_attr:str 16:is_ref:bool",
    "AttrConstraint": "1:name:str 2:allowed_values:AttrValue",
    "AttrDef": "1:name:str 2:type:str 3:default_value:AttrValue 5:has_minimum:bool 6:minimum:int "
    "7:allowed_values:AttrValue",
    "AttrValue": "1:list:ListValue 2:s:bytes 3:i:int 4:f:float 5:b:bool 6:type:int 7:shape:TensorShape "
    "8:tensor:Tensor 9:placeholder:str 10:func:NameAttrList",
    "Config": "1:device_count:int{} 2:intra_op_parallelism_threads:int 5:inter_op_parallelism_threads:int "
    "6:gpu_options:GpuOptions 7:allow_soft_placement:bool 10:graph_options:GraphOptions "
    "11:operation_timeout_in_ms:int 16:experimental:ExperimentalConfig",
    "DeviceStepStats": "1:device:str 2:node_stats:NodeExecStats*",
    "Dim": "1:size:int",
    "Endpoint": "1:name:str",
    "FullType": "1:type_id:int 2:args:FullType*",
    "FunctionDef": "1:signature:OpDef 3:node_def:NodeDef* 4:ret:str{} 5:attr:AttrValue{} 6:control_ret:str{}",
    "FunctionHead": "1:signature:OpDef",
    "FunctionGraphs": "1:partition_graphs:GraphDef*",
    "GpuOptions": "4:allow_growth:bool",
    "GradientDef": "1:function_name:str 2:gradient_func:str",
    "GraphDef": "1:node:NodeDef* 2:library:Library 4:versions:VersionDef",
    "GraphOptions": "10:rewrite_options:RewriterConfig",
    "HandleData": "1:is_set:bool 2:shape_and_type:ShapeAndType*",
    "Histogram": "1:min:double 2:max:double 3:num:double 4:sum:double 5:sum_squares:double "
    "6:bucket_limit:double* 7:bucket:double*",
    "KernelDef": "1:op:str 2:device_type:str 3:constraint:AttrConstraint* 4:host_memory_arg:str* "
    "5:label:str 6:priority:int",
    "KernelList": "1:kernel:KernelDef*",
    "Library": "1:function:FunctionDef* 2:gradient:GradientDef*",
    "ListValue": "2:s:bytes* 3:i:int* 4:f:float* 5:b:bool* 6:type:int* 7:shape:TensorShape* 8:tensor:Tensor* "
    "9:func:NameAttrList*",
    "MetaGraph": "1:meta_info_def:MetaInfo 2:graph_def:GraphDef 3:saver_def:SaverDef "
    "5:signature_def:SignatureDef{}",
    "MetaInfo": "4:tags:str* 5:tensorflow_version:str",
    "NameAttrList": "1:name:str 2:attr:AttrValue{}",
    "NodeDef": "1:name:str 2:op:str 3:input:str* 4:device:str 5:attr:AttrValue{} "
    "7:experimental_type:FullType",
    "NodeExecStats": "1:node_name:str 2:all_start_micros:int 5:all_end_rel_micros:int 7:output:NodeOutput* "
    "8:timeline_label:str 13:all_start_nanos:int 16:all_end_rel_nanos:int",
    "NodeOutput": "3:tensor_description:Tensor",
    "OpDef": "1:name:str 2:input_arg:ArgDef* 3:output_arg:ArgDef* 4:attr:AttrDef* 6:description:str "
    "8:deprecation:OpDeprecation 16:is_aggregate:bool 17:is_stateful:bool 18:is_commutative:bool "
    "19:allows_uninitialized_input:bool 20:control_output:str*",
    "OpDeprecation": "1:version:int 2:explanation:str",
    "OpList": "1:op:OpDef*",
    "ResourceHandle": "1:device:str 2:container:str 3:name:str",
    "RewriterConfig": "3:constant_folding:int 14:remapping:int 17:min_graph_nodes:int "
    "19:disable_meta_optimizer:bool 21:fail_on_optimizer_errors:bool 28:use_plugin_optimizers:int",
    "RunMetadata": "1:step_stats:StepStats 3:partition_graphs:GraphDef* 4:function_graphs:FunctionGraphs*",
    "RunOptions": "1:trace_level:int 2:timeout_in_ms:int 5:output_partition_graphs:bool",
    "SavedModel": "1:saved_model_schema_version:int 2:meta_graphs:MetaGraph*",
    "SaverDef": "1:filename_tensor_name:str 2:save_tensor_name:str 3:restore_op_name:str 7:version:int",
    "ShapeAndType": "1:shape:TensorShape 2:dtype:int",
    "SignatureDef": "1:inputs:TensorInfo{} 2:outputs:TensorInfo{} 3:method_name:str",
    "StepStats": "1:dev_stats:DeviceStepStats*",
    "Tensor": "1:dtype:int 2:tensor_shape:TensorShape 4:tensor_content:bytes 5:float_val:float* "
    "7:int_val:int* 8:string_val:bytes*",
    "TensorInfo": "1:name:str 2:dtype:int 3:tensor_shape:TensorShape",
    "TensorProperties": "1:dtype:int 2:shape:TensorShape 3:value:Tensor",
    "TensorShape": "2:dim:Dim* 3:unknown_rank:bool",
    "VersionDef": "1:producer:int 2:min_consumer:int",
    # Clusters.
    "ServerDef": "1:cluster:ClusterDef 2:job_name:str 3:task_index:int 4:default_session_config:Config "
    "5:protocol:str",
    "ClusterDef": "1:job:JobDef*",
    "JobDef": "1:name:str 2:tasks:TaskEntry*",
    "TaskEntry": "1:key:int 2:value:str",
    "ExperimentalConfig": "1:collective_group_leader:str 23:coordination_config:CoordinationConfig",
    "CoordinationConfig": "1:service_type:str 2:service_leader:str 3:enable_health_check:bool "
    "4:cluster_register_timeout_in_ms:int 5:heartbeat_timeout_in_ms:int",
    "TaskList": "1:tasks:CoordinatedTask*",
    "CoordinatedTask": "1:job_name:str 2:task_id:int",
    # The parts of a SavedModel that tell which variables are trainable.
    "StateOfModel": "2:meta_graphs:StateOfGraph*",
    "StateOfGraph": "1:meta_info_def:MetaInfo 4:collection_def:Collection{}",
    "Collection": "2:bytes_list:BytesList",
    "BytesList": "1:value:bytes*",
    "VariableDef": "1:variable_name:str",
    "RawMetaGraph": "2:graph_def:bytes 3:saver_def:SaverDef 4:collection_def:bytes{}",
    # The arguments and results of saved functions.
    "FunctionSpec": "1:fullargspec:StructuredValue 2:is_method:bool",
    "StructuredValue": "1:none:bytes 11:float:double 12:zigzag:int 13:string:str 14:bool:bool "
    "31:shape:TensorShape 32:dtype:int 33:tensor_spec:bytes 34:type_spec:bytes 35:bounded_spec:bytes "
    "51:list:Items 52:tuple:Items 53:dict:DictValue 54:named_tuple:NamedTupleValue "
    "55:tensor:bytes 56:array:bytes",
    "Items": "1:values:StructuredValue*",
    "DictValue": "1:fields:PairValue*",
    "NamedTupleValue": "1:name:str 2:values:PairValue*",
    "PairValue": "1:key:str 2:value:StructuredValue",
    # The records of a TFRecord file.
    "Example": "1:features:Features",
    "Features": "1:feature:Feature{}",
    "Feature": "1:bytes_list:BytesList 2:float_list:FloatList 3:int64_list:Int64List",
    "FloatList": "1:value:float*",
    "Int64List": "1:value:int*",
    # Graphs and functions that are rewritten. Whatever may hold a field that is not listed here stays bytes.
    "RawGraph": "1:node:RawNode* 2:library:RawLibrary 4:versions:bytes",
    "RawLibrary": "1:function:bytes*",
    "RawFunction": "1:signature:bytes 3:node_def:RawNode* 4:ret:str{} 5:attr:bytes{} 6:control_ret:str{} "
    "7:arg_attr:bytes* 8:resource_arg_unique_id:bytes*",
    "RawNode": "1:name:str 2:op:str 3:input:str* 4:device:str 5:attr:bytes{}",
    # The objects of a training checkpoint.
    "TrackableObjectGraph": "1:nodes:TrackableObject*",
    "TrackableObject": "1:children:ObjectReference* 2:attributes:SerializedTensor* "
    "3:slot_variables:SlotReference*",
    "ObjectReference": "1:node_id:int 2:local_name:str",
    "SerializedTensor": "1:name:str 3:checkpoint_key:str",
    "SlotReference": "1:original_variable_node_id:int 2:slot_name:str 3:slot_variable_node_id:int",
}

_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5
_WIRE_TYPES = {"int": _VARINT, "bool": _VARINT, "float": _FIXED32, "double": _FIXED64}
_FORMATS = {"float": "<f", "double": "<d"}


class _Field(NamedTuple):
    name: str
    kind: str
    repeated: bool
    is_map: bool


@functools.cache
def _fields(kind: str) -> dict[int, _Field]:
    # The entry of a map is a message too, named here by the map's own type.
    spec = f"1:key:str 2:value:{kind[:-2]}" if kind.endswith("{}") else _SCHEMA[kind]
    parts = (field.split(":") for field in spec.split())
    return {
        int(n): _Field(name, of.rstrip("*"), of.endswith("*"), of.endswith("{}")) for n, name, of in parts
    }


@functools.cache
def _fields_by_name(kind: str) -> dict[str, tuple[int, _Field]]:
    return {field.name: (number, field) for number, field in _fields(kind).items()}


def _varint(value: int) -> bytes:
    value &= (1 << 64) - 1
    out = bytearray()
    while value > 127:
        out.append(value & 127 | 128)
        value >>= 7
    out.append(value)
    return bytes(out)


def _encode_value(kind: str, value: Any) -> bytes:
    if kind in _FORMATS:
        return struct.pack(_FORMATS[kind], value)
    if kind in _WIRE_TYPES:
        return _varint(int(value))
    if isinstance(value, str):
        value = value.encode()
    data = value if isinstance(value, bytes) else encode(kind, value)
    return _varint(len(data)) + data


def encode(kind: str, message: Mapping[str, Any]) -> bytes:
    """Serializes a dict. A message inside it may be given as a dict, or as bytes."""
    parts = []
    for name, value in message.items():
        number, field = _fields_by_name(kind)[name]
        if field.is_map:
            value = [{"key": key, "value": item} for key, item in value.items()]
        tag = _varint(number << 3 | _WIRE_TYPES.get(field.kind, _SIZED))
        items = value if field.repeated or field.is_map else [value]
        parts += [tag + _encode_value(field.kind, item) for item in items]
    return b"".join(parts)


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 127) << 7 * count
        if byte < 128:
            return value, at + count + 1
    raise ValueError("A protobuf integer is cut short")


def _read(data: bytes, at: int, wire_type: int) -> tuple[Any, int]:
    if wire_type == _VARINT:
        return _read_varint(data, at)
    if wire_type == _SIZED:
        size, at = _read_varint(data, at)
    elif wire_type in (_FIXED32, _FIXED64):
        size = 4 if wire_type == _FIXED32 else 8
    else:
        raise ValueError(f"Unknown protobuf wire type {wire_type}")
    if at + size > len(data):
        raise ValueError("A protobuf field is cut short")
    return data[at : at + size], at + size


def _decode_value(kind: str, raw: Any) -> Any:
    if kind in _FORMATS:
        return struct.unpack(_FORMATS[kind], raw)[0]
    if kind == "int":
        return raw - (1 << 64) if raw >> 63 else raw
    if kind == "bool":
        return bool(raw)
    if kind == "str":
        return raw.decode(errors="replace")
    return raw if kind == "bytes" else decode(kind, raw)


def _decode_values(kind: str, wire_type: int, raw: Any) -> Iterator[Any]:
    if wire_type != _SIZED or kind not in _WIRE_TYPES:
        yield _decode_value(kind, raw)
        return
    at = 0
    while at < len(raw):
        item, at = _read(raw, at, _WIRE_TYPES[kind])
        yield _decode_value(kind, item)


def decode(kind: str, data: bytes) -> Message:
    fields = _fields(kind)
    message: Message = {}
    at = 0
    while at < len(data):
        tag, at = _read_varint(data, at)
        raw, at = _read(data, at, tag & 7)
        field = fields.get(tag >> 3)
        if field is None:
            continue
        for value in _decode_values(field.kind, tag & 7, raw):
            if field.is_map:
                message.setdefault(field.name, {})[value.get("key", "")] = value.get("value")
            elif field.repeated:
                message.setdefault(field.name, []).append(value)
            else:
                message[field.name] = value
    return message


def edit(data: bytes, editors: Mapping[int, Callable[[bytes], bytes]]) -> bytes:
    """Passes the strings and messages with these field numbers through a function, and keeps all else."""
    parts = []
    at = 0
    while at < len(data):
        start = at
        tag, at = _read_varint(data, at)
        raw, at = _read(data, at, tag & 7)
        editor = editors.get(tag >> 3) if tag & 7 == _SIZED else None
        parts.append(_varint(tag) + _encode_value("bytes", editor(raw)) if editor else data[start:at])
    return b"".join(parts)


def shape_message(shape: Any) -> Message:
    """A TensorShape from a sequence of sizes. None, or -1, stands for what is unknown."""
    if shape is None:
        return {"unknown_rank": True}
    return {"dim": [{"size": -1 if size is None else size} for size in shape]}


def shape_from_message(message: Message) -> tuple[int | None, ...] | None:
    if message.get("unknown_rank"):
        return None
    sizes = (dim.get("size", 0) for dim in message.get("dim", ()))
    return tuple(None if size < 0 else size for size in sizes)
