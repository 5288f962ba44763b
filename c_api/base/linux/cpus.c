// The process's CPUs. Linux keeps an affinity for each thread, and the main thread's stands for the process.
#include "base/cpus.h"

#include <sched.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/linux/cgroup.h"
#include "base/macros.h"

static cpu_set_t cpus_at_load;

// Those of the main thread and of this one. Empty if they cannot be told.
static cpu_set_t process_cpus(void) {
  cpu_set_t cpus, own;
  if (sched_getaffinity(getpid(), sizeof cpus, &cpus) != 0) CPU_ZERO(&cpus);
  if (sched_getaffinity(0, sizeof own, &own) == 0) CPU_OR(&cpus, &cpus, &own);
  return cpus;
}

__attribute__((constructor)) static void remember_cpus(void) { cpus_at_load = process_cpus(); }

int usable_cpu_count(void) {
  cpu_set_t cpus = process_cpus();
  long count = CPU_COUNT(&cpus) ? CPU_COUNT(&cpus) : sysconf(_SC_NPROCESSORS_ONLN);
  int quota = cgroup_cpu_quota("/proc/self/cgroup", "/proc/self/mountinfo");
  return (int)MAX(MIN(count, quota), 1);
}

void thread_use_process_cpus(void) {
  cpu_set_t cpus = process_cpus();
  // The main thread has pinned itself, as OpenMP does. A worker on that same CPU would be of no use.
  if (CPU_COUNT(&cpus) == 1) CPU_OR(&cpus, &cpus, &cpus_at_load);
  sched_setaffinity(0, sizeof cpus, &cpus);
}

bool cpu_has_crc32c(void) {
#if defined(__aarch64__)
  return getauxval(AT_HWCAP) & HWCAP_CRC32;
#else
  return __builtin_cpu_supports("sse4.2");
#endif
}

#if defined(__aarch64__)
bool cpu_has_arm_dot_products(void) { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP; }
#endif
