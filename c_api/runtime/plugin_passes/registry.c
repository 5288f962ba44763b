#include "runtime/plugin_passes/registry.h"

static Mutex mutex;
static Passes added;

static void pass_release(Pass *pass) {
  if (ref_release(&pass->refs)) pass->destroy(pass);
}

Status *pass_add(Pass *pass) {
  LOCK(&mutex);
  TRY_ALLOC(VEC_PUSH(&added, pass));
  return OK;
}

static void unlist(const Pass *pass) {
  LOCK(&mutex);
  size_t kept = 0;
  VEC_EACH (other, &added)
    if (*other != pass) added.items[kept++] = *other;
  added.count = kept;
}

void pass_remove(Pass *pass) {
  unlist(pass);
  pass_release(pass);
}

Status *passes_list(Passes *passes) {
  LOCK(&mutex);
  TRY_ALLOC(VEC_RESERVE(passes, added.count));
  VEC_EACH (pass, &added) {
    ref_acquire(&(*pass)->refs);
    passes->items[passes->count++] = *pass;
  }
  return OK;
}

void passes_free(Passes *passes) {
  VEC_EACH (pass, passes) pass_release(*pass);
  vec_free(passes);
}
