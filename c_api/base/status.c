// Makes, extends and frees statuses. Reporting a lack of memory allocates nothing.
#include "base/status.h"

#include <stdio.h>

#include "base/memory.h"

static Status no_memory = {RESOURCE_EXHAUSTED, "Out of memory"};

Status *out_of_memory(void) { return &no_memory; }

Status *fail_with_list(Code code, const char *format, va_list arguments) {
  va_list again;
  va_copy(again, arguments);
  int length = vsnprintf(NULL, 0, format, again);
  va_end(again);
  Status *status = length < 0 ? NULL : mem_alloc(sizeof *status + (size_t)length + 1);
  if (!status) return &no_memory;
  char *message = (char *)(status + 1);
  vsnprintf(message, (size_t)length + 1, format, arguments);
  *status = (Status){code, message};
  return status;
}

Status *fail(Code code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  Status *status = fail_with_list(code, format, arguments);
  va_end(arguments);
  return status;
}

// Without memory for the longer message, the original is still the better report.
static Status *join(Status *status, Status *addition, bool before) {
  if (addition == &no_memory) return status;
  Status *joined = fail(status->code, "%s%s", (before ? addition : status)->message,
                        (before ? status : addition)->message);
  status_free(addition);
  if (joined == &no_memory) return status;
  status_free(status);
  return joined;
}

Status *status_prefix(Status *status, const char *format, ...) {
  if (!status) return OK;
  va_list arguments;
  va_start(arguments, format);
  status = join(status, fail_with_list(status->code, format, arguments), true);
  va_end(arguments);
  return status;
}

Status *status_suffix(Status *status, const char *format, ...) {
  if (!status) return OK;
  va_list arguments;
  va_start(arguments, format);
  status = join(status, fail_with_list(status->code, format, arguments), false);
  va_end(arguments);
  return status;
}

Status *status_recode(Status *status, Code code) {
  if (status && status->code != RESOURCE_EXHAUSTED) status->code = code;
  return status;
}

Status *status_copy(const Status *status) { return status ? fail(status->code, "%s", status->message) : OK; }

void status_free(Status *status) {
  if (status != &no_memory) mem_free(status);
}
