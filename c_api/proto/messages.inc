// TensorFlow's messages, in the notation of proto/schema.h. Fields are listed by rising number. One that is
// left out is kept as unknown in the wire format, but is an error in text.

// Tensors.

#define DATA_TYPE(name, number) {"DT_" #name, number}, {"DT_" #name "_REF", (number) + 100}
ENUMERATION(DataType, {"DT_INVALID", 0},
  DATA_TYPE(FLOAT, 1), DATA_TYPE(DOUBLE, 2), DATA_TYPE(INT32, 3), DATA_TYPE(UINT8, 4), DATA_TYPE(INT16, 5),
  DATA_TYPE(INT8, 6), DATA_TYPE(STRING, 7), DATA_TYPE(COMPLEX64, 8), DATA_TYPE(INT64, 9), DATA_TYPE(BOOL, 10),
  DATA_TYPE(QINT8, 11), DATA_TYPE(QUINT8, 12), DATA_TYPE(QINT32, 13), DATA_TYPE(BFLOAT16, 14),
  DATA_TYPE(QINT16, 15), DATA_TYPE(QUINT16, 16), DATA_TYPE(UINT16, 17), DATA_TYPE(COMPLEX128, 18),
  DATA_TYPE(HALF, 19), DATA_TYPE(RESOURCE, 20), DATA_TYPE(VARIANT, 21), DATA_TYPE(UINT32, 22),
  DATA_TYPE(UINT64, 23), DATA_TYPE(FLOAT8_E5M2, 24), DATA_TYPE(FLOAT8_E4M3FN, 25),
  DATA_TYPE(FLOAT8_E4M3FNUZ, 26), DATA_TYPE(FLOAT8_E4M3B11FNUZ, 27), DATA_TYPE(FLOAT8_E5M2FNUZ, 28),
  DATA_TYPE(INT4, 29), DATA_TYPE(UINT4, 30), DATA_TYPE(INT2, 31), DATA_TYPE(UINT2, 32),
  DATA_TYPE(FLOAT4_E2M1FN, 33))
#undef DATA_TYPE

MESSAGE(Dim, ONE(1, INT64, size) ONE(2, BYTES, name))
MESSAGE(TensorShapeProto, CHILDREN(2, Dim, dim) ONE(3, BOOL, unknown_rank))
MESSAGE(DtypeAndShape, ENUM(1, DataType, dtype) CHILD(2, TensorShapeProto, shape))
MESSAGE(ResourceHandleProto,
  ONE(1, BYTES, device) ONE(2, BYTES, container) ONE(3, BYTES, name) ONE(4, UINT64, hash_code)
  ONE(5, BYTES, maybe_type_name) CHILDREN(6, DtypeAndShape, dtypes_and_shapes))
MESSAGE(VariantTensorDataProto,
  ONE(1, BYTES, type_name) ONE(2, BYTES, metadata) CHILDREN(3, TensorProto, tensors))
MESSAGE(TensorProto,
  ENUM(1, DataType, dtype) CHILD(2, TensorShapeProto, tensor_shape) ONE(3, INT32, version_number)
  ONE(4, BYTES, tensor_content) MANY(5, FLOAT, float_val) MANY(6, DOUBLE, double_val) MANY(7, INT32, int_val)
  MANY(8, BYTES, string_val) MANY(9, FLOAT, scomplex_val) MANY(10, INT64, int64_val) MANY(11, BOOL, bool_val)
  MANY(12, DOUBLE, dcomplex_val) MANY(13, INT32, half_val)
  CHILDREN(14, ResourceHandleProto, resource_handle_val) CHILDREN(15, VariantTensorDataProto, variant_val)
  MANY(16, UINT32, uint32_val) MANY(17, UINT64, uint64_val) ONE(18, BYTES, float8_val))

MESSAGE(HandleShapeAndType, CHILD(1, TensorShapeProto, shape) ENUM(2, DataType, dtype) OPAQUE(4, type))
MESSAGE(HandleData, ONE(1, BOOL, is_set) CHILDREN(2, HandleShapeAndType, shape_and_type))
MESSAGE(CppShapeInferenceResult, CHILD(1, TensorShapeProto, shape) CHILD(4, HandleData, handle_data))

// Attrs and op signatures.

MESSAGE(AttrEntry, ONE(1, BYTES, key) CHILD(2, AttrValue, value))
MESSAGE(NameAttrList, ONE(1, BYTES, name) CHILDREN(2, AttrEntry, attr))
MESSAGE(ListValue,
  MANY(2, BYTES, s) MANY(3, INT64, i) MANY(4, FLOAT, f) MANY(5, BOOL, b) ENUMS(6, DataType, type)
  CHILDREN(7, TensorShapeProto, shape) CHILDREN(8, TensorProto, tensor) CHILDREN(9, NameAttrList, func))
MESSAGE(AttrValue,
  CHILD(1, ListValue, list) OPTIONAL(2, BYTES, s) OPTIONAL(3, INT64, i) OPTIONAL(4, FLOAT, f)
  OPTIONAL(5, BOOL, b) OPTIONAL_ENUM(6, DataType, type) CHILD(7, TensorShapeProto, shape)
  CHILD(8, TensorProto, tensor) OPTIONAL(9, BYTES, placeholder) CHILD(10, NameAttrList, func))

MESSAGE(ArgDef,
  ONE(1, BYTES, name) ONE(2, BYTES, description) ENUM(3, DataType, type) ONE(4, BYTES, type_attr)
  ONE(5, BYTES, number_attr) ONE(6, BYTES, type_list_attr) CHILDREN(7, DtypeAndShape, handle_data)
  ONE(16, BOOL, is_ref) OPAQUE(17, experimental_full_type))
MESSAGE(AttrDef,
  ONE(1, BYTES, name) ONE(2, BYTES, type) CHILD(3, AttrValue, default_value) ONE(4, BYTES, description)
  ONE(5, BOOL, has_minimum) ONE(6, INT64, minimum) CHILD(7, AttrValue, allowed_values))
MESSAGE(OpDeprecation, ONE(1, INT32, version) ONE(2, BYTES, explanation))
MESSAGE(OpDef,
  ONE(1, BYTES, name) CHILDREN(2, ArgDef, input_arg) CHILDREN(3, ArgDef, output_arg)
  CHILDREN(4, AttrDef, attr) ONE(5, BYTES, summary) ONE(6, BYTES, description)
  CHILD(8, OpDeprecation, deprecation) ONE(16, BOOL, is_aggregate) ONE(17, BOOL, is_stateful)
  ONE(18, BOOL, is_commutative) ONE(19, BOOL, allows_uninitialized_input) MANY(20, BYTES, control_output)
  ONE(21, BOOL, is_distributed_communication))
MESSAGE(OpList, LAZIES(1, OpDef, op))

MESSAGE(AttrConstraint, ONE(1, BYTES, name) CHILD(2, AttrValue, allowed_values))
MESSAGE(KernelDef,
  ONE(1, BYTES, op) ONE(2, BYTES, device_type) CHILDREN(3, AttrConstraint, constraint)
  MANY(4, BYTES, host_memory_arg) ONE(5, BYTES, label) ONE(6, INT32, priority))
MESSAGE(KernelList, CHILDREN(1, KernelDef, kernel))

ENUMERATION(Visibility, {"DEFAULT_VISIBILITY", 0}, {"VISIBLE", 1}, {"SKIP", 2}, {"HIDDEN", 3})
MESSAGE(ApiEndpoint, ONE(1, BYTES, name) ONE(3, BOOL, deprecated) ONE(4, INT32, deprecation_version))
MESSAGE(ApiArg, ONE(1, BYTES, name) ONE(2, BYTES, rename_to) ONE(3, BYTES, description))
MESSAGE(ApiAttr,
  ONE(1, BYTES, name) ONE(2, BYTES, rename_to) CHILD(3, AttrValue, default_value) ONE(4, BYTES, description))
MESSAGE(ApiDef,
  ONE(1, BYTES, graph_op_name) ENUM(2, Visibility, visibility) CHILDREN(3, ApiEndpoint, endpoint)
  CHILDREN(4, ApiArg, in_arg) CHILDREN(5, ApiArg, out_arg) CHILDREN(6, ApiAttr, attr) ONE(7, BYTES, summary)
  ONE(8, BYTES, description) ONE(9, BYTES, description_prefix) ONE(10, BYTES, description_suffix)
  MANY(11, BYTES, arg_order) ONE(12, BYTES, deprecation_message) ONE(13, INT32, deprecation_version))
MESSAGE(ApiDefs, CHILDREN(1, ApiDef, op))

// Graphs and functions.

MESSAGE(NodeDef,
  ONE(1, BYTES, name) ONE(2, BYTES, op) MANY(3, BYTES, input) ONE(4, BYTES, device)
  LAZIES(5, AttrEntry, attr) OPAQUE(6, experimental_debug_info) OPAQUE(7, experimental_type))
MESSAGE(StringEntry, OPTIONAL(1, BYTES, key) OPTIONAL(2, BYTES, value))
MESSAGE(ArgAttrs, CHILDREN(1, AttrEntry, attr))
MESSAGE(ArgAttrEntry, OPTIONAL(1, UINT32, key) CHILD(2, ArgAttrs, value))
MESSAGE(UniqueIdEntry, OPTIONAL(1, UINT32, key) OPTIONAL(2, UINT32, value))
MESSAGE(FunctionDef,
  CHILD(1, OpDef, signature) LAZIES(3, NodeDef, node_def) CHILDREN(4, StringEntry, ret)
  CHILDREN(5, AttrEntry, attr) CHILDREN(6, StringEntry, control_ret) CHILDREN(7, ArgAttrEntry, arg_attr)
  CHILDREN(8, UniqueIdEntry, resource_arg_unique_id))
MESSAGE(GradientDef, ONE(1, BYTES, function_name) ONE(2, BYTES, gradient_func))
MESSAGE(RegisteredGradient, ONE(1, BYTES, gradient_func) ONE(2, BYTES, registered_op_type))
MESSAGE(FunctionDefLibrary,
  LAZIES(1, FunctionDef, function) CHILDREN(2, GradientDef, gradient)
  CHILDREN(3, RegisteredGradient, registered_gradients))
MESSAGE(VersionDef, ONE(1, INT32, producer) ONE(2, INT32, min_consumer) MANY(3, INT32, bad_consumers))
MESSAGE(GraphDef,
  LAZIES(1, NodeDef, node) CHILD(2, FunctionDefLibrary, library) ONE(3, INT32, version)
  CHILD(4, VersionDef, versions) OPAQUE(5, debug_info))

// SavedModels.

MESSAGE(CooSparse,
  ONE(1, BYTES, values_tensor_name) ONE(2, BYTES, indices_tensor_name) ONE(3, BYTES, dense_shape_tensor_name))
MESSAGE(CompositeTensor, OPAQUE(1, type_spec) CHILDREN(2, TensorInfo, components))
MESSAGE(TensorInfo,
  OPTIONAL(1, BYTES, name) ENUM(2, DataType, dtype) CHILD(3, TensorShapeProto, tensor_shape)
  CHILD(4, CooSparse, coo_sparse) CHILD(5, CompositeTensor, composite_tensor))
MESSAGE(TensorInfoEntry, ONE(1, BYTES, key) CHILD(2, TensorInfo, value))
MESSAGE(TensorEntry, ONE(1, BYTES, key) CHILD(2, TensorProto, value))
MESSAGE(SignatureDef,
  CHILDREN(1, TensorInfoEntry, inputs) CHILDREN(2, TensorInfoEntry, outputs) ONE(3, BYTES, method_name)
  CHILDREN(4, TensorEntry, defaults))
MESSAGE(SignatureEntry, ONE(1, BYTES, key) CHILD(2, SignatureDef, value))
MESSAGE(AssetFileDef, CHILD(1, TensorInfo, tensor_info) ONE(2, BYTES, filename))

// Text spells out the payload of an Any under its type's name. AssetFileDef is the one that we read.
MESSAGE(Any, ONE(1, BYTES, type_url) ONE(2, BYTES, value))
MESSAGE(BytesList, MANY(1, BYTES, value))
MESSAGE(Int64List, MANY(1, INT64, value))
MESSAGE(FloatList, MANY(1, FLOAT, value))
MESSAGE(AnyList, CHILDREN(1, Any, value))
MESSAGE(CollectionDef,
  CHILD(1, BytesList, node_list) CHILD(2, BytesList, bytes_list) CHILD(3, Int64List, int64_list)
  CHILD(4, FloatList, float_list) CHILD(5, AnyList, any_list))
MESSAGE(CollectionEntry, ONE(1, BYTES, key) LAZY(2, CollectionDef, value))

ENUMERATION(CheckpointFormatVersion, {"LEGACY", 0}, {"V1", 1}, {"V2", 2})
MESSAGE(SaverDef,
  ONE(1, BYTES, filename_tensor_name) ONE(2, BYTES, save_tensor_name) ONE(3, BYTES, restore_op_name)
  ONE(4, INT32, max_to_keep) ONE(5, BOOL, sharded) ONE(6, FLOAT, keep_checkpoint_every_n_hours)
  ENUM(7, CheckpointFormatVersion, version))
MESSAGE(MetaInfoDef,
  ONE(1, BYTES, meta_graph_version) LAZY(2, OpList, stripped_op_list) OPAQUE(3, any_info) MANY(4, BYTES, tags)
  ONE(5, BYTES, tensorflow_version) ONE(6, BYTES, tensorflow_git_version) ONE(7, BOOL, stripped_default_attrs)
  CHILDREN(8, StringEntry, function_aliases))
MESSAGE(MetaGraphDef,
  CHILD(1, MetaInfoDef, meta_info_def) LAZY(2, GraphDef, graph_def) CHILD(3, SaverDef, saver_def)
  CHILDREN(4, CollectionEntry, collection_def) CHILDREN(5, SignatureEntry, signature_def)
  CHILDREN(6, AssetFileDef, asset_file_def) OPAQUE(7, object_graph_def))
MESSAGE(SavedModel, ONE(1, INT64, saved_model_schema_version) LAZIES(2, MetaGraphDef, meta_graphs))

MESSAGE(VariableDef, ONE(2, BYTES, initializer_name))

// The parts of the object graph that describe functions and what they close over. These are never read from text.
MESSAGE(StructuredValues, CHILDREN(1, StructuredValue, values))
MESSAGE(PairValue, ONE(1, BYTES, key) CHILD(2, StructuredValue, value))
MESSAGE(DictValue, CHILDREN(1, PairValue, fields))
MESSAGE(NamedTupleValue, CHILDREN(2, PairValue, values))
MESSAGE(TensorSpecProto, CHILD(2, TensorShapeProto, shape) ENUM(3, DataType, dtype))
MESSAGE(TypeSpecProto,
  ONE(1, INT32, type_spec_class) CHILD(2, StructuredValue, type_state) ONE(4, INT32, num_flat_components))
MESSAGE(StructuredValue,  // The integer is in zigzag form.
  OPAQUE(1, none_value) OPTIONAL(11, DOUBLE, float64_value) OPTIONAL(12, UINT64, int64_value)
  OPTIONAL(13, BYTES, string_value) OPTIONAL(14, BOOL, bool_value) CHILD(31, TensorShapeProto, tensor_shape_value)
  ENUM(32, DataType, tensor_dtype_value) CHILD(33, TensorSpecProto, tensor_spec_value)
  CHILD(34, TypeSpecProto, type_spec_value) CHILD(35, TensorSpecProto, bounded_spec_value)
  CHILD(51, StructuredValues, list_value) CHILD(52, StructuredValues, tuple_value) CHILD(53, DictValue, dict_value)
  CHILD(54, NamedTupleValue, named_tuple_value))
MESSAGE(FunctionSpec, CHILD(1, StructuredValue, fullargspec) ONE(2, BOOL, is_method))
MESSAGE(ObjectReference, ONE(1, INT32, node_id) ONE(2, BYTES, local_name))
MESSAGE(SlotReference,
  ONE(1, INT32, original_variable_node_id) ONE(2, BYTES, slot_name) ONE(3, INT32, slot_variable_node_id))
MESSAGE(SavedUserObject, ONE(1, BYTES, identifier))
MESSAGE(SavedAsset, ONE(1, INT32, asset_file_def_index))
MESSAGE(SavedFunction, MANY(1, BYTES, concrete_functions) LAZY(2, FunctionSpec, function_spec))
MESSAGE(SavedVariable, ONE(3, BOOL, trainable) ONE(6, BYTES, name))
MESSAGE(SavedBareFunction,
  ONE(1, BYTES, concrete_function_name) MANY(2, BYTES, argument_keywords) LAZY(4, FunctionSpec, function_spec))
MESSAGE(SavedConstant, ONE(1, BYTES, operation))
MESSAGE(CapturedTensor, ONE(1, BYTES, name) ONE(2, BYTES, concrete_function))
MESSAGE(SavedObject,
  CHILDREN(1, ObjectReference, children) CHILDREN(3, SlotReference, slot_variables)
  CHILD(4, SavedUserObject, user_object) CHILD(5, SavedAsset, asset) CHILD(6, SavedFunction, function)
  CHILD(7, SavedVariable, variable) CHILD(8, SavedBareFunction, bare_concrete_function)
  CHILD(9, SavedConstant, constant) OPAQUE(10, resource) CHILD(12, CapturedTensor, captured_tensor))
MESSAGE(SavedConcreteFunction,
  MANY(2, INT32, bound_inputs) LAZY(3, StructuredValue, canonicalized_input_signature)
  LAZY(4, StructuredValue, output_signature))
MESSAGE(ConcreteFunctionEntry, ONE(1, BYTES, key) CHILD(2, SavedConcreteFunction, value))
MESSAGE(SavedObjectGraph, LAZIES(1, SavedObject, nodes) CHILDREN(2, ConcreteFunctionEntry, concrete_functions))

// Checkpoints.

MESSAGE(Extent, ONE(1, INT64, start) OPTIONAL(2, INT64, length))
MESSAGE(TensorSliceProto, CHILDREN(1, Extent, extent))
MESSAGE(BundleHeaderProto, ONE(1, INT32, num_shards) ONE(2, INT32, endianness) CHILD(3, VersionDef, version))
MESSAGE(BundleEntryProto,
  ENUM(1, DataType, dtype) CHILD(2, TensorShapeProto, shape) ONE(3, INT32, shard_id) ONE(4, INT64, offset)
  ONE(5, INT64, size) ONE(6, FIXED32, crc32c) CHILDREN(7, TensorSliceProto, slices))

// Summaries and the events that hold them.

MESSAGE(HistogramProto,
  ONE(1, DOUBLE, min) ONE(2, DOUBLE, max) ONE(3, DOUBLE, num) ONE(4, DOUBLE, sum) ONE(5, DOUBLE, sum_squares)
  MANY(6, DOUBLE, bucket_limit) MANY(7, DOUBLE, bucket))
MESSAGE(SummaryValue,
  ONE(1, BYTES, tag) OPTIONAL(2, FLOAT, simple_value) CHILD(5, HistogramProto, histo)
  CHILD(8, TensorProto, tensor) OPAQUE(9, metadata))
MESSAGE(Summary, LAZIES(1, SummaryValue, value))
MESSAGE(Event, ONE(1, DOUBLE, wall_time) ONE(2, INT64, step) ONE(3, BYTES, file_version) LAZY(5, Summary, summary))

// Options and results of runs. These are never read from text, so their enums are plain numbers.

MESSAGE(OptimizerOptions,
  ONE(1, BOOL, do_common_subexpression_elimination) ONE(2, BOOL, do_constant_folding) ONE(3, INT32, opt_level)
  ONE(4, BOOL, do_function_inlining) ONE(5, INT32, global_jit_level))
MESSAGE(CustomGraphOptimizer, ONE(1, BYTES, name) CHILDREN(2, AttrEntry, parameter_map))
MESSAGE(RewriterConfig,  // A toggle is 0 for the default, 1 for on and 2 for off.
  ONE(3, INT32, constant_folding) ONE(7, INT32, arithmetic_optimization) ONE(10, INT32, function_optimization)
  ONE(14, INT32, remapping) ONE(17, INT32, min_graph_nodes) ONE(19, BOOL, disable_meta_optimizer)
  ONE(21, BOOL, fail_on_optimizer_errors) ONE(28, INT32, use_plugin_optimizers) MANY(100, BYTES, optimizers)
  CHILDREN(200, CustomGraphOptimizer, custom_optimizers))
MESSAGE(GraphOptions,
  CHILD(3, OptimizerOptions, optimizer_options) ONE(5, BOOL, infer_shapes)
  CHILD(10, RewriterConfig, rewrite_options))
MESSAGE(DeviceCountEntry, ONE(1, BYTES, key) OPTIONAL(2, INT32, value))
MESSAGE(GPUOptions, ONE(4, BOOL, allow_growth))
MESSAGE(CoordinatedJob, ONE(1, BYTES, name) ONE(2, INT32, num_tasks))
MESSAGE(CoordinationConfig,
  ONE(1, BYTES, service_type) ONE(2, BYTES, service_leader) ONE(3, BOOL, enable_health_check)
  ONE(4, INT64, cluster_register_timeout_in_ms) ONE(5, INT64, heartbeat_timeout_in_ms)
  ONE(7, INT64, shutdown_barrier_timeout_in_ms) ONE(8, BOOL, agent_destruction_without_shutdown)
  MANY(9, BYTES, recoverable_jobs) CHILDREN(10, CoordinatedJob, coordinated_job_list)
  ONE(11, BOOL, allow_new_incarnation_to_reconnect) ONE(12, BOOL, force_disable))
MESSAGE(ExperimentalConfig,
  ONE(1, BYTES, collective_group_leader) ONE(9, BOOL, disable_thread_spinning)
  CHILD(23, CoordinationConfig, coordination_config))
MESSAGE(ConfigProto,
  CHILDREN(1, DeviceCountEntry, device_count) ONE(2, INT32, intra_op_parallelism_threads)
  MANY(4, BYTES, device_filters) ONE(5, INT32, inter_op_parallelism_threads) CHILD(6, GPUOptions, gpu_options)
  ONE(7, BOOL, allow_soft_placement) ONE(8, BOOL, log_device_placement) ONE(9, BOOL, use_per_session_threads)
  CHILD(10, GraphOptions, graph_options) ONE(11, INT64, operation_timeout_in_ms) 
  CHILD(16, ExperimentalConfig, experimental))
MESSAGE(RunOptions,
  ONE(1, INT32, trace_level) ONE(2, INT64, timeout_in_ms) ONE(3, INT32, inter_op_thread_pool)
  ONE(5, BOOL, output_partition_graphs))

MESSAGE(TensorDescription, ENUM(1, DataType, dtype) CHILD(2, TensorShapeProto, shape))
MESSAGE(TensorProperties, ENUM(1, DataType, dtype) CHILD(2, TensorShapeProto, shape) CHILD(3, TensorProto, value))
MESSAGE(NodeOutput, ONE(1, INT32, slot) CHILD(3, TensorDescription, tensor_description))
MESSAGE(NodeExecStats,
  ONE(1, BYTES, node_name) ONE(2, INT64, all_start_micros) ONE(3, INT64, op_start_rel_micros)
  ONE(4, INT64, op_end_rel_micros) ONE(5, INT64, all_end_rel_micros) CHILDREN(7, NodeOutput, output)
  ONE(8, BYTES, timeline_label) ONE(9, INT64, scheduled_micros) ONE(10, UINT32, thread_id)
  ONE(13, INT64, all_start_nanos) ONE(14, INT64, op_start_rel_nanos) ONE(15, INT64, op_end_rel_nanos)
  ONE(16, INT64, all_end_rel_nanos) ONE(17, INT64, scheduled_nanos))
MESSAGE(DeviceStepStats, ONE(1, BYTES, device) CHILDREN(2, NodeExecStats, node_stats))
MESSAGE(StepStats, CHILDREN(1, DeviceStepStats, dev_stats))
MESSAGE(FunctionGraphs,
  LAZIES(1, GraphDef, partition_graphs) LAZY(2, GraphDef, pre_optimization_graph)
  LAZY(3, GraphDef, post_optimization_graph))
MESSAGE(RunMetadata,
  CHILD(1, StepStats, step_stats) LAZIES(3, GraphDef, partition_graphs)
  CHILDREN(4, FunctionGraphs, function_graphs))

// Clusters: remote execution.

MESSAGE(TaskEntry, OPTIONAL(1, INT32, key) ONE(2, BYTES, value))
MESSAGE(JobDef, ONE(1, BYTES, name) CHILDREN(2, TaskEntry, tasks))
MESSAGE(ClusterDef, CHILDREN(1, JobDef, job))
MESSAGE(ServerDef,
  CHILD(1, ClusterDef, cluster) ONE(2, BYTES, job_name) ONE(3, INT32, task_index)
  LAZY(4, ConfigProto, default_session_config) ONE(5, BYTES, protocol) ONE(6, INT32, port))
MESSAGE(DeviceAttributes,
  ONE(1, BYTES, name) ONE(2, BYTES, device_type) ONE(4, INT64, memory_limit) ONE(6, FIXED64, incarnation))
MESSAGE(DeviceList, CHILDREN(1, DeviceAttributes, devices))  // The reply to GetStatus and to UpdateContext.
MESSAGE(CreateContextRequest,
  LAZY(1, ServerDef, server_def) ONE(2, BOOL, async) ONE(3, INT64, keep_alive_secs)
  CHILDREN(6, DeviceAttributes, cluster_devices) ONE(7, FIXED64, context_id) ONE(8, FIXED64, context_view_id)
  ONE(10, BOOL, clear_existing_contexts))
MESSAGE(CreateContextResponse, CHILDREN(2, DeviceAttributes, devices))
MESSAGE(UpdateContextRequest,
  LAZY(1, ServerDef, server_def) CHILDREN(2, DeviceAttributes, cluster_devices) ONE(3, FIXED64, context_id)
  ONE(4, FIXED64, context_view_id))
MESSAGE(ContextRef, ONE(1, FIXED64, context_id) ONE(2, FIXED64, context_view_id))
MESSAGE(KeepAliveResponse, ONE(1, FIXED64, context_view_id))

MESSAGE(RemoteHandle,
  ONE(1, INT64, op_id) ONE(2, INT32, output_num) ONE(3, BYTES, device) ONE(4, BYTES, op_device)
  ENUM(5, DataType, dtype) CHILDREN(6, DtypeAndShape, resource_dtypes_and_shapes))
MESSAGE(OperationInput, CHILD(1, RemoteHandle, remote_handle) CHILD(2, TensorProto, tensor))
MESSAGE(Operation,
  ONE(1, INT64, id) ONE(2, BYTES, name) CHILDREN(5, AttrEntry, attrs) ONE(6, BYTES, device)
  ONE(7, BOOL, is_component_function) ONE(8, INT64, func_step_id) ONE(9, BOOL, is_function)
  CHILDREN(10, OperationInput, op_inputs))
MESSAGE(SendTensor, ONE(1, INT64, op_id) CHILDREN(2, TensorProto, tensors) ONE(3, BYTES, device_name))
MESSAGE(PackedPart, OPAQUE(1, local_handle) CHILD(2, RemoteHandle, remote_handle))
MESSAGE(SendPackedHandle, ONE(1, INT64, op_id) CHILDREN(2, PackedPart, handles) ONE(3, BYTES, device_name))
MESSAGE(RegisterFunction,
  LAZY(1, FunctionDef, function_def) ONE(2, BOOL, is_component_function) CHILD(3, FunctionDefLibrary, library))
MESSAGE(CleanupFunction, ONE(1, INT64, step_id))
MESSAGE(RemoveFunction, ONE(1, BYTES, function_name))
MESSAGE(QueueItem,
  CHILD(1, RemoteHandle, handle_to_decref) CHILD(2, Operation, operation) CHILD(3, SendTensor, send_tensor)
  CHILD(4, RegisterFunction, register_function) CHILD(5, CleanupFunction, cleanup_function) OPAQUE(6, sync)
  CHILD(7, SendPackedHandle, send_packed_handle) CHILD(8, RemoveFunction, remove_function))
MESSAGE(QueueResponse,
  CHILDREN(1, TensorShapeProto, shape) CHILDREN(2, TensorProto, tensor) MANY(3, BYTES, device))
MESSAGE(EnqueueRequest, ONE(1, FIXED64, context_id) CHILDREN(3, QueueItem, queue))
MESSAGE(EnqueueResponse, CHILDREN(1, QueueResponse, queue_response))
MESSAGE(RunComponentRequest,
  ONE(1, FIXED64, context_id) CHILD(2, Operation, operation) MANY(3, INT32, output_num))
MESSAGE(RecvTensorRequest, ONE(1, INT64, step_id) ONE(2, BYTES, rendezvous_key) ONE(7, INT64, request_id))
MESSAGE(RecvTensorResponse, CHILD(1, TensorProto, tensor) ONE(2, BOOL, is_dead))

// Clusters: collectives.

MESSAGE(CompleteGroupRequest,
  ONE(1, INT32, group_key) ONE(2, INT32, group_size) ONE(3, BYTES, device_type) ONE(5, INT32, collective_type)
  CHILD(6, DeviceAttributes, device))
MESSAGE(CompleteGroupResponse,
  ONE(1, INT32, group_key) ONE(2, INT32, group_size) ONE(3, BYTES, device_type) ONE(4, INT32, num_tasks)
  CHILDREN(8, DeviceAttributes, devices))
MESSAGE(CompleteInstanceRequest,
  ONE(1, BYTES, name) ONE(2, INT32, type) ENUM(3, DataType, data_type) CHILD(4, TensorShapeProto, shape)
  ONE(5, INT32, group_key) ONE(6, INT32, group_size) ONE(7, INT32, instance_key) ONE(8, BYTES, device_type)
  MANY(9, INT32, subdiv_offset) ONE(10, BYTES, device) ONE(11, BOOL, is_source) ONE(12, INT64, step_id))
MESSAGE(CompleteInstanceResponse, ONE(1, INT32, instance_key) ONE(2, INT32, source_rank))
MESSAGE(RecvBufRequest,
  ONE(1, INT64, step_id) ONE(2, BYTES, key) ONE(3, INT64, num_bytes) ONE(8, BYTES, src_device)
  ONE(9, BYTES, dst_device) ONE(10, INT64, request_id) ONE(11, UINT64, src_incarnation))

// Clusters: coordination. Requests that differ only in which fields they use share a message.

MESSAGE(CoordinatedTask, ONE(1, BYTES, job_name) ONE(2, INT32, task_id))
MESSAGE(TaskList, CHILDREN(1, CoordinatedTask, tasks))
MESSAGE(RegisterTaskRequest, ONE(3, FIXED64, incarnation) CHILD(5, CoordinatedTask, source_task))
MESSAGE(HeartbeatRequest, ONE(3, FIXED64, incarnation) CHILD(4, CoordinatedTask, source_task))
MESSAGE(WaitForAllTasksRequest, CHILD(5, CoordinatedTask, source_task) OPAQUE(6, device_info))
MESSAGE(LeaderResponse, ONE(1, FIXED64, leader_incarnation) OPAQUE(4, device_info))
MESSAGE(ErrorOrigin, ONE(3, BOOL, is_reported_error) CHILD(4, CoordinatedTask, source_task))
MESSAGE(ErrorToTask, ONE(1, INT32, error_code) ONE(2, BYTES, error_message) CHILD(5, ErrorOrigin, origin))
MESSAGE(ErrorToService,
  ONE(1, INT32, error_code) ONE(2, BYTES, error_message) CHILD(5, CoordinatedTask, origin))
MESSAGE(TaskState,
  CHILD(1, CoordinatedTask, task) ONE(2, INT32, state) ONE(3, INT32, error_code) ONE(4, BYTES, error_message)
  CHILD(5, ErrorOrigin, origin) ONE(6, FIXED64, incarnation))
MESSAGE(TaskStates, CHILDREN(1, TaskState, states))
MESSAGE(KeyRequest, ONE(1, BYTES, key) ONE(2, INT64, number))  // An increment, or whether it is a directory.
MESSAGE(KeyValue, CHILD(1, StringEntry, entry) ONE(2, BOOL, allow_overwrite))
MESSAGE(KeyValueDirectory, ONE(1, BYTES, key) CHILDREN(2, StringEntry, entries))
MESSAGE(BarrierRequest,
  ONE(1, BYTES, barrier_id) ONE(2, INT64, timeout_in_ms) CHILDREN(3, CoordinatedTask, tasks)
  CHILD(4, CoordinatedTask, source_task) ONE(5, INT64, counter))
MESSAGE(BarrierResponse, ONE(1, INT64, counter))
MESSAGE(CancelBarrierRequest,
  ONE(1, BYTES, barrier_id) CHILD(2, CoordinatedTask, source_task) ONE(3, INT64, counter))
