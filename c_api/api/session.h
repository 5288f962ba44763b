// The structs behind the session calls. A TF_Session is a Session.
#pragma once

#include "api/objects.h"
#include "runtime/session.h"

struct TF_SessionOptions {
  Config config;
  char *target;  // Or NULL.
};

// Checks the target as well. NULL options are the default.
MUST_USE Status *session_from_options(Graph *graph, const TF_SessionOptions *options, Session **session);

MUST_USE Status *config_from_client(Config *config, const void *proto, size_t length);
MUST_USE Status *device_list_export(const DeviceSet *devices, TF_DeviceList **list);
