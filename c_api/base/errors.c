// Turns the system's error numbers into statuses.
#include <errno.h>
#include <string.h>

#include "base/status.h"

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
      {RESOURCE_EXHAUSTED, {ENOSPC, EMFILE, EMLINK, ENFILE, ENOBUFS, ENODATA, ENOMEM}},
      {OUT_OF_RANGE, {EFBIG, EOVERFLOW, ERANGE}},
      {UNIMPLEMENTED, {ENOSYS, ENOTSUP, EAFNOSUPPORT, EPROTONOSUPPORT, EXDEV}},
      {UNAVAILABLE,
       {EAGAIN, ECONNREFUSED, ECONNABORTED, ECONNRESET, EINTR, EHOSTUNREACH, ENETDOWN, ENETUNREACH, ENOLCK}},
      {ABORTED, {EDEADLK}},
      {CANCELLED, {ECANCELED}},
#ifndef _WIN32
      {RESOURCE_EXHAUSTED, {EDQUOT, EUSERS}},
      {ABORTED, {ESTALE}},
#endif
  };
  for (size_t g = 0; g < COUNT_OF(groups); g++)
    for (const int *number = groups[g].numbers; *number; number++)
      if (*number == error_number) return groups[g].code;
  return UNKNOWN_ERROR;
}

Status *fail_with_errno(int error_number, const char *context) {
  return fail(code_of_errno(error_number), "%s; %s", context, strerror(error_number));
}
