#include "ops/io/event_file.h"

#include "base/crc32c.h"
#include "base/memory.h"
#include "proto/schema.h"

static void destroy_events(Object *object) {
  file_drop_scoped(&((EventFile *)object)->file);
  resource_destroy(object);
}

const ObjectType event_file_type = {"summary writer", sizeof(EventFile), destroy_events};

static Status *append_checked(File *file, Str bytes) {
  uint32_t crc = crc32c_masked(crc32c(0, bytes.data, bytes.size));
  TRY(file_append(file, bytes));
  return file_append(file, (Str){(const char *)&crc, sizeof crc});
}

// A TFRecord: the length and the message, each followed by its checksum.
static Status *append_event(File *file, PbEvent *event) {
  SCOPED(builder_free) StrBuilder bytes = {0};
  event->wall_time = (double)wall_clock_ns() / 1e9;
  PB_ENCODE(Event, event, &bytes);
  TRY_ALLOC(!bytes.failed);
  uint64_t length = bytes.size;
  TRY(append_checked(file, (Str){(const char *)&length, sizeof length}));
  return append_checked(file, builder_str(&bytes));
}

static Status *flush(EventFile *events) {
  events->unflushed = 0;
  events->flushed_at_ns = monotonic_ns();
  return file_flush(events->file);
}

Status *event_file_open(EventFile *events, const char *directory, const char *suffix, int64_t most_unflushed,
                        int64_t flush_period_ms) {
  LOCK(&events->mutex);
  if (events->file) return OK;
  // TensorBoard reads a folder's files in order of name.
  SCOPED(builder_free) StrBuilder name = {0};
  int64_t now = wall_clock_ns();
  builder_format(&name, "events.out.tfevents.%010jd.%09jd.%08x%s", now / 1000000000, now % 1000000000,
                 (unsigned)random_seed(), suffix);
  SCOPED(mem_free_scoped) char *path = path_join(directory, builder_text(&name));
  TRY_ALLOC(path && !name.failed);
  SCOPED(file_drop_scoped) File *file = NULL;
  TRY(directory_make_for(path));
  TRY(file_open(path, FILE_WRITE, &file));
  TRY(append_event(file, &(PbEvent){.file_version = str_of("brain.Event:2")}));
  events->file = TAKE(file);
  events->most_unflushed = most_unflushed;
  events->flush_period_ns = flush_period_ms * 1000000;
  return flush(events);
}

#define LOCK_OPEN(events)                                                                        \
  LOCK(&(events)->mutex);                                                                        \
  REQUIRE_OR(NOT_FOUND, (events)->file, "The summary writer %s was never created, or is closed", \
             (events)->resource.name)

Status *event_file_write(EventFile *events, int64_t step, Str summary) {
  LOCK_OPEN(events);
  TRY(append_event(events->file, &(PbEvent){.step = step, .summary = summary}));
  bool is_due = ++events->unflushed > events->most_unflushed ||
                monotonic_ns() - events->flushed_at_ns > events->flush_period_ns;
  return is_due ? flush(events) : OK;
}

Status *event_file_flush(EventFile *events) {
  LOCK_OPEN(events);
  return flush(events);
}

Status *event_file_close(EventFile *events) {
  LOCK_OPEN(events);
  return file_close(TAKE(events->file));
}
