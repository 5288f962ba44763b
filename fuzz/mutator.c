// Changes to a message that leave it well formed, so that inputs get past the parser to what reads them.
#include <math.h>

#include "core/tensor/tensor_proto.h"
#include "fuzz.h"

enum { MAX_BYTES = 2048, MAX_ELEMENTS = 4096, MAX_DEPTH = 24 };

typedef struct Mutator {
  uint64_t state;
  const PbType *root_type;
  Str root;
  int64_t countdown;           // The field that brings this to zero is changed. Fields are counted by it too.
  int64_t old_size, new_size;  // If they differ, every dimension of the one size gets the other.
} Mutator;

static size_t below(Mutator *mutator, size_t bound) {
  mutator->state = mutator->state * 6364136223846793005u + 1442695040888963407u;
  return (mutator->state >> 33) % bound;
}
#define ONE_OF(mutator, array) (array)[below(mutator, COUNT_OF(array))]

static int64_t some_integer(Mutator *mutator, int64_t before) {
  static const int64_t edges[] = {
      INT64_MIN, INT32_MIN,     -65536,   16,        17,        33,        64,
      255,       65536,         1 << 30,  INT32_MAX, 1LL << 31, 1LL << 32, 1LL << 40,
      1LL << 62, INT64_MAX - 1, INT64_MAX};
  size_t way = below(mutator, 4);
  return way == 0   ? ONE_OF(mutator, edges)
         : way == 1 ? before + 1 - 2 * (int64_t)below(mutator, 2)
                    : (int64_t)below(mutator, 12) - 3;
}

static double some_real(Mutator *mutator) {
  static const double reals[] = {NAN, INFINITY, -INFINITY, 0, -1, 0.5, 1, 2, 1e-30, 1e4, 3e9, 1e19, -1e30};
  return ONE_OF(mutator, reals);
}

static uint64_t some_number(Mutator *mutator, PbKind kind, uint64_t before) {
  union {
    float single;
    double twice;
    uint64_t bits;
  } value = {.bits = 0};
  if (kind == PB_BOOL) return !before;
  if (kind == PB_ENUM) return below(mutator, 8) ? below(mutator, 34) : 100 + below(mutator, 24);
  if (kind == PB_FLOAT)
    value.single = (float)some_real(mutator);
  else if (kind == PB_DOUBLE)
    value.twice = some_real(mutator);
  else
    value.bits = (uint64_t)some_integer(mutator, (int64_t)before);
  return value.bits;
}

static Str some_bytes(Str before, uint8_t *space) {
  size_t size = MIN(before.size, MAX_BYTES);
  if (size) memcpy(space, before.data, size);
  return (Str){(char *)space, LLVMFuzzerMutate(space, size, MIN(size + 16, MAX_BYTES))};
}

// --- Tensors ---

static void change_shape(Mutator *mutator, Shape *shape) {
  size_t way = shape->rank ? below(mutator, 8) : 0;
  if (way == 0 && shape->rank < MAX_RANK) {
    shape->dims[shape->rank++] = 1;
    SWAP(shape->dims[shape->rank - 1], shape->dims[mutator->state % (unsigned)shape->rank]);
  } else if (way == 1) {
    shape->rank--;
  } else {
    int64_t *dim = &shape->dims[below(mutator, (size_t)shape->rank)];
    *dim = way == 2 ? 0 : some_integer(mutator, *dim);
  }
}

static void change_element(Mutator *mutator, Tensor *tensor, int64_t index) {
  uint8_t space[MAX_BYTES];
  void *element = tensor_at(tensor, index);
  if (tensor->dtype == DT_STRING)
    status_free(tstring_set(element, some_bytes(tensor_str(tensor, index), space)));
  else if (tensor->dtype == DT_FLOAT)
    *(float *)element = (float)some_real(mutator);
  else if (tensor->dtype == DT_DOUBLE)
    *(double *)element = some_real(mutator);
  else if (tensor->dtype == DT_INT32 || tensor->dtype == DT_INT64)
    tensor_set_int(tensor, index, some_integer(mutator, tensor_int(tensor, index)));
  else if (dtype_is_plain(tensor->dtype))
    LLVMFuzzerMutate(element, dtype_size(tensor->dtype), dtype_size(tensor->dtype));
}

// Its elements repeat to fill the new shape. With no elements, its other dimensions may be huge.
static Status *change_tensor(Mutator *mutator, Str bytes, bool is_chosen, StrBuilder *out) {
  SCOPED(tensor_release) Tensor before = {0};
  SCOPED(tensor_release) Tensor after = {0};
  SCOPED(arena_free) Arena arena = {0};
  PbTensorProto proto = {0};
  Shape shape;
  TRY(PB_DECODE(TensorProto, bytes, &arena, &proto));
  TRY(shape_from_proto(proto.tensor_shape, &shape));
  REQUIRE(shape_count(&shape) >= 0 && shape_count(&shape) <= MAX_ELEMENTS, "Too large");
  TRY(tensor_from_proto(&proto, &before));
  int64_t count = tensor_count(&before);
  bool reshapes = is_chosen && (!count || !below(mutator, before.dtype == DT_FLOAT ? 2 : 4));
  if (reshapes) change_shape(mutator, &shape);
  for (int i = 0; i < shape.rank; i++)
    if (shape.dims[i] == mutator->old_size) shape.dims[i] = mutator->new_size;
  size_t size;
  TRY(tensor_size_for(before.dtype, &shape, &size));
  REQUIRE(shape_count(&shape) <= MAX_ELEMENTS, "Too large");
  TRY(tensor_zeros(&after, before.dtype, &shape));
  for (int64_t i = 0; count && i < tensor_count(&after); i++)
    TRY(copy_elements(before.dtype, tensor_at(&after, i), tensor_at(&before, i % count), 1));
  if (is_chosen && !reshapes) change_element(mutator, &after, (int64_t)below(mutator, (size_t)count));
  return tensor_encode(&after, out);
}

// --- Messages ---

static const PbType *message_type(const PbField *field) {
  return field && field->kind >= PB_LAZY && field->type ? field->type() : NULL;
}

// Picks one of the values that this field has anywhere in the input: a node's name, say.
static void pick_peer(Mutator *mutator, const PbType *type, Str message, const char *name, int depth,
                      size_t *seen, Str *peer) {
  for (WireField value; depth < MAX_DEPTH && wire_next(&message, &value);) {
    const PbField *field = pb_field(type, value.number);
    if (!field || value.type != WIRE_BYTES) continue;
    if (text_equal(field->name, name) && !below(mutator, ++*seen)) *peer = value.bytes;
    if (message_type(field)) pick_peer(mutator, field->type(), value.bytes, name, depth + 1, seen, peer);
  }
}

static void write_field(StrBuilder *out, const WireField *value) {
  if (value->type == WIRE_BYTES)
    wire_write_bytes(out, value->number, value->bytes);
  else
    wire_write_number(out, value->number, value->type, value->bits);
}

// Changes, drops or repeats one of the numbers.
static void change_packed(Mutator *mutator, const PbField *field, Str packed, StrBuilder *out) {
  WireType type = pb_wire_type(field->kind);
  size_t count = 0, begun = wire_begin(out, field->number);
  uint64_t bits;
  for (Str rest = packed; wire_read_number(&rest, type, &bits);) count++;
  for (size_t i = 0, chosen = below(mutator, count + !count); wire_read_number(&packed, type, &bits); i++) {
    size_t way = i == chosen ? below(mutator, 8) : 0;
    if (way != 1) wire_add_number(out, type, way > 2 ? some_number(mutator, field->kind, bits) : bits);
    if (way == 2) wire_add_number(out, type, bits);
  }
  wire_end(out, begun);
}

static void write_changed(Mutator *mutator, const PbField *field, WireField value, StrBuilder *out) {
  uint8_t space[MAX_BYTES];
  if (value.type != WIRE_BYTES)
    value.bits = some_number(mutator, field->kind, value.bits);
  else if (field->kind < PB_BYTES)
    return change_packed(mutator, field, value.bytes, out);
  else if (message_type(field) || below(mutator, 2))
    pick_peer(mutator, mutator->root_type, mutator->root, field->name, 0, &(size_t){0}, &value.bytes);
  else
    value.bytes = some_bytes(value.bytes, space);
  write_field(out, &value);
}

// Changes, drops or repeats the field, or adds another beside it.
static void change_field(Mutator *mutator, const PbType *type, const PbField *field, const WireField *value,
                         StrBuilder *out) {
  size_t way = below(mutator, field->kind < PB_BYTES ? 16 : 5);
  if (way > 2) return write_changed(mutator, field, *value, out);
  if (way > 0) write_field(out, value);
  if (way == 1) write_field(out, value);
  const PbField *other = &type->fields[below(mutator, type->count)];
  if (way == 2) write_changed(mutator, other, (WireField){other->number, pb_wire_type(other->kind)}, out);
}

// Numbers and tensors are what kernels trip over, so they are chosen more often than names.
static int weight_of(const PbField *field) {
  return message_type(field) == pb_TensorProto() ? 40 : field->kind < PB_ENUM ? 16 : 1;
}

static void rewrite(Mutator *mutator, const PbType *type, Str message, int depth, StrBuilder *out) {
  for (WireField value; wire_next(&message, &value);) {
    const PbField *field = pb_field(type, value.number);
    const PbType *inner = value.type == WIRE_BYTES && depth < MAX_DEPTH ? message_type(field) : NULL;
    int weight = !field ? 0 : type == pb_TensorProto() || type == pb_Dim() ? 1 : weight_of(field);
    bool is_chosen = mutator->countdown > 0 && mutator->countdown <= weight;
    bool is_tensor = inner == pb_TensorProto(), resizes = mutator->old_size != mutator->new_size;
    mutator->countdown -= weight;
    if (is_chosen && !is_tensor) {
      change_field(mutator, type, field, &value, out);
    } else if (inner) {
      size_t begun = wire_begin(out, value.number);
      if (!is_tensor || !(is_chosen || resizes) ||
          !succeeded(change_tensor(mutator, value.bytes, is_chosen, out)))
        rewrite(mutator, inner, value.bytes, depth + 1, out);
      wire_end(out, begun);
    } else {
      write_field(out, &value);
    }
  }
}

void mutate_message(const PbType *type, Str message, unsigned seed, StrBuilder *out) {
  Mutator mutator = {seed, type, message};
  if (below(&mutator, 8)) {
    rewrite(&mutator, type, message, 0, out);
    builder_truncate(out, 0);
    mutator.countdown = 1 + (int64_t)below(&mutator, (size_t)MAX(-mutator.countdown, 1));
  } else {
    mutator.old_size = (int64_t)below(&mutator, 9);
    mutator.new_size = below(&mutator, 3) ? some_integer(&mutator, mutator.old_size) : 0;
  }
  rewrite(&mutator, type, message, 0, out);
}
