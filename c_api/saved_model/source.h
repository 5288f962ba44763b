// What a session remembers of the SavedModel that it was loaded from, so that it can be saved again.
#pragma once

#include "saved_model/model.h"

// A file of the model, as it was at the load.
typedef struct SourceFile {
  const char *name;  // Relative to the model's folder.
  FileInfo info;
  bool is_declared;  // An asset that the graph names.
} SourceFile;

typedef struct ModelSource {
  Object object;
  Arena arena;
  const char *directory;  // Absolute, if it is local.
  SourceFile graph;
  Map assets;                        // SourceFile, by name.
  Str filename_tensor, save_tensor;  // Those of the saver. Empty if there is none.
  Status *unsavable;                 // Why the model cannot be saved, or NULL.

  Mutex mutex;
  StrBuilder graph_bytes;  // Empty until they are first needed.
} ModelSource;

// Notes the graph file and all the files under assets/.
MUST_USE Status *model_source_new(const char *directory, const SavedModel *model,
                                  const PbMetaGraphDef *meta_graph, ModelSource **source);
MUST_USE Status *model_source_declare_asset(ModelSource *source, const char *name);
// FAILED_PRECONDITION if the session was not loaded from a SavedModel.
MUST_USE Status *model_source_of(Session *session, ModelSource **source);
// The path of the file, in the arena. FAILED_PRECONDITION if it has gone or changed since the load.
MUST_USE Status *model_source_find(const ModelSource *source, const SourceFile *file, Arena *arena,
                                   const char **path);

// Appends the names of the files under directory/folder at any depth, relative to `directory`.
MUST_USE Status *list_files_under(const char *directory, const char *folder, PathList *names);
