// Finding, loading and saving a SavedModel.
#include "api/graph/graph.h"
#include "api/graph/session.h"
#include "saved_model/model.h"

static Status *load(const TF_SessionOptions *session_options, const TF_Buffer *run_options,
                    const char *export_dir, const char *const *tags, int tags_len, TF_Graph *graph,
                    TF_Buffer *meta_graph_def, Session **loaded) {
  REQUIRE_GIVEN(graph);
  REQUIRE_GIVEN(export_dir);
  REQUIRE_ARRAY(tags, tags_len);
  REQUIRE(!meta_graph_def || !meta_graph_def->data, "Passing non-empty TF_Buffer is invalid.");
  LoadOptions options = {.directory = export_dir,
                         .tags = tags,
                         .num_tags = tags_len,
                         .is_lenient = session_options && session_options->is_lenient};
  TRY(run_options_parse(buffer_str(run_options), &options.run));
  SCOPED(session_free_scoped) Session *session = NULL;
  SCOPED(builder_free) StrBuilder message = {0};
  TRY(session_from_options(graph_of(graph), session_options, &session));
  TRY(saved_model_load(&options, session, meta_graph_def ? &message : NULL));
  if (meta_graph_def) TRY(buffer_fill(meta_graph_def, &message));
  *loaded = TAKE(session);
  return OK;
}

TF_Session *TF_LoadSessionFromSavedModel(const TF_SessionOptions *session_options,
                                         const TF_Buffer *run_options, const char *export_dir,
                                         const char *const *tags, int tags_len, TF_Graph *graph,
                                         TF_Buffer *meta_graph_def, TF_Status *status) {
  Session *session = NULL;
  report(status,
         load(session_options, run_options, export_dir, tags, tags_len, graph, meta_graph_def, &session));
  return (TF_Session *)session;
}

static Status *find_model(const char *folder, TF_Buffer **buffer) {
  REQUIRE_GIVEN(folder);
  SCOPED(mem_free_scoped) char *found = NULL;
  SCOPED(builder_free) StrBuilder path = {0};
  TRY(saved_model_locate(folder, &found));
  builder_append(&path, found, strlen(found) + 1);
  TRY(buffer_export(&path, buffer));
  (*buffer)->length--;
  return OK;
}

TF_Buffer *TFC_FindModel(const char *folder, TF_Status *status) {
  TF_Buffer *path = NULL;
  report(status, find_model(folder, &path));
  return path;
}

static Status *save(Session *session, const char *export_dir) {
  REQUIRE_GIVEN(session);
  REQUIRE_GIVEN(export_dir);
  return saved_model_save(session, export_dir);
}

void TFC_SaveModel(TF_Session *session, const char *export_dir, TF_Status *status) {
  report(status, save((Session *)session, export_dir));
}

TF_Buffer TFC_SessionModelFile(TF_Session *session, TF_Status *status) {
  Str contents = {0};
  report(status, session ? saved_model_keep_graph((Session *)session, &contents)
                         : fail(INVALID_ARGUMENT, "session is NULL"));
  return (TF_Buffer){contents.data, contents.size};
}
