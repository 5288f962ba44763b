// Confined mode. While a thread is confined, base/file.h reads only within one local folder, and changes
// nothing.
#pragma once

#include "base/status.h"

// All zeros is not confined.
typedef struct Confinement {
  bool is_on;
  char *folder;  // Absolute, with no link in it. With NULL, nothing may be read.
} Confinement;

// `folder` may be NULL. After a failure it is on too, with no folder.
MUST_USE Status *confinement_set(Confinement *confinement, const char *folder);
MUST_USE Status *confinement_copy(Confinement *copy, const Confinement *confinement);
void confinement_free(Confinement *confinement);

// Confines the calling thread until the end of the scope.
#define CONFINE(confinement) \
  SCOPED(confinement_leave) __attribute__((unused)) const Confinement *outer_ = confinement_enter(confinement)
const Confinement *confinement_enter(const Confinement *confinement);  // Gives the one before.
void confinement_leave(const Confinement **outer);
bool thread_is_confined(void);

// Each gives PERMISSION_DENIED if the thread is confined and may not. `local_path` is the path as the
// operating system takes it, or NULL for one of another file system.
MUST_USE Status *confinement_check_read(const char *path, const char *local_path);
MUST_USE Status *confinement_check_write(const char *path);
