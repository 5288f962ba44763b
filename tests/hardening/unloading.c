// Opens the library, starts its threads, closes it, and goes on living: three times, and from a thread that
// ends after the library was closed.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <tf_c_api.h>
#include <unistd.h>

enum { SIDE = 300 };

#define CALL(name, ...) ((__typeof__(&(name)))dlsym(library, #name))(__VA_ARGS__)

static void *use(void *path) {
  static float ones[SIDE * SIDE];
  for (int i = 0; i < SIDE * SIDE; i++) ones[i] = 1;
  void *library = dlopen(path, RTLD_NOW);
  if (!library) return puts(dlerror()), NULL;
  TFE_ContextOptions *options = CALL(TFE_NewContextOptions);
  CALL(TFC_ContextOptionsSetThreads, options, 3);
  CALL(TFE_ContextOptionsSetAsync, options, 1);
  TFE_Context *context = CALL(TFE_NewContext, options, NULL);
  TFE_Op *op = CALL(TFE_NewOp, context, "MatMul", NULL);
  TFE_TensorHandle *x =
      CALL(TFC_NewTensorHandleFromData, TF_FLOAT, (int64_t[]){SIDE, SIDE}, 2, ones, sizeof ones, NULL);
  TFE_TensorHandle *y = CALL(TFC_OpRunSimple, op, x, x, NULL);
  TF_Tensor *result = CALL(TFE_TensorHandleResolve, y, NULL);
  printf("%g\n", *(float *)CALL(TF_TensorData, result));
  CALL(TF_DeleteTensor, result);
  CALL(TFE_DeleteTensorHandle, x);
  CALL(TFE_DeleteTensorHandle, y);
  CALL(TFE_DeleteOp, op);
  CALL(TFE_DeleteContext, context);
  CALL(TFE_DeleteContextOptions, options);
  dlclose(library);
  return NULL;
}

int main(int argc, char **argv) {
  pthread_t thread;
  if (argc != 2) return 2;
  use(argv[1]);
  if (pthread_create(&thread, NULL, use, argv[1]) || pthread_join(thread, NULL)) return 2;
  use(argv[1]);
  usleep(300000);  // The executor's thread wakes once more, to end.
  // The library's fork handler must still be there.
  return fork() < 0;
}
