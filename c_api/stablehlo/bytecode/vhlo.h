// The types and attributes of VHLO, the versioned dialect in which StableHLO is stored.
#pragma once

#include "core/tensor/tensor.h"
#include "stablehlo/bytecode/bytecode.h"

// A real number is (stored - zero point) * scale.
typedef struct Quantization {
  DType storage;
  int64_t lowest, highest;
  int axis;  // Along which the scales and zero points vary, or UNKNOWN.
  int64_t count;
  const double *scales, *zero_points;
} Quantization;

typedef struct HloType {
  enum { HLO_FOREIGN, HLO_ELEMENT, HLO_TENSOR, HLO_TOKEN, HLO_TUPLE } kind;
  DType dtype;  // What holds the elements: floats for quantized ones and for float8, and bytes for narrow
                // integers.
  DType narrow_dtype;                // TensorFlow's own type for such elements, if it has one.
  int narrow_bits;                   // 2 or 4 for integers of that width. Else 0.
  const Quantization *quantization;  // Or NULL.
  Shape shape;
  const struct HloType **items;  // Of a tuple.
  int count;
} HloType;

static inline bool is_float8(const HloType *type) { return type->narrow_dtype && !type->narrow_bits; }

typedef struct HloAttr {
  enum { HLO_OTHER, HLO_INTEGER, HLO_FLOAT, HLO_STRING, HLO_ELEMENTS, HLO_ARRAY, HLO_DICTIONARY } kind;
  int64_t integer;  // A boolean or an enum too.
  double real;
  Str bytes;            // Of a string, or of a tensor's elements.
  const HloType *type;  // Of a tensor.
  Entry **items;        // A dictionary has each name before its value.
  size_t count;
} HloAttr;

// UNIMPLEMENTED for a producer newer than the newest major version that is known.
MUST_USE Status *vhlo_check_producer(const Bytecode *code);
// The results last as long as the bytecode.
MUST_USE Status *vhlo_type(Bytecode *code, Entry *entry, const HloType **type);
MUST_USE Status *vhlo_attr(Bytecode *code, Entry *entry, const HloAttr **attr);
// Each gives NULL if there is none of that name.
MUST_USE Status *vhlo_lookup(Bytecode *code, const HloAttr *dictionary, const char *name,
                             const HloAttr **attr);
MUST_USE Status *vhlo_op_attr(Bytecode *code, const Operation *op, const char *name, const HloAttr **attr);
// The elements as they are stored. If one stands for all, the tensor is a scalar.
MUST_USE Status *vhlo_elements(const HloAttr *attr, Tensor *tensor);

// Without its version: "gather" for "gather_v2".
Str vhlo_op_name(const Operation *op);
// The names of the op's own attributes, apart by spaces, in the order in which they are stored. NULL
// for a version that is not known.
const char *vhlo_property_names(const Operation *op);
