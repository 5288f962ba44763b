// TF_Status, and how the library's own statuses reach a client through it.
#include "api/objects.h"

static void drop_payloads(TF_Status *status) {
  VEC_EACH (payload, &status->payloads) {
    mem_free(payload->key);
    mem_free(payload->value);
  }
  vec_free(&status->payloads);
}

void status_replace(TF_Status *status, Status *error) {
  if (error && mem_limit() && error->code == RESOURCE_EXHAUSTED && strstr(error->message, "Out of memory"))
    error = status_prefix(error, "With a memory limit of %zu bytes: ", mem_limit());
  if (status) {
    drop_payloads(status);
    SWAP(status->error, error);
  }
  status_free(error);
}

Status *status_take(TF_Status *status) {
  drop_payloads(status);
  return TAKE(status->error);
}

void status_clear(TF_Status *status) { status_replace(status, OK); }

TF_Status *TF_NewStatus(void) { return NEW(TF_Status); }

void TF_DeleteStatus(TF_Status *status) {
  status_clear(status);
  mem_free(status);
}

void TF_SetStatus(TF_Status *s, TF_Code code, const char *msg) {
  report(s, code == TF_OK ? OK : fail((Code)code, "%s", msg ? msg : ""));
}

void TF_SetStatusFromIOError(TF_Status *s, int error_code, const char *context) {
  report(s, error_code ? fail_with_errno(error_code, context ? context : "") : OK);
}

void TF_MakeInternalErrorStatus(TF_Status *status, const char *message) {
  TF_SetStatus(status, TF_INTERNAL, message);
}

// A NULL status is what TF_NewStatus gives without memory.
TF_Code TF_GetCode(const TF_Status *s) {
  return !s ? TF_RESOURCE_EXHAUSTED : s->error ? (TF_Code)s->error->code : TF_OK;
}

const char *TF_Message(const TF_Status *s) {
  return !s ? "The status is NULL" : s->error ? s->error->message : "";
}

void TF_SetPayload(TF_Status *s, const char *key, const char *value) {
  if (!s || !s->error || !key || !value) return;
  SCOPED(mem_free_scoped) char *own_key = mem_strdup(key);
  SCOPED(mem_free_scoped) char *own_value = mem_strdup(value);
  if (!own_key || !own_value) return;
  VEC_EACH (payload, &s->payloads) {
    if (!text_equal(payload->key, key)) continue;
    SWAP(payload->value, own_value);
    return;
  }
  if (VEC_PUSH(&s->payloads, (StatusPayload){own_key, own_value})) {
    own_key = NULL;
    own_value = NULL;
  }
}

void TF_ForEachPayload(const TF_Status *status, TF_PayloadVisitor visitor, void *capture) {
  if (!status || !visitor) return;
  VEC_EACH (payload, &status->payloads) visitor(payload->key, payload->value, capture);
}
