// Loads the four plugins beside this file, and uses each once:
//
//   use_plugins FOLDER_OF_THE_BUILT_PLUGINS box:///NAME_OF_A_SAVED_MODEL
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/c/eager/c_api_experimental.h"
#include "tensorflow/c/env.h"

#define LOGGER "/job:localhost/replica:0/task:0/device:LOGGER:0"

static TF_Status *status;
static const char *folder;

static void check(void) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

static const char *plugin(const char *name) {
  static char path[4096];
  snprintf(path, sizeof path, "%s/%s.so", folder, name);
  return path;
}

static TF_Tensor *scalar(float value) {
  TF_Tensor *tensor = TF_AllocateTensor(TF_FLOAT, NULL, 0, sizeof value);
  memcpy(TF_TensorData(tensor), &value, sizeof value);
  return tensor;
}

static void print_and_delete(const char *label, TF_Tensor *tensor) {
  check();
  printf("%s: %g\n", label, *(float *)TF_TensorData(tensor));
  TF_DeleteTensor(tensor);
}

static TF_Output add_op(TF_Graph *graph, const char *type, const TF_Output *input) {
  TF_OperationDescription *description = TF_NewOperation(graph, type, type);
  if (input)
    TF_AddInput(description, *input);
  else
    TF_SetAttrType(description, "dtype", TF_FLOAT);
  TF_Output output = {TF_FinishOperation(description, status), 0};
  check();
  return output;
}

static void run_a_graph(TF_SessionOptions *options) {
  TF_Graph *graph = TF_NewGraph();
  TF_Output x = add_op(graph, "Placeholder", NULL), y = add_op(graph, "ScaleBy", &x);
  y = add_op(graph, "Relu", &y);
  y = add_op(graph, "Square", &y);
  TF_Session *session = TF_NewSession(graph, options, status);
  check();
  TF_Tensor *input = scalar(5), *output = NULL;
  TF_SessionRun(session, NULL, &x, &input, 1, &y, &output, 1, NULL, 0, NULL, status);
  print_and_delete("the square of 2 * 5, capped at 6", output);
  TF_DeleteTensor(input);
  TF_DeleteSession(session, status);
  TF_DeleteGraph(graph);
}

static void load_a_model(TF_SessionOptions *options, const char *path) {
  const char *tag = "serve";
  TF_Graph *graph = TF_NewGraph();
  TF_Session *session = TF_LoadSessionFromSavedModel(options, NULL, path, &tag, 1, graph, NULL, status);
  check();
  printf("loaded %s\n", path);
  TF_DeleteSession(session, status);
  TF_DeleteGraph(graph);
}

static void run_on_the_logger(void) {
  TFE_ContextOptions *options = TFE_NewContextOptions();
  TFE_Context *context = TFE_NewContext(options, status);
  check();
  void *library = TF_LoadSharedLibrary(plugin("logging_device"), status);
  check();
  void *symbol = TF_GetSymbolFromLibrary(library, "register_logging_device", status);
  check();
  ((void (*)(TFE_Context *, const char *, TF_Status *))symbol)(context, LOGGER, status);
  check();

  TF_Tensor *three = scalar(3);
  TFE_TensorHandle *x = TFE_NewTensorHandle(three, status), *y = NULL;
  TFE_Op *op = TFE_NewOp(context, "ScaleBy", status);
  check();
  int count = 1;
  TFE_OpSetDevice(op, LOGGER, status);
  TFE_OpSetAttrFloat(op, "factor", 7);
  TFE_OpAddInput(op, x, status);
  TFE_Execute(op, &y, &count, status);
  check();
  print_and_delete("3 * 7", TFE_TensorHandleResolve(y, status));
  TFE_DeleteOp(op);
  TFE_DeleteTensorHandle(y);
  TFE_DeleteTensorHandle(x);
  TF_DeleteTensor(three);
  TFE_DeleteContext(context);
  TFE_DeleteContextOptions(options);
}

int main(int argc, char **argv) {
  if (argc != 3) return fprintf(stderr, "usage: %s PLUGIN_FOLDER box:///MODEL\n", argv[0]), 2;
  folder = argv[1];
  status = TF_NewStatus();
  TF_DeletePluggableDeviceLibraryHandle(TF_LoadPluggableDeviceLibrary(plugin("scale_op"), status));
  check();
  TF_DeletePluggableDeviceLibraryHandle(TF_LoadPluggableDeviceLibrary(plugin("relu6_optimizer"), status));
  check();
  TF_RegisterFilesystemPlugin(plugin("box_files"), status);
  check();

  TF_SessionOptions *options = TF_NewSessionOptions();
  run_a_graph(options);
  load_a_model(options, argv[2]);
  run_on_the_logger();
  TF_DeleteSessionOptions(options);
  TF_DeleteStatus(status);
  return 0;
}
