// Lines that a client has asked for, such as where ops are placed. Nothing is ever logged unasked.
#pragma once

#include "base/status.h"

typedef void (*LogListener)(const char *line);

MUST_USE Status *log_add_listener(LogListener listener);  // For the life of the process.
// Goes to the listeners, or to standard error if there are none.
PRINTF_LIKE(1) void log_line(const char *format, ...);
