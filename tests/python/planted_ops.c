// Stands in front of a real library, and computes a model wrongly in the way that the environment says.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <tf_c_api.h>

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

// Every op named $WRONG_OP becomes $OTHER_OP, a name of the same length.
void TF_GraphImportGraphDef(TF_Graph *graph, const TF_Buffer *graph_def,
                            const TF_ImportGraphDefOptions *options, TF_Status *status) {
  const char *wrong = getenv("WRONG_OP"), *other = getenv("OTHER_OP");
  char *bytes = (char *)graph_def->data;
  size_t size = wrong ? strlen(wrong) : 0;
  for (size_t at = 2; wrong && other && at + size <= graph_def->length; at++) {
    bool is_op_field = bytes[at - 2] == 0x12 && (size_t)bytes[at - 1] == size;
    if (is_op_field && memcmp(bytes + at, wrong, size) == 0) memcpy(bytes + at, other, size);
  }
  REAL(TF_GraphImportGraphDef)(graph, graph_def, options, status);
}

TF_Session *TF_LoadSessionFromSavedModel(const TF_SessionOptions *session_options,
                                         const TF_Buffer *run_options, const char *export_dir,
                                         const char *const *tags, int tags_len, TF_Graph *graph,
                                         TF_Buffer *meta_graph_def, TF_Status *status) {
  const char *other = getenv("OTHER_MODEL");
  return REAL(TF_LoadSessionFromSavedModel)(session_options, run_options, other ? other : export_dir, tags,
                                            tags_len, graph, meta_graph_def, status);
}

static bool copies(TF_Output output, const char *name) {
  if (!TF_OperationNumInputs(output.oper)) return false;
  return strstr(TF_OperationName(TF_OperationInput((TF_Input){output.oper, 0}).oper), name);
}

// With $WRONG_FUSION, the nodes named "late" are off by one, unless the one named "fused" is fetched.
void TF_SessionRun(TF_Session *session, const TF_Buffer *run_options, const TF_Output *inputs,
                   TF_Tensor *const *input_values, int ninputs, const TF_Output *outputs,
                   TF_Tensor **output_values, int noutputs, const TF_Operation *const *target_opers,
                   int ntargets, TF_Buffer *run_metadata, TF_Status *status) {
  if (getenv("CRASH")) abort();
  REAL(TF_SessionRun)(session, run_options, inputs, input_values, ninputs, outputs, output_values, noutputs,
                      target_opers, ntargets, run_metadata, status);
  if (!getenv("WRONG_FUSION") || TF_GetCode(status) != TF_OK) return;
  for (int i = 0; i < noutputs; i++)
    if (copies(outputs[i], "fused")) return;
  for (int i = 0; i < noutputs; i++) {
    if (!copies(outputs[i], "late") && !copies(outputs[i], "y_out")) continue;
    float value = *(float *)TF_TensorData(output_values[i]) + 1;
    TF_DeleteTensor(output_values[i]);
    output_values[i] = TF_AllocateTensor(TF_FLOAT, NULL, 0, sizeof value);
    *(float *)TF_TensorData(output_values[i]) = value;
  }
}
