// Sets of functions by name, and the names of their gradients.
#include <stdlib.h>

#include "base/memory.h"
#include "graph/function.h"

typedef struct Hold {
  int64_t count;
  bool is_added;  // The function stays after the last hold.
} Hold;

struct FunctionLibrary {
  Mutex mutex;
  uint64_t id;
  Map functions;
  Map holds;      // By name, for the functions that have any.
  Map lent;       // Holds a further reference to each, by its identity. It has room for all of them.
  Map gradients;  // Names, which are in the arena like the keys.
  Arena arena;
};

Status *library_new(FunctionLibrary **library) {
  static atomic_ullong last_id;
  TRY_ALLOC(*library = NEW(FunctionLibrary));
  (*library)->id = ++last_id;
  return OK;
}

void library_free(FunctionLibrary *library) {
  if (!library) return;
  MAP_EACH (entry, &library->functions) function_release(entry->value);
  MAP_EACH (entry, &library->lent) function_release(entry->value);
  MAP_EACH (entry, &library->holds) mem_free(entry->value);
  map_free(&library->functions);
  map_free(&library->holds);
  map_free(&library->lent);
  map_free(&library->gradients);
  arena_free(&library->arena);
  mem_free(library);
}

uint64_t library_id(const FunctionLibrary *library) { return library->id; }

size_t library_count(FunctionLibrary *library) {
  LOCK(&library->mutex);
  return library->functions.count;
}

// With the mutex held.
static Status *insert(FunctionLibrary *library, Function *function, bool *is_new) {
  Str name = str_of(function_name(function));
  const OpDef *op = NULL;
  TRY(op_def_find(name, &op));
  REQUIRE(name.size, "Cannot add a function that has no name");
  REQUIRE(!op, "Cannot add function '%s' because an op with the same name already exists.", name.data);
  const Function *present = map_get(&library->functions, name);
  *is_new = !present;
  if (present) {
    bool equal;
    TRY(functions_equal(present, function, &equal));
    REQUIRE(equal, "Cannot add function '%s' because a different function with the same name already exists.",
            name.data);
    return OK;
  }
  TRY_ALLOC(map_reserve(&library->lent, library->lent.count + library->functions.count + 1));
  TRY_ALLOC(map_put(&library->functions, name, function));
  function_share(function);
  return OK;
}

static Status *add_function(FunctionLibrary *library, Function *function, bool *is_new) {
  LOCK(&library->mutex);
  TRY(insert(library, function, is_new));
  Hold *hold = map_get(&library->holds, str_of(function_name(function)));
  if (hold) hold->is_added = true;
  return OK;
}

Status *library_add(FunctionLibrary *library, Function *function) {
  return add_function(library, function, &(bool){false});
}

Status *library_add_functions(FunctionLibrary *library, const PbFunctionDefLibrary *proto, Buffer *owner,
                              Functions *added) {
  size_t total = 0;
  VEC_EACH (encoded, &proto->function) total += encoded->size;
  // Sharing would otherwise keep much else alive, such as a second copy of the graph's constants.
  if (owner && total < owner->size / 4 * 3) owner = NULL;
  TRY_ALLOC(VEC_RESERVE(added, added->count + proto->function.count));
  VEC_EACH (encoded, &proto->function) {
    SCOPED(function_release_scoped) Function *function = NULL;
    bool is_new = false;
    TRY(function_within(*encoded, owner, &function));
    TRY(add_function(library, function, &is_new));
    if (is_new) added->items[added->count++] = TAKE(function);
  }
  return OK;
}

// With the mutex held.
static void erase(FunctionLibrary *library, Str name) {
  map_remove(&library->gradients, name);
  function_release(map_remove(&library->functions, name));
}

Status *library_remove(FunctionLibrary *library, Str name) {
  LOCK(&library->mutex);
  Hold *hold = map_get(&library->holds, name);
  REQUIRE(hold ? hold->is_added : map_get(&library->functions, name) != NULL,
          "Tried to remove non-existent function '%.*s'.", STR_ARGS(name));
  if (hold)
    hold->is_added = false;
  else
    erase(library, name);
  return OK;
}

Status *library_hold(FunctionLibrary *library, Function *function, Functions *held) {
  SCOPED(mem_free_scoped) Hold *spare = NEW(Hold);
  LOCK(&library->mutex);
  TRY_ALLOC(spare && VEC_RESERVE(held, held->count + 1) &&
            map_reserve(&library->holds, library->holds.count + 1));
  bool is_new = false;
  TRY(insert(library, function, &is_new));
  Function *own = map_get(&library->functions, str_of(function_name(function)));
  Str name = str_of(function_name(own));
  Hold *hold = map_get(&library->holds, name);
  if (!hold) {
    TRY_ALLOC(map_put(&library->holds, name, spare));
    hold = TAKE(spare);
    hold->is_added = !is_new;
  }
  hold->count++;
  held->items[held->count++] = function_share(own);
  return OK;
}

bool library_end_hold(FunctionLibrary *library, const Function *function) {
  Str name = str_of(function_name(function));
  LOCK(&library->mutex);
  Hold *hold = map_get(&library->holds, name);
  hold->count--;
  if (hold->count) return false;
  bool leaves = !hold->is_added;
  mem_free(map_remove(&library->holds, name));
  if (leaves) erase(library, name);
  return leaves;
}

Function *library_find(FunctionLibrary *library, Str name) {
  LOCK(&library->mutex);
  Function *function = map_get(&library->functions, name);
  return function ? function_share(function) : NULL;
}

Function *library_lend(FunctionLibrary *library, Str name) {
  LOCK(&library->mutex);
  Function *function = map_get(&library->functions, name);
  if (!function || map_get(&library->lent, function_identity(function))) return function;
  return map_put(&library->lent, function_identity(function), function) ? function_share(function) : NULL;
}

static int compare_names(const void *a, const void *b) {
  return strcmp(function_name(*(Function *const *)a), function_name(*(Function *const *)b));
}

Status *library_list(FunctionLibrary *library, Functions *functions) {
  LOCK(&library->mutex);
  TRY_ALLOC(VEC_RESERVE(functions, functions->count + library->functions.count));
  MAP_EACH (entry, &library->functions) functions->items[functions->count++] = function_share(entry->value);
  if (functions->count) qsort(functions->items, functions->count, sizeof(Function *), compare_names);
  return OK;
}

const char *library_gradient(FunctionLibrary *library, Str function) {
  LOCK(&library->mutex);
  return map_get(&library->gradients, function);
}

static Status *check_gradient(const char *present, Str function, Str gradient) {
  REQUIRE(!present || str_is(gradient, present),
          "Cannot assign gradient function '%.*s' to '%.*s' because it already has gradient function '%s'",
          STR_ARGS(gradient), STR_ARGS(function), present);
  return OK;
}

Status *library_set_gradient(FunctionLibrary *library, Str function, Str gradient) {
  LOCK(&library->mutex);
  const char *present = map_get(&library->gradients, function);
  if (present) return check_gradient(present, function, gradient);
  Str key = {arena_text(&library->arena, function.data, function.size), function.size};
  char *name = arena_text(&library->arena, gradient.data, gradient.size);
  TRY_ALLOC(key.data && name && map_put(&library->gradients, key, name));
  return OK;
}

Status *library_add_gradients(FunctionLibrary *library, const PbFunctionDefLibrary *proto) {
  VEC_EACH (entry, &proto->gradient) {
    TRY(check_gradient(library_gradient(library, entry->function_name), entry->function_name,
                       entry->gradient_func));
  }
  VEC_EACH (entry, &proto->gradient) {
    TRY(library_set_gradient(library, entry->function_name, entry->gradient_func));
  }
  return OK;
}

Status *library_encode(FunctionLibrary *library, StrBuilder *out) {
  SCOPED(functions_free) Functions functions = {0};
  TRY(library_list(library, &functions));
  SCOPED(arena_free) Arena arena = {0};
  PbFunctionDefLibrary proto = {0};
  TRY_ALLOC(PB_EXTEND(&proto.function, functions.count, &arena));
  for (size_t i = 0; i < functions.count; i++) {
    proto.function.items[i] = function_encoded(functions.items[i]);
    Str name = str_of(function_name(functions.items[i]));
    const char *gradient = library_gradient(library, name);
    if (!gradient) continue;
    PbGradientDef *entry = PB_ADD(&proto.gradient, &arena);
    TRY_ALLOC(entry);
    *entry = (PbGradientDef){.function_name = name, .gradient_func = str_of(gradient)};
  }
  PB_ENCODE(FunctionDefLibrary, &proto, out);
  TRY_ALLOC(!out->failed);
  return OK;
}
