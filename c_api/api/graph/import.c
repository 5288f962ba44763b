// Importing a GraphDef: the options, the call and its results.
#include "api/graph/graph.h"
#include "graph/graph_def.h"
#include "proto/schema.h"

struct TF_ImportGraphDefOptions {
  ImportOptions options;
  Arena texts;
  bool failed;  // A setter ran out of memory.
};

struct TF_ImportGraphDefResults {
  ImportResults results;
  Arena arena;
  const char **missing_names;
  int *missing_indexes;
};

TF_ImportGraphDefOptions *TF_NewImportGraphDefOptions(void) { return NEW(TF_ImportGraphDefOptions); }

void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions *opts) {
  if (!opts) return;
  import_options_free(&opts->options);
  arena_free(&opts->texts);
  mem_free(opts);
}

static const char *keep(TF_ImportGraphDefOptions *opts, const char *text) {
  const char *copy = arena_strdup(&opts->texts, text ? text : "");
  opts->failed |= !copy;
  return copy;
}

void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions *opts, const char *prefix) {
  if (opts) opts->options.prefix = keep(opts, prefix);
}

void TF_ImportGraphDefOptionsSetDefaultDevice(TF_ImportGraphDefOptions *opts, const char *device) {
  if (opts) opts->options.default_device = keep(opts, device);
}

void TF_ImportGraphDefOptionsSetUniquifyNames(TF_ImportGraphDefOptions *opts, unsigned char uniquify_names) {
  if (opts) opts->options.uniquify_names = uniquify_names;
}

void TF_ImportGraphDefOptionsSetUniquifyPrefix(TF_ImportGraphDefOptions *opts,
                                               unsigned char uniquify_prefix) {
  if (opts) opts->options.uniquify_prefix = uniquify_prefix;
}

void TF_ImportGraphDefOptionsSetValidateColocationConstraints(TF_ImportGraphDefOptions *opts,
                                                              unsigned char enable) {
  if (opts) opts->options.allow_absent_colocation = !enable;
}

#define APPEND(list, ...) \
  if (opts && !VEC_PUSH(&opts->options.list, __VA_ARGS__)) opts->failed = true

void TF_ImportGraphDefOptionsAddInputMapping(TF_ImportGraphDefOptions *opts, const char *src_name,
                                             int src_index, TF_Output dst) {
  APPEND(mappings, (InputMapping){{keep(opts, src_name), src_index}, port_of(dst)});
}

void TF_ImportGraphDefOptionsRemapControlDependency(TF_ImportGraphDefOptions *opts, const char *src_name,
                                                    TF_Operation *dst) {
  TF_ImportGraphDefOptionsAddInputMapping(opts, src_name, CONTROL_EDGE, (TF_Output){dst, CONTROL_EDGE});
}

void TF_ImportGraphDefOptionsAddControlDependency(TF_ImportGraphDefOptions *opts, TF_Operation *oper) {
  APPEND(control_dependencies, node_of(oper));
}

void TF_ImportGraphDefOptionsAddReturnOutput(TF_ImportGraphDefOptions *opts, const char *oper_name,
                                             int index) {
  APPEND(return_outputs, (TensorName){keep(opts, oper_name), index});
}

void TF_ImportGraphDefOptionsAddReturnOperation(TF_ImportGraphDefOptions *opts, const char *oper_name) {
  APPEND(return_nodes, (TensorName){keep(opts, oper_name), CONTROL_EDGE});
}

int TF_ImportGraphDefOptionsNumReturnOutputs(const TF_ImportGraphDefOptions *opts) {
  return opts ? (int)opts->options.return_outputs.count : 0;
}

int TF_ImportGraphDefOptionsNumReturnOperations(const TF_ImportGraphDefOptions *opts) {
  return opts ? (int)opts->options.return_nodes.count : 0;
}

static Status *import(TF_Graph *graph, const TF_Buffer *graph_def, const TF_ImportGraphDefOptions *options,
                      ImportResults *results) {
  LOCK_GRAPH(graph);
  REQUIRE_GIVEN(graph_def);
  TRY_ALLOC(!options || !options->failed);
  return graph_import(graph_of(graph), buffer_str(graph_def),
                      options ? &options->options : &(ImportOptions){0}, results);
}

void TF_GraphImportGraphDef(TF_Graph *graph, const TF_Buffer *graph_def,
                            const TF_ImportGraphDefOptions *options, TF_Status *status) {
  report(status, import(graph, graph_def, options, NULL));
}

static Status *import_for_outputs(TF_Graph *graph, const TF_Buffer *graph_def,
                                  const TF_ImportGraphDefOptions *options, TF_Output *outputs, int count) {
  int asked = TF_ImportGraphDefOptionsNumReturnOutputs(options);
  REQUIRE(count == asked, "Expected 'num_return_outputs' to be %d, got %d", asked, count);
  REQUIRE(outputs || !count, "'return_outputs' must be preallocated to length %d", count);
  SCOPED(import_results_free) ImportResults results = {0};
  TRY(import(graph, graph_def, options, &results));
  for (int i = 0; i < count; i++) outputs[i] = output_of(results.outputs.items[i]);
  return OK;
}

void TF_GraphImportGraphDefWithReturnOutputs(TF_Graph *graph, const TF_Buffer *graph_def,
                                             const TF_ImportGraphDefOptions *options,
                                             TF_Output *return_outputs, int num_return_outputs,
                                             TF_Status *status) {
  report(status, import_for_outputs(graph, graph_def, options, return_outputs, num_return_outputs));
}

void TF_DeleteImportGraphDefResults(TF_ImportGraphDefResults *results) {
  if (!results) return;
  import_results_free(&results->results);
  arena_free(&results->arena);
  mem_free(results);
}
DEFINE_SCOPED(TF_ImportGraphDefResults, TF_DeleteImportGraphDefResults)

// The results outlive the options, whose names are copied first so that nothing can fail after the import.
static Status *import_for_results(TF_Graph *graph, const TF_Buffer *graph_def,
                                  const TF_ImportGraphDefOptions *options,
                                  TF_ImportGraphDefResults **results) {
  SCOPED(TF_DeleteImportGraphDefResults_scoped)
  TF_ImportGraphDefResults *made = NEW(TF_ImportGraphDefResults);
  TRY_ALLOC(made && !(options && options->failed));
  size_t count = options ? options->options.mappings.count : 0;
  const InputMapping *mappings = count ? options->options.mappings.items : NULL;
  TRY_ALLOC(made->missing_names = ARENA_NEW(&made->arena, const char *, count));
  TRY_ALLOC(made->missing_indexes = ARENA_NEW(&made->arena, int, count));
  for (size_t i = 0; i < count; i++)
    TRY_ALLOC(made->missing_names[i] = arena_strdup(&made->arena, mappings[i].from.node));
  TRY(import(graph, graph_def, options, &made->results));
  const TensorName *missing = made->results.missing_mappings.items;
  for (size_t i = 0, kept = 0; i < count && kept < made->results.missing_mappings.count; i++) {
    if (mappings[i].from.node != missing[kept].node) continue;
    made->missing_names[kept] = made->missing_names[i];
    made->missing_indexes[kept++] = mappings[i].from.index;
  }
  *results = TAKE(made);
  return OK;
}

TF_ImportGraphDefResults *TF_GraphImportGraphDefWithResults(TF_Graph *graph, const TF_Buffer *graph_def,
                                                            const TF_ImportGraphDefOptions *options,
                                                            TF_Status *status) {
  TF_ImportGraphDefResults *results = NULL;
  report(status, import_for_results(graph, graph_def, options, &results));
  return results;
}

TF_ImportGraphDefResults *TF_GraphImportGraphDefWithResultsNoSerialization(
    TF_Graph *graph, const TF_Buffer *graph_def, const TF_ImportGraphDefOptions *options, TF_Status *status) {
  report(status, fail(UNIMPLEMENTED,
                      "This call takes an object of TensorFlow's C++ library. Serialize the "
                      "GraphDef, and call TF_GraphImportGraphDefWithResults."));
  return NULL;
}

void TF_ImportGraphDefResultsReturnOutputs(TF_ImportGraphDefResults *results, int *num_outputs,
                                           TF_Output **outputs) {
  if (num_outputs) *num_outputs = results ? (int)results->results.outputs.count : 0;
  if (outputs) *outputs = results ? (TF_Output *)results->results.outputs.items : NULL;
}

void TF_ImportGraphDefResultsReturnOperations(TF_ImportGraphDefResults *results, int *num_opers,
                                              TF_Operation ***opers) {
  if (num_opers) *num_opers = results ? (int)results->results.nodes.count : 0;
  if (opers) *opers = results ? (TF_Operation **)results->results.nodes.items : NULL;
}

void TF_ImportGraphDefResultsMissingUnusedInputMappings(TF_ImportGraphDefResults *results,
                                                        int *num_missing_unused_input_mappings,
                                                        const char ***src_names, int **src_indexes) {
  if (num_missing_unused_input_mappings)
    *num_missing_unused_input_mappings = results ? (int)results->results.missing_mappings.count : 0;
  if (src_names) *src_names = results ? results->missing_names : NULL;
  if (src_indexes) *src_indexes = results ? results->missing_indexes : NULL;
}

static Status *from_text(const char *text, size_t length, TF_Buffer **buffer) {
  Str source;
  TRY(client_bytes(text, length, &source));
  SCOPED(builder_free) StrBuilder wire = {0};
  TRY(status_prefix(pb_from_text(pb_GraphDef(), source, &wire), "Invalid GraphDef text: "));
  return buffer_export(&wire, buffer);
}

TF_Buffer *TFC_GraphDefFromText(const char *text, size_t length, TF_Status *status) {
  TF_Buffer *buffer = NULL;
  report(status, from_text(text, length, &buffer));
  return buffer;
}
