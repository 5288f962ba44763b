// What a SavedModel says of itself, in plain structs.
#include <stdlib.h>

#include "api/graph/tensor_info.h"

struct TFC_ModelInfo {
  SavedModel model;  // Its arena holds the structs.
  TFC_MetaGraph *meta_graphs;
};

void TFC_DeleteModelInfo(TFC_ModelInfo *info) {
  if (info) saved_model_free(&info->model);
  mem_free(info);
}

// Signatures and tensors both start with their key, so lists of either are handled alike.
static const char *key_at(const void *list, int index) { return *((const char *const *const *)list)[index]; }
static int compare_keys(const void *a, const void *b) { return strcmp(key_at(a, 0), key_at(b, 0)); }

static Status *describe_tensors(Arena *arena, const PbTensorInfoEntry *entries, size_t count, int *length,
                                const TFC_TensorInfo *const **result) {
  const TFC_TensorInfo **list = ARENA_NEW(arena, const TFC_TensorInfo *, count);
  TRY_ALLOC(*result = list);
  for (size_t i = 0; i < count; i++) {
    const PbTensorInfo *proto = entries[i].value ? entries[i].value : &(PbTensorInfo){0};
    TRY(describe_signature_tensor(arena, entries[i].key, proto, &list[i]));
  }
  qsort(list, count, sizeof(void *), compare_keys);
  *length = (int)count;
  return OK;
}

static Status *describe_signature(Arena *arena, const PbSignatureEntry *entry, const TFC_Signature **result) {
  const PbSignatureDef *proto = entry->value ? entry->value : &(PbSignatureDef){0};
  TFC_Signature *signature = ARENA_NEW(arena, TFC_Signature, 1);
  TRY_ALLOC(*result = signature);
  TRY(keep_text(arena, entry->key, &signature->key));
  TRY(keep_text(arena, proto->method_name, &signature->method_name));
  TRY(describe_tensors(arena, proto->inputs.items, proto->inputs.count, &signature->num_inputs,
                       &signature->inputs));
  return describe_tensors(arena, proto->outputs.items, proto->outputs.count, &signature->num_outputs,
                          &signature->outputs);
}

static Status *describe_meta_graph(Arena *arena, const PbMetaGraphDef *proto, TFC_MetaGraph *meta_graph) {
  const char **tags = ARENA_NEW(arena, const char *, proto->meta_info_def->tags.count);
  const TFC_Signature **signatures = ARENA_NEW(arena, const TFC_Signature *, proto->signature_def.count);
  TRY_ALLOC(tags && signatures);
  *meta_graph = (TFC_MetaGraph){
      .tags = tags, .signatures = signatures, .graph_def = {proto->graph_def.data, proto->graph_def.size}};
  VEC_EACH (tag, &proto->meta_info_def->tags) TRY(keep_text(arena, *tag, &tags[meta_graph->num_tags++]));
  VEC_EACH (entry, &proto->signature_def) {
    if (!str_starts_with(entry->key, "__saved_model_"))
      TRY(describe_signature(arena, entry, &signatures[meta_graph->num_signatures++]));
  }
  qsort(signatures, (size_t)meta_graph->num_signatures, sizeof(void *), compare_keys);
  Str init, restore = proto->saver_def ? proto->saver_def->restore_op_name : str_of("");
  TRY(meta_graph_init_op(proto, arena, &init));
  TRY(keep_text(arena, tensor_name_split(init, &(int){0}), &meta_graph->init_op));
  TRY(keep_text(arena, tensor_name_split(restore, &(int){0}), &meta_graph->restore_op));
  return keep_text(arena, proto->meta_info_def->tensorflow_version, &meta_graph->tensorflow_version);
}

static Status *read_info(const char *export_dir, TFC_ModelInfo *info) {
  TRY_ALLOC(info);
  REQUIRE_GIVEN(export_dir);
  SavedModel *model = &info->model;
  TRY(saved_model_read(export_dir, model));
  TRY_ALLOC(info->meta_graphs = ARENA_NEW(&model->arena, TFC_MetaGraph, model->count));
  for (int i = 0; i < model->count; i++)
    TRY(describe_meta_graph(&model->arena, &model->meta_graphs[i], &info->meta_graphs[i]));
  return OK;
}

TFC_ModelInfo *TFC_ReadModelInfo(const char *export_dir, TF_Status *status) {
  TFC_ModelInfo *info = NEW(TFC_ModelInfo);
  if (!report(status, read_info(export_dir, info))) TFC_DeleteModelInfo(TAKE(info));
  return info;
}

const TFC_MetaGraph *TFC_ModelInfoMetaGraph(const TFC_ModelInfo *info, int index) {
  return info && index >= 0 && index < info->model.count ? &info->meta_graphs[index] : NULL;
}

static Status *find_meta_graph(const TFC_ModelInfo *info, const char *const *tags, int num_tags, int *index) {
  REQUIRE_GIVEN(info);
  REQUIRE_ARRAY(tags, num_tags);
  if (num_tags) return saved_model_find(&info->model, tags, num_tags, index);
  return info->model.count == 1 ? OK : saved_model_find(&info->model, (const char *[]){"serve"}, 1, index);
}

const TFC_MetaGraph *TFC_FindMetaGraph(const TFC_ModelInfo *info, const char *const *tags, int num_tags,
                                       TF_Status *status) {
  int index = 0;
  return report(status, find_meta_graph(info, tags, num_tags, &index)) ? TFC_ModelInfoMetaGraph(info, index)
                                                                       : NULL;
}

// A NULL key stands for `usual`, or else for the only item.
static Status *find_key(const void *list, int count, const char *key, const char *usual, const char *noun,
                        int *index) {
  const char *wanted = key ? key : usual;
  for (*index = 0; wanted && *index < count; ++*index)
    if (text_equal(key_at(list, *index), wanted)) return OK;
  *index = 0;
  if (!key && count == 1) return OK;
  SCOPED(builder_free) StrBuilder keys = {0};
  for (int i = 0; i < count; i++) builder_format(&keys, "%s'%s'", i ? ", " : "", key_at(list, i));
  REQUIRE_OR(NOT_FOUND, count, "There are no %ss", noun);
  REQUIRE(key, "Name one of the %ss: %s", noun, builder_text(&keys));
  return fail(NOT_FOUND, "There is no %s '%s'. The %ss are: %s", noun, key, noun, builder_text(&keys));
}

static Status *find_signature(const TFC_MetaGraph *meta_graph, const char *key,
                              const TFC_Signature **signature) {
  REQUIRE_GIVEN(meta_graph);
  int index;
  TRY(find_key(meta_graph->signatures, meta_graph->num_signatures, key, "serving_default", "signature",
               &index));
  *signature = meta_graph->signatures[index];
  return OK;
}

const TFC_Signature *TFC_FindSignature(const TFC_MetaGraph *meta_graph, const char *key, TF_Status *status) {
  const TFC_Signature *signature = NULL;
  report(status, find_signature(meta_graph, key, &signature));
  return signature;
}

// A whole tensor comes before a part that has the same key.
static const TFC_TensorInfo *find_part(const TFC_TensorInfo *const *list, int count, const char *key) {
  for (int i = 0; i < count; i++)
    if (text_equal(list[i]->key, key)) return list[i];
  for (int i = 0; i < count; i++) {
    const TFC_TensorInfo *part = find_part(list[i]->parts, list[i]->num_parts, key);
    if (part) return part;
  }
  return NULL;
}

static Status *find_tensor(const TFC_Signature *signature, bool is_input, TF_Graph *graph, const char *key,
                           Port *port) {
  REQUIRE_GIVEN(signature);
  const TFC_TensorInfo *const *list = is_input ? signature->inputs : signature->outputs;
  int count = is_input ? signature->num_inputs : signature->num_outputs, index;
  const TFC_TensorInfo *found = key ? find_part(list, count, key) : NULL;
  if (!found) {
    TRY(find_key(list, count, key, NULL, is_input ? "input" : "output", &index));
    found = list[index];
  }
  REQUIRE(!found->num_parts, "'%s' has several parts: give the key of one, such as '%s'", found->key,
          found->parts[0]->key);
  LOCK_GRAPH(graph);
  return graph_find_port(graph_of(graph), str_of(found->name), port);
}

TF_Output TFC_SignatureInput(const TFC_Signature *signature, TF_Graph *graph, const char *key,
                             TF_Status *status) {
  Port port = {0};
  report(status, find_tensor(signature, true, graph, key, &port));
  return output_of(port);
}

TF_Output TFC_SignatureOutput(const TFC_Signature *signature, TF_Graph *graph, const char *key,
                              TF_Status *status) {
  Port port = {0};
  report(status, find_tensor(signature, false, graph, key, &port));
  return output_of(port);
}

Status *meta_graph_proto(const TFC_ModelInfo *info, const TFC_MetaGraph *meta_graph,
                         const PbMetaGraphDef **proto) {
  REQUIRE_GIVEN(info);
  for (int i = 0; i < info->model.count; i++) {
    *proto = &info->model.meta_graphs[i];
    if (meta_graph == &info->meta_graphs[i]) return OK;
  }
  return fail(INVALID_ARGUMENT, "The meta graph is not one of this model's");
}

static Status *import(TF_Graph *graph, const TFC_ModelInfo *info, const TFC_MetaGraph *meta_graph) {
  LOCK_GRAPH(graph);
  const PbMetaGraphDef *proto;
  TRY(meta_graph_proto(info, meta_graph, &proto));
  return meta_graph_import(proto, NULL, graph_of(graph), NULL);
}

void TFC_GraphImportMetaGraph(TF_Graph *graph, const TFC_ModelInfo *info, const TFC_MetaGraph *meta_graph,
                              TF_Status *status) {
  report(status, import(graph, info, meta_graph));
}
