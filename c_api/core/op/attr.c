#include "core/op/attr.h"

#include <limits.h>

#include "base/memory.h"

static const struct {
  const char *name;
  size_t size;
} kinds[] = {
    [ATTR_STRING] = {"string", sizeof(Str)},     [ATTR_INT] = {"int", sizeof(int64_t)},
    [ATTR_FLOAT] = {"float", sizeof(float)},     [ATTR_BOOL] = {"bool", sizeof(bool)},
    [ATTR_TYPE] = {"type", sizeof(DType)},       [ATTR_SHAPE] = {"shape", sizeof(Shape)},
    [ATTR_TENSOR] = {"tensor", sizeof(Tensor)},  [ATTR_PLACEHOLDER] = {"placeholder", sizeof(Str)},
    [ATTR_FUNC] = {"func", sizeof(FunctionRef)},
};

const char *attr_kind_name(AttrKind kind) { return kinds[kind].name; }

static bool holds_text(AttrKind kind) { return kind == ATTR_STRING || kind == ATTR_PLACEHOLDER; }

static Str text_of(AttrKind kind, const void *values, int index) {
  return holds_text(kind) ? ((const Str *)values)[index] : str_of(((const FunctionRef *)values)[index].name);
}

static const char *stash(char **cursor, Str text) {
  char *start = *cursor;
  if (text.size) memcpy(start, text.data, text.size);
  start[text.size] = '\0';
  *cursor += text.size + 1;
  return start;
}

// Raises attr->count as it goes, so that a half-filled attr can be released.
static Status *fill_values(Attr *attr, const void *values, int count, char *cursor) {
  void *into = attr + 1;
  for (; attr->count < count; attr->count++) {
    int i = attr->count;
    if (holds_text(attr->kind)) {
      Str text = text_of(attr->kind, values, i);
      ((Str *)into)[i] = (Str){stash(&cursor, text), text.size};
    } else if (attr->kind == ATTR_TENSOR) {
      TRY(tensor_keep((Tensor *)into + i, (const Tensor *)values + i));
      buffer_mark(attr->tensors[i].buffer, BUFFER_CONSTANT);
    } else if (attr->kind == ATTR_FUNC) {
      SCOPED(attrs_free) Attrs copy = {0};
      TRY(attrs_put_all(&copy, &((const FunctionRef *)values)[i].attrs));
      ((FunctionRef *)into)[i] = (FunctionRef){stash(&cursor, text_of(ATTR_FUNC, values, i)), copy};
      copy = (Attrs){0};
    } else {
      memcpy(into, values, (size_t)count * kinds[attr->kind].size);
      attr->count = count;
      break;
    }
  }
  return OK;
}

Status *attr_new(Str name, AttrKind kind, const void *values, int64_t count, const Attr **attr) {
  REQUIRE(count >= NOT_A_LIST && count <= INT_MAX, "Attr '%.*s' cannot have %jd values", STR_ARGS(name),
          count);
  int length = count == NOT_A_LIST ? 1 : (int)count;
  size_t values_size = (size_t)length * kinds[kind].size, size = sizeof(Attr) + values_size + name.size + 1;
  if (holds_text(kind) || kind == ATTR_FUNC)
    for (int i = 0; i < length; i++) TRY_ALLOC(CHECKED_ADD(size + 1, text_of(kind, values, i).size, &size));
  Attr *made = mem_alloc(size);
  TRY_ALLOC(made);
  char *cursor = (char *)(made + 1) + values_size;
  *made = (Attr){.refs = 1,
                 .name = stash(&cursor, name),
                 .kind = kind,
                 .is_list = count != NOT_A_LIST,
                 .values = made + 1};
  Status *status = fill_values(made, values, length, cursor);
  if (status)
    attr_release(made);
  else
    *attr = made;
  return status;
}

const Attr *attr_share(const Attr *attr) {
  ref_acquire((RefCount *)&attr->refs);
  return attr;
}

void attr_release(const Attr *attr) {
  if (!attr || !ref_release((RefCount *)&attr->refs)) return;
  for (int i = 0; attr->kind == ATTR_TENSOR && i < attr->count; i++)
    tensor_release((Tensor *)&attr->tensors[i]);
  for (int i = 0; attr->kind == ATTR_FUNC && i < attr->count; i++)
    attrs_free((Attrs *)&attr->functions[i].attrs);
  mem_free((void *)attr);
}

static bool value_equal(const Attr *a, const Attr *b, int i) {
  size_t size = kinds[a->kind].size;
  switch (a->kind) {
    case ATTR_STRING:
    case ATTR_PLACEHOLDER:
      return str_equal(a->strings[i], b->strings[i]);
    case ATTR_SHAPE:
      return shape_equal(&a->shapes[i], &b->shapes[i]);
    case ATTR_TENSOR:
      return tensor_equal(&a->tensors[i], &b->tensors[i]);
    case ATTR_FUNC:
      return text_equal(a->functions[i].name, b->functions[i].name) &&
             attrs_equal(&a->functions[i].attrs, &b->functions[i].attrs);
    default:
      return memcmp((const char *)a->values + i * size, (const char *)b->values + i * size, size) == 0;
  }
}

bool attr_equal(const Attr *a, const Attr *b) {
  if (a == b) return true;
  if (a->is_list != b->is_list || a->count != b->count || (a->count && a->kind != b->kind)) return false;
  for (int i = 0; i < a->count; i++)
    if (!value_equal(a, b, i)) return false;
  return true;
}

static void describe_value(const Attr *attr, int i, StrBuilder *text) {
  enum { LONGEST_TEXT = 80 };
  switch (attr->kind) {
    case ATTR_STRING:
      builder_format(text, "\"%.*s\"", LONGEST_TEXT, attr->strings[i].data);
      break;
    case ATTR_PLACEHOLDER:
      builder_format(text, "$%s", attr->strings[i].data);
      break;
    case ATTR_INT:
      builder_format(text, "%jd", attr->ints[i]);
      break;
    case ATTR_FLOAT:
      builder_format(text, "%g", attr->floats[i]);
      break;
    case ATTR_BOOL:
      builder_add_text(text, attr->bools[i] ? "true" : "false");
      break;
    case ATTR_TYPE:
      builder_add_text(text, dtype_name(attr->types[i]));
      break;
    case ATTR_SHAPE:
      builder_add_text(text, SHAPE_TEXT(&attr->shapes[i]));
      break;
    case ATTR_FUNC:
      builder_add_text(text, attr->functions[i].name);
      break;
    case ATTR_TENSOR:
      builder_format(text, "Tensor<%s %s>", dtype_name(attr->tensors[i].dtype),
                     SHAPE_TEXT(&attr->tensors[i].shape));
  }
}

void attr_describe(const Attr *attr, StrBuilder *text) {
  enum { LONGEST_LIST = 30 };
  if (attr->is_list) builder_add_char(text, '[');
  for (int i = 0; i < MIN(attr->count, LONGEST_LIST); i++) {
    if (i) builder_add_text(text, ", ");
    describe_value(attr, i, text);
  }
  if (attr->is_list) builder_add_text(text, attr->count > LONGEST_LIST ? ", ...]" : "]");
}

static const Attr **find_slot(const Attrs *attrs, const char *name) {
  VEC_EACH (slot, attrs) {
    if (text_equal((*slot)->name, name)) return slot;
  }
  return NULL;
}

const Attr *attrs_find(const Attrs *attrs, const char *name) {
  const Attr **slot = find_slot(attrs, name);
  return slot ? *slot : NULL;
}

// Consumes the reference, even on failure.
static Status *adopt(Attrs *attrs, const Attr *attr) {
  const Attr **slot = find_slot(attrs, attr->name);
  if (slot) SWAP(*slot, attr);
  if (!slot && VEC_PUSH(attrs, attr)) return OK;
  attr_release(attr);
  return slot ? OK : out_of_memory();
}

Status *attrs_put(Attrs *attrs, const Attr *attr) { return adopt(attrs, attr_share(attr)); }

Status *attrs_put_as(Attrs *attrs, const char *name, const Attr *attr) {
  if (text_equal(name, attr->name)) return attrs_put(attrs, attr);
  return attrs_set(attrs, name, attr->kind, attr->values, attr->is_list ? attr->count : NOT_A_LIST);
}

Status *attrs_put_all(Attrs *attrs, const Attrs *others) {
  bool fresh = attrs->count == 0;
  TRY_ALLOC(VEC_RESERVE(attrs, attrs->count + others->count));
  VEC_EACH (attr, others) {
    if (fresh)
      attrs->items[attrs->count++] = attr_share(*attr);
    else
      TRY(attrs_put(attrs, *attr));
  }
  return OK;
}

Status *attrs_set(Attrs *attrs, const char *name, AttrKind kind, const void *values, int64_t count) {
  const Attr *attr = NULL;
  TRY(attr_new(str_of(name), kind, values, count, &attr));
  return adopt(attrs, attr);
}

Status *attrs_set_string(Attrs *attrs, const char *name, const char *value) {
  Str text = str_of(value);
  return attrs_set(attrs, name, ATTR_STRING, &text, NOT_A_LIST);
}
Status *attrs_set_int(Attrs *attrs, const char *name, int64_t value) {
  return attrs_set(attrs, name, ATTR_INT, &value, NOT_A_LIST);
}
Status *attrs_set_float(Attrs *attrs, const char *name, float value) {
  return attrs_set(attrs, name, ATTR_FLOAT, &value, NOT_A_LIST);
}
Status *attrs_set_bool(Attrs *attrs, const char *name, bool value) {
  return attrs_set(attrs, name, ATTR_BOOL, &value, NOT_A_LIST);
}
Status *attrs_set_type(Attrs *attrs, const char *name, DType value) {
  return attrs_set(attrs, name, ATTR_TYPE, &value, NOT_A_LIST);
}

void attrs_remove(Attrs *attrs, const char *name) {
  const Attr **slot = find_slot(attrs, name);
  if (!slot) return;
  attr_release(*slot);
  *slot = VEC_POP(attrs);
}

bool attrs_equal(const Attrs *a, const Attrs *b) {
  if (a->count != b->count) return false;
  VEC_EACH (attr, a) {
    const Attr *other = attrs_find(b, (*attr)->name);
    if (!other || !attr_equal(*attr, other)) return false;
  }
  return true;
}

void attrs_free(Attrs *attrs) {
  VEC_EACH (attr, attrs) attr_release(*attr);
  vec_free(attrs);
}

static const void *value_or(const Attrs *attrs, const char *name, AttrKind kind, const void *otherwise) {
  const Attr *attr = attrs_find(attrs, name);
  return attr && attr->kind == kind && !attr->is_list ? attr->values : otherwise;
}

int64_t attr_int(const Attrs *attrs, const char *name) {
  return *(const int64_t *)value_or(attrs, name, ATTR_INT, &(int64_t){0});
}
float attr_float(const Attrs *attrs, const char *name) {
  return *(const float *)value_or(attrs, name, ATTR_FLOAT, &(float){0});
}
bool attr_bool(const Attrs *attrs, const char *name) {
  return *(const bool *)value_or(attrs, name, ATTR_BOOL, &(bool){false});
}
DType attr_type(const Attrs *attrs, const char *name) {
  return *(const DType *)value_or(attrs, name, ATTR_TYPE, &(DType){DT_INVALID});
}
Str attr_str(const Attrs *attrs, const char *name) {
  return *(const Str *)value_or(attrs, name, ATTR_STRING, &(Str){"", 0});
}
bool attr_is(const Attrs *attrs, const char *name, const char *text) {
  return str_is(attr_str(attrs, name), text);
}
const Shape *attr_shape(const Attrs *attrs, const char *name) {
  static const Shape unknown = {.rank = UNKNOWN};
  return value_or(attrs, name, ATTR_SHAPE, &unknown);
}
const Tensor *attr_tensor(const Attrs *attrs, const char *name) {
  return value_or(attrs, name, ATTR_TENSOR, NULL);
}
const FunctionRef *attr_function(const Attrs *attrs, const char *name) {
  return value_or(attrs, name, ATTR_FUNC, NULL);
}

const Attr *attr_list(const Attrs *attrs, const char *name, AttrKind kind) {
  static const Attr empty = {.name = "", .is_list = true, .values = &empty};
  const Attr *attr = attrs_find(attrs, name);
  return attr && attr->is_list && attr->kind == kind ? attr : &empty;
}
