// The targets that import a graph and run it.
#include "api/graph/session.h"
#include "base/file.h"
#include "fuzz.h"

enum { MAX_FEEDS = 24, MAX_FETCHES = 16, MAX_RUNS = 8, OPEN_SIZE = 2, TIMEOUT_MS = 30 };

typedef struct Trial {
  TF_Graph *graph;
  TF_Session *session;
  TF_Output feeds[MAX_FEEDS];
  TF_Tensor *values[MAX_FEEDS];
  int num_feeds;
} Trial;

static void drop_feeds(Trial *trial) {
  while (trial->num_feeds) TF_DeleteTensor(trial->values[--trial->num_feeds]);
}

static void trial_free(Trial *trial) {
  drop_feeds(trial);
  if (trial->session) TF_DeleteSession(trial->session, NULL);
  TF_DeleteGraph(trial->graph);
}

static Status *trial_open(Trial *trial, Str graph_def) {
  SCOPED(status_clear) TF_Status status = {0};
  TRY_ALLOC(trial->graph = TF_NewGraph());
  TF_GraphImportGraphDef(trial->graph, &(TF_Buffer){graph_def.data, graph_def.size}, NULL, &status);
  TRY(status_take(&status));
  TF_SessionOptions options = {{.threads = 1, .timeout_ms = TIMEOUT_MS}, .confinement = {.is_on = true}};
  trial->session = TF_NewSession(trial->graph, &options, &status);
  return status_take(&status);
}

static const Nodes *nodes_of(const Trial *trial) { return &graph_of(trial->graph)->nodes; }

static void feed(Trial *trial, Node *node, const Tensor *value) {
  if (trial->num_feeds < MAX_FEEDS && succeeded(tensor_export(value, &trial->values[trial->num_feeds])))
    trial->feeds[trial->num_feeds++] = output_of((Port){node, 0});
}

static void feed_placeholder(Trial *trial, Node *node) {
  Shape shape = *attr_shape(&node->attrs, "shape");
  if (shape.rank == UNKNOWN) shape = SCALAR_SHAPE;
  for (int i = 0; i < shape.rank; i++)
    if (shape.dims[i] == UNKNOWN) shape.dims[i] = OPEN_SIZE;
  SCOPED(tensor_release) Tensor value = {0};
  if (!succeeded(tensor_zeros(&value, node->output_types[0], &shape))) return;
  if (value.dtype == DT_INT32 || value.dtype == DT_INT64 || value.dtype == DT_BOOL)
    for (int64_t i = 0; i < tensor_count(&value); i++) tensor_set_int(&value, i, (i + node->id) % 3);
  feed(trial, node, &value);
}

// Runs a node, and reads all of its results.
static void run(Trial *trial, Node *node) {
  TF_Output fetches[MAX_FETCHES];
  TF_Tensor *results[MAX_FETCHES] = {0};
  int count = MIN(node->num_outputs, MAX_FETCHES);
  for (int i = 0; i < count; i++) fetches[i] = output_of((Port){node, i});
  const TF_Operation *operation = (TF_Operation *)node;
  SCOPED(status_clear) TF_Status status = {0};
  TF_SessionRun(trial->session, NULL, trial->feeds, trial->values, trial->num_feeds, fetches, results, count,
                &operation, 1, NULL, &status);
  EXPECT(TF_GetCode(&status) == TF_RESOURCE_EXHAUSTED ||
         !str_starts_with(str_of(TF_Message(&status)), "Out of memory"));
  for (int i = 0; i < count && results[i]; i++) {
    SCOPED(tensor_release) Tensor copy = {0};
    status_free(tensor_copy(&copy, &results[i]->tensor));
    TF_DeleteTensor(results[i]);
  }
}

static bool is_last(Node *node) {
  for (int i = 0; i < node->num_outputs; i++)
    if (TF_OperationOutputNumConsumers(output_of((Port){node, i}))) return false;
  return !TF_OperationNumControlOutputs((TF_Operation *)node);
}

static void run_gradient(Trial *trial, Node *node) {
  TF_Output y = output_of((Port){node, 0}), gradient = {0};
  if (!node->num_outputs || !trial->num_feeds) return;
  TF_AddGradients(trial->graph, &y, 1, trial->feeds, 1, NULL, NULL, &gradient);
  if (gradient.oper) run(trial, node_of(gradient.oper));
}

// Runs the final nodes from last to first, since initialisers come last; then a gradient; then exports.
void fuzz_graph(Str input) {
  SCOPED(trial_free) Trial trial = {0};
  if (!succeeded(trial_open(&trial, input))) return;
  VEC_EACH (node, nodes_of(&trial))
    if (node_is(*node, "Placeholder")) feed_placeholder(&trial, *node);
  Node *result = NULL;
  for (size_t i = nodes_of(&trial)->count, runs = 0; i-- && runs < MAX_RUNS;) {
    Node *node = nodes_of(&trial)->items[i];
    if (!is_last(node)) continue;
    run(&trial, node), runs++;
    if (!result && node->num_outputs) result = node;
  }
  if (result) run_gradient(&trial, result);
  TF_Buffer exported = {0};
  TF_GraphToGraphDef(trial.graph, &exported, NULL);
  mem_free((void *)exported.data);
}

static void run_each_op(Trial *trial) {
  int runs = 0;
  VEC_EACH (node, nodes_of(trial))
    if (!node_is(*node, "Const") && !node_is(*node, "Placeholder") && runs++ < MAX_RUNS) run(trial, *node);
}

// A few ops on constants, which are folded; and then the same, with the constants fed.
void fuzz_kernels(Str input) {
  SCOPED(trial_free) Trial trial = {0};
  if (!succeeded(trial_open(&trial, input))) return;
  run_each_op(&trial);
  VEC_EACH (node, nodes_of(&trial))
    if (node_is(*node, "Const")) feed(&trial, *node, attr_tensor(&(*node)->attrs, "value"));
  run_each_op(&trial);
}

void fuzz_decoder(Str input) {
  static Trial trial;
  if (!trial.session) {
    SCOPED(builder_free) StrBuilder path = {0};
    SCOPED(builder_free) StrBuilder graph_def = {0};
    builder_format(&path, "%s.pb", target->name);
    EXPECT(unless_out_of_memory(file_read_all(builder_text(&path), &graph_def)));
    EXPECT(unless_out_of_memory(trial_open(&trial, builder_str(&graph_def))));
  }
  SCOPED(tensor_release) Tensor bytes = {0};
  EXPECT(succeeded(tensor_alloc(&bytes, DT_STRING, &SCALAR_SHAPE)) &&
         succeeded(tstring_set(bytes.data, input)));
  feed(&trial, graph_find(graph_of(trial.graph), str_of("bytes")), &bytes);
  VEC_EACH (node, nodes_of(&trial))
    if (is_last(*node)) run(&trial, *node);
  drop_feeds(&trial);
}

// Its graph reads the file.
void fuzz_records(Str input) {
  write_whole("records", input);
  fuzz_decoder(input);
}
