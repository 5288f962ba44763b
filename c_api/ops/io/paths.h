// Paths that ops are given as strings.
#pragma once

#include "base/file.h"
#include "core/op/kernel.h"

// A copy with a NUL added, in scratch memory.
static inline MUST_USE Status *op_path(OpContext *ctx, Str text, const char **path) {
  REQUIRE(!text.size || !memchr(text.data, 0, text.size), "A path must not hold a NUL");
  char *copy = SCRATCH(char, (int64_t)text.size + 1);
  TRY_ALLOC(copy);
  if (text.size) memcpy(copy, text.data, text.size);
  copy[text.size] = '\0';
  *path = copy;
  return OK;
}

// A loaded model that is called as a function runs outside its session, so its file ops carry the session's
// limits in the attr "_files": the model's folder (or ""), and then the grants. A thread that is confined
// already keeps its own limits, so the attr never widens them.
static inline void op_marked_confinement(const OpContext *ctx, Confinement *confinement) {
  const Attr *folders = attr_list(ctx->attrs, "_files", ATTR_STRING);
  if (!folders->count || thread_is_confined()) return;
  *confinement = (Confinement){.is_on = true, .is_relaxed = true};
  for (int i = 0; i < folders->count; i++) {
    const char *folder = folders->strings[i].data;
    // A folder that has gone allows nothing.
    if (*folder)
      status_free(i ? confinement_grant(confinement, folder) : confinement_set_folder(confinement, folder));
  }
}

// Every op that uses files begins with this, and is listed in pytfc/_model/_confinement.py.
#define CONFINE_AS_MARKED(ctx)                        \
  SCOPED(confinement_free) Confinement marked_ = {0}; \
  op_marked_confinement(ctx, &marked_);               \
  CONFINE(&marked_)
