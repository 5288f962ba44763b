// Finding the functions that a function refers to, without parsing its body.
#include "graph/function.h"

enum { FUNCTION_NODE = 3, FUNCTION_ATTR = 5, NODE_OP = 2, NODE_ATTR = 5, ENTRY_VALUE = 2 };
enum { VALUE_LIST = 1, VALUE_FUNC = 10, LIST_FUNC = 9, REFERENCE_NAME = 1, REFERENCE_ATTR = 2 };

// The messages on the way from a FunctionDef to a function's name.
typedef enum Part { FUNCTION, NODE, ENTRY, VALUE, LIST, REFERENCE, NAME } Part;

static const struct {
  Part outer;
  uint32_t field;
  Part inner;
} paths[] = {
    {FUNCTION, FUNCTION_NODE, NODE},    {FUNCTION, FUNCTION_ATTR, ENTRY}, {NODE, NODE_OP, NAME},
    {NODE, NODE_ATTR, ENTRY},           {ENTRY, ENTRY_VALUE, VALUE},      {VALUE, VALUE_LIST, LIST},
    {VALUE, VALUE_FUNC, REFERENCE},     {LIST, LIST_FUNC, REFERENCE},     {REFERENCE, REFERENCE_NAME, NAME},
    {REFERENCE, REFERENCE_ATTR, ENTRY},
};

// What is malformed, or nested too deeply, is skipped here and refused by whoever parses the body.
static Status *visit_part(Part part, Str bytes, int depth, NameVisitor visit, void *context) {
  if (part == NAME) return visit(context, bytes);
  for (WireField field; depth <= PB_MAX_DEPTH && wire_next(&bytes, &field);) {
    for (size_t i = 0; field.type == WIRE_BYTES && i < COUNT_OF(paths); i++)
      if (paths[i].outer == part && paths[i].field == field.number)
        TRY(visit_part(paths[i].inner, field.bytes, depth + 1, visit, context));
  }
  return OK;
}

Status *function_visit_references(const Function *function, NameVisitor visit, void *context) {
  return visit_part(FUNCTION, function_encoded(function), 0, visit, context);
}

typedef struct Search {
  FunctionLibrary *library;
  Functions *held;
  Map *seen;
} Search;

static Status *hold_once(void *context, Str name) {
  const Search *search = context;
  if (map_get(search->seen, name)) return OK;
  SCOPED(function_release_scoped) Function *function = library_find(search->library, name);
  if (!function) return OK;
  TRY(library_hold(search->library, function, search->held));
  TRY_ALLOC(map_put(search->seen, name, VEC_LAST(search->held)));
  return OK;
}

Status *library_hold_reachable(FunctionLibrary *library, Str name, Functions *held) {
  SCOPED(map_free) Map seen = {0};
  Search search = {.library = library, .held = held, .seen = &seen};
  size_t next = held->count;
  TRY(hold_once(&search, name));
  for (; next < held->count; next++) TRY(function_visit_references(held->items[next], hold_once, &search));
  return OK;
}
