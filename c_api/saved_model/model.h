// SavedModels: reading saved_model.pb, and starting a session from it.
#pragma once

#include "graph/graph_def.h"
#include "runtime/session/session.h"

// The message of a SavedModel, whose graphs stay encoded. All zeros can be freed.
typedef struct SavedModel {
  StrBuilder bytes;
  Arena arena;
  PbMetaGraphDef *meta_graphs;  // Each has its meta_info_def.
  const Str *encoded;           // The same, as they are in the file.
  int count;
} SavedModel;

// Free it even after a failure.
MUST_USE Status *saved_model_read(const char *directory, SavedModel *model);
void saved_model_free(SavedModel *model);
// The index of the meta graph with exactly this set of tags, or NOT_FOUND.
MUST_USE Status *saved_model_find(const SavedModel *model, const char *const *tags, int num_tags, int *index);

// The signature that only names the init op.
#define INIT_SIGNATURE "__saved_model_init_op"

// The node that sets up tables and the like, or an empty name.
MUST_USE Status *meta_graph_init_op(const PbMetaGraphDef *meta_graph, Arena *arena, Str *name);
// With the graph's mutex held. `owner` is as in ImportOptions; it and `results` may be NULL.
MUST_USE Status *meta_graph_import(const PbMetaGraphDef *meta_graph, Buffer *owner, Graph *graph,
                                   ImportResults *results);

// Gives the imported functions their SAVED_GRADIENTS_ATTR. A gradient that the model describes wrongly is
// left out, and fails only when it is asked for.
MUST_USE Status *meta_graph_note_gradients(const PbMetaGraphDef *meta_graph, FunctionLibrary *library);

typedef struct LoadOptions {
  const char *directory;
  const char *const *tags;
  int num_tags;
  RunOptions run;
} LoadOptions;

// Imports into the session's empty graph, restores the variables and runs the init op. A failure leaves the
// graph empty, and the session good only for freeing. `meta_graph_def`, if not NULL, gets the message.
MUST_USE Status *saved_model_load(const LoadOptions *options, Session *session, StrBuilder *meta_graph_def);

// For saved_model/ itself. The collection stays empty if there is none of that name.
MUST_USE Status *meta_graph_collection(const PbMetaGraphDef *meta_graph, const char *name, Arena *arena,
                                       PbCollectionDef *collection);
