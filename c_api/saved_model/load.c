// Starts a session from a SavedModel: imports its graph, restores its variables and runs its init op.
#include "saved_model/objects.h"
#include "saved_model/source.h"

// What is run to start a model. It outlasts the model's message, which is freed before the weights are read.
typedef struct Startup {
  Nodes restores, inits;
  Ports feeds;  // The path of each asset, and last, if there is a restore, the checkpoint's.
  VEC(Tensor) paths;
  bool is_imported;
  ImportResults imported;
  ModelSource *source;
} Startup;

static void startup_free(Startup *startup) {
  VEC_EACH (path, &startup->paths) tensor_release(path);
  vec_free(&startup->restores);
  vec_free(&startup->inits);
  vec_free(&startup->paths);
  vec_free(&startup->feeds);
  import_results_free(&startup->imported);
  object_release(startup->source);
}

static Status *feed_path(Startup *startup, const Graph *graph, Str tensor, const char *path) {
  Port port;
  TRY(graph_find_port(graph, tensor, &port));
  VEC_EACH (feed, &startup->feeds) {
    if (feed->node == port.node && feed->index == port.index) return OK;
  }
  TRY_ALLOC(VEC_PUSH(&startup->feeds, port) && VEC_PUSH(&startup->paths, (Tensor){0}));
  TRY(tensor_alloc(&VEC_LAST(&startup->paths), DT_STRING, &SCALAR_SHAPE));
  return tstring_set(VEC_LAST(&startup->paths).data, str_of(path));
}

static Status *feed_asset(Startup *startup, const Graph *graph, const char *directory,
                          const PbAssetFileDef *asset) {
  SCOPED(builder_free) StrBuilder name = {0};
  builder_format(&name, "assets/%.*s", STR_ARGS(asset->filename));
  SCOPED(mem_free_scoped) char *path = path_join(directory, builder_text(&name));
  TRY_ALLOC(path && !name.failed);
  REQUIRE(asset->tensor_info, "The asset %s names no tensor", path);
  TRY(model_source_declare_asset(startup->source, builder_text(&name)));
  return feed_path(startup, graph, asset->tensor_info->name, path);
}

// TensorFlow 1 listed them in a collection.
static Status *feed_assets(Startup *startup, const Graph *graph, const char *directory,
                           const PbMetaGraphDef *meta_graph, Arena *arena) {
  VEC_EACH (asset, &meta_graph->asset_file_def) TRY(feed_asset(startup, graph, directory, asset));
  PbCollectionDef collection = {0};
  if (!meta_graph->asset_file_def.count)
    TRY(meta_graph_collection(meta_graph, "saved_model_assets", arena, &collection));
  if (!collection.any_list) return OK;
  VEC_EACH (any, &collection.any_list->value) {
    PbAssetFileDef asset = {0};
    TRY(PB_DECODE(AssetFileDef, any->value, arena, &asset));
    TRY(feed_asset(startup, graph, directory, &asset));
  }
  return OK;
}

static Status *add_target(const Graph *graph, Str name, Nodes *targets) {
  Node *node = graph_find(graph, tensor_name_split(name, &(int){0}));
  REQUIRE_OR(NOT_FOUND, node, "The model's graph has no operation named '%.*s'", STR_ARGS(name));
  TRY_ALLOC(VEC_PUSH(targets, node));
  return OK;
}

// What TensorFlow's Python runs for a model that has no init op.
static Status *add_initializers(const Graph *graph, const PbMetaGraphDef *meta_graph, Arena *arena,
                                Nodes *targets) {
  PbCollectionDef tables = {0}, locals = {0};
  TRY(meta_graph_collection(meta_graph, "table_initializer", arena, &tables));
  TRY(meta_graph_collection(meta_graph, "local_variables", arena, &locals));
  for (size_t i = 0; tables.node_list && i < tables.node_list->value.count; i++)
    TRY(add_target(graph, tables.node_list->value.items[i], targets));
  for (size_t i = 0; locals.bytes_list && i < locals.bytes_list->value.count; i++) {
    PbVariableDef variable = {0};
    TRY(PB_DECODE(VariableDef, locals.bytes_list->value.items[i], arena, &variable));
    if (variable.initializer_name.size) TRY(add_target(graph, variable.initializer_name, targets));
  }
  return OK;
}

static void free_bytes(void *data, size_t size, void *argument) { mem_free(data); }
DEFINE_SCOPED(Buffer, buffer_release)

static Status *prepare(Startup *startup, const LoadOptions *options, Graph *graph,
                       StrBuilder *meta_graph_def) {
  LOCK(&graph->mutex);
  REQUIRE(!graph->nodes.count, "Graph is non-empty.");
  SCOPED(saved_model_free) SavedModel model = {0};
  int index = 0;
  TRY(saved_model_read(options->directory, &model));
  TRY(saved_model_find(&model, options->tags, options->num_tags, &index));
  const PbMetaGraphDef *meta_graph = &model.meta_graphs[index];
  TRY(model_source_new(options->directory, &model, meta_graph, &startup->source));
  // Unless the caller wants the file's bytes, the graph's functions may have them.
  SCOPED(buffer_release_scoped) Buffer *file = NULL;
  if (!meta_graph_def) {
    TRY_ALLOC(file = buffer_borrow(model.bytes.data, model.bytes.size, free_bytes, NULL));
    model.bytes = (StrBuilder){0};
  }
  TRY(meta_graph_import(meta_graph, file, graph, &startup->imported));
  startup->is_imported = true;
  TRY(meta_graph_note_gradients(meta_graph, graph->library));
  TRY(join_twin_variables(meta_graph, graph));

  Str init;
  TRY(meta_graph_init_op(meta_graph, &model.arena, &init));
  if (init.size)
    TRY(add_target(graph, init, &startup->inits));
  else if (options->is_lenient)
    TRY(add_initializers(graph, meta_graph, &model.arena, &startup->inits));
  TRY(feed_assets(startup, graph, model.directory, meta_graph, &model.arena));
  SCOPED(mem_free_scoped) char *prefix = path_join(model.directory, CHECKPOINT_PREFIX);
  SCOPED(mem_free_scoped) char *index_file = path_join(model.directory, CHECKPOINT_PREFIX ".index");
  TRY_ALLOC(prefix && index_file);
  TRY(confinement_check_read(index_file,
                             path_if_local(index_file)));  // Or a refusal would look like absence.
  if (meta_graph->saver_def && file_exists(index_file)) {
    size_t num_assets = startup->feeds.count;
    TRY(add_target(graph, meta_graph->saver_def->restore_op_name, &startup->restores));
    TRY(feed_path(startup, graph, meta_graph->saver_def->filename_tensor_name, prefix));
    REQUIRE(startup->feeds.count > num_assets, "The checkpoint's path is also an asset's");
  }
  if (!meta_graph_def) return OK;
  // The file's own buffer is handed on, so that the message is never held twice.
  memmove(model.bytes.data, model.encoded[index].data, model.encoded[index].size);
  builder_truncate(&model.bytes, model.encoded[index].size);
  SWAP(*meta_graph_def, model.bytes);
  return OK;
}

static Status *run_targets(const Startup *startup, const Nodes *targets, size_t num_feeds, Session *session,
                           const RunOptions *options) {
  bool has_work = false;
  VEC_EACH (target, targets) has_work |= !node_is(*target, "NoOp") || (*target)->control_inputs.count;
  if (!has_work) return OK;
  SCOPED(mem_free_scoped) const Tensor **values = NEW_ARRAY(const Tensor *, num_feeds);
  TRY_ALLOC(values);
  for (size_t i = 0; i < num_feeds; i++) values[i] = &startup->paths.items[i];
  Request request = {.feeds = startup->feeds.items,
                     .num_feeds = (int)num_feeds,
                     .targets = targets->items,
                     .num_targets = (int)targets->count};
  return session_run(session, &request, values, options, NULL, NULL);
}

Status *saved_model_load(const LoadOptions *options, Session *session, StrBuilder *meta_graph_def) {
  Graph *graph = session_graph(session);
  Confinement *confinement = &session_runtime(session)->confinement;
  if (confinement->is_on && !confinement->folder)
    TRY(confinement_set_folder(confinement, options->directory));
  CONFINE(confinement);
  SCOPED(startup_free) Startup startup = {0};
  Status *status = prepare(&startup, options, graph, meta_graph_def);
  size_t num_feeds = startup.feeds.count, num_assets = num_feeds - startup.restores.count;
  if (!status) status = run_targets(&startup, &startup.restores, num_feeds, session, &options->run);
  if (!status) status = run_targets(&startup, &startup.inits, num_assets, session, &options->run);
  if (!status) session_runtime(session)->model_source = &TAKE(startup.source)->object;
  LOCK(&graph->mutex);
  if (status && startup.is_imported) graph_undo_import(graph, &startup.imported);
  return status;
}
