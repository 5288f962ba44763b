// Errors. A function that can fail returns `Status *`: NULL for success, else an error that the caller owns.
#pragma once

#include <stdarg.h>

#include "base/macros.h"

// The values are those of TF_Code.
typedef enum Code {
  CODE_OK,
  CANCELLED,
  UNKNOWN_ERROR,
  INVALID_ARGUMENT,
  DEADLINE_EXCEEDED,
  NOT_FOUND,
  ALREADY_EXISTS,
  PERMISSION_DENIED,
  RESOURCE_EXHAUSTED,
  FAILED_PRECONDITION,
  ABORTED,
  OUT_OF_RANGE,
  UNIMPLEMENTED,
  INTERNAL,
  UNAVAILABLE,
  DATA_LOSS,
  UNAUTHENTICATED,
} Code;

typedef struct Status {
  Code code;
  const char *message;
} Status;

#define OK ((Status *)NULL)
#define STATUS_MAKER MUST_USE __attribute__((cold, returns_nonnull))

// None of these returns NULL: without memory they give out_of_memory(), which allocates nothing.
STATUS_MAKER PRINTF_LIKE(2) Status *fail(Code code, const char *format, ...);
STATUS_MAKER Status *fail_with_list(Code code, const char *format, va_list arguments);
STATUS_MAKER Status *out_of_memory(void);
// "context: description of the error number", under the code that matches it.
STATUS_MAKER Status *fail_with_errno(int error_number, const char *context);

// These pass OK through. The first two consume `status` and give it back with text before or after.
MUST_USE PRINTF_LIKE(2) Status *status_prefix(Status *status, const char *format, ...);
MUST_USE PRINTF_LIKE(2) Status *status_suffix(Status *status, const char *format, ...);
MUST_USE Status *status_recode(Status *status, Code code);
MUST_USE Status *status_copy(const Status *status);
void status_free(Status *status);
DEFINE_SCOPED(Status, status_free)

// Frees the status, and tells whether it was OK.
static inline bool succeeded(Status *status) {
  if (LIKELY(!status)) return true;
  status_free(status);
  return false;
}

#define TRY(call)                        \
  do {                                   \
    Status *tried_ = (call);             \
    if (UNLIKELY(tried_)) return tried_; \
  } while (0)

#define REQUIRE_OR(code, condition, ...)                        \
  do {                                                          \
    if (UNLIKELY(!(condition))) return fail(code, __VA_ARGS__); \
  } while (0)
#define REQUIRE(condition, ...) REQUIRE_OR(INVALID_ARGUMENT, condition, __VA_ARGS__)

// For the result of an allocation: a pointer, or the `bool` of a container.
#define TRY_ALLOC(result)                            \
  do {                                               \
    if (UNLIKELY(!(result))) return out_of_memory(); \
  } while (0)
