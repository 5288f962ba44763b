// Attributes of ops. An Attr is immutable and reference-counted; Attrs is a set of them, by name.
#pragma once

#include "base/vec.h"
#include "core/tensor/tensor.h"

// The values are those of TF_AttrType.
typedef enum AttrKind {
  ATTR_STRING,
  ATTR_INT,
  ATTR_FLOAT,
  ATTR_BOOL,
  ATTR_TYPE,
  ATTR_SHAPE,
  ATTR_TENSOR,
  ATTR_PLACEHOLDER,
  ATTR_FUNC,
} AttrKind;

typedef struct Attr Attr;
typedef VEC(const Attr *) Attrs;  // All zeros is empty.

typedef struct FunctionRef {
  const char *name;
  Attrs attrs;
} FunctionRef;

struct Attr {
  RefCount refs;
  const char *name;
  AttrKind kind;  // Means nothing in an empty list, which fits every list type.
  bool is_list;
  int count;  // 1 unless it is a list.
  union {
    const void *values;
    const Str *strings;  // Each is followed by a NUL. Placeholders' names too.
    const int64_t *ints;
    const float *floats;
    const bool *bools;
    const DType *types;
    const Shape *shapes;
    const Tensor *tensors;  // Their buffers are marked constant.
    const FunctionRef *functions;
  };
};

enum { NOT_A_LIST = -1 };

// Copies `values`, an array of the kind's type above. `count` is the list's length, or NOT_A_LIST.
MUST_USE Status *attr_new(Str name, AttrKind kind, const void *values, int64_t count, const Attr **attr);
const Attr *attr_share(const Attr *attr);
void attr_release(const Attr *attr);  // Accepts NULL.
DEFINE_SCOPED(const Attr, attr_release)
bool attr_equal(const Attr *a, const Attr *b);  // By value; the names may differ.
const char *attr_kind_name(AttrKind kind);      // "int", "func", ...
// Appends a form for people, with long lists and tensors cut short.
void attr_describe(const Attr *attr, StrBuilder *text);

const Attr *attrs_find(const Attrs *attrs, const char *name);
// Each adds or replaces. attrs_put takes a new reference; attrs_put_as copies if the name differs.
MUST_USE Status *attrs_put(Attrs *attrs, const Attr *attr);
MUST_USE Status *attrs_put_as(Attrs *attrs, const char *name, const Attr *attr);
MUST_USE Status *attrs_put_all(Attrs *attrs, const Attrs *others);
MUST_USE Status *attrs_set(Attrs *attrs, const char *name, AttrKind kind, const void *values, int64_t count);
MUST_USE Status *attrs_set_string(Attrs *attrs, const char *name, const char *value);
MUST_USE Status *attrs_set_int(Attrs *attrs, const char *name, int64_t value);
MUST_USE Status *attrs_set_float(Attrs *attrs, const char *name, float value);
MUST_USE Status *attrs_set_bool(Attrs *attrs, const char *name, bool value);
MUST_USE Status *attrs_set_type(Attrs *attrs, const char *name, DType value);
void attrs_remove(Attrs *attrs, const char *name);
bool attrs_equal(const Attrs *a, const Attrs *b);
void attrs_free(Attrs *attrs);  // Leaves it empty.

// Readers for attrs that were checked against their op's signature, and so cannot fail. An attr that is
// absent or of another kind reads as zero, "", an unknown shape, NULL or an empty list, so one kernel can
// serve versions of an op that differ in their attrs.
int64_t attr_int(const Attrs *attrs, const char *name);
float attr_float(const Attrs *attrs, const char *name);
bool attr_bool(const Attrs *attrs, const char *name);
DType attr_type(const Attrs *attrs, const char *name);
Str attr_str(const Attrs *attrs, const char *name);
bool attr_is(const Attrs *attrs, const char *name, const char *text);
const Shape *attr_shape(const Attrs *attrs, const char *name);
const Tensor *attr_tensor(const Attrs *attrs, const char *name);
const FunctionRef *attr_function(const Attrs *attrs, const char *name);
const Attr *attr_list(const Attrs *attrs, const char *name, AttrKind kind);  // Never NULL.
