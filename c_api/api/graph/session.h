// The structs behind the session calls. A TF_Session is a Session.
#pragma once

#include "api/objects.h"
#include "runtime/session/session.h"

struct TF_SessionOptions {
  Config config;
  Confinement confinement;
  bool is_lenient;  // See TFC_SessionOptionsSetLenient.
  char *target;     // Or NULL.
};

// Checks the target as well. NULL options are the default.
MUST_USE Status *session_from_options(Graph *graph, const TF_SessionOptions *options, Session **session);

MUST_USE Status *config_from_client(Config *config, const void *proto, size_t length);
MUST_USE Status *precision_from_client(Config *config, const char *precision);
MUST_USE Status *device_list_export(const DeviceSet *devices, TF_DeviceList **list);

// A run as a client asks for it, with nothing checked yet.
typedef struct ClientRun {
  Request request;
  TF_Tensor *const *input_values;
  TF_Tensor **output_values;  // All NULL on failure.
  const TF_Buffer *options;   // These three may be NULL.
  TF_Buffer *metadata;
  const char *handle;  // Of a partial run.
} ClientRun;

MUST_USE Status *client_run(Session *session, const ClientRun *run);
MUST_USE Status *client_begin_partial(Session *session, const Request *request, const char **handle);
void clear_outputs(TF_Tensor **outputs, int count);
