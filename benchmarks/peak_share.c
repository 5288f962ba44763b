// Matrix products with constant weights on one thread, as a share of the CPU's peak of fused multiply-adds.
// Compile it for the instruction set that the library will use.
#define _POSIX_C_SOURCE 200809L
#include "timing.h"

#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 16 };
#elif defined(__AVX__)
enum { LANES = 8, CHAINS = 12 };
#else
enum { LANES = 4, CHAINS = 24 };
#endif
enum { STEPS = 100000 };
static const double SECONDS_EACH = 0.3;

typedef float Floats __attribute__((vector_size(LANES * 4)));

static double peak_gigaflops(void) {
  static volatile float seed = 0.5F;  // So that the compiler can work nothing out, and drop nothing.
  double best = 1;
  for (double end = seconds_now() + SECONDS_EACH; seconds_now() < end;) {
    Floats sums[CHAINS], factor = seed - (Floats){0};
#pragma GCC unroll 32
    for (int i = 0; i < CHAINS; i++) sums[i] = factor * (float)i;
    double start = seconds_now();
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 32
      for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + factor;
    }
#pragma GCC unroll 32
    for (int i = 1; i < CHAINS; i++) sums[0] += sums[i];
    for (int lane = 0; lane < LANES; lane++) seed = sums[0][lane] / (2 * CHAINS);
    double time = seconds_now() - start;
    best = time < best ? time : best;
  }
  return 2e-9 * LANES * CHAINS * STEPS / best;
}

static TF_Tensor *matrix(int64_t rows, int64_t columns) {
  TF_Tensor *tensor =
      TF_AllocateTensor(TF_FLOAT, (int64_t[]){rows, columns}, 2, (size_t)(rows * columns) * sizeof(float));
  for (int64_t i = 0; i < rows * columns; i++)
    ((float *)TF_TensorData(tensor))[i] = (float)(i * 37 % 101) / 50 - 1;
  return tensor;
}

static TF_Output constant(TF_Graph *graph, const char *name, TF_Tensor *value, TF_Status *status) {
  TF_OperationDescription *description = TF_NewOperation(graph, "Const", name);
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  TF_SetAttrTensor(description, "value", value, status);
  return (TF_Output){TF_FinishOperation(description, status), 0};
}

static double product_gigaflops(int64_t rows, int64_t depth, int64_t columns) {
  TF_Status *status = TF_NewStatus();
  TF_Graph *graph = TF_NewGraph();
  TF_Tensor *a = matrix(rows, depth), *b = matrix(depth, columns);
  TF_Output fed = constant(graph, "a", a, status), weights = constant(graph, "b", b, status);
  TF_OperationDescription *description = TF_NewOperation(graph, "MatMul", "product");
  TF_AddInput(description, fed);
  TF_AddInput(description, weights);
  TF_Output product = {TF_FinishOperation(description, status), 0};
  check(status);
  TF_SessionOptions *options = options_with_threads(1, status);
  TF_Session *session = TF_NewSession(graph, options, status);
  double best = 1e9;
  for (double end = seconds_now() + SECONDS_EACH; seconds_now() < end;) {
    TF_Tensor *result = NULL;
    double start = seconds_now();
    TF_SessionRun(session, NULL, &fed, &a, 1, &product, &result, 1, NULL, 0, NULL, status);
    double time = seconds_now() - start;
    best = time < best ? time : best;
    check(status);
    TF_DeleteTensor(result);
  }
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteTensor(a);
  TF_DeleteTensor(b);
  TF_DeleteStatus(status);
  return 2e-9 * (double)(rows * depth * columns) / best;
}

int main(void) {
  static const int sizes[][3] = {{1024, 1024, 1024}, {128, 256, 1024}, {196, 576, 96},
                                 {49, 2048, 512},    {3136, 64, 256},  {3136, 144, 24}};
  double peak = peak_gigaflops();
  printf("Peak: %.0f GFLOP/s\n\n| Rows, depth, columns | GFLOP/s | Share of peak |\n|---|--:|--:|\n", peak);
  for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
    double speed = product_gigaflops(sizes[i][0], sizes[i][1], sizes[i][2]);
    printf("| %d, %d, %d | %.0f | %.0f%% |\n", sizes[i][0], sizes[i][1], sizes[i][2], speed,
           100 * speed / peak);
  }
  return 0;
}
