// Makes the C library read and write numbers with a decimal point, whatever the process's locale.
#pragma once

#include "base/macros.h"

// For the calling thread, until the end of the scope.
#define IN_C_LOCALE SCOPED(c_locale_leave) __attribute__((unused)) void *previous_locale = c_locale_enter()

void *c_locale_enter(void);
void c_locale_leave(void **previous);
