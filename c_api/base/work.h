// The kernel that a thread is working for, which lets a loop far below it learn that the run has been
// stopped. The pool passes it on to the workers that help.
#pragma once

#include "base/cancel.h"

typedef struct Work {
  const Stop *stop;
  bool forbids_spinning;        // Threads that wait in the pool go to sleep at once.
  atomic_bool is_polled;        // A loop has called work_should_stop.
  Status *_Atomic stop_reason;  // Once set, the results are incomplete. The owner takes it.
} Work;

// The calling thread's current work, which may be NULL.
Work **work_slot(void);

// For the loops of a long computation, on any thread, with no lock held. It takes a few nanoseconds. Once it
// gives true they skip what is left, and the kernel fails. So a loop that fills anything but its kernel's
// outputs and scratch memory, such as weights that are kept, must not call it.
bool work_should_stop(void);
