// Waiting on an address.
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/sync.h"

enum { NS_PER_SECOND = 1000000000 };

void futex_wait(atomic_uint *word, unsigned expected, int64_t deadline_ns) {
  struct timespec deadline = {deadline_ns / NS_PER_SECOND, deadline_ns % NS_PER_SECOND};
  syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, expected, deadline_ns == NO_DEADLINE ? NULL : &deadline,
          NULL, FUTEX_BITSET_MATCH_ANY);
}

void futex_wake_one(atomic_uint *word) { syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0); }

void futex_wake_all(atomic_uint *word) {
  syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}
