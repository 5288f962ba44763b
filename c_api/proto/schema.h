// For each MESSAGE(Name, ...) of proto/messages.inc: the struct PbName, and its table pb_Name().
//
//   ONE(1, INT32, size)        int32_t size;
//   OPTIONAL(1, INT32, size)   int32_t size; bool has_size;    A member of a oneof.
//   MANY(1, INT32, size)       VEC(int32_t) size;
//   CHILD(1, Dim, dim)         PbDim *dim;                     NULL when absent.
//   CHILDREN(1, Dim, dim)      VEC(PbDim) dim;                 A map is a list of entries.
//   LAZY(1, Dim, dim)          Str dim;                        Still encoded; `data` is NULL when absent.
//   LAZIES(1, Dim, dim)        VEC(Str) dim;
//   OPAQUE(1, dim)             Str dim;                        A message that we never look into.
//   ENUM, OPTIONAL_ENUM and ENUMS name an ENUMERATION, and hold int32_t.
#pragma once

#include "proto/codec.h"

#define PB_TYPE_BOOL bool
#define PB_TYPE_INT32 int32_t
#define PB_TYPE_UINT32 uint32_t
#define PB_TYPE_INT64 int64_t
#define PB_TYPE_UINT64 uint64_t
#define PB_TYPE_FIXED32 uint32_t
#define PB_TYPE_FIXED64 uint64_t
#define PB_TYPE_FLOAT float
#define PB_TYPE_DOUBLE double
#define PB_TYPE_BYTES Str

// clang-format off
#define ENUMERATION(Name, ...) const PbType *pb_##Name(void);
#define MESSAGE(Name, ...) typedef struct Pb##Name Pb##Name; const PbType *pb_##Name(void);
#include "proto/each_message.inc"

#define ENUMERATION(Name, ...)
#define MESSAGE(Name, ...) struct Pb##Name { PbUnknown unknown; __VA_ARGS__ };
#define FIELD(number, label, kind, Type, table, name) PB_MEMBER_##label(Type, name)
#define PB_MEMBER_SINGLE(Type, name) Type name;
#define PB_MEMBER_OPTIONAL(Type, name) Type name; bool has_##name;
#define PB_MEMBER_REPEATED(Type, name) VEC(Type) name;
#include "proto/each_message.inc"
// clang-format on
