// The built-in kernels.
#pragma once

#include "base/status.h"

// Makes them known to kernel_find. Cheap after the first call.
MUST_USE Status *install_builtin_kernels(void);
