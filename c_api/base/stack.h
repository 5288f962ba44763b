// Keeps recursion within the calling thread's stack, however small that is.
#pragma once

#include "base/status.h"

// For each level of a recursion whose depth the input decides. RESOURCE_EXHAUSTED if there is no longer room
// for the deepest kernel.
MUST_USE Status *stack_check(void);
