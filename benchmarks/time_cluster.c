// One task of a cluster, on whichever library it is linked with.
//
//   time_cluster SERVER_DEF worker                      serves
//   time_cluster SERVER_DEF client ROUNDS               adds 1 to a scalar on task 1, and reads the sum
//   time_cluster SERVER_DEF reduce ROUNDS TASKS BYTES   takes part in all-reduces
//
// Each prints a line when it is ready or done (the last two, the median milliseconds of a round). At the end
// of its input it prints its peak memory in MB.
#define _POSIX_C_SOURCE 200809L
#include "timing.h"

enum { SERVER_DEF = 1, ROLE, ROUNDS, TASKS, BYTES };
enum { KEEP_ALIVE_SECONDS = 600, MAX_INPUTS = 4 };

typedef struct Call {
  const char *op, *device;
  TFE_TensorHandle *inputs[MAX_INPUTS];
  float expected;
} Call;

static TFE_TensorHandle *filled(TF_DataType dtype, int64_t count, const void *element, TF_Status *status) {
  TF_Tensor *tensor = TF_AllocateTensor(dtype, &count, count > 1, (size_t)count * 4);
  for (int64_t i = 0; i < count; i++) memcpy((char *)TF_TensorData(tensor) + i * 4, element, 4);
  TFE_TensorHandle *handle = TFE_NewTensorHandle(tensor, status);
  TF_DeleteTensor(tensor);
  return handle;
}

static void run_once(TFE_Context *context, const Call *call, TF_Status *status) {
  TFE_Op *op = TFE_NewOp(context, call->op, status);
  TFE_OpSetDevice(op, call->device, status);
  for (int i = 0; i < MAX_INPUTS && call->inputs[i]; i++) TFE_OpAddInput(op, call->inputs[i], status);
  if (strcmp(call->op, "CollectiveReduceV2") == 0) {
    TFE_OpSetAttrString(op, "merge_op", "Add", 3);
    TFE_OpSetAttrString(op, "final_op", "Id", 2);
    TFE_OpSetAttrInt(op, "Nordering_token", 0);
  }
  TFE_TensorHandle *result;
  TFE_Execute(op, &result, &(int){1}, status);
  check(status);
  TF_Tensor *tensor = TFE_TensorHandleResolve(result, status);
  check(status);
  require(((float *)TF_TensorData(tensor))[TF_TensorElementCount(tensor) - 1] == call->expected,
          "the result is wrong");
  TF_DeleteTensor(tensor);
  TFE_DeleteTensorHandle(result);
  TFE_DeleteOp(op);
}

static float median_ms(TFE_Context *context, const Call *call, int rounds, TF_Status *status) {
  float *times = calloc((size_t)rounds, sizeof *times);
  require(times, "out of memory");
  for (int i = 0; i < rounds; i++) {
    double start = seconds_now();
    run_once(context, call, status);
    times[i] = (float)(1e3 * (seconds_now() - start));
  }
  float middle = median(times, (size_t)rounds);
  free(times);
  return middle;
}

static float time_role(char **argv, const TF_Buffer *server_def, TF_Status *status) {
  TFE_Context *context = TFE_NewContext(TFE_NewContextOptions(), status);
  Call call = {"AddV2", "/job:worker/replica:0/task:1/device:CPU:0", .expected = 2};
  if (strcmp(argv[ROLE], "client") == 0) {
    TFE_ContextSetServerDef(context, KEEP_ALIVE_SECONDS, server_def->data, server_def->length, status);
    check(status);
    call.inputs[0] = call.inputs[1] =
        TFE_TensorHandleCopyToDevice(filled(TF_FLOAT, 1, &(float){1}, status), context, call.device, status);
  } else {
    TFE_EnableCollectiveOps(context, server_def->data, server_def->length, status);
    check(status);
    int32_t tasks = number(argv[TASKS]), key = 1;
    call = (Call){
        "CollectiveReduceV2",
        "",
        {filled(TF_FLOAT, number(argv[BYTES]) / 4, &(float){1}, status), filled(TF_INT32, 1, &tasks, status),
         filled(TF_INT32, 1, &key, status), filled(TF_INT32, 1, &key, status)},
        (float)tasks};
  }
  check(status);
  return median_ms(context, &call, number(argv[ROUNDS]), status);
}

int main(int argc, char **argv) {
  require(argc == ROUNDS || argc == TASKS || argc == BYTES + 1, "usage: see the top of time_cluster.c");
  TF_Status *status = TF_NewStatus();
  TF_Buffer *server_def = TFE_GetServerDef(argv[SERVER_DEF], status);
  check(status);
  if (argc == ROUNDS) {
    TF_Server *server = TF_NewServer(server_def->data, server_def->length, status);
    check(status);
    TF_ServerStart(server, status);
    check(status);
  }
  printf("%g\n", argc == ROUNDS ? 0 : time_role(argv, server_def, status));
  fflush(stdout);
  while (getchar() != EOF) continue;
  printf("%g\n", peak_megabytes());
  fflush(stdout);
  _Exit(0);  // Stock's servers cannot be shut down.
}
