// Devices, their names, and the resources that they hold.
#pragma once

#include "base/map.h"
#include "core/op/attr.h"

// A device name, or a pattern for one. An absent text is empty, and an absent number is -1.
typedef struct DeviceSpec {
  Str job, type;
  int replica, task, index;
} DeviceSpec;

// Reads "/job:a/replica:0/task:1/device:CPU:0", any of its parts, and the old "/cpu:0". The spec borrows
// `name`.
MUST_USE bool device_spec_parse(Str name, DeviceSpec *spec);
// Whether `spec` agrees with `full` in each part that it has.
bool device_spec_matches(const DeviceSpec *spec, const DeviceSpec *full);
void device_spec_format(const DeviceSpec *spec, StrBuilder *text);

// One for each distinct name, kept for the life of the process, so that anything may point to it.
typedef struct DeviceName {
  const char *text, *type;
  DeviceSpec spec;
} DeviceName;
MUST_USE Status *device_name_intern(Str name, const DeviceName **interned);

// The start of every object that a resource tensor points to. The tensor holds the resource itself, so using
// one takes no look-up.
typedef struct Resource {
  Object object;
  const DeviceName *device;
  char *container, *name;
} Resource;
void resource_destroy(Object *object);  // Every resource type's `destroy` is, or ends with, this.

// The first resource that a tensor holds, or NULL.
static inline Resource *tensor_resource(const Tensor *tensor) {
  bool holds_one = tensor->dtype == DT_RESOURCE && tensor->data && tensor_count(tensor) > 0;
  return holds_one ? *(Resource **)tensor->data : NULL;
}

typedef struct Device {
  const DeviceName *name;
  uint64_t incarnation;
  Mutex mutex;
  Map resources;  // By container and name.
} Device;

// The shared_name that asks for a resource of its own, which goes with its last handle.
#define ANONYMOUS_RESOURCE "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

// Sets up a new resource. Runs under the device's lock.
typedef Status *(*ResourceInit)(void *resource, void *context);

// Gives a new reference to the resource of that container and name, made if there is none. An empty or
// anonymous name always makes one, which the device does not hold. `init` may be NULL.
MUST_USE Status *device_resource(Device *device, Str container, Str name, const ObjectType *type,
                                 ResourceInit init, void *context, void *resource_pointer);
// Lets go of the resources of one container, or with NULL of all.
void device_drop_resources(Device *device, const char *container);
// Lets go of one resource, if the device holds it.
void device_forget(Device *device, const Resource *resource);

// The devices of one session or context.
typedef struct DeviceSet {
  Device **devices;
  int count;
  bool is_borrowed;
} DeviceSet;

// Adds CPUs under a task such as "/job:localhost/replica:0/task:0", until there are `count` devices.
MUST_USE Status *device_set_grow(DeviceSet *set, const char *task, int count);
MUST_USE Status *device_set_add(DeviceSet *set, Str name, uint64_t incarnation);
MUST_USE Status *device_set_rename(DeviceSet *set, const char *task);
// Replaces the set's devices by those of another, which outlives it.
void device_set_borrow(DeviceSet *set, const DeviceSet *other);
// The first device that matches, or NULL. The job "localhost" stands for the set's own task.
Device *device_set_find(const DeviceSet *set, const DeviceSpec *spec);
void device_set_free(DeviceSet *set);

#define LOCAL_TASK "/job:localhost/replica:0/task:0"
