// Runs a SavedModel's default signature, and shows its results and the time that it took.
//
//   cc run_model.c $(pytfc config --cflags --libs) -o run_model
//   ./run_model MODEL [FILE...]
//
// Each FILE holds the raw elements of one input, in order of key. An input without a file is all zeros. Sizes
// that the signature leaves open are 1 for the first axis, and 64 for any other.
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tf_c_api.h>
#include <time.h>

enum { MAX_TENSORS = 64, MAX_RANK = 16, OPEN_SIZE = 64, SHOWN = 10 };

static TF_Status *status;

static void require(bool holds, const char *message) {
  if (holds) return;
  fprintf(stderr, "run_model: %s\n", message);
  exit(1);
}

static void check(void) { require(TF_GetCode(status) == TF_OK, TF_Message(status)); }

static double now_ms(void) {
  struct timespec time;
  (void)timespec_get(&time, TIME_UTC);
  return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static TF_Tensor *make_input(const TFC_TensorInfo *info, const char *path) {
  size_t size = info->dtype == TF_STRING ? sizeof(TF_TString) : TF_DataTypeSize(info->dtype);
  int rank = info->num_dims < 0 ? 1 : info->num_dims;
  int64_t dims[MAX_RANK];
  require(rank <= MAX_RANK, "an input has too many dimensions");
  for (int i = 0; i < rank; i++) {
    bool is_open = info->num_dims < 0 || info->dims[i] < 0;
    dims[i] = !is_open ? info->dims[i] : i == 0 ? 1 : OPEN_SIZE;
    size *= (size_t)dims[i];
  }
  TF_Tensor *tensor = TF_AllocateTensor(info->dtype, dims, rank, size);
  require(tensor, "an input is too large");
  memset(TF_TensorData(tensor), 0, size);
  if (!path || info->dtype == TF_STRING) return tensor;
  FILE *file = fopen(path, "rb");
  require(file && fread(TF_TensorData(tensor), 1, size, file) == size,
          "an input file is absent or too short");
  fclose(file);
  return tensor;
}

static void show(const char *key, const TF_Tensor *tensor) {
  printf("  %s [", key);
  for (int i = 0; i < TF_NumDims(tensor); i++) printf(i ? ", %lld" : "%lld", (long long)TF_Dim(tensor, i));
  printf("]:");
  int64_t count = TF_TensorElementCount(tensor), largest = 0;
  if (TF_TensorType(tensor) == TF_FLOAT && count) {
    const float *values = TF_TensorData(tensor);
    for (int64_t i = 0; i < count; i++) {
      if (i < SHOWN) printf(" %.3f", values[i]);
      if (values[i] > values[largest]) largest = i;
    }
    printf("%s (largest at %lld)", count > SHOWN ? " ..." : "", (long long)largest);
  }
  printf("\n");
}

int main(int argc, char **argv) {
  require(argc >= 2, "usage: run_model MODEL [FILE...]");
  double start = now_ms();
  status = TF_NewStatus();

  // The TFC_ calls read the signature, which with TensorFlow's own API takes a protobuf library.
  TFC_ModelInfo *info = TFC_ReadModelInfo(argv[1], status);
  check();
  const TFC_MetaGraph *meta = TFC_FindMetaGraph(info, NULL, 0, status);
  check();
  const TFC_Signature *signature = TFC_FindSignature(meta, NULL, status);
  check();
  int num_inputs = signature->num_inputs, num_outputs = signature->num_outputs;
  require(num_inputs <= MAX_TENSORS && num_outputs <= MAX_TENSORS, "the signature has too many tensors");

  TF_Graph *graph = TF_NewGraph();
  TF_SessionOptions *options = TF_NewSessionOptions();
  TF_Session *session =
      TF_LoadSessionFromSavedModel(options, NULL, argv[1], meta->tags, meta->num_tags, graph, NULL, status);
  check();

  TF_Output inputs[MAX_TENSORS], outputs[MAX_TENSORS];
  TF_Tensor *feeds[MAX_TENSORS], *results[MAX_TENSORS];
  for (int i = 0; i < num_inputs; i++) {
    inputs[i] = TFC_SignatureInput(signature, graph, signature->inputs[i]->key, status);
    check();
    feeds[i] = make_input(signature->inputs[i], i + 2 < argc ? argv[i + 2] : NULL);
  }
  for (int i = 0; i < num_outputs; i++) {
    outputs[i] = TFC_SignatureOutput(signature, graph, signature->outputs[i]->key, status);
    check();
  }

  // The first run makes the plan that later ones follow.
  double first_answer = 0, best = 0;
  for (int run = 0; run < 2 || (run < 100 && now_ms() - start < first_answer + 1000); run++) {
    double before = now_ms();
    TF_SessionRun(session, NULL, inputs, feeds, num_inputs, outputs, results, num_outputs, NULL, 0, NULL,
                  status);
    check();
    double after = now_ms();
    if (run == 0) first_answer = after - start;
    if (run == 0 || after - before < best) best = after - before;
    for (int i = 0; i < num_outputs; i++) {
      if (run == 0) show(signature->outputs[i]->key, results[i]);
      TF_DeleteTensor(results[i]);
    }
  }
  printf("  %.1f ms to load and answer, then %.4f ms a run\n", first_answer, best);

  for (int i = 0; i < num_inputs; i++) TF_DeleteTensor(feeds[i]);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TFC_DeleteModelInfo(info);
  TF_DeleteStatus(status);
  return 0;
}
