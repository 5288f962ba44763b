#include "stablehlo/bytecode/vhlo.h"

#include "base/number.h"
#include "base/stack.h"
#include "stablehlo/bytecode/input.h"

enum { NEWEST_MAJOR_VERSION = 1 };

enum {
  COMPLEX_TYPE = 1,
  TENSOR_TYPE = 20,
  BOUNDED_TENSOR_TYPE = 21,
  TOKEN_TYPE = 22,
  TUPLE_TYPE = 23,
  QUANTIZED_TYPE = 24,
  UNRANKED_TENSOR_TYPE = 25,
  PER_AXIS_QUANTIZED_TYPE = 30,
};

// By their codes. One without a dtype is refused by name.
static const struct {
  const char *name;
  DType dtype;
  int narrow_bits;
  DType narrow_dtype;
} element_types[] = {
    [0] = {"i1", DT_BOOL},
    [2] = {"bf16", DT_BFLOAT16},
    [3] = {"f16", DT_HALF},
    [4] = {"f32", DT_FLOAT},
    [5] = {"f64", DT_DOUBLE},
    [6] = {"f8E4M3FN", DT_FLOAT, 0, DT_FLOAT8_E4M3FN},
    [7] = {"f8E5M2", DT_FLOAT, 0, DT_FLOAT8_E5M2},
    [9] = {"index", DT_INT64},
    [10] = {"i4", DT_INT8, 4, DT_INT4},
    [11] = {"i8", DT_INT8},
    [12] = {"i16", DT_INT16},
    [13] = {"i32", DT_INT32},
    [14] = {"i64", DT_INT64},
    [15] = {"ui4", DT_UINT8, 4, DT_UINT4},
    [16] = {"ui8", DT_UINT8},
    [17] = {"ui16", DT_UINT16},
    [18] = {"ui32", DT_UINT32},
    [19] = {"ui64", DT_UINT64},
    [27] = {"f8E4M3FNUZ"},
    [28] = {"f8E5M2FNUZ"},
    [29] = {"f8E4M3B11FNUZ"},
    [31] = {"i2", DT_INT8, 2},
    [32] = {"ui2", DT_UINT8, 2},
    [34] = {"tf32"},
    [35] = {"f8E4M3"},
    [36] = {"f8E3M4"},
    [37] = {"f4E2M1FN"},
    [38] = {"f6E2M3FN"},
    [39] = {"f6E3M2FN"},
    [40] = {"f8E8M0FNU"},
    [41] = {"memref"},
    [42] = {"future"},
};

enum {
  ARRAY_ATTR = 1,
  DICTIONARY_ATTR = 6,
  FLOAT_ATTR = 8,
  INTEGER_ATTR = 9,
  STRING_ATTR = 14,
  TENSOR_ATTR = 15,
  // The codes of booleans and enums, as bits.
  ENUM_ATTRS = 1 << 2 | 1 << 3 | 1 << 4 | 1 << 5 | 1 << 7 | 1 << 11 | 1 << 12 | 1 << 13 | 1 << 16,
};
// An op's dictionary, and the names in it, are of MLIR's own dialect.
enum { BUILTIN_DICTIONARY = 1, BUILTIN_STRING = 2, BUILTIN_INTEGER = 8 };

Status *vhlo_check_producer(const Bytecode *code) {
  Str rest = code->producer;
  uint64_t major;
  if (!str_consume(&rest, "StableHLO_v") || !parse_digits(str_cut(&rest, '.'), 10, &major)) return OK;
  REQUIRE_OR(UNIMPLEMENTED, major <= NEWEST_MAJOR_VERSION,
             "The module was written by %.*s, and versions 0.9 to %d.x are supported",
             STR_ARGS(code->producer), NEWEST_MAJOR_VERSION);
  return OK;
}

// --- Types ---

static Status *decode_type(Bytecode *code, Entry *entry, int depth, const HloType **type);

static Status *read_type(Bytecode *code, Input *in, int depth, const HloType **type) {
  size_t index = read_index(in, code->num_types);
  return in->failed ? corrupt_module("types") : decode_type(code, &code->types[index], depth + 1, type);
}

static Status *read_element(Bytecode *code, Input *in, int depth, HloType *into) {
  const HloType *element;
  TRY(read_type(code, in, depth, &element));
  if (element->kind != HLO_ELEMENT) return corrupt_module("types");
  into->dtype = element->dtype;
  into->narrow_dtype = element->narrow_dtype;
  into->narrow_bits = element->narrow_bits;
  into->quantization = element->quantization;
  return OK;
}

static Status *read_tensor_type(Bytecode *code, Input *in, bool has_rank, int depth, HloType *type) {
  type->kind = HLO_TENSOR;
  type->shape = UNKNOWN_SHAPE;
  if (has_rank) TRY(shape_of_rank(&type->shape, (int64_t)read_count(in)));
  for (int axis = 0; axis < type->shape.rank; axis++) {
    int64_t size = read_signed(in);
    type->shape.dims[axis] = MAX(size, UNKNOWN);
  }
  return read_element(code, in, depth, type);
}

static Status *read_tuple_type(Bytecode *code, Input *in, int depth, HloType *type) {
  type->kind = HLO_TUPLE;
  type->count = (int)checked_index(in, read_count(in), MAX_MODULE_OPS);
  TRY_ALLOC(type->items = ARENA_NEW(&code->arena, const HloType *, type->count));
  for (int i = 0; i < type->count; i++) TRY(read_type(code, in, depth, &type->items[i]));
  return OK;
}

static double read_double(Input *in) {
  int64_t bits = read_signed(in);
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static Status *read_quantized_type(Bytecode *code, Input *in, bool is_per_axis, int depth, HloType *type) {
  Quantization *q = ARENA_NEW(&code->arena, Quantization, 1);
  TRY_ALLOC(q);
  bool is_signed = read_varint(in) & 1;
  HloType storage = {0};
  TRY(read_element(code, in, depth, &storage));
  TRY(read_element(code, in, depth, type));
  if (!dtype_in(storage.dtype, INTEGER_TYPES) || !dtype_in(type->dtype, FLOAT_TYPES) || type->narrow_dtype)
    return corrupt_module("types");
  static const DType by_size[][9] = {{[1] = DT_UINT8, [2] = DT_UINT16, [4] = DT_UINT32, [8] = DT_UINT64},
                                     {[1] = DT_INT8, [2] = DT_INT16, [4] = DT_INT32, [8] = DT_INT64}};
  *q = (Quantization){.storage = by_size[is_signed][dtype_size(storage.dtype)], .axis = UNKNOWN, .count = 1};
  if (is_per_axis) {
    q->axis = (int)read_index(in, MAX_RANK);
    q->lowest = read_signed(in);
    q->highest = read_signed(in);
    q->count = (int64_t)read_count(in);
  }
  double *numbers = ARENA_NEW(&code->arena, double, 2 * q->count);
  TRY_ALLOC(numbers);
  for (int64_t i = 0; i < q->count; i++) numbers[i] = read_double(in);
  if (is_per_axis && read_count(in) != (size_t)q->count) return corrupt_module("types");
  for (int64_t i = 0; i < q->count; i++) numbers[q->count + i] = (double)read_signed(in);
  if (!is_per_axis) {
    q->lowest = read_signed(in);
    q->highest = read_signed(in);
  }
  q->scales = numbers;
  q->zero_points = numbers + q->count;
  type->narrow_bits = storage.narrow_bits;
  type->quantization = q;
  return OK;
}

static Status *read_any_type(Bytecode *code, Input *in, int depth, HloType *type) {
  uint64_t kind = read_varint(in);
  type->kind = HLO_ELEMENT;
  switch (kind) {
    case COMPLEX_TYPE:
      TRY(read_element(code, in, depth, type));
      if (!dtype_in(type->dtype, TYPE(FLOAT) | TYPE(DOUBLE)) || type->quantization || type->narrow_dtype)
        return corrupt_module("types");
      type->dtype = type->dtype == DT_FLOAT ? DT_COMPLEX64 : DT_COMPLEX128;
      return OK;
    case BOUNDED_TENSOR_TYPE:
      read_varint(in);  // Bounds only say how much memory suffices.
      return read_tensor_type(code, in, true, depth, type);
    case TENSOR_TYPE:
    case UNRANKED_TENSOR_TYPE:
      return read_tensor_type(code, in, kind == TENSOR_TYPE, depth, type);
    case TOKEN_TYPE:
      type->kind = HLO_TOKEN;
      return OK;
    case TUPLE_TYPE:
      return read_tuple_type(code, in, depth, type);
    case QUANTIZED_TYPE:
    case PER_AXIS_QUANTIZED_TYPE:
      return read_quantized_type(code, in, kind == PER_AXIS_QUANTIZED_TYPE, depth, type);
    default:
      REQUIRE_OR(UNIMPLEMENTED, kind < COUNT_OF(element_types) && element_types[kind].name,
                 "The StableHLO type with code %ju is not known", kind);
      REQUIRE_OR(UNIMPLEMENTED, element_types[kind].dtype, "The StableHLO type %s is not supported",
                 element_types[kind].name);
      type->dtype = element_types[kind].dtype;
      type->narrow_dtype = element_types[kind].narrow_dtype;
      type->narrow_bits = element_types[kind].narrow_bits;
      return OK;
  }
}

static Status *decode_type(Bytecode *code, Entry *entry, int depth, const HloType **type) {
  if (!entry->decoded) {
    REQUIRE_OR(RESOURCE_EXHAUSTED, depth <= MAX_MODULE_DEPTH,
               "The StableHLO module nests types past the limit of %d", MAX_MODULE_DEPTH);
    TRY(stack_check());
    HloType *made = ARENA_NEW(&code->arena, HloType, 1);
    TRY_ALLOC(made);
    Input in = {entry->bytes};
    if (str_is(entry->dialect, "vhlo") && !entry->is_text) TRY(read_any_type(code, &in, depth, made));
    if (in.failed) return corrupt_module("types");
    entry->decoded = made;
  }
  *type = entry->decoded;
  return OK;
}

Status *vhlo_type(Bytecode *code, Entry *entry, const HloType **type) {
  return decode_type(code, entry, 0, type);
}

// --- Attributes ---

static Status *read_items(Bytecode *code, Input *in, bool are_named, HloAttr *attr) {
  attr->kind = are_named ? HLO_DICTIONARY : HLO_ARRAY;
  attr->count = read_count(in) << are_named;
  TRY_ALLOC(attr->items = ARENA_NEW(&code->arena, Entry *, attr->count));
  for (size_t i = 0; i < attr->count; i++)
    attr->items[i] = code->attributes + read_index(in, code->num_attributes);
  return OK;
}

static Status *read_string(const Bytecode *code, Input *in, HloAttr *attr) {
  size_t index = read_index(in, code->num_strings);
  attr->kind = HLO_STRING;
  if (!in->failed) attr->bytes = code->strings[index];
  return OK;
}

static Status *read_number(Bytecode *code, Input *in, HloAttr *attr) {
  HloType type = {0};
  TRY(read_element(code, in, 0, &type));
  int64_t bits = dtype_size(type.dtype) == 1 ? read_byte(in) : read_signed(in);
  Tensor stored = {.dtype = type.dtype, .data = &bits};
  if (dtype_in(type.dtype, FLOAT_TYPES)) {
    attr->kind = HLO_FLOAT;
    attr->real = tensor_real(&stored, 0);
  } else if (dtype_in(type.dtype, INTEGER_TYPES | TYPE(BOOL))) {
    attr->kind = HLO_INTEGER;
    attr->integer = type.dtype == DT_BOOL ? bits != 0 : tensor_int(&stored, 0);
  }
  return OK;
}

static Status *read_elements(Bytecode *code, Input *in, HloAttr *attr) {
  attr->kind = HLO_ELEMENTS;
  TRY(read_type(code, in, 0, &attr->type));
  attr->bytes = read_bytes(in, read_varint(in));
  return attr->type->kind == HLO_TENSOR && shape_count(&attr->type->shape) >= 0 ? OK
                                                                                : corrupt_module("constants");
}

static Status *read_attr(Bytecode *code, const Entry *entry, Input *in, HloAttr *attr) {
  uint64_t kind = read_varint(in);
  if (str_is(entry->dialect, "builtin")) {
    if (kind == BUILTIN_DICTIONARY) return read_items(code, in, true, attr);
    if (kind == BUILTIN_STRING) return read_string(code, in, attr);
    if (kind != BUILTIN_INTEGER) return OK;
    read_varint(in);  // Its type. Those that are asked for are wider than a byte.
    *attr = (HloAttr){HLO_INTEGER, .integer = read_signed(in)};
    return OK;
  }
  if (!str_is(entry->dialect, "vhlo")) return OK;
  if (kind == ARRAY_ATTR || kind == DICTIONARY_ATTR)
    return read_items(code, in, kind == DICTIONARY_ATTR, attr);
  if (kind == FLOAT_ATTR || kind == INTEGER_ATTR) return read_number(code, in, attr);
  if (kind == STRING_ATTR) return read_string(code, in, attr);
  if (kind == TENSOR_ATTR) return read_elements(code, in, attr);
  if (kind < 32 && (ENUM_ATTRS >> kind & 1))
    *attr = (HloAttr){HLO_INTEGER, .integer = (int64_t)read_varint(in)};
  return OK;
}

Status *vhlo_attr(Bytecode *code, Entry *entry, const HloAttr **attr) {
  if (!entry->decoded) {
    HloAttr *made = ARENA_NEW(&code->arena, HloAttr, 1);
    TRY_ALLOC(made);
    Input in = {entry->bytes};
    if (!entry->is_text) TRY(read_attr(code, entry, &in, made));
    if (in.failed) return corrupt_module("attributes");
    entry->decoded = made;
  }
  *attr = entry->decoded;
  return OK;
}

Status *vhlo_lookup(Bytecode *code, const HloAttr *dictionary, const char *name, const HloAttr **attr) {
  enum { LARGEST_DICTIONARY = 1024 };
  *attr = NULL;
  if (!dictionary || dictionary->kind != HLO_DICTIONARY) return OK;
  REQUIRE_OR(RESOURCE_EXHAUSTED, dictionary->count / 2 <= LARGEST_DICTIONARY,
             "The StableHLO module has a dictionary of more than %d attributes", LARGEST_DICTIONARY);
  for (size_t i = 0; i < dictionary->count; i += 2) {
    const HloAttr *key = NULL;
    TRY(vhlo_attr(code, dictionary->items[i], &key));
    if (key->kind == HLO_STRING && str_is(key->bytes, name))
      return vhlo_attr(code, dictionary->items[i + 1], attr);
  }
  return OK;
}

Status *vhlo_op_attr(Bytecode *code, const Operation *op, const char *name, const HloAttr **attr) {
  const char *names = op->properties.size ? vhlo_property_names(op) : NULL;
  Input in = {op->properties};
  for (Str rest = str_of(names ? names : ""); rest.size;) {
    size_t index = read_index(&in, code->num_attributes);
    if (in.failed) return corrupt_module("properties");
    if (str_is(str_cut(&rest, ' '), name)) return vhlo_attr(code, &code->attributes[index], attr);
  }
  const HloAttr *dictionary = NULL;
  if (op->attributes) TRY(vhlo_attr(code, op->attributes, &dictionary));
  return vhlo_lookup(code, dictionary, name, attr);
}

// Booleans are stored eight to a byte, and by newer writers one to a byte.
static Status *unpack_booleans(Str bytes, const Shape *shape, Tensor *tensor) {
  int64_t count = shape_count(shape), size = (int64_t)bytes.size;
  uint8_t first = size ? (uint8_t)bytes.data[0] : 0;
  bool is_splat = size == 1 && (first == 0xff || count > 8);
  if (is_splat) return tensor_from(tensor, DT_BOOL, &SCALAR_SHAPE, &(bool){first != 0});
  if (size != count && size != ceil_div(count, 8)) return corrupt_module("constants");
  TRY(tensor_alloc(tensor, DT_BOOL, shape));
  for (int64_t i = 0; i < count; i++)
    ((bool *)tensor->data)[i] = (size == count ? bytes.data[i] : bytes.data[i / 8] >> i % 8) & 1;
  return OK;
}

Status *vhlo_elements(const HloAttr *attr, Tensor *tensor) {
  const HloType *type = attr->type;
  DType dtype = type->quantization ? type->quantization->storage : type->dtype;
  if (is_float8(type)) dtype = type->narrow_dtype;
  if (dtype == DT_BOOL) return unpack_booleans(attr->bytes, &type->shape, tensor);
  const Shape *shape = attr->bytes.size == dtype_size(dtype) ? &SCALAR_SHAPE : &type->shape;
  size_t size;
  if (!succeeded(tensor_size_for(dtype, shape, &size)) || size != attr->bytes.size)
    return corrupt_module("constants");
  TRY(tensor_alloc_weights(tensor, dtype, shape));
  memcpy(tensor->data, attr->bytes.data, size);
  int unused = type->narrow_bits ? 8 - type->narrow_bits : 0;
  for (size_t i = 0; unused && i < size; i++) {
    uint8_t *byte = (uint8_t *)tensor->data + i, raised = (uint8_t)(*byte << unused);
    *byte = (uint8_t)(dtype == DT_INT8 ? (int8_t)raised >> unused : raised >> unused);
  }
  return OK;
}
