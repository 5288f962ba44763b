// A ServerDef, checked: the tasks of a cluster, and which of them this process is.
#pragma once

#include "core/device/device.h"
#include "proto/schema.h"
#include "runtime/config.h"

typedef struct ClusterTask {
  const char *name;  // "/job:worker/replica:0/task:1"
  const char *address;
  Str job;
  int index;
} ClusterTask;

typedef struct Spec {
  Object object;
  Arena arena;
  Str encoded;
  PbServerDef def;
  Config config;
  PbExperimentalConfig experimental;
  ClusterTask *tasks;
  int count;
  const ClusterTask *self;
} Spec;

MUST_USE Status *spec_parse(Str server_def, Spec **spec);
// For a cluster without TLS. FAILED_PRECONDITION if a task is off loopback, unless TFC_INSECURE is 1.
MUST_USE Status *spec_check_plain_text(const Spec *spec);
// The task of a device or of a task, by its name. NULL if there is none.
const ClusterTask *spec_find(const Spec *spec, Str name);
const ClusterTask *spec_task(const Spec *spec, Str job, int index);
MUST_USE Status *spec_require(const Spec *spec, Str name,
                              const ClusterTask **task);  // Else INVALID_ARGUMENT.
// The same ServerDef, as another task should have it.
MUST_USE Status *spec_relabel(const Spec *spec, const ClusterTask *task, Arena *arena, Str *server_def);

PbDeviceAttributes device_attributes(const Device *device);
// Appends to a repeated field of DeviceAttributes.
MUST_USE Status *list_devices(const DeviceSet *devices, Arena *arena, void *list);
