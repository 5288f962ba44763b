// Which CPUs the process may use, and what they can do.
#pragma once

#include <stdbool.h>

// By the process's affinity and its cgroup's quota. At least 1.
int usable_cpu_count(void);
// Frees the calling thread from the affinity of the one that started it.
void thread_use_process_cpus(void);
bool cpu_has_crc32c(void);
bool cpu_has_arm_dot_products(void);  // Is defined only on aarch64.
