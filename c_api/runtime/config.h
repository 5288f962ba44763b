// The settings of a session or an eager context.
#pragma once

#include "base/status.h"
#include "base/str.h"

// All zeros is the default.
typedef struct Config {
  int threads;      // 0: one for each usable CPU.
  int cpu_devices;  // 0: one.
  int64_t timeout_ms;
  bool soft_placement;
  bool no_folding, no_fusion;
} Config;

// Replaces the settings with those of a ConfigProto. On failure they are unchanged.
MUST_USE Status *config_parse(Str bytes, Config *config);
