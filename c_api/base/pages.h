// What memory.c and stack.c need from the system, beyond malloc.
#pragma once

#include "base/macros.h"

size_t page_size(void);
// The memory of the whole process that is in RAM. 0 if that cannot be told.
size_t resident_bytes(void);
// Memory for free(), in huge pages if the system has them. Or NULL.
void *heap_huge(size_t size);
// Makes malloc give its free pages back to the system.
void heap_trim(void);
// The size of the calling thread's stack, and its lowest address. 0 if that cannot be told.
size_t thread_stack(uintptr_t *lowest);
