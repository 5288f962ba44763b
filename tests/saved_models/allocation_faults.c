// Loads, runs and copies a SavedModel while allocations fail.
//
//   allocation_faults MODEL SIGNATURE STRIDE
#include "../hardening/faults.h"

enum { MAX_TENSORS = 16 };

typedef struct Held {
  TFC_ModelInfo *info;
  TF_Graph *graph, *copy;
  TF_SessionOptions *options;
  TF_Session *session;
  TF_Buffer *meta_graph, *graph_def;
  TF_Tensor *feeds[MAX_TENSORS], *results[MAX_TENSORS];
} Held;

static Held held;
static const char *folder, *key;

static TF_Tensor *zeros(const TFC_TensorInfo *info) {
  int64_t dims[MAX_TENSORS];
  size_t size = info->dtype == TF_STRING ? sizeof(TF_TString) : TF_DataTypeSize(info->dtype);
  for (int i = 0; i < info->num_dims; i++) size *= (size_t)(dims[i] = info->dims[i] < 0 ? 2 : info->dims[i]);
  TF_Tensor *tensor = TF_AllocateTensor(info->dtype, dims, info->num_dims, size);
  if (tensor) memset(TF_TensorData(tensor), 0, size);
  return tensor;
}

static TF_Code play(void) {
  const TFC_MetaGraph *meta;
  const TFC_Signature *signature;
  STEP(held.info = TFC_ReadModelInfo(folder, status));
  STEP(meta = TFC_FindMetaGraph(held.info, NULL, 0, status));
  STEP(signature = TFC_FindSignature(meta, key, status));
  MADE((held.graph = TF_NewGraph()) && (held.copy = TF_NewGraph()) &&
       (held.options = TF_NewSessionOptions()));
  MADE((held.meta_graph = TF_NewBuffer()) && (held.graph_def = TF_NewBuffer()));
  TFC_SessionOptionsSetThreads(held.options, 1);
  STEP(held.session = TF_LoadSessionFromSavedModel(held.options, NULL, folder, meta->tags, meta->num_tags,
                                                   held.graph, held.meta_graph, status));
  TF_Output inputs[MAX_TENSORS], outputs[MAX_TENSORS];
  for (int i = 0; i < signature->num_inputs; i++) {
    STEP(inputs[i] = TFC_SignatureInput(signature, held.graph, signature->inputs[i]->key, status));
    MADE(held.feeds[i] = zeros(signature->inputs[i]));
  }
  for (int i = 0; i < signature->num_outputs; i++) {
    STEP(outputs[i] = TFC_SignatureOutput(signature, held.graph, signature->outputs[i]->key, status));
    STEP(TF_GraphGetTensorNumDims(held.graph, outputs[i], status));
  }
  STEP(TF_SessionRun(held.session, NULL, inputs, held.feeds, signature->num_inputs, outputs, held.results,
                     signature->num_outputs, NULL, 0, NULL, status));
  for (int i = 0; i < signature->num_outputs; i++) digest_tensor(held.results[i]);
  STEP(TF_GraphToGraphDef(held.graph, held.graph_def, status));
  STEP(TF_GraphImportGraphDef(held.copy, held.graph_def, NULL, status));
  digest_bytes(held.graph_def->data, held.graph_def->length);
  return TF_OK;
}

static void clean_up(void) {
  for (int i = 0; i < MAX_TENSORS; i++) {
    TF_DeleteTensor(held.feeds[i]);
    TF_DeleteTensor(held.results[i]);
  }
  TF_DeleteSession(held.session, status);
  TF_DeleteSessionOptions(held.options);
  TF_DeleteBuffer(held.meta_graph);
  TF_DeleteBuffer(held.graph_def);
  TF_DeleteGraph(held.graph);
  TF_DeleteGraph(held.copy);
  TFC_DeleteModelInfo(held.info);
  held = (Held){0};
}

int main(int argc, char **argv) {
  if (argc != 4) return 2;
  folder = argv[1], key = argv[2];
  return play_with_faults(play, clean_up, argv[3]);
}
