// The settings of a session or an eager context.
#pragma once

#include "base/status.h"
#include "base/str.h"

// How graphs may be rewritten. All zeros is the default.
typedef struct Rewrites {
  bool no_folding, no_fusion;
  bool no_optimizers, optimizers_must_succeed;  // Those of plugins.
  int min_graph_nodes;                          // For them; 0 for the default, and negative for no minimum.
} Rewrites;

// All zeros is the default.
typedef struct Config {
  int threads;      // 0: $TF_NUM_INTRAOP_THREADS, or else one for each usable CPU.
  int cpu_devices;  // 0: one.
  int64_t timeout_ms;
  bool soft_placement;
  bool forbids_spinning;
  Rewrites rewrites;
} Config;

// Replaces the settings with those of a ConfigProto. On failure they are unchanged.
MUST_USE Status *config_parse(Str bytes, Config *config);
// Replaces them only if the ConfigProto has rewrite options.
MUST_USE Status *rewrites_parse(Str bytes, Rewrites *rewrites);
