// Describes the tensors of signatures and of saved functions. Everything goes into the arena.
#pragma once

#include "api/graph/graph.h"
#include "saved_model/objects.h"

MUST_USE Status *meta_graph_proto(const TFC_ModelInfo *info, const TFC_MetaGraph *meta_graph,
                                  const PbMetaGraphDef **proto);
MUST_USE Status *keep_text(Arena *arena, Str text, const char **kept);

MUST_USE Status *describe_signature_tensor(Arena *arena, Str key, const PbTensorInfo *proto,
                                           const TFC_TensorInfo **info);

typedef struct SavedTrace {
  TFC_Trace public;   // First, so that a client's pointer is one to the whole.
  const char *scope;  // The start of its nodes' names.
  int num_unlike_defaults;
} SavedTrace;

// The nodes that call a trace, after its scope.
#define TRACE_INPUT "%s/input_%d"
#define TRACE_CALL "%s/call"
#define TRACE_DONE "%s/done"

// `object` is a function, or a bare concrete function, of which `function` is one trace.
MUST_USE Status *describe_trace(ObjectGraph *objects, const PbSavedObject *object, const char *key,
                                Str function, SavedTrace *trace);
