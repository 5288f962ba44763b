// The files of events that TensorBoard reads.
#pragma once

#include "base/file.h"
#include "core/device/device.h"

typedef struct EventFile {
  Resource resource;
  Mutex mutex;
  File *file;  // NULL until it is opened, and after it is closed.
  int64_t most_unflushed, flush_period_ns;
  int64_t unflushed, flushed_at_ns;
} EventFile;

extern const ObjectType event_file_type;

// Starts a new file in the directory, unless one is open.
MUST_USE Status *event_file_open(EventFile *events, const char *directory, const char *suffix,
                                 int64_t most_unflushed, int64_t flush_period_ms);
// These give NOT_FOUND unless it is open. `summary` is an encoded Summary.
MUST_USE Status *event_file_write(EventFile *events, int64_t step, Str summary);
MUST_USE Status *event_file_flush(EventFile *events);
MUST_USE Status *event_file_close(EventFile *events);
