// Limits on the files that a model's ops may use. While a thread is confined, base/file.h enforces them.
#pragma once

#include "base/status.h"
#include "base/vec.h"

// All zeros is not confined.
typedef struct Confinement {
  bool is_on;
  // Strict confinement follows no link out of `folder`, has no grants, and prints nothing.
  bool is_relaxed;
  // These are absolute, with no link in them. Unless it is strict, they may be URLs.
  char *folder;        // May be read. Or NULL.
  VEC(char *) grants;  // May be read and written.
} Confinement;

// Makes it strict. `folder` may be NULL. After a failure it is on too, with no folder.
MUST_USE Status *confinement_set(Confinement *confinement, const char *folder);
MUST_USE Status *confinement_set_folder(Confinement *confinement, const char *folder);
MUST_USE Status *confinement_grant(Confinement *confinement, const char *folder);
MUST_USE Status *confinement_copy(Confinement *copy, const Confinement *confinement);
void confinement_free(Confinement *confinement);

// Confines the calling thread until the end of the scope.
#define CONFINE(confinement) \
  SCOPED(confinement_leave) __attribute__((unused)) const Confinement *outer_ = confinement_enter(confinement)
const Confinement *confinement_enter(const Confinement *confinement);  // Gives the one before.
void confinement_leave(const Confinement **outer);
bool thread_is_confined(void);
bool thread_may_print(void);

// Each gives PERMISSION_DENIED if the thread is confined and may not. `local_path` is the path as the
// operating system takes it, or NULL for one of another file system.
MUST_USE Status *confinement_check_read(const char *path, const char *local_path);
MUST_USE Status *confinement_check_write(const char *path);
