// The CPU quota of a Linux control group.
#pragma once

// The tightest quota of a process's group and of those above it, in CPUs, rounded up. INT_MAX if there is
// none. The arguments are the paths of the process's `cgroup` and `mountinfo` files.
int cgroup_cpu_quota(const char *groups_path, const char *mounts_path);
