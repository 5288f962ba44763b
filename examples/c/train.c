// Fits y = w * x by gradient descent, with a tape.
#include <stdio.h>
#include <stdlib.h>
#include <tf_c_api.h>

static TF_Status *status;
static TFE_Context *context;

static void check(void) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

static TFE_TensorHandle *floats(const float *values, int64_t count) {
  TFE_TensorHandle *handle =
      TFC_NewTensorHandleFromData(TF_FLOAT, &count, 1, values, (size_t)count * sizeof *values, status);
  check();
  return handle;
}

// Runs an op of one or two inputs.
static TFE_TensorHandle *run(const char *name, TFE_TensorHandle *x, TFE_TensorHandle *y) {
  TFE_Op *op = TFE_NewOp(context, name, status);
  check();
  TFE_TensorHandle *result = TFC_OpRunSimple(op, x, y, status);
  check();
  TFE_DeleteOp(op);
  return result;
}

// Gives the next weight. The gradient is that of the sum of the squared errors.
static TFE_TensorHandle *train_step(TFE_TensorHandle *w, TFE_TensorHandle *x, TFE_TensorHandle *y,
                                    TFE_TensorHandle *rate) {
  TFC_Tape *tape = TFC_NewTape(context, false, false, status);
  check();
  TFC_TapeWatch(tape, w, status);
  check();
  TFC_TapeBegin(tape, status);
  check();
  TFE_TensorHandle *guess = run("Mul", w, x), *loss = run("SquaredDifference", guess, y), *gradient;
  TFC_TapeEnd(tape, status);
  check();
  TFC_TapeGradient(tape, &loss, 1, NULL, &w, 1, &gradient, status);
  check();
  TFC_DeleteTape(tape);

  TFE_TensorHandle *change = run("Mul", gradient, rate), *next = run("Sub", w, change);
  TFE_TensorHandle *used[] = {guess, loss, gradient, change, w};
  for (int i = 0; i < 5; i++) TFE_DeleteTensorHandle(used[i]);
  return next;
}

int main(void) {
  status = TF_NewStatus();
  TFE_ContextOptions *options = TFE_NewContextOptions();
  context = TFE_NewContext(options, status);
  check();
  TFE_TensorHandle *x = floats((float[]){1, 2, 3}, 3), *y = floats((float[]){3, 6, 9}, 3);
  TFE_TensorHandle *w = floats((float[]){0}, 1), *rate = floats((float[]){0.01f}, 1);
  for (int step = 0; step < 50; step++) w = train_step(w, x, y, rate);

  const float *value = TFE_TensorHandleDevicePointer(w, status);
  check();
  printf("w = %.3f\n", *value);

  TFE_TensorHandle *used[] = {x, y, w, rate};
  for (int i = 0; i < 4; i++) TFE_DeleteTensorHandle(used[i]);
  TFE_DeleteContext(context);
  TFE_DeleteContextOptions(options);
  TF_DeleteStatus(status);
  return 0;
}
