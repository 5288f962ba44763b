// Signatures of ops and of functions.
#pragma once

#include "core/op/attr.h"

// Names that an argument does not use are NULL.
typedef struct ArgDef {
  const char *name;
  DType type;
  const char *type_attr, *number_attr, *type_list_attr;
  bool is_ref;
} ArgDef;

typedef struct AttrDef {
  const char *name;
  AttrKind kind;
  bool is_list, has_minimum;
  int64_t minimum;
  const Attr *default_value, *allowed_values;  // Or NULL.
} AttrDef;

typedef struct OpDef {
  const char *name;
  const ArgDef *inputs, *outputs;
  const AttrDef *attrs;
  int num_inputs, num_outputs, num_attrs;
  bool is_stateful;
} OpDef;

typedef VEC(DType) DTypes;

// Gives NULL, and OK, if there is no such op. The result lasts as long as the process. Thread-safe, and after
// the first call for a name it is one hash look-up without a lock.
MUST_USE Status *op_def_find(Str name, const OpDef **def);
const AttrDef *op_def_attr(const OpDef *def, const char *name);

// Adds the default of each attr that is absent.
MUST_USE Status *op_def_add_defaults(const OpDef *def, Attrs *attrs);
// Checks one value's kind, minimum and allowed values.
MUST_USE Status *op_def_check_attr(const OpDef *def, const AttrDef *attr_def, const Attr *attr);
// Checks that each of the op's attrs is there (else NOT_FOUND, "No attr named ...") and valid. Ignores
// others.
MUST_USE Status *op_def_check_attrs(const OpDef *def, const Attrs *attrs);

// How many tensors the argument stands for, under checked attrs.
int64_t arg_length(const ArgDef *arg, const Attrs *attrs);
// Appends the type of each tensor that the arguments stand for, with DT_REF added for references.
MUST_USE Status *arg_types(const ArgDef *args, int count, const Attrs *attrs, DTypes *types);
