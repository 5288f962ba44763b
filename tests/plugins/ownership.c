// Uses the parallel device and the passes, with failures too, for the leak checker to watch.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tf_c_api.h"

#define PARALLEL "/job:localhost/replica:0/task:0/device:PARALLEL:0"
#define EXPECT(condition)                                                             \
  do {                                                                                \
    if (!(condition)) {                                                               \
      fprintf(stderr, "line %d: %s\n%s\n", __LINE__, #condition, TF_Message(status)); \
      exit(1);                                                                        \
    }                                                                                 \
  } while (0)

static TF_Status *status;

static TFE_TensorHandle *scalar(int32_t value) {
  return TFE_NewTensorHandleFromScalar(TF_INT32, &value, sizeof value, status);
}

static int32_t take_value(TFE_TensorHandle *handle) {
  TF_Tensor *tensor = TFE_TensorHandleResolve(handle, status);
  EXPECT(tensor);
  int32_t value = *(int32_t *)TF_TensorData(tensor);
  TF_DeleteTensor(tensor);
  TFE_DeleteTensorHandle(handle);
  return value;
}

static TFE_TensorHandle *apply(TFE_Context *context, const char *name, TFE_TensorHandle *x,
                               TFE_TensorHandle *y) {
  TFE_Op *op = TFE_NewOp(context, name, status);
  EXPECT(op);
  TFE_TensorHandle *result = TFC_OpRunSimple(op, x, y, status);
  TFE_DeleteOp(op);
  return result;
}

static TFE_TensorHandle *use_the_parallel_device(TFE_Context *context) {
  const char *components[] = {"/device:CPU:0", "/device:CPU:1"};
  TFC_RegisterParallelDevice(context, PARALLEL, components, 2, status);
  EXPECT(TF_GetCode(status) == TF_OK);
  TFC_RegisterParallelDevice(context, PARALLEL, components, 2, status);
  EXPECT(TF_GetCode(status) == TF_ALREADY_EXISTS);
  TFE_TensorHandle *given[] = {scalar(0), scalar(3)}, *parts[2];
  TFE_TensorHandle *packed = TFC_ParallelPack(context, PARALLEL, given, 2, status);
  TFE_TensorHandle *sum = apply(context, "AddV2", packed, given[1]);
  TFC_ParallelUnpack(sum, parts, 2, status);
  EXPECT(take_value(parts[0]) == 3 && take_value(parts[1]) == 6);
  EXPECT(!apply(context, "FloorDiv", sum, packed) && TF_GetCode(status) == TF_INVALID_ARGUMENT);
  TFE_DeleteTensorHandle(given[0]);
  TFE_DeleteTensorHandle(given[1]);
  TFE_DeleteTensorHandle(packed);
  return sum;
}

static void add_negation(TFE_Context *context) {
  TF_Graph *graph = TF_NewGraph();
  TF_OperationDescription *description = TF_NewOperation(graph, "Placeholder", "x");
  TF_SetAttrType(description, "dtype", TF_INT32);
  TF_Output x = {TF_FinishOperation(description, status), 0}, y = x;
  for (char name[] = "a"; name[0] < 'd'; name[0]++) {
    description = TF_NewOperation(graph, "Neg", name);
    TF_AddInput(description, y);
    y.oper = TF_FinishOperation(description, status);
  }
  TF_Function *function =
      TF_GraphToFunction(graph, "negate", 0, -1, NULL, 1, &x, 1, &y, NULL, NULL, NULL, status);
  TFE_ContextAddFunction(context, function, status);
  EXPECT(TF_GetCode(status) == TF_OK);
  TF_DeleteFunction(function);
  TF_DeleteGraph(graph);
}

static void free_data(void *data, size_t length) { free(data); }

static void copy_replacing(const TF_Buffer *given, const char *from, const char *to, TF_Buffer *answer) {
  char *data = memcpy(malloc(given->length), given->data, given->length);
  for (size_t i = 0; i + strlen(from) <= given->length; i++)
    if (memcmp(data + i, from, strlen(from)) == 0) memcpy(data + i, to, strlen(from));
  *answer = (TF_Buffer){data, given->length, free_data};
}

static void fail_once(void *calls, const char *name, const TF_Buffer *given, TF_Buffer *answer,
                      TF_Status *outcome) {
  copy_replacing(given, "Neg", "Inv", answer);
  if (++*(int *)calls == 1) TF_SetStatus(outcome, TF_DATA_LOSS, name);
}

static void optimize(void *calls, const TF_Buffer *given, const TF_GrapplerItem *item, TF_Buffer *answer,
                     TF_Status *outcome) {
  TF_GraphProperties *properties = TF_NewGraphProperties(item);
  TF_InferStatically(properties, true, false, true, true, outcome);
  TF_DeleteGraphProperties(properties);
  copy_replacing(given, "Inv", "Abs", answer);
  ++*(int *)calls;
}

static void release(void *calls) { *(int *)calls += 100; }

static void use_passes(TFE_Context *context) {
  int rewrites = 0, optimizations = 0;
  TFC_Pass *pass = TFC_AddFunctionPass(fail_once, &rewrites, release, status);
  TFC_Pass *optimizer = TFC_AddGraphOptimizer(optimize, NULL, &optimizations, release, status);
  add_negation(context);
  TFE_TensorHandle *x = scalar(5);
  EXPECT(!apply(context, "negate", x, NULL) && TF_GetCode(status) == TF_DATA_LOSS);
  for (int i = 0; i < 2; i++) EXPECT(take_value(apply(context, "negate", x, NULL)) == 5);
  TFE_DeleteTensorHandle(x);
  TFC_DeletePass(pass);
  TFC_DeletePass(optimizer);
  EXPECT(rewrites == 102 && optimizations == 101);
  EXPECT(!TFC_AddFunctionPass(NULL, &rewrites, release, status) && rewrites == 202);
}

int main(void) {
  status = TF_NewStatus();
  TFE_ContextOptions *options = TFE_NewContextOptions();
  TFC_ContextOptionsSetCpuDevices(options, 2);
  TFE_Context *context = TFE_NewContext(options, status);
  TFE_TensorHandle *survivor = use_the_parallel_device(context);
  use_passes(context);
  TFE_DeleteContext(context);
  TFE_DeleteContextOptions(options);
  TF_Buffer *summary = TFC_TensorHandleSummary(survivor, status);
  const char expected[] = "{\"CPU:0\": [3], \"CPU:1\": [6]}";
  EXPECT(summary->length == strlen(expected) && memcmp(summary->data, expected, summary->length) == 0);
  TF_DeleteBuffer(summary);
  TFE_DeleteTensorHandle(survivor);
  TF_DeleteStatus(status);
  puts("done");
  return 0;
}
