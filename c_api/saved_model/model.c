// Reads the graph file of a SavedModel, and finds things in it.
#include "saved_model/model.h"

#include "base/memory.h"
#include "proto/size_limit.h"

static Status *decode(SavedModel *model) {
  PbSavedModel proto = {0};
  REQUIRE(!str_starts_with(builder_str(&model->bytes), "version https://git-lfs"),
          "It is a Git LFS pointer; fetch the model with `git lfs pull`");
  TRY(PB_DECODE(SavedModel, builder_str(&model->bytes), &model->arena, &proto));
  model->encoded = proto.meta_graphs.items;
  TRY_ALLOC(model->meta_graphs = ARENA_NEW(&model->arena, PbMetaGraphDef, proto.meta_graphs.count));
  for (; (size_t)model->count < proto.meta_graphs.count; model->count++) {
    PbMetaGraphDef *meta_graph = &model->meta_graphs[model->count];
    TRY_ALLOC(meta_graph->meta_info_def = ARENA_NEW(&model->arena, PbMetaInfoDef, 1));
    TRY(PB_DECODE(MetaGraphDef, model->encoded[model->count], &model->arena, meta_graph));
  }
  return OK;
}

static Status *read_graph_file(const char *path, SavedModel *model) {
  TRY(file_info(path, &model->file_info));
  TRY(pb_check_size((uint64_t)model->file_info.size));
  if (text_equal(model->file_name, GRAPH_FILE)) return file_read_all(path, &model->bytes);
  SCOPED(builder_free) StrBuilder text = {0};
  TRY(file_read_all(path, &text));
  return pb_from_text(pb_SavedModel(), builder_str(&text), &model->bytes);
}

Status *saved_model_graph_file(const char *directory, const char **name) {
  static const char *const names[] = {GRAPH_FILE, TEXT_GRAPH_FILE};
  *name = NULL;
  for (size_t i = 0; !*name && i < COUNT_OF(names); i++) {
    SCOPED(mem_free_scoped) char *path = path_join(directory, names[i]);
    TRY_ALLOC(path);
    SCOPED(status_free_scoped) Status *absence = file_info(path, &(FileInfo){0});
    if (absence && absence->code != NOT_FOUND && absence->code != FAILED_PRECONDITION) return TAKE(absence);
    if (!absence) *name = names[i];
  }
  return OK;
}

Status *saved_model_read(const char *directory, SavedModel *model) {
  SCOPED(mem_free_scoped) char *staging = path_join(directory, STAGING_FOLDER);
  TRY_ALLOC(staging);
  TRY(saved_model_graph_file(directory, &model->file_name));
  TRY_ALLOC(model->directory = arena_strdup(&model->arena, model->file_name ? directory : staging));
  if (!model->file_name) TRY(saved_model_graph_file(staging, &model->file_name));
  REQUIRE_OR(NOT_FOUND, model->file_name,
             "Could not find SavedModel .pb or .pbtxt at supplied export directory path: %s", directory);
  SCOPED(mem_free_scoped) char *path = path_join(model->directory, model->file_name);
  TRY_ALLOC(path);
  Status *status = read_graph_file(path, model);
  if (!status) status = decode(model);
  if (!status || status->code != INVALID_ARGUMENT) return status;
  return status_recode(status_prefix(status, "Can't parse %s as a SavedModel: ", path), DATA_LOSS);
}

void saved_model_free(SavedModel *model) {
  builder_free(&model->bytes);
  arena_free(&model->arena);
  *model = (SavedModel){0};
}

static bool has_tags(const PbMetaInfoDef *info, const char *const *tags, int num_tags) {
  for (int i = 0; i < num_tags; i++) {
    bool is_present = false;
    VEC_EACH (tag, &info->tags) is_present |= str_is(*tag, tags[i]);
    if (!is_present) return false;
  }
  VEC_EACH (tag, &info->tags) {
    bool is_wanted = false;
    for (int i = 0; i < num_tags; i++) is_wanted |= str_is(*tag, tags[i]);
    if (!is_wanted) return false;
  }
  return true;
}

Status *saved_model_find(const SavedModel *model, const char *const *tags, int num_tags, int *index) {
  for (int i = 0; i < num_tags; i++) REQUIRE(tags[i], "Tag %d is NULL", i);
  for (*index = 0; *index < model->count; ++*index)
    if (has_tags(model->meta_graphs[*index].meta_info_def, tags, num_tags)) return OK;
  SCOPED(builder_free) StrBuilder text = {0};
  for (int i = 0; i < num_tags; i++) builder_format(&text, "%s ", tags[i]);
  builder_add_text(&text, model->count ? "}. The model has" : "}. The model has no meta graphs");
  for (int i = 0; i < model->count; i++) {
    builder_add_text(&text, " {");
    VEC_EACH (tag, &model->meta_graphs[i].meta_info_def->tags) builder_format(&text, " %.*s", STR_ARGS(*tag));
    builder_add_text(&text, " }");
  }
  return fail(NOT_FOUND, "Could not find meta graph def matching supplied tags: { %s", builder_text(&text));
}

Status *meta_graph_collection(const PbMetaGraphDef *meta_graph, const char *name, Arena *arena,
                              PbCollectionDef *collection) {
  VEC_EACH (entry, &meta_graph->collection_def) {
    if (str_is(entry->key, name)) return PB_DECODE(CollectionDef, entry->value, arena, collection);
  }
  return OK;
}

Status *meta_graph_init_op(const PbMetaGraphDef *meta_graph, Arena *arena, Str *name) {
  *name = str_of("");
  VEC_EACH (signature, &meta_graph->signature_def) {
    if (!str_is(signature->key, INIT_SIGNATURE) || !signature->value) continue;
    VEC_EACH (output, &signature->value->outputs) {
      if (!str_is(output->key, INIT_SIGNATURE) || !output->value) continue;
      *name = output->value->name;
      return OK;
    }
    return fail(FAILED_PRECONDITION, "The signature " INIT_SIGNATURE " names no op");
  }
  static const char *const keys[] = {"saved_model_main_op", "legacy_init_op"};
  for (size_t i = 0; i < COUNT_OF(keys); i++) {
    PbCollectionDef collection = {0};
    TRY(meta_graph_collection(meta_graph, keys[i], arena, &collection));
    if (!collection.node_list) continue;
    REQUIRE_OR(FAILED_PRECONDITION, collection.node_list->value.count == 1, "Expected exactly one op in %s",
               keys[i]);
    *name = collection.node_list->value.items[0];
    break;
  }
  return OK;
}

Status *meta_graph_import(const PbMetaGraphDef *meta_graph, Buffer *owner, Graph *graph,
                          ImportResults *results) {
  ImportOptions options = {
      .defers_shapes = true, .allow_absent_colocation = true, .any_names = true, .owner = owner};
  return graph_import(graph, meta_graph->graph_def, &options, results);
}
