// Sends lines of the log to its listeners, or to standard error if there are none.
#include "base/log.h"

#include <stdatomic.h>
#include <stdio.h>

#include "base/float_mode.h"
#include "base/memory.h"

typedef struct Subscription {
  struct Subscription *next;
  LogListener listener;
} Subscription;

static Subscription *_Atomic subscriptions;

Status *log_add_listener(LogListener listener) {
  Subscription *made = NEW(Subscription);
  TRY_ALLOC(made);
  *made = (Subscription){subscriptions, listener};
  while (!atomic_compare_exchange_weak(&subscriptions, &made->next, made)) continue;
  return OK;
}

void log_line(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  SCOPED(status_free_scoped) Status *line = fail_with_list(UNKNOWN_ERROR, format, arguments);
  va_end(arguments);
  const Subscription *first = subscriptions;
  if (!first) (void)fprintf(stderr, "%s\n", line->message);
  CLIENT_FLOAT_MODE;
  for (const Subscription *each = first; each; each = each->next) each->listener(line->message);
}
