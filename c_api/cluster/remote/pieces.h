// A function whose nodes are on several tasks, cut into functions that each stay on one. The pieces run in
// stages, and those of a stage run at once.
#pragma once

#include "cluster/cluster.h"

typedef struct Piece {
  int stage;
  const char *op;  // Its function. Or a call that spans tasks itself, with `attrs`.
  const Attrs *attrs;
  const DeviceName *device;  // NULL for this task's default.
  int *inputs, *outputs;     // By number among the function's tensors, of which the first are its arguments.
  int num_inputs, num_outputs;
} Piece;

typedef struct Pieces {
  Object object;
  Arena arena;
  Graph *graph;       // Holds the attrs.
  VEC(Piece) pieces;  // In order of stage.
  int *results;
  int num_tensors;
} Pieces;

// `homes` has the place of each argument that is a resource, and `place` is that of the nodes that name none.
MUST_USE Status *cut_function(const View *view, FunctionLibrary *library, const Node *call,
                              const Place *homes, Place place, Pieces **pieces);

// What is kept with a call that runs functions.
typedef struct CallFacts {
  Object object;
  Reach reach;
  Mutex mutex;  // Guards the last cutting, and what it was made for.
  StrBuilder key;
  Pieces *pieces;
} CallFacts;

MUST_USE Status *call_facts(FunctionLibrary *library, Prepared *call, CallFacts **facts);  // Borrowed.
