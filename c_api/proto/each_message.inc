// Expands the schema with the includer's ENUMERATION, MESSAGE and FIELD, and leaves none of them defined.
#define ONE(number, kind, name) FIELD(number, SINGLE, PB_##kind, PB_TYPE_##kind, NULL, name)
#define OPTIONAL(number, kind, name) FIELD(number, OPTIONAL, PB_##kind, PB_TYPE_##kind, NULL, name)
#define MANY(number, kind, name) FIELD(number, REPEATED, PB_##kind, PB_TYPE_##kind, NULL, name)
#define ENUM(number, Name, name) FIELD(number, SINGLE, PB_ENUM, int32_t, pb_##Name, name)
#define OPTIONAL_ENUM(number, Name, name) FIELD(number, OPTIONAL, PB_ENUM, int32_t, pb_##Name, name)
#define ENUMS(number, Name, name) FIELD(number, REPEATED, PB_ENUM, int32_t, pb_##Name, name)
#define CHILD(number, Name, name) FIELD(number, SINGLE, PB_MESSAGE, Pb##Name *, pb_##Name, name)
#define CHILDREN(number, Name, name) FIELD(number, REPEATED, PB_MESSAGE, Pb##Name, pb_##Name, name)
#define LAZY(number, Name, name) FIELD(number, SINGLE, PB_LAZY, Str, pb_##Name, name)
#define LAZIES(number, Name, name) FIELD(number, REPEATED, PB_LAZY, Str, pb_##Name, name)
#define OPAQUE(number, name) FIELD(number, SINGLE, PB_LAZY, Str, NULL, name)

#include "proto/messages.inc"

#undef ONE
#undef OPTIONAL
#undef MANY
#undef ENUM
#undef OPTIONAL_ENUM
#undef ENUMS
#undef CHILD
#undef CHILDREN
#undef LAZY
#undef LAZIES
#undef OPAQUE
#undef FIELD
#undef MESSAGE
#undef ENUMERATION
