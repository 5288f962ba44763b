// Status codes and messages.
#ifndef TF_C_API_STATUS_H_
#define TF_C_API_STATUS_H_

#include "tf_c_api/macros.h"

TFC_BEGIN_DECLS

typedef enum TF_Code {
  TF_OK = 0,
  TF_CANCELLED = 1,
  TF_UNKNOWN = 2,
  TF_INVALID_ARGUMENT = 3,
  TF_DEADLINE_EXCEEDED = 4,
  TF_NOT_FOUND = 5,
  TF_ALREADY_EXISTS = 6,
  TF_PERMISSION_DENIED = 7,
  TF_RESOURCE_EXHAUSTED = 8,
  TF_FAILED_PRECONDITION = 9,
  TF_ABORTED = 10,
  TF_OUT_OF_RANGE = 11,
  TF_UNIMPLEMENTED = 12,
  TF_INTERNAL = 13,
  TF_UNAVAILABLE = 14,
  TF_DATA_LOSS = 15,
  TF_UNAUTHENTICATED = 16,
} TF_Code;

// The outcome of a call. Every call that takes one overwrites it, with TF_OK on success.
typedef struct TSL_Status TF_Status;

// The caller owns a new status, which starts as TF_OK.
TF_CAPI_EXPORT TF_Status *TF_NewStatus(void);
TF_CAPI_EXPORT void TF_DeleteStatus(TF_Status *status);

// Copies `msg`, or drops it if `code` is TF_OK. Earlier payloads go.
TF_CAPI_EXPORT void TF_SetStatus(TF_Status *s, TF_Code code, const char *msg);

// Sets the code that matches the errno value `error_code`, with `context` leading the message.
TF_CAPI_EXPORT void TF_SetStatusFromIOError(TF_Status *s, int error_code, const char *context);

// Sets TF_INTERNAL.
TF_CAPI_EXPORT void TF_MakeInternalErrorStatus(TF_Status *status, const char *message);

TF_CAPI_EXPORT TF_Code TF_GetCode(const TF_Status *s);

// Never NULL, and empty for TF_OK. Borrowed until the status next changes.
TF_CAPI_EXPORT const char *TF_Message(const TF_Status *s);

// Attaches a copy of `value` under `key`, replacing any earlier one. Does nothing to a TF_OK status.
TF_CAPI_EXPORT void TF_SetPayload(TF_Status *s, const char *key, const char *value);

// `key` and `value` are borrowed for the length of the call.
typedef void (*TF_PayloadVisitor)(const char *key, const char *value, void *capture);
TF_CAPI_EXPORT void TF_ForEachPayload(const TF_Status *status, TF_PayloadVisitor visitor, void *capture);

TFC_END_DECLS

#endif  // TF_C_API_STATUS_H_
