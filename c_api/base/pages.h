// What memory.c needs from the system, beyond malloc.
#pragma once

#include "base/macros.h"

enum { HUGE_PAGE_SIZE = 2 << 20 };

size_t page_size(void);
// The memory of the whole process that is in RAM. 0 if that cannot be told.
size_t resident_bytes(void);
// Memory for free(), or NULL.
void *heap_aligned(size_t alignment, size_t size);
// Makes malloc give its free pages back to the system.
void heap_trim(void);
// Asks for huge pages behind memory that is aligned to one.
void pages_prefer_huge(void *memory, size_t size);
