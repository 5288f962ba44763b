// Opening a plugin's shared library so that its calls reach this library.
#pragma once

#include "base/system.h"

// `own_version` is the address of this library's TF_Version, which tells it from another TensorFlow.
MUST_USE Status *plugin_open(const char *path, const void *own_version, void **library);
// For a library that may be no plugin at all: opens the stubs that it is seen to need, if any.
void plugin_prepare_for(const char *path);
