// A function whose nodes are on several tasks, partitioned into functions that each stay on one. The
// partitions run in stages, and those of a stage run at once.
#pragma once

#include "cluster/cluster.h"

typedef struct Partition {
  int stage;
  const char *op;  // Its function. Or a call that spans tasks itself, with `attrs`.
  const Attrs *attrs;
  const DeviceName *device;  // NULL for this task's default.
  int *inputs, *outputs;     // By number among the function's tensors, of which the first are its arguments.
  int num_inputs, num_outputs;
} Partition;

typedef struct PartitionedFunction {
  Object object;
  Arena arena;
  Graph *graph;               // Holds the attrs.
  VEC(Partition) partitions;  // In order of stage.
  int *results;
  int num_tensors;
} PartitionedFunction;

// `homes` has the place of each argument that is a resource, and `place` is that of the nodes that name none.
MUST_USE Status *partition_function(const View *view, FunctionLibrary *library, const Node *call,
                                    const Place *homes, Place place, PartitionedFunction **partitions);

// What is kept with a call that runs functions.
typedef struct CallInfo {
  Object object;
  Reach reach;
  Mutex mutex;  // Guards the last partitioning, and what it was made for.
  StrBuilder key;
  PartitionedFunction *partitions;
} CallInfo;

MUST_USE Status *call_info(FunctionLibrary *library, Prepared *call, CallInfo **info);  // Borrowed.
