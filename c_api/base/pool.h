// The process's one thread pool. Workers start on first need, spin briefly between jobs and then sleep, and
// start afresh after fork. The caller always works too, so a loop finishes even if no worker is free.
#pragma once

#include "base/macros.h"

enum { MAX_THREADS = 64 };

// `worker` is below the loop's thread count, and no two threads hold the same one: it indexes scratch memory.
typedef void (*RangeFunction)(void *context, int64_t begin, int64_t end, int worker);

// Covers [0, count) on at most `threads` threads, in pieces of `grain` items (the last may be shorter). With
// one thread or one piece it is a single call on the caller. Thread i begins with the i-th share of the
// range, so it meets the same part of a tensor from one loop to the next; then it takes what others have
// left.
void parallel_pieces(int threads, int64_t count, int64_t grain, RangeFunction function, void *context);

// The same, with the pieces and the thread count chosen from the rough CPU cycles that one item takes.
void parallel_for(int threads, int64_t count, double cycles_per_item, RangeFunction function, void *context);

// How many of `threads` a job of that many cycles can use well.
int threads_worth_using(int threads, double cycles);
