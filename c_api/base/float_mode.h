// The CPU's floating-point mode. Kernels flush denormals, round to nearest and trap nothing, as stock's do.
// The client's own code, including what we call back, runs in the client's mode.
#pragma once

#include "base/macros.h"

// A thread's state, to hand to the workers that help it.
typedef struct FloatModes {
  bool is_in_kernel_mode;
  uint64_t client;  // The client's control registers.
} FloatModes;

FloatModes float_modes_get(void);
void float_modes_set(FloatModes modes);

// Each holds until the end of the scope. They nest in any order.
#define KERNEL_FLOAT_MODE FLOAT_MODE_SCOPE(true)
#define CLIENT_FLOAT_MODE FLOAT_MODE_SCOPE(false)

#define FLOAT_MODE_SCOPE(for_kernels) \
  SCOPED(float_mode_restore) __attribute__((unused)) bool float_mode_changed = float_mode_switch(for_kernels)
// Gives whether that was a change.
bool float_mode_switch(bool for_kernels);
void float_mode_toggle(void);
static inline void float_mode_restore(const bool *changed) {
  if (*changed) float_mode_toggle();
}
