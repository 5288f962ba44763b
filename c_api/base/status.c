#include "base/status.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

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

static Code code_of_errno(int error_number) {
  static const struct {
    Code code;
    int numbers[11];
  } groups[] = {
      {INVALID_ARGUMENT,
       {EINVAL, ENAMETOOLONG, E2BIG, EDESTADDRREQ, EDOM, EFAULT, EILSEQ, ENOTSOCK, ENOTTY, ESPIPE}},
      {DEADLINE_EXCEEDED, {ETIMEDOUT, ETIME}},
      {NOT_FOUND, {ENODEV, ENOENT, ENXIO, ESRCH}},
      {ALREADY_EXISTS, {EEXIST, EADDRNOTAVAIL, EALREADY}},
      {PERMISSION_DENIED, {EPERM, EACCES, EROFS}},
      {FAILED_PRECONDITION,
       {ENOTEMPTY, EISDIR, ENOTDIR, EADDRINUSE, EBADF, EBUSY, ECHILD, ENOTCONN, EPIPE, ETXTBSY}},
      {RESOURCE_EXHAUSTED, {ENOSPC, EDQUOT, EMFILE, EMLINK, ENFILE, ENOBUFS, ENODATA, ENOMEM, EUSERS}},
      {OUT_OF_RANGE, {EFBIG, EOVERFLOW, ERANGE}},
      {UNIMPLEMENTED, {ENOSYS, ENOTSUP, EAFNOSUPPORT, EPROTONOSUPPORT, EXDEV}},
      {UNAVAILABLE,
       {EAGAIN, ECONNREFUSED, ECONNABORTED, ECONNRESET, EINTR, EHOSTUNREACH, ENETDOWN, ENETUNREACH, ENOLCK}},
      {ABORTED, {EDEADLK, ESTALE}},
      {CANCELLED, {ECANCELED}},
  };
  for (size_t g = 0; g < COUNT_OF(groups); g++)
    for (const int *number = groups[g].numbers; *number; number++)
      if (*number == error_number) return groups[g].code;
  return UNKNOWN_ERROR;
}

Status *fail_with_errno(int error_number, const char *context) {
  char text[128];
  return fail(code_of_errno(error_number), "%s; %s", context, strerror_r(error_number, text, sizeof text));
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
