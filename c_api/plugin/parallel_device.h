// A custom device that runs each op on several others at once.
#pragma once

#include "runtime/eager/custom_device.h"

MUST_USE Status *parallel_device_add(Context *context, const char *name, const char *const *components,
                                     int count);
MUST_USE Status *parallel_pack(Context *context, const char *name, Handle *const *handles, int count,
                               Handle **packed);
MUST_USE Status *parallel_unpack(Handle *handle, Handle **handles, int count);
