// All of the library's heap memory. Each call returns NULL on failure or overflow, and never for a size of
// zero. The memory is malloc's, because clients free some of it themselves.
#pragma once

#include "base/macros.h"

#if ADDRESS_SANITIZED
#include <sanitizer/asan_interface.h>
#endif

enum { ALIGNMENT = 64 };

MUST_USE void *mem_alloc(size_t size);
MUST_USE void *mem_zeroed(size_t count, size_t size);
// In huge pages where the system has them. They spare a large tensor most of its page faults and TLB misses.
MUST_USE void *mem_huge(size_t size);
MUST_USE void *mem_resize(void *memory, size_t size);
MUST_USE void *mem_copy(const void *data, size_t size);
MUST_USE char *mem_text(const char *data, size_t size);  // A copy with a NUL added.
MUST_USE char *mem_strdup(const char *text);
void mem_free(void *memory);

// To ALIGNMENT. Not every system's free() takes aligned memory, so mem_free takes it on none.
MUST_USE void *mem_aligned(size_t size);
void mem_free_aligned(void *memory);

#define NEW(Type) ((Type *)mem_zeroed(1, sizeof(Type)))
#define NEW_ARRAY(Type, count) ((Type *)mem_zeroed((size_t)(count), sizeof(Type)))

// Maps the pages of memory that is about to be filled, in one go rather than a fault at a time.
void mem_prefault(void *memory, size_t size);
// Gives the system the whole pages of memory whose contents are not needed. It stays allocated.
void mem_discard(void *memory, size_t size);

// Tell the address sanitizer which bytes of an allocation may be used. In other builds they do nothing.
static inline void mem_poison(const void *memory, size_t size) {
#if ADDRESS_SANITIZED
  __asan_poison_memory_region(memory, size);
#endif
}
static inline void mem_unpoison(const void *memory, size_t size) {
#if ADDRESS_SANITIZED
  __asan_unpoison_memory_region(memory, size);
#endif
}

// SCOPED(mem_free_scoped) int *counts = NEW_ARRAY(int, n);
static inline void mem_free_scoped(void *pointer) { mem_free(*(void **)pointer); }

// Allocations fail where they would take the process's resident memory past `bytes`, give or take a megabyte.
// Idle caches are emptied first. 0 is no limit.
void mem_set_limit(size_t bytes);
size_t mem_limit(void);
