// The built-in kernels.
#pragma once

#include "core/op/kernel.h"

// Makes them known to kernel_find. Cheap after the first call.
MUST_USE Status *install_builtin_kernels(void);

// UNIMPLEMENTED if the kernel may need a module that this build lacks.
MUST_USE Status *kernel_check_module(const OpKernel *op, const Attrs *attrs);
