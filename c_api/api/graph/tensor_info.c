// Lays the nested arguments and results of a saved function flat, in TensorFlow's order, and names the parts
// of sparse and ragged tensors.
#include "api/graph/tensor_info.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/tensor/tensor_proto.h"

enum { SPARSE_SPEC = 1, RAGGED_SPEC = 3, MOST_PARTS = 1024 };
enum { STATE_SHAPE, STATE_DTYPE, STATE_RAGGED_RANK, STATE_SPLITS_DTYPE };  // The items of their type_state.

Status *keep_text(Arena *arena, Str text, const char **kept) {
  TRY_ALLOC(*kept = arena_text(arena, text.data ? text.data : "", text.size));
  return OK;
}

static Status *set_type(Arena *arena, TFC_TensorInfo *info, int32_t dtype, const Shape *shape) {
  info->dtype = (TF_DataType)dtype_base((DType)dtype);
  info->num_dims = shape->rank;
  TRY_ALLOC(info->dims = arena_copy(arena, shape->dims, (size_t)MAX(shape->rank, 0) * sizeof *shape->dims));
  return OK;
}

static Status *new_info(Arena *arena, Str key, int32_t dtype, const PbTensorShapeProto *proto,
                        TFC_TensorInfo **info) {
  Shape shape = UNKNOWN_SHAPE;
  if (proto) TRY(shape_from_proto(proto, &shape));
  TRY_ALLOC(*info = ARENA_NEW(arena, TFC_TensorInfo, 1));
  (*info)->name = "";
  TRY(set_type(arena, *info, dtype, &shape));
  return keep_text(arena, key, &(*info)->key);
}

// --- Composite tensors ---

static Shape vector_shape(int64_t size) { return (Shape){.rank = 1, .dims = {size}}; }

static Status *describe_part(Arena *arena, const TFC_TensorInfo *whole, int32_t splits_dtype, int index,
                             TFC_TensorInfo *part) {
  static const char *const sparse_parts[] = {"indices", "values", "dense_shape"};
  Shape shape = UNKNOWN_SHAPE;
  int32_t dtype = DT_INVALID;
  if (whole->kind == TFC_SPARSE) {
    part->key = arena_format(arena, "%s.%s", whole->key, sparse_parts[index]);
    dtype = index == 1 ? (int32_t)whole->dtype : DT_INT64;
    shape = vector_shape(index == 2 ? whole->num_dims : UNKNOWN);
    if (!index) shape = (Shape){.rank = 2, .dims = {UNKNOWN, whole->num_dims}};
  } else if (whole->kind == TFC_RAGGED && index) {
    part->key = arena_format(arena, "%s.row_splits_%d", whole->key, index - 1);
    dtype = splits_dtype;
    shape = vector_shape(UNKNOWN);
  } else if (whole->kind == TFC_RAGGED) {
    part->key = arena_format(arena, "%s.values", whole->key);
    dtype = (int32_t)whole->dtype;
    if (whole->num_dims >= whole->num_parts) shape = vector_shape(UNKNOWN);
    for (int axis = whole->num_parts; axis < whole->num_dims; axis++)
      shape.dims[shape.rank++] = whole->dims[axis];
  } else {
    part->key = arena_format(arena, "%s.%d", whole->key, index);
  }
  TRY_ALLOC(part->key);
  return set_type(arena, part, dtype, &shape);
}

// The parts get no names yet.
static Status *add_parts(Arena *arena, TFC_TensorInfo *whole, int64_t count, int32_t splits_dtype,
                         TFC_TensorInfo **parts) {
  REQUIRE(count > 0 && count <= MOST_PARTS, "The tensor '%s' has %" PRId64 " parts", whole->key, count);
  const TFC_TensorInfo **list = ARENA_NEW(arena, const TFC_TensorInfo *, count);
  TRY_ALLOC((whole->parts = list) && (*parts = ARENA_NEW(arena, TFC_TensorInfo, count)));
  whole->num_parts = (int)count;
  for (int i = 0; i < count; i++) {
    list[i] = &(*parts)[i];
    TRY(describe_part(arena, whole, splits_dtype, i, &(*parts)[i]));
  }
  return OK;
}

static int64_t from_zigzag(uint64_t value) { return (int64_t)(value >> 1) ^ -(int64_t)(value & 1); }

static const PbStructuredValue *item_of(const PbStructuredValue *value, size_t index) {
  static const PbStructuredValue absent;
  const PbStructuredValues *items = !value              ? NULL
                                    : value->list_value ? value->list_value
                                                        : value->tuple_value;
  return items && index < items->values.count ? &items->values.items[index] : &absent;
}

// `count` is the number of parts, for a type that does not tell.
static Status *describe_composite(Arena *arena, Str key, const PbTypeSpecProto *spec, int64_t count,
                                  TFC_TensorInfo **info, TFC_TensorInfo **parts) {
  const PbStructuredValue *state = NULL;
  TFC_TensorKind kind = TFC_COMPOSITE;
  if (spec->type_spec_class == SPARSE_SPEC || spec->type_spec_class == RAGGED_SPEC) {
    state = spec->type_state;
    kind = spec->type_spec_class == SPARSE_SPEC ? TFC_SPARSE : TFC_RAGGED;
    count = kind == TFC_SPARSE
                ? 3
                : 1 + MIN(from_zigzag(item_of(state, STATE_RAGGED_RANK)->int64_value), MOST_PARTS);
  }
  TRY(new_info(arena, key, item_of(state, STATE_DTYPE)->tensor_dtype_value,
               item_of(state, STATE_SHAPE)->tensor_shape_value, info));
  (*info)->kind = kind;
  return add_parts(arena, *info, count, item_of(state, STATE_SPLITS_DTYPE)->tensor_dtype_value, parts);
}

Status *describe_signature_tensor(Arena *arena, Str key, const PbTensorInfo *proto,
                                  const TFC_TensorInfo **result) {
  TFC_TensorInfo *info, *parts;
  const PbCompositeTensor *composite = proto->composite_tensor;
  if (composite) {
    PbTypeSpecProto spec = {0};
    TRY(PB_DECODE(TypeSpecProto, composite->type_spec, arena, &spec));
    // The text format drops the type, so there the parts are all that is known.
    TRY(describe_composite(arena, key, &spec, MAX((int64_t)composite->components.count, 1), &info, &parts));
    REQUIRE((size_t)info->num_parts == composite->components.count, "The tensor '%s' lacks parts", info->key);
    VEC_EACH (component, &composite->components) {
      parts->dtype = (TF_DataType)dtype_base((DType)component->dtype);
      TRY(keep_text(arena, component->name, &parts++->name));
    }
  } else {
    TRY(new_info(arena, key, proto->dtype, proto->tensor_shape, &info));
    TRY(keep_text(arena, proto->name, &info->name));
  }
  if (!composite && proto->coo_sparse) {
    info->kind = TFC_SPARSE;
    TRY(add_parts(arena, info, 3, DT_INVALID, &parts));
    TRY(keep_text(arena, proto->coo_sparse->indices_tensor_name, &parts[0].name));
    TRY(keep_text(arena, proto->coo_sparse->values_tensor_name, &parts[1].name));
    TRY(keep_text(arena, proto->coo_sparse->dense_shape_tensor_name, &parts[2].name));
  }
  *result = info;
  return OK;
}

// --- Traces ---

typedef struct Flattener {
  Arena *arena;
  const char *scope;
  bool is_output;
  VEC(const TFC_TensorInfo *) tensors;
  int num_parts;
  Map keys;
  StrBuilder constants;
} Flattener;

static void flattener_free(Flattener *flattener) {
  vec_free(&flattener->tensors);
  map_free(&flattener->keys);
  builder_free(&flattener->constants);
}

static Status *name_next_part(Flattener *flattener, TFC_TensorInfo *part) {
  int index = flattener->num_parts++;
  part->name = flattener->is_output
                   ? arena_format(flattener->arena, TRACE_CALL ":%d", flattener->scope, index)
                   : arena_format(flattener->arena, TRACE_INPUT ":0", flattener->scope, index);
  TRY_ALLOC(part->name);
  return OK;
}

static Status *add_tensor(Flattener *flattener, const char *key, const PbStructuredValue *value) {
  // A name with a dot may look like a path.
  while (map_get(&flattener->keys, str_of(key)))
    TRY_ALLOC(key = arena_format(flattener->arena, "%s_%zu", key, flattener->tensors.count));
  const PbTensorSpecProto *dense =
      value->tensor_spec_value ? value->tensor_spec_value : value->bounded_spec_value;
  TFC_TensorInfo *info, *parts;
  if (dense) {
    TRY(new_info(flattener->arena, str_of(key), dense->dtype, dense->shape, &info));
    TRY(name_next_part(flattener, info));
  } else {
    const PbTypeSpecProto *spec = value->type_spec_value;
    TRY(describe_composite(flattener->arena, str_of(key), spec, MAX(spec->num_flat_components, 1), &info,
                           &parts));
    for (int i = 0; i < info->num_parts; i++) TRY(name_next_part(flattener, &parts[i]));
  }
  TRY_ALLOC(map_put(&flattener->keys, str_of(info->key), info) && VEC_PUSH(&flattener->tensors, info));
  return OK;
}

// As Python writes it.
static void describe_constant(const PbStructuredValue *value, StrBuilder *text) {
  if (value->has_bool_value)
    builder_add_text(text, value->bool_value ? "True" : "False");
  else if (value->has_int64_value)
    builder_format(text, "%" PRId64, from_zigzag(value->int64_value));
  else if (value->has_float64_value)
    builder_format(text, "%g", value->float64_value);
  else if (value->has_string_value)
    builder_format(text, "'%.*s'", STR_ARGS(value->string_value));
  else
    builder_add_text(text, value->none_value.data ? "None" : "...");
}

static Status *flatten(Flattener *flattener, const char *key, const PbStructuredValue *value);

static Status *flatten_field(Flattener *flattener, const char *key, const PbPairValue *field) {
  const char *inner = arena_format(flattener->arena, "%s%s%.*s", key, *key ? "." : "", STR_ARGS(field->key));
  return flatten(flattener, inner, field->value ? field->value : item_of(NULL, 0));
}

static int compare_fields(const void *a, const void *b) {
  return str_compare(((const PbPairValue *)a)->key, ((const PbPairValue *)b)->key);
}

// An empty key stands for the results as a whole, or for the keyword arguments.
static Status *flatten(Flattener *flattener, const char *key, const PbStructuredValue *value) {
  TRY_ALLOC(key);
  const PbStructuredValues *items = value->list_value ? value->list_value : value->tuple_value;
  if (value->tensor_spec_value || value->bounded_spec_value || value->type_spec_value)
    return add_tensor(flattener, *key ? key : "output_0", value);
  if (items) {
    for (size_t i = 0; i < items->values.count; i++) {
      const char *inner = arena_format(flattener->arena, "%s%s%zu", key, *key ? "." : "output_", i);
      TRY(flatten(flattener, inner, &items->values.items[i]));
    }
  } else if (value->dict_value) {
    PbDictValue *dict = value->dict_value;
    if (dict->fields.count)
      qsort(dict->fields.items, dict->fields.count, sizeof(PbPairValue), compare_fields);
    VEC_EACH (field, &dict->fields) TRY(flatten_field(flattener, key, field));
  } else if (value->named_tuple_value) {
    VEC_EACH (field, &value->named_tuple_value->values) TRY(flatten_field(flattener, key, field));
  } else if (*key) {
    builder_format(&flattener->constants, "%s%s=", flattener->constants.size ? ", " : "", key);
    describe_constant(value, &flattener->constants);
  }
  return OK;
}

// A field of Python's FullArgSpec.
static const PbStructuredValue *spec_field(const PbFunctionSpec *spec, const char *name) {
  if (!spec->fullargspec || !spec->fullargspec->named_tuple_value) return NULL;
  VEC_EACH (field, &spec->fullargspec->named_tuple_value->values)
    if (str_is(field->key, name)) return field->value;
  return NULL;
}

static size_t count_items(const PbStructuredValue *value) {
  const PbStructuredValues *items = !value              ? NULL
                                    : value->list_value ? value->list_value
                                                        : value->tuple_value;
  return items ? items->values.count : 0;
}

// Where there is no default, as for Keras's `training`, anything but True will do.
static bool is_like_default(const PbStructuredValue *value, const PbStructuredValue *usual) {
  SCOPED(builder_free) StrBuilder given = {0};
  SCOPED(builder_free) StrBuilder expected = {0};
  describe_constant(value, &given);
  if (usual) describe_constant(usual, &expected);
  if (!usual || usual->none_value.data) return !str_is(builder_str(&given), "True");
  return str_equal(builder_str(&given), builder_str(&expected));
}

static Status *flatten_arguments(Flattener *flattener, const PbSavedObject *object,
                                 const PbStructuredValue *arguments, SavedTrace *trace) {
  const PbSavedBareFunction *bare = object->bare_concrete_function;
  PbFunctionSpec spec = {0};
  TRY(PB_DECODE(FunctionSpec, bare ? bare->function_spec : object->function->function_spec, flattener->arena,
                &spec));
  const PbStructuredValue *names = spec_field(&spec, "args"), *defaults = spec_field(&spec, "defaults");
  const PbStructuredValue *positional = item_of(arguments, 0), *keywords = item_of(arguments, 1);
  size_t first = spec.is_method || str_is(item_of(names, 0)->string_value, "self");
  for (size_t i = 0; i < count_items(positional); i++) {
    Str name = item_of(names, first + i)->string_value;
    if (!name.size && bare && i < bare->argument_keywords.count) name = bare->argument_keywords.items[i];
    const char *key = name.size ? arena_format(flattener->arena, "%.*s", STR_ARGS(name))
                                : arena_format(flattener->arena, "args_%zu", i);
    TRY(flatten(flattener, key, item_of(positional, i)));
    size_t from_end = count_items(names) - MIN(first + i, count_items(names));
    bool has_default = from_end && from_end <= count_items(defaults);
    const PbStructuredValue *usual = has_default ? item_of(defaults, count_items(defaults) - from_end) : NULL;
    trace->num_unlike_defaults += !is_like_default(item_of(positional, i), usual);
  }
  if (!keywords->dict_value) return OK;
  VEC_EACH (field, &keywords->dict_value->fields)
    trace->num_unlike_defaults += field->value && !is_like_default(field->value, NULL);
  return flatten(flattener, "", keywords);
}

static Status *take_tensors(Flattener *flattener, int *count, const TFC_TensorInfo *const **list) {
  *count = (int)flattener->tensors.count;
  TRY_ALLOC(*list = arena_copy(flattener->arena, flattener->tensors.items, (size_t)*count * sizeof(void *)));
  return OK;
}

Status *describe_trace(ObjectGraph *objects, const PbSavedObject *object, const char *key, Str function,
                       SavedTrace *trace) {
  Arena *arena = &objects->arena;
  const PbConcreteFunctionEntry *entry = map_get(&objects->functions, function);
  REQUIRE_OR(DATA_LOSS, entry, "The object graph lacks the function '%.*s'", STR_ARGS(function));
  Str encoded_arguments = entry->value->canonicalized_input_signature;
  Str encoded_results = entry->value->output_signature;
  PbStructuredValue arguments = {0}, results = {0};
  TRY(PB_DECODE(StructuredValue, encoded_arguments, arena, &arguments));
  TRY(PB_DECODE(StructuredValue, encoded_results, arena, &results));
  trace->scope =
      arena_format(arena, SAVED_OBJECT_SCOPE "trace_%td", entry - objects->proto.concrete_functions.items);
  TRY_ALLOC(trace->scope);
  SCOPED(flattener_free) Flattener inputs = {.arena = arena, .scope = trace->scope};
  SCOPED(flattener_free) Flattener outputs = {.arena = arena, .scope = trace->scope, .is_output = true};
  TRY(flatten_arguments(&inputs, object, &arguments, trace));
  TRY(flatten(&outputs, "", &results));

  TFC_Signature *signature = ARENA_NEW(arena, TFC_Signature, 1);
  TRY_ALLOC(signature && !inputs.constants.failed);
  *signature = (TFC_Signature){.key = key, .method_name = ""};
  TRY(take_tensors(&inputs, &signature->num_inputs, &signature->inputs));
  TRY(take_tensors(&outputs, &signature->num_outputs, &signature->outputs));
  trace->public = (TFC_Trace){.signature = signature,
                              .done = arena_format(arena, TRACE_DONE ":0", trace->scope),
                              .arguments = {encoded_arguments.data, encoded_arguments.size},
                              .results = {encoded_results.data, encoded_results.size}};
  TRY_ALLOC(trace->public.done);
  TRY(keep_text(arena, function, &trace->public.function));
  return keep_text(arena, builder_str(&inputs.constants), &trace->public.constants);
}
