#include "proto/schema.h"

// Each table lives in a function, so that its fields can name their struct as `Self`.
#define ENUMERATION(Name, ...)                                                               \
  const PbType *pb_##Name(void) {                                                            \
    static const PbEnumValue values[] = {__VA_ARGS__};                                       \
    static const PbType type = {.name = #Name, .count = COUNT_OF(values), .values = values}; \
    return &type;                                                                            \
  }
#define MESSAGE(Name, ...)                                                      \
  const PbType *pb_##Name(void) {                                               \
    typedef Pb##Name Self;                                                      \
    static const PbField fields[] = {__VA_ARGS__};                              \
    static const PbType type = {#Name, sizeof(Self), COUNT_OF(fields), fields}; \
    return &type;                                                               \
  }
#define FIELD(number, label, kind, Type, table, name) \
  {#name, table, number, offsetof(Self, name), kind, PB_##label},
#include "proto/each_message.inc"
