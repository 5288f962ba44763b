// A function is its encoded FunctionDef, and whatever has been parsed from it so far.
#include "graph/function.h"

#include <stdlib.h>

#include "base/memory.h"
#include "core/op/op_registry.h"
#include "graph/node_proto.h"

enum { SIGNATURE_FIELD = 1, NAME_FIELD = 1 };

typedef struct Instance {
  struct Instance *next;
  Attrs attrs;
  uint64_t library_id;  // 0 if the body suits any library.
  FunctionBody body;
} Instance;

struct Function {
  RefCount refs;
  uint64_t serial;  // Rises with each function that is made.
  Function *next_released;
  const char *name;
  Str encoded;
  Buffer *owner;  // Of the encoding, unless that follows the struct.
  Mutex signature_mutex;
  atomic_bool has_signature;
  Signature signature;
  Mutex instances_mutex;  // Taken before a library's mutex, and before any signature's.
  Instance *instances;
};

Status *function_within(Str function_def, Buffer *owner, Function **function) {
  static atomic_ullong last_serial;
  Str name = wire_find_bytes(wire_find_bytes(function_def, SIGNATURE_FIELD), NAME_FIELD);
  size_t copied = owner ? 0 : function_def.size;
  Function *made = mem_alloc(sizeof *made + copied + name.size + 1);
  TRY_ALLOC(made);
  char *bytes = (char *)(made + 1), *text = bytes + copied;
  *made = (Function){.refs = 1,
                     .serial = ++last_serial,
                     .name = text,
                     .encoded = owner ? function_def : (Str){bytes, copied},
                     .owner = owner};
  if (owner) ref_acquire(&owner->refs);
  if (copied) memcpy(bytes, function_def.data, copied);
  if (name.size) memcpy(text, name.data, name.size);
  text[name.size] = '\0';
  *function = made;
  return OK;
}

Status *function_from_encoded(Str function_def, Function **function) {
  return function_within(function_def, NULL, function);
}

Function *function_share(Function *function) {
  ref_acquire(&function->refs);
  return function;
}

void function_body_free(FunctionBody *body) {
  graph_release(TAKE(body->graph));
  vec_free(&body->arguments);
  vec_free(&body->results);
  vec_free(&body->effects);
}

static void instance_free(Instance *instance) {
  attrs_free(&instance->attrs);
  function_body_free(&instance->body);
  mem_free(instance);
}
DEFINE_SCOPED(Instance, instance_free)

Status *function_from_body(const char *name, FunctionBody *body, Function **function) {
  SCOPED(builder_free) StrBuilder encoded = {0};
  size_t signature = wire_begin(&encoded, SIGNATURE_FIELD);
  wire_write_bytes(&encoded, NAME_FIELD, str_of(name));
  wire_end(&encoded, signature);
  SCOPED(instance_free_scoped) Instance *instance = NEW(Instance);
  TRY_ALLOC(instance && !encoded.failed);
  TRY(function_from_encoded(builder_str(&encoded), function));
  SWAP(instance->body, *body);
  instance->body.owner = *function;
  (*function)->instances = TAKE(instance);
  return OK;
}

static void function_free(Function *function) {
  for (Instance *instance = function->instances, *next; instance; instance = next) {
    next = instance->next;
    instance_free(instance);
  }
  signature_free(&function->signature);
  buffer_release(function->owner);
  mem_free(function);
}

// A body references its callees, and a long chain of them would overflow the stack if freed by recursion.
void function_release(Function *function) {
  static _Thread_local Function *released;
  static _Thread_local bool is_freeing;
  if (!function || !ref_release(&function->refs)) return;
  function->next_released = released;
  released = function;
  if (is_freeing) return;
  is_freeing = true;
  while (released) {
    Function *first = released;
    released = first->next_released;
    function_free(first);
  }
  is_freeing = false;
}

void functions_free(Functions *functions) {
  VEC_EACH (function, functions) function_release(*function);
  vec_free(functions);
}

const char *function_name(const Function *function) { return function->name; }
Str function_identity(const Function *function) {
  return (Str){(const char *)&function->serial, sizeof function->serial};
}
bool function_is_older(const Function *a, const Function *b) { return a->serial < b->serial; }
Str function_encoded(const Function *function) { return function->encoded; }

static Status *in_function(Status *status, const Function *function) {
  return status_suffix(status, " (in function '%s')", function->name);
}

Status *function_signature(Function *function, const OpDef **signature) {
  *signature = &function->signature.def;
  if (function->has_signature) return OK;
  LOCK(&function->signature_mutex);
  if (function->has_signature) return OK;
  SCOPED(arena_free) Arena arena = {0};
  PbOpDef proto = {0};
  Status *status = PB_DECODE(OpDef, wire_find_bytes(function->encoded, SIGNATURE_FIELD), &arena, &proto);
  if (!status) status = signature_from_proto(&proto, &function->signature);
  if (status) signature_free(&function->signature);
  function->has_signature = !status;
  return in_function(status, function);
}

// Of the caller's attrs, those that the signature declares.
static Status *declared_attrs(const OpDef *signature, const Attrs *given, Attrs *attrs) {
  for (int i = 0; given && i < signature->num_attrs; i++) {
    const Attr *attr = attrs_find(given, signature->attrs[i].name);
    if (attr) TRY(attrs_put(attrs, attr));
  }
  TRY(op_def_add_defaults(signature, attrs));
  return op_def_check_attrs(signature, attrs);
}

Status *function_instantiate(Function *function, FunctionLibrary *library, const Attrs *attrs,
                             const FunctionBody **body) {
  const OpDef *signature;
  TRY(function_signature(function, &signature));
  SCOPED(attrs_free) Attrs declared = {0};
  TRY(in_function(declared_attrs(signature, attrs, &declared), function));
  LOCK(&function->instances_mutex);
  for (const Instance *instance = function->instances; instance; instance = instance->next) {
    if (instance->library_id && instance->library_id != library_id(library)) continue;
    if (!attrs_equal(&instance->attrs, &declared)) continue;
    *body = &instance->body;
    return OK;
  }
  SCOPED(instance_free_scoped) Instance *made = NEW(Instance);
  TRY_ALLOC(made);
  SWAP(made->attrs, declared);
  made->body.owner = function;
  bool uses_library = false;
  TRY(in_function(
      function_body_parse(function->encoded, signature, library, &made->attrs, &made->body, &uses_library),
      function));
  made->library_id = uses_library ? library_id(library) : 0;
  made->next = function->instances;
  *body = &made->body;
  function->instances = TAKE(made);
  return OK;
}

Status *function_attr(const Function *function, const char *name, const Attr **attr) {
  SCOPED(arena_free) Arena arena = {0};
  PbFunctionDef proto = {0};
  TRY(PB_DECODE(FunctionDef, function->encoded, &arena, &proto));
  *attr = NULL;
  for (size_t i = proto.attr.count; i-- > 0;)
    if (str_is(proto.attr.items[i].key, name))
      return attr_from_proto(str_of(name), proto.attr.items[i].value, attr);
  return OK;
}

Status *function_with_attr(const Function *function, const Attr *attr, Function **changed) {
  SCOPED(arena_free) Arena arena = {0};
  PbFunctionDef proto = {0};
  TRY(PB_DECODE(FunctionDef, function->encoded, &arena, &proto));
  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(attrs_from_proto(proto.attr.items, proto.attr.count, &attrs));
  TRY(attrs_put(&attrs, attr));
  memset(&proto.attr, 0, sizeof proto.attr);
  TRY(attrs_to_proto(&attrs, &arena, &proto.attr));
  Str encoded;
  TRY(PB_ENCODE_IN(FunctionDef, &proto, &arena, &encoded));
  return function_from_encoded(encoded, changed);
}

static int compare_entries(const void *a, const void *b) {
  return str_compare(((const PbStringEntry *)a)->key, ((const PbStringEntry *)b)->key);
}

#define SORT(list, compare) \
  if ((list)->count) qsort((list)->items, (list)->count, sizeof *(list)->items, compare)

// Appends the attrs in order of name, each in our own encoding.
static Status *add_canonical_attrs(const Attrs *attrs, StrBuilder *out) {
  SCOPED(arena_free) Arena arena = {0};
  PbArgAttrs proto = {0};
  TRY(attrs_to_proto(attrs, &arena, &proto.attr));
  PB_ENCODE(ArgAttrs, &proto, out);
  return OK;
}

static Status *make_node_canonical(AttrReader *reader, Arena *arena, Str *node) {
  PbNodeDef proto = {0};
  TRY(PB_DECODE(NodeDef, *node, arena, &proto));
  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(attr_reader_read(reader, &proto, &attrs, &(Str){0}));
  SCOPED(builder_free) StrBuilder out = {0};
  PbNodeDef bare = {.name = proto.name, .op = proto.op, .input = proto.input, .device = proto.device};
  PB_ENCODE(NodeDef, &bare, &out);
  TRY(add_canonical_attrs(&attrs, &out));
  *node = (Str){arena_copy(arena, out.data, out.size), out.size};
  TRY_ALLOC(!out.failed && node->data);
  return OK;
}

// Appends bytes that do not depend on the order of maps and nodes, or on notes for debugging.
static Status *add_canonical_form(const Function *function, StrBuilder *out) {
  SCOPED(arena_free) Arena arena = {0};
  SCOPED(attr_reader_free) AttrReader reader = {0};
  PbFunctionDef proto = {0};
  TRY(PB_DECODE(FunctionDef, function->encoded, &arena, &proto));
  VEC_EACH (node, &proto.node_def) TRY(make_node_canonical(&reader, &arena, node));
  SORT(&proto.node_def, str_order);
  SORT(&proto.ret, compare_entries);
  SORT(&proto.control_ret, compare_entries);
  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(attrs_from_proto(proto.attr.items, proto.attr.count, &attrs));
  PbFunctionDef bare = {.signature = proto.signature,
                        .node_def = proto.node_def,
                        .ret = proto.ret,
                        .control_ret = proto.control_ret};
  PB_ENCODE(FunctionDef, &bare, out);
  TRY(add_canonical_attrs(&attrs, out));
  TRY_ALLOC(!out->failed);
  return OK;
}

Status *function_check_encoding(const Function *function) {
  SCOPED(builder_free) StrBuilder form = {0};
  return add_canonical_form(function, &form);
}

Status *functions_equal(const Function *a, const Function *b, bool *equal) {
  *equal = a == b || str_equal(a->encoded, b->encoded);
  if (*equal) return OK;
  SCOPED(builder_free) StrBuilder first = {0};
  SCOPED(builder_free) StrBuilder second = {0};
  TRY(add_canonical_form(a, &first));
  TRY(add_canonical_form(b, &second));
  *equal = str_equal(builder_str(&first), builder_str(&second));
  return OK;
}
