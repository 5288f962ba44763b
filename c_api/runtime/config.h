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

typedef enum Precision { PRECISION_DEFAULT, PRECISION_FLOAT32, PRECISION_INT8 } Precision;

// All zeros is the default.
typedef struct Config {
  int threads;      // 0: $TF_NUM_INTRAOP_THREADS, or else one for each usable CPU.
  int cpu_devices;  // 0: one.
  int64_t timeout_ms;
  bool soft_placement;
  bool forbids_spinning;
  Precision precision;  // By default $TFC_PRECISION, or else float32.
  Rewrites rewrites;
} Config;

MUST_USE Status *precision_parse(const char *name, Precision *precision);
const char *precision_name(Precision precision);

// Replaces the settings with those of a ConfigProto. On failure they are unchanged.
MUST_USE Status *config_parse(Str bytes, Config *config);
// Replaces them only if the ConfigProto has rewrite options.
MUST_USE Status *rewrites_parse(Str bytes, Rewrites *rewrites);
