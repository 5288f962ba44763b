// Multiplies two matrices with an eager op. This uses only TensorFlow's own API, so it runs on any
// implementation.
#include <stdio.h>
#include <stdlib.h>
#include <tensorflow/c/eager/c_api.h>

static void check(const TF_Status *status) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

int main(void) {
  TF_Status *status = TF_NewStatus();
  TFE_ContextOptions *options = TFE_NewContextOptions();
  TFE_Context *context = TFE_NewContext(options, status);
  check(status);

  TF_Tensor *tensor = TF_AllocateTensor(TF_FLOAT, (int64_t[]){2, 2}, 2, 4 * sizeof(float));
  float *elements = TF_TensorData(tensor);
  for (int i = 0; i < 4; i++) elements[i] = (float)i + 1;
  TFE_TensorHandle *matrix = TFE_NewTensorHandle(tensor, status);
  check(status);

  TFE_Op *op = TFE_NewOp(context, "MatMul", status);
  check(status);
  for (int i = 0; i < 2; i++) {
    TFE_OpAddInput(op, matrix, status);
    check(status);
  }
  TFE_OpSetAttrBool(op, "transpose_b", 1);
  TFE_TensorHandle *product;
  int count = 1;
  TFE_Execute(op, &product, &count, status);
  check(status);

  TF_Tensor *result = TFE_TensorHandleResolve(product, status);
  check(status);
  const float *values = TF_TensorData(result);
  printf("%g %g %g %g\n", values[0], values[1], values[2], values[3]);

  TF_DeleteTensor(result);
  TFE_DeleteTensorHandle(product);
  TFE_DeleteOp(op);
  TFE_DeleteTensorHandle(matrix);
  TF_DeleteTensor(tensor);
  TFE_DeleteContext(context);
  TFE_DeleteContextOptions(options);
  TF_DeleteStatus(status);
  return 0;
}
