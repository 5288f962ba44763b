// Prints the CPU quota that the two files lead to. Only root can make real control groups.
#include <stdio.h>

#include "base/linux/cgroup.h"

int main(int argc, char **argv) { return argc != 3 || printf("%d", cgroup_cpu_quota(argv[1], argv[2])) < 0; }
