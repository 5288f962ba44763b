// The process's CPUs and pages.
#include "base/windows/win32.h"
// This one needs the types of <windows.h>.
#include <malloc.h>
#include <psapi.h>

#include "base/cpus.h"
#include "base/pages.h"

// A container limits its job to a share of the whole machine.
static int cpu_quota(int machine_cpus) {
  enum {
    WHOLE = 10000,
    HARD_CAP = JOB_OBJECT_CPU_RATE_CONTROL_ENABLE | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP
  };
  JOBOBJECT_CPU_RATE_CONTROL_INFORMATION rate = {0};
  QueryInformationJobObject(NULL, JobObjectCpuRateControlInformation, &rate, sizeof rate, NULL);
  bool is_capped = (rate.ControlFlags & HARD_CAP) == HARD_CAP;
  return is_capped ? (int)ceil_div((int64_t)rate.CpuRate * machine_cpus, WHOLE) : machine_cpus;
}

int usable_cpu_count(void) {
  int machine_cpus = (int)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), quota = cpu_quota(machine_cpus);
  DWORD_PTR own = 0, all;
  // The mask is empty if the process spans several groups of processors.
  GetProcessAffinityMask(GetCurrentProcess(), &own, &all);
  int count = own ? __builtin_popcountll(own) : machine_cpus;
  return MAX(MIN(count, quota), 1);
}

void thread_use_process_cpus(void) {}  // A new thread has them already.
bool cpu_has_crc32c(void) { return __builtin_cpu_supports("sse4.2"); }

size_t page_size(void) { return 4096; }

size_t resident_bytes(void) {
  PROCESS_MEMORY_COUNTERS counters;
  return K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters) ? counters.WorkingSetSize
                                                                                  : 0;
}

void *heap_huge(size_t size) { return malloc(size); }  // Large pages need a privilege that few users have.
void heap_trim(void) { _heapmin(); }
void mem_prefault(void *memory, size_t size) {}

void mem_discard(void *memory, size_t size) {
  size_t page = page_size();
  size_t before = -(uintptr_t)memory & (page - 1);
  if (size < before + page) return;
  char *first = (char *)memory + before;
  size = (size - before) & -page;
  // To unlock pages that are not locked takes them out of the working set.
  if (VirtualAlloc(first, size, MEM_RESET, PAGE_READWRITE)) VirtualUnlock(first, size);
}

size_t thread_stack(uintptr_t *lowest) {
  ULONG_PTR low, high;
  GetCurrentThreadStackLimits(&low, &high);
  *lowest = low;
  return high - low;
}
