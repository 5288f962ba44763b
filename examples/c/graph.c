// Builds the graph y = x * x and runs it in a session. This uses only TensorFlow's own API.
#include <stdio.h>
#include <stdlib.h>
#include <tensorflow/c/c_api.h>

int main(void) {
  TF_Status *status = TF_NewStatus();
  TF_Graph *graph = TF_NewGraph();
  TF_SessionOptions *options = TF_NewSessionOptions();
  TF_Session *session = NULL;
  TF_Tensor *input = TF_AllocateTensor(TF_INT32, NULL, 0, sizeof(int32_t)), *output = NULL;
  *(int32_t *)TF_TensorData(input) = 12;

  TF_OperationDescription *description = TF_NewOperation(graph, "Placeholder", "x");
  TF_SetAttrType(description, "dtype", TF_INT32);
  TF_Output x = {TF_FinishOperation(description, status), 0}, y = {NULL, 0};
  if (x.oper) {
    description = TF_NewOperation(graph, "Mul", "y");
    TF_AddInput(description, x);
    TF_AddInput(description, x);
    y.oper = TF_FinishOperation(description, status);
  }
  if (y.oper) session = TF_NewSession(graph, options, status);
  if (session) TF_SessionRun(session, NULL, &x, &input, 1, &y, &output, 1, NULL, 0, NULL, status);

  int code = output ? EXIT_SUCCESS : EXIT_FAILURE;
  if (output)
    printf("%d\n", *(const int32_t *)TF_TensorData(output));
  else
    fprintf(stderr, "%s\n", TF_Message(status));

  // Deleting NULL does nothing.
  TF_DeleteTensor(output);
  TF_DeleteTensor(input);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return code;
}
