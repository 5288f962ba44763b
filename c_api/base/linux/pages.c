// Pages of memory: mapping them early, giving them back, and counting them.
#include "base/pages.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"

enum {
  HUGE_PAGE_SIZE = 2 << 20,
  FEWEST_PREFAULTED_BYTES = 16 << 10,
  POPULATE_WRITE = 23,  // An advice that Linux before 5.14 refuses, harmlessly.
};

size_t page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

size_t resident_bytes(void) {
  char text[128] = {0};
  int descriptor = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return 0;
  ssize_t length = read(descriptor, text, sizeof text - 1);
  close(descriptor);
  const char *second_field = length > 0 ? strchr(text, ' ') : NULL;
  return second_field ? strtoul(second_field, NULL, 10) * page_size() : 0;
}

void *heap_huge(size_t size) {
  void *memory = NULL;
  if (posix_memalign(&memory, HUGE_PAGE_SIZE, size) != 0) return NULL;
  madvise(memory, size / HUGE_PAGE_SIZE * HUGE_PAGE_SIZE, MADV_HUGEPAGE);
  return memory;
}

void heap_trim(void) {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

void mem_prefault(void *memory, size_t size) {
  if (size < FEWEST_PREFAULTED_BYTES) return;
  size_t before = (uintptr_t)memory % page_size();
  madvise((char *)memory - before, size + before, POPULATE_WRITE);
}

void mem_discard(void *memory, size_t size) {
  size_t page = page_size();
  size_t before = -(uintptr_t)memory & (page - 1);
  if (size >= before + page) madvise((char *)memory + before, (size - before) & -page, MADV_DONTNEED);
}

size_t thread_stack(uintptr_t *lowest) {
  pthread_attr_t attributes;
  void *address = NULL;
  size_t size = 0;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return 0;
  pthread_attr_getstack(&attributes, &address, &size);
  pthread_attr_destroy(&attributes);
  *lowest = (uintptr_t)address;
  return size;
}
