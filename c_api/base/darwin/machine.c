// The CPUs, pages and loader of macOS.
#include <mach/mach.h>
#include <malloc/malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/cpus.h"
#include "base/memory.h"
#include "base/pages.h"
#include "base/system.h"

int usable_cpu_count(void) { return (int)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1); }
void thread_use_process_cpus(void) {}       // Threads have no affinity.
bool cpu_has_crc32c(void) { return true; }  // Every Mac that runs a current macOS has it.
bool cpu_has_arm_dot_products(void) { return true; }

size_t page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

size_t resident_bytes(void) {
  task_vm_info_data_t info;
  mach_msg_type_number_t count = TASK_VM_INFO_COUNT;
  bool is_known = task_info(mach_task_self(), TASK_VM_INFO, (task_info_t)&info, &count) == KERN_SUCCESS;
  return is_known ? info.phys_footprint : 0;
}

void *heap_huge(size_t size) { return malloc(size); }
void heap_trim(void) { malloc_zone_pressure_relief(NULL, 0); }
void mem_prefault(void *memory, size_t size) {}

void mem_discard(void *memory, size_t size) {
  size_t page = page_size();
  size_t before = -(uintptr_t)memory & (page - 1);
  if (size >= before + page) madvise((char *)memory + before, (size - before) & -page, MADV_FREE);
}

size_t thread_stack(uintptr_t *lowest) {
  size_t size = pthread_get_stacksize_np(pthread_self());
  *lowest = (uintptr_t)pthread_get_stackaddr_np(pthread_self()) - size;
  return size;
}

const char *const stub_libraries[] = {NULL};
Status *shared_library_needs(const char *path, PathList *names) { return OK; }
