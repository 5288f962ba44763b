// The functions of an eager context, and the graphs that it collects.
#include "api/eager/eager.h"
#include "api/graph/graph.h"
#include "cluster/cluster.h"
#include "graph/function.h"
#include "graph/graph_def.h"
#include "runtime/eager/prepared.h"

void TFE_ContextAddFunction(TFE_Context *ctx, TF_Function *function, TF_Status *status) {
  if (!context_is_given(ctx, status)) return;
  report(status, function ? context_add_function(ctx, function_of(function))
                          : fail(INVALID_ARGUMENT, "function is NULL"));
}

static Status *add_encoded(Context *context, const char *data, size_t size) {
  Str bytes;
  SCOPED(function_release_scoped) Function *function = NULL;
  TRY(client_bytes(data, size, &bytes));
  TRY(function_from_encoded(bytes, &function));
  TRY(function_check_encoding(function));
  return context_add_function(context, function);
}

void TFE_ContextAddFunctionDef(TFE_Context *ctx, const char *serialized_function_def, size_t size,
                               TF_Status *status) {
  if (context_is_given(ctx, status)) report(status, add_encoded(ctx, serialized_function_def, size));
}

void TFE_ContextRemoveFunction(TFE_Context *ctx, const char *name, TF_Status *status) {
  if (context_is_given(ctx, status) && report(status, context_remove_function(ctx, name ? name : "")) &&
      !TFE_ContextHasFunction(ctx, name))
    cluster_forget_function(ctx, name);
}

static Status *find_function(Context *ctx, const char *name, Function **function) {
  REQUIRE_GIVEN(ctx);
  REQUIRE_GIVEN(name);
  *function = library_find(ctx->runtime.library, str_of(name));
  REQUIRE_OR(NOT_FOUND, *function, "Unable to find a function named '%s'", name);
  return OK;
}

unsigned char TFE_ContextHasFunction(TFE_Context *ctx, const char *name) {
  SCOPED(function_release_scoped) Function *function = NULL;
  return succeeded(find_function(ctx, name, &function));
}

TF_Function *TFE_ContextGetFunction(TFE_Context *ctx, const char *name, TF_Status *status) {
  SCOPED(mem_free_scoped) TF_Function *result = NEW(TF_Function);
  return report(status, result ? find_function(ctx, name, &result->function) : out_of_memory()) ? TAKE(result)
                                                                                                : NULL;
}

static Status *export_function(Context *context, const char *name, bool with_definition, TF_Buffer *buffer) {
  SCOPED(function_release_scoped) Function *function = NULL;
  SCOPED(builder_free) StrBuilder bytes = {0};
  TRY(find_function(context, name, &function));
  if (with_definition) builder_add(&bytes, function_encoded(function));
  return buffer_fill(buffer, &bytes);
}

void TFE_ContextGetFunctionDef(TFE_Context *ctx, const char *function_name, TF_Buffer *buf,
                               TF_Status *status) {
  report(status, export_function(ctx, function_name, true, buf));
}

// Functions that are made in C have no stack traces, so the message is empty.
void TFE_ContextGetGraphDebugInfo(TFE_Context *ctx, const char *function_name, TF_Buffer *buf,
                                  TF_Status *status) {
  report(status, export_function(ctx, function_name, false, buf));
}

static void collect_graphs(Context *context, bool enable) {
  if (context) context->collects_graphs = enable;
}

void TFE_ContextEnableRunMetadata(TFE_Context *ctx) { collect_graphs(ctx, true); }
void TFE_ContextDisableRunMetadata(TFE_Context *ctx) { collect_graphs(ctx, false); }
void TFE_ContextEnableGraphCollection(TFE_Context *ctx) { collect_graphs(ctx, true); }
void TFE_ContextDisableGraphCollection(TFE_Context *ctx) { collect_graphs(ctx, false); }

static Status *write_graphs(Context *context, const Node *call, StrBuilder *out) {
  const FunctionBody *body;
  TRY(function_instantiate(call->function, context->runtime.library, &call->attrs, &body));
  SCOPED(builder_free) StrBuilder encoded = {0};
  LOCK(&body->graph->mutex);
  TRY(graph_encode(body->graph, &encoded));
  Str graph = builder_str(&encoded);
  PbFunctionGraphs graphs = {
      .partition_graphs = {&graph, 1}, .pre_optimization_graph = graph, .post_optimization_graph = graph};
  PB_ENCODE(RunMetadata, &((PbRunMetadata){.function_graphs = {&graphs, 1}}), out);
  return OK;
}

static Status *export_metadata(Context *context, TF_Buffer *buffer) {
  SCOPED(builder_free) StrBuilder bytes = {0};
  Status *status = OK;
  __typeof__(context->collected) exported = {0};
  mutex_lock(&context->mutex);
  VEC_EACH (prepared, &context->collected)
    if (!status) status = write_graphs(context, &(*prepared)->node, &bytes);
  if (!status) status = buffer_fill(buffer, &bytes);
  if (!status) SWAP(exported, context->collected);
  mutex_unlock(&context->mutex);
  VEC_EACH (prepared, &exported) prepared_release(*prepared);
  vec_free(&exported);
  return status;
}

void TFE_ContextExportRunMetadata(TFE_Context *ctx, TF_Buffer *buf, TF_Status *status) {
  if (context_is_given(ctx, status) && report(status, executor_wait(context_choice(ctx).executor)))
    report(status, export_metadata(ctx, buf));
}
