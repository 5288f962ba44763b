#include "runtime/execution/changes.h"

#include "base/memory.h"

// The first write is often just a checkpoint's. Each relapse doubles the patience, so compiling stays rare.
enum { CHANGING_WRITES = 2, FIRST_PATIENCE = 16 };

typedef struct Change {
  Variable *variable;
  int writes;  // That undid a plan.
  uint64_t version;
} Change;

static Str key_of(Variable *const *variable) { return (Str){(const char *)variable, sizeof(Variable *)}; }

static bool drop_change(void *value, const void *drops_all) {
  Change *change = value;
  if (!drops_all && !ref_is_unique(&change->variable->resource.object.refs)) return false;
  object_release(change->variable);
  mem_free(change);
  return true;
}

void changes_free(Changes *changes) {
  map_remove_if(&changes->variables, drop_change, changes);
  map_free(&changes->variables);
}

// Without memory the write is forgotten, which only costs time.
static void note_write(Changes *changes, Variable *variable) {
  Change *change = map_get(&changes->variables, key_of(&variable));
  if (!change) {
    SCOPED(mem_free_scoped) Change *made = mem_copy(&(Change){variable}, sizeof *made);
    if (!made || !map_put(&changes->variables, key_of(&made->variable), made)) return;
    object_share(variable);
    change = TAKE(made);
  }
  // Several plans, and several assumptions of one, may meet the same write.
  change->writes += change->version != variable->version;
  change->version = variable->version;
  changes->has_changing |= change->writes >= CHANGING_WRITES;
}

bool changes_check(Changes *changes, const Assumptions *assumptions) {
  bool hold = true;
  VEC_EACH (assumption, assumptions) {
    if (LIKELY(assumption_holds(assumption))) continue;
    if (hold) map_remove_if(&changes->variables, drop_change, NULL);
    if (assumption->is_of_version) note_write(changes, assumption->variable);
    hold = false;
  }
  return hold;
}

bool changes_include(const Changes *changes, const Variable *variable) {
  const Change *change = map_get(&changes->variables, key_of((Variable *const *)&variable));
  return change && change->writes >= CHANGING_WRITES;
}

bool changes_have_ended(Changes *changes) {
  if (LIKELY(!changes->has_changing) || ++changes->runs < MAX(changes->patience, FIRST_PATIENCE))
    return false;
  bool are_quiet = true;
  MAP_EACH (entry, &changes->variables) {
    Change *change = entry->value;
    if (change->writes < CHANGING_WRITES) continue;
    are_quiet &= change->version == change->variable->version;
    change->version = change->variable->version;
  }
  if (are_quiet) {
    MAP_EACH (entry, &changes->variables) ((Change *)entry->value)->writes = CHANGING_WRITES - 1;
    changes->has_changing = false;
    changes->patience = 2 * changes->runs;
  }
  changes->runs = 0;
  return are_quiet;
}
