#include "proto/codec.h"

#include "proto/size_limit.h"

typedef VEC(char) List;

static size_t item_size(const PbField *field) {
  static const uint8_t sizes[] = {[PB_BOOL] = 1,    [PB_INT32] = 4,           [PB_UINT32] = 4,
                                  [PB_INT64] = 8,   [PB_UINT64] = 8,          [PB_FIXED32] = 4,
                                  [PB_FIXED64] = 8, [PB_FLOAT] = 4,           [PB_DOUBLE] = 8,
                                  [PB_ENUM] = 4,    [PB_BYTES] = sizeof(Str), [PB_LAZY] = sizeof(Str)};
  return field->kind == PB_MESSAGE ? field->type()->size : sizes[field->kind];
}

void *pb_list_extend(void *any_list, size_t count, size_t size, Arena *arena) {
  List *list = any_list;
  if (!list->items || list->count + count > list->capacity) {
    size_t capacity = MAX(list->count + count, 2 * list->count);
    char *items = arena_alloc(arena, capacity, size);
    if (!items) return NULL;
    if (list->items) memcpy(items, list->items, list->count * size);
    list->items = items;
    list->capacity = capacity;
  }
  list->count += count;
  return list->items + (list->count - count) * size;
}

static Status *malformed(const PbType *type) { return fail(INVALID_ARGUMENT, "Malformed %s", type->name); }

static void store_number(const PbField *field, uint64_t bits, char *item) {
  if (field->kind == PB_BOOL) bits = bits != 0;
  memcpy(item, &bits, item_size(field));
}

static Status *decode_packed(const PbType *type, const PbField *field, Str bytes, Arena *arena, void *list) {
  WireType wire_type = pb_wire_type(field->kind);
  size_t size = item_size(field), count = 0;
  if (wire_type == WIRE_VARINT)
    for (size_t i = 0; i < bytes.size; i++) count += !(bytes.data[i] & 0x80);
  else
    count = bytes.size / size;
  char *items = pb_list_extend(list, count, size, arena);
  TRY_ALLOC(items);
  if (wire_type != WIRE_VARINT) {
    memcpy(items, bytes.data, count * size);
    return bytes.size % size ? malformed(type) : OK;
  }
  for (uint64_t bits; wire_read_varint(&bytes, &bits); items += size) store_number(field, bits, items);
  return bytes.size ? malformed(type) : OK;
}

// Where the next value of the field goes. NULL without memory.
static char *place_for(const PbField *field, char *member, Arena *arena) {
  if (field->label == PB_REPEATED) return pb_list_extend(member, 1, item_size(field), arena);
  if (field->label == PB_OPTIONAL) member[item_size(field)] = true;
  if (field->kind != PB_MESSAGE) return member;
  char **child = (char **)member;
  if (!*child) *child = arena_alloc(arena, 1, item_size(field));
  return *child;
}

static Status *decode(const PbType *type, Str bytes, Arena *arena, char *message, int depth) {
  REQUIRE(depth < PB_MAX_DEPTH, "%s is nested more than %d deep", type->name, PB_MAX_DEPTH);
  const char *start = bytes.data;
  for (WireField value; wire_next(&bytes, &value); start = bytes.data) {
    const PbField *field = pb_field(type, value.number);
    if (field && value.type == pb_wire_type(field->kind)) {
      char *item = place_for(field, message + field->offset, arena);
      TRY_ALLOC(item);
      if (field->kind == PB_MESSAGE)
        TRY(decode(field->type(), value.bytes, arena, item, depth + 1));
      else if (value.type == WIRE_BYTES)
        *(Str *)item = value.bytes;
      else
        store_number(field, value.bits, item);
    } else if (field && field->label == PB_REPEATED && value.type == WIRE_BYTES) {
      TRY(decode_packed(type, field, value.bytes, arena, message + field->offset));
    } else {
      Str *kept = PB_ADD((PbUnknown *)message, arena);
      TRY_ALLOC(kept);
      *kept = (Str){start, (size_t)(bytes.data - start)};
    }
  }
  return bytes.size ? malformed(type) : OK;
}

Status *pb_decode(const PbType *type, Str bytes, Arena *arena, void *message) {
  TRY(pb_check_size(bytes.size));
  return decode(type, bytes, arena, message, 0);
}

static uint64_t load_number(const PbField *field, const char *item) {
  if (field->kind == PB_INT32 || field->kind == PB_ENUM) return (uint64_t)*(const int32_t *)item;
  uint64_t bits = 0;
  memcpy(&bits, item, item_size(field));
  return bits;
}

static void encode_item(const PbField *field, const char *item, StrBuilder *out) {
  if (field->kind == PB_MESSAGE) {
    size_t begun = wire_begin(out, field->number);
    pb_encode(field->type(), item, out);
    wire_end(out, begun);
  } else if (field->kind >= PB_BYTES) {
    wire_write_bytes(out, field->number, *(const Str *)item);
  } else {
    wire_write_number(out, field->number, pb_wire_type(field->kind), load_number(field, item));
  }
}

static void encode_list(const PbField *field, const List *list, StrBuilder *out) {
  size_t size = item_size(field);
  WireType wire_type = pb_wire_type(field->kind);
  if (wire_type == WIRE_BYTES) {
    for (size_t i = 0; i < list->count; i++) encode_item(field, list->items + i * size, out);
  } else if (list->count) {
    size_t begun = wire_begin(out, field->number);
    for (size_t i = 0; i < list->count; i++)
      wire_add_number(out, wire_type, load_number(field, list->items + i * size));
    wire_end(out, begun);
  }
}

// The value of a field that is not repeated, or NULL if it is absent.
static const char *present_item(const PbField *field, const char *member) {
  if (field->kind == PB_MESSAGE) return *(const char *const *)member;
  if (field->label == PB_OPTIONAL) return member[item_size(field)] ? member : NULL;
  if (field->kind == PB_LAZY) return ((const Str *)member)->data ? member : NULL;
  if (field->kind == PB_BYTES) return ((const Str *)member)->size ? member : NULL;
  return load_number(field, member) ? member : NULL;
}

void pb_encode(const PbType *type, const void *message, StrBuilder *out) {
  for (const PbField *field = type->fields; field < type->fields + type->count; field++) {
    const char *member = (const char *)message + field->offset;
    if (field->label == PB_REPEATED) {
      encode_list(field, (const List *)member, out);
      continue;
    }
    const char *item = present_item(field, member);
    if (item) encode_item(field, item, out);
  }
  VEC_EACH (kept, (const PbUnknown *)message) builder_add(out, *kept);
}

Status *pb_encode_in(const PbType *type, const void *message, Arena *arena, Str *bytes) {
  SCOPED(builder_free) StrBuilder out = {0};
  pb_encode(type, message, &out);
  TRY_ALLOC(!out.failed);
  *bytes = (Str){arena_copy(arena, out.data, out.size), out.size};
  TRY_ALLOC(bytes->data);
  return OK;
}

const char *pb_enum_name(const PbType *type, int32_t number) {
  for (size_t i = 0; i < type->count; i++)
    if (type->values[i].number == number) return type->values[i].name;
  return NULL;
}
