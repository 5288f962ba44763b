// Loads, runs and copies a SavedModel again and again, while each allocation in turn fails. Every round must
// end in RESOURCE_EXHAUSTED or the right answer, and leave no memory behind.
//
//   allocation_faults MODEL SIGNATURE STRIDE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tf_c_api.h>

enum { MAX_TENSORS = 16 };

static long live_blocks, countdown = -1;
static bool is_lasting, has_failed;

// --- The process's allocator, which passes on to glibc's ---

// NOLINTBEGIN
void *__libc_realloc(void *memory, size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *memory);
// NOLINTEND

static bool may_allocate(void) {
  if (countdown != 0) return countdown -= countdown > 0, true;
  has_failed = true;
  if (!is_lasting) countdown = -1;
  errno = ENOMEM;
  return false;
}

static void *counted(void *memory) { return live_blocks += memory != NULL, memory; }

void *aligned_alloc(size_t alignment, size_t size) {
  return may_allocate() ? counted(__libc_memalign(alignment, size)) : NULL;
}
int posix_memalign(void **memory, size_t alignment, size_t size) {
  return (*memory = aligned_alloc(alignment, size)) ? 0 : ENOMEM;
}
void *malloc(size_t size) { return aligned_alloc(16, size); }
void *calloc(size_t count, size_t size) {
  return may_allocate() ? counted(__libc_calloc(count, size)) : NULL;
}
void *realloc(void *memory, size_t size) {
  return !memory ? malloc(size) : may_allocate() ? __libc_realloc(memory, size) : NULL;
}
void free(void *memory) {
  live_blocks -= memory != NULL;
  __libc_free(memory);
}

// --- One round ---

typedef struct Round {
  TFC_ModelInfo *info;
  TF_Graph *graph, *copy;
  TF_SessionOptions *options;
  TF_Session *session;
  TF_Buffer *meta_graph, *graph_def;
  TF_Tensor *feeds[MAX_TENSORS], *results[MAX_TENSORS];
  uint64_t digest;
} Round;

static TF_Status *status;

#define STEP(call) \
  if ((call), TF_GetCode(status)) return TF_GetCode(status)
#define MADE(object) \
  if (!(object)) return TF_RESOURCE_EXHAUSTED

static TF_Tensor *zeros(const TFC_TensorInfo *info) {
  int64_t dims[MAX_TENSORS];
  size_t size = info->dtype == TF_STRING ? sizeof(TF_TString) : TF_DataTypeSize(info->dtype);
  for (int i = 0; i < info->num_dims; i++) size *= (size_t)(dims[i] = info->dims[i] < 0 ? 2 : info->dims[i]);
  TF_Tensor *tensor = TF_AllocateTensor(info->dtype, dims, info->num_dims, size);
  if (tensor) memset(TF_TensorData(tensor), 0, size);
  return tensor;
}

static void digest_bytes(Round *round, const char *bytes, size_t size) {
  for (size_t i = 0; i < size; i++) round->digest = round->digest * 31 + (unsigned char)bytes[i];
}

static void digest_tensor(Round *round, const TF_Tensor *tensor) {
  const TF_TString *strings = TF_TensorType(tensor) == TF_STRING ? TF_TensorData(tensor) : NULL;
  if (!strings) digest_bytes(round, TF_TensorData(tensor), TF_TensorByteSize(tensor));
  for (int64_t i = 0; strings && i < TF_TensorElementCount(tensor); i++)
    digest_bytes(round, TF_StringGetDataPointer(&strings[i]), TF_StringGetSize(&strings[i]));
}

static TF_Code play(Round *round, const char *folder, const char *key) {
  const TFC_MetaGraph *meta;
  const TFC_Signature *signature;
  STEP(round->info = TFC_ReadModelInfo(folder, status));
  STEP(meta = TFC_FindMetaGraph(round->info, NULL, 0, status));
  STEP(signature = TFC_FindSignature(meta, key, status));
  MADE((round->graph = TF_NewGraph()) && (round->copy = TF_NewGraph()) &&
       (round->options = TF_NewSessionOptions()));
  MADE((round->meta_graph = TF_NewBuffer()) && (round->graph_def = TF_NewBuffer()));
  TFC_SessionOptionsSetThreads(round->options, 1);
  STEP(round->session = TF_LoadSessionFromSavedModel(round->options, NULL, folder, meta->tags, meta->num_tags,
                                                     round->graph, round->meta_graph, status));
  TF_Output inputs[MAX_TENSORS], outputs[MAX_TENSORS];
  for (int i = 0; i < signature->num_inputs; i++) {
    STEP(inputs[i] = TFC_SignatureInput(signature, round->graph, signature->inputs[i]->key, status));
    MADE(round->feeds[i] = zeros(signature->inputs[i]));
  }
  for (int i = 0; i < signature->num_outputs; i++) {
    STEP(outputs[i] = TFC_SignatureOutput(signature, round->graph, signature->outputs[i]->key, status));
    STEP(TF_GraphGetTensorNumDims(round->graph, outputs[i], status));
  }
  STEP(TF_SessionRun(round->session, NULL, inputs, round->feeds, signature->num_inputs, outputs,
                     round->results, signature->num_outputs, NULL, 0, NULL, status));
  for (int i = 0; i < signature->num_outputs; i++) digest_tensor(round, round->results[i]);
  STEP(TF_GraphToGraphDef(round->graph, round->graph_def, status));
  STEP(TF_GraphImportGraphDef(round->copy, round->graph_def, NULL, status));
  digest_bytes(round, round->graph_def->data, round->graph_def->length);
  return TF_OK;
}

static void clean_up(Round *round) {
  for (int i = 0; i < MAX_TENSORS; i++) {
    TF_DeleteTensor(round->feeds[i]);
    TF_DeleteTensor(round->results[i]);
  }
  TF_DeleteSession(round->session, status);
  TF_DeleteSessionOptions(round->options);
  TF_DeleteBuffer(round->meta_graph);
  TF_DeleteBuffer(round->graph_def);
  TF_DeleteGraph(round->graph);
  TF_DeleteGraph(round->copy);
  TFC_DeleteModelInfo(round->info);
}

int main(int argc, char **argv) {
  if (argc != 4 || !(status = TF_NewStatus())) return 2;
  setbuf(stdout, NULL);
  // What the library keeps for the life of the process is made in a first round, in which nothing fails.
  Round sound = {0};
  if (play(&sound, argv[1], argv[2])) return puts(TF_Message(status)), 2;
  clean_up(&sound);
  long faults = 0, rounds = 0;
  for (has_failed = true; has_failed; rounds++) {
    long before = live_blocks, number = rounds / 2 * strtol(argv[3], NULL, 10);
    Round round = {0};
    is_lasting = rounds % 2, has_failed = false, countdown = number;
    TF_Code code = play(&round, argv[1], argv[2]);
    bool is_right = code ? code == TF_RESOURCE_EXHAUSTED : round.digest == sound.digest;
    if (!is_right)
      printf("allocation %ld: code %d, %s\n", number, code, code ? TF_Message(status) : "a wrong answer");
    clean_up(&round);
    countdown = -1;
    if (live_blocks > before) printf("allocation %ld: %ld blocks leaked\n", number, live_blocks - before);
    faults += !is_right || live_blocks > before;
  }
  printf("%ld rounds\n", rounds);
  return faults != 0;
}
