// SavedModels: reading saved_model.pb, starting a session from it, and saving that session again.
#pragma once

#include "base/file.h"
#include "graph/graph_def.h"
#include "runtime/session/session.h"

// The message of a SavedModel, whose graphs stay encoded. All zeros can be freed.
typedef struct SavedModel {
  StrBuilder bytes;
  Arena arena;
  PbMetaGraphDef *meta_graphs;  // Each has its meta_info_def.
  const Str *encoded;           // The same, as they are in the file.
  int count;
  const char *directory;  // The one that was read: see STAGING_FOLDER.
  const char *file_name;  // GRAPH_FILE or TEXT_GRAPH_FILE.
  FileInfo file_info;
} SavedModel;

#define GRAPH_FILE "saved_model.pb"
#define TEXT_GRAPH_FILE "saved_model.pbtxt"
#define CHECKPOINT_PREFIX "variables/variables"
// A save writes the whole model into this subfolder first. While a folder has no graph of its own, the model
// in the subfolder stands for it.
#define STAGING_FOLDER ".pytfc-save"

// The name of the folder's own graph file, or NULL if it has none.
MUST_USE Status *saved_model_graph_file(const char *directory, const char **name);

// The folder itself if it is a SavedModel, or else its highest version or its only model. For mem_free.
MUST_USE Status *saved_model_locate(const char *directory, char **found);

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
  bool is_lenient;  // Without an init op, the initializers of tables and local variables are run.
} LoadOptions;

// Imports into the session's empty graph, restores the variables and runs the init op. A failure leaves the
// graph empty, and the session good only for freeing. `meta_graph_def`, if not NULL, gets the message.
MUST_USE Status *saved_model_load(const LoadOptions *options, Session *session, StrBuilder *meta_graph_def);

// Writes the model that the session was loaded from, with the present values of its variables.
MUST_USE Status *saved_model_save(Session *session, const char *directory);
// The bytes of that model's graph file, which last as long as the session.
MUST_USE Status *saved_model_keep_graph(Session *session, Str *contents);

// For saved_model/ itself. The collection stays empty if there is none of that name.
MUST_USE Status *meta_graph_collection(const PbMetaGraphDef *meta_graph, const char *name, Arena *arena,
                                       PbCollectionDef *collection);
