// One protobuf codec for every message, driven by the tables that proto/schema.h makes.
#pragma once

#include "base/arena.h"
#include "base/status.h"
#include "base/vec.h"
#include "proto/wire.h"

enum { PB_MAX_DEPTH = 100 };

typedef enum PbKind {
  PB_BOOL,
  PB_INT32,
  PB_UINT32,
  PB_INT64,
  PB_UINT64,
  PB_FIXED32,
  PB_FIXED64,
  PB_FLOAT,
  PB_DOUBLE,
  PB_ENUM,
  PB_BYTES,    // Strings too.
  PB_LAZY,     // A message that is left encoded. One without a type is skipped in text.
  PB_MESSAGE,  // Held by pointer when single, and in place when repeated.
} PbKind;

typedef enum PbLabel {
  PB_SINGLE,    // Zero means absent.
  PB_OPTIONAL,  // Followed by a bool that says whether it is present.
  PB_REPEATED,  // A VEC whose items are in the arena.
} PbLabel;

typedef struct PbEnumValue {
  const char *name;
  int32_t number;
} PbEnumValue;

typedef struct PbField {
  const char *name;
  const struct PbType *(*type)(void);  // Of a message or an enum.
  uint16_t number, offset;
  uint8_t kind, label;
} PbField;

typedef struct PbType {
  const char *name;
  size_t size, count;
  const PbField *fields;      // Of a message, by rising number.
  const PbEnumValue *values;  // Of an enum.
} PbType;

// Every message starts with the encoded fields that its table does not list.
typedef VEC(Str) PbUnknown;

// Merges into `message`, which is zeroed or was decoded before. Strings and bytes point into `bytes`.
// Malformed input gives INVALID_ARGUMENT.
MUST_USE Status *pb_decode(const PbType *type, Str bytes, Arena *arena, void *message);
// Appends. Failure shows in `out->failed`.
void pb_encode(const PbType *type, const void *message, StrBuilder *out);
// Encodes into the arena, as for a lazy field.
MUST_USE Status *pb_encode_in(const PbType *type, const void *message, Arena *arena, Str *bytes);

// The text format, to and from the wire format. Both append.
MUST_USE Status *pb_from_text(const PbType *type, Str text, StrBuilder *wire);
MUST_USE Status *pb_to_text(const PbType *type, Str wire, bool one_line, StrBuilder *text);
// Appends the bytes with C escapes, and no quotes.
void pb_escape(StrBuilder *out, Str bytes);
const char *pb_enum_name(const PbType *type, int32_t number);  // NULL if there is none.

// Adds `count` zeroed items to a repeated field, and returns the first. NULL without memory.
MUST_USE void *pb_list_extend(void *list, size_t count, size_t item_size, Arena *arena);
#define PB_EXTEND(list, added, arena) \
  ((__typeof__((list)->items))pb_list_extend(list, (size_t)(added), sizeof *(list)->items, arena))
#define PB_ADD(list, arena) PB_EXTEND(list, 1, arena)

// PB_DECODE(GraphDef, bytes, &arena, &graph_def), with the struct's type checked.
#define PB_CHECKED(Name, message) (1 ? (message) : (Pb##Name *)NULL)
#define PB_DECODE(Name, bytes, arena, message) pb_decode(pb_##Name(), bytes, arena, PB_CHECKED(Name, message))
#define PB_ENCODE(Name, message, out) pb_encode(pb_##Name(), PB_CHECKED(Name, message), out)
#define PB_ENCODE_IN(Name, message, arena, bytes) \
  pb_encode_in(pb_##Name(), PB_CHECKED(Name, message), arena, bytes)

static inline WireType pb_wire_type(PbKind kind) {
  if (kind == PB_FIXED32 || kind == PB_FLOAT) return WIRE_FIXED32;
  if (kind == PB_FIXED64 || kind == PB_DOUBLE) return WIRE_FIXED64;
  return kind >= PB_BYTES ? WIRE_BYTES : WIRE_VARINT;
}

static inline const PbField *pb_field(const PbType *type, uint32_t number) {
  if (number - 1 < type->count && type->fields[number - 1].number == number) return &type->fields[number - 1];
  for (size_t i = 0; i < type->count; i++)
    if (type->fields[i].number == number) return &type->fields[i];
  return NULL;
}
