#include "base/memory.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// Larger requests come from corrupt sizes, and sanitizers abort on them.
static const size_t LARGEST_ALLOCATION = (size_t)1 << 39;
static const size_t HUGE_PAGE = (size_t)2 << 20;
static const size_t BYTES_BETWEEN_CHECKS = (size_t)1 << 20;

static atomic_size_t limit, unchecked_bytes;

void mem_set_limit(size_t bytes) { limit = bytes; }
size_t mem_limit(void) { return limit; }

static size_t resident_bytes(void) {
  char text[128] = {0};
  int descriptor = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return 0;
  const char *second = read(descriptor, text, sizeof text - 1) > 0 ? strchr(text, ' ') : NULL;
  close(descriptor);
  return second ? strtoul(second, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE) : 0;
}

// Clients free some of our memory themselves, so it cannot be counted here. The system is asked instead.
static bool is_within_limit(size_t size) {
  if (atomic_fetch_add(&unchecked_bytes, size) + size < BYTES_BETWEEN_CHECKS) return true;
  unchecked_bytes = 0;
  return resident_bytes() + size <= limit;
}

static bool may_allocate(size_t size) {
  if (size > LARGEST_ALLOCATION) return false;
  return LIKELY(!atomic_load_explicit(&limit, memory_order_relaxed)) || is_within_limit(size);
}

void *mem_alloc(size_t size) { return may_allocate(size) ? malloc(size ? size : 1) : NULL; }

void *mem_zeroed(size_t count, size_t size) {
  size_t total;
  if (!CHECKED_MUL(count, size, &total) || !may_allocate(total)) return NULL;
  return calloc(total ? total : 1, 1);
}

static void *aligned_to(size_t alignment, size_t size) {
  void *memory = NULL;
  return may_allocate(size) && !posix_memalign(&memory, alignment, size ? size : 1) ? memory : NULL;
}

void *mem_aligned(size_t size) { return aligned_to(ALIGNMENT, size); }

void *mem_huge(size_t size) {
  void *memory = aligned_to(HUGE_PAGE, size);
  if (memory) madvise(memory, size / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
  return memory;
}

void mem_prefault(void *memory, size_t size) {
  enum {
    PAGE = 4096,
    WORTHWHILE = 4 * PAGE,
    POPULATE_WRITE = 23
  };  // Linux before 5.14 refuses it, harmlessly.
  size_t before = (uintptr_t)memory % PAGE;
  if (size >= WORTHWHILE) madvise((char *)memory - before, size + before, POPULATE_WRITE);
}

void mem_discard(void *memory, size_t size) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE), before = -(uintptr_t)memory & (page - 1);
  if (size >= before + page) madvise((char *)memory + before, (size - before) & -page, MADV_DONTNEED);
}

void *mem_resize(void *memory, size_t size) {
  return may_allocate(size) ? realloc(memory, size ? size : 1) : NULL;
}

void *mem_copy(const void *data, size_t size) {
  void *copy = mem_alloc(size);
  return copy && size ? memcpy(copy, data, size) : copy;
}

char *mem_text(const char *data, size_t size) {
  char *text = size < SIZE_MAX ? mem_alloc(size + 1) : NULL;
  if (!text) return NULL;
  if (size) memcpy(text, data, size);
  text[size] = '\0';
  return text;
}

char *mem_strdup(const char *text) { return mem_text(text, strlen(text)); }

void mem_free(void *memory) { free(memory); }
