// Times a SavedModel of one input and one output on whichever library it is linked with.
//
//   time_model FOLDER THREADS SECONDS INPUT OUTPUT DTYPE DIMENSION... <input's elements
//
// It writes the output's size and bytes as soon as it has them, and later a line with the median milliseconds
// of a run and the peak memory in MB.
#define _POSIX_C_SOURCE 200809L
#include "timing.h"

enum { FOLDER = 1, THREADS, SECONDS, INPUT, OUTPUT, DTYPE, DIMENSIONS };
enum { MAX_RANK = 8, FEWEST_RUNS = 5, MOST_RUNS = 50000 };

static TF_Output find_port(TF_Graph *graph, char *name) {
  char *colon = strrchr(name, ':');
  require(colon, "a tensor's name has a colon");
  *colon = '\0';
  return (TF_Output){TF_GraphOperationByName(graph, name), number(colon + 1)};
}

static TF_Tensor *read_input(TF_DataType dtype, char **sizes, int rank) {
  int64_t dims[MAX_RANK];
  size_t bytes = TF_DataTypeSize(dtype);
  for (int i = 0; i < rank; i++) bytes *= (size_t)(dims[i] = number(sizes[i]));
  TF_Tensor *tensor = TF_AllocateTensor(dtype, dims, rank, bytes);
  require(fread(TF_TensorData(tensor), 1, bytes, stdin) == bytes, "the input is too short");
  return tensor;
}

int main(int argc, char **argv) {
  require(argc >= DIMENSIONS && argc <= DIMENSIONS + MAX_RANK, "usage: see the top of time_model.c");
  TF_Tensor *feed = read_input((TF_DataType)number(argv[DTYPE]), argv + DIMENSIONS, argc - DIMENSIONS);
  TF_Status *status = TF_NewStatus();
  TF_Graph *graph = TF_NewGraph();
  TF_Session *session =
      TF_LoadSessionFromSavedModel(options_with_threads(number(argv[THREADS]), status), NULL, argv[FOLDER],
                                   (const char *[]){"serve"}, 1, graph, NULL, status);
  check(status);
  TF_Output input = find_port(graph, argv[INPUT]), output = find_port(graph, argv[OUTPUT]);
  static float times[MOST_RUNS];
  size_t runs = 0;
  for (double end = 0; runs < FEWEST_RUNS || (runs < MOST_RUNS && seconds_now() < end); runs++) {
    TF_Tensor *result = NULL;
    double start = seconds_now();
    TF_SessionRun(session, NULL, &input, &feed, 1, &output, &result, 1, NULL, 0, NULL, status);
    times[runs] = (float)(1e3 * (seconds_now() - start));
    check(status);
    if (!runs) {
      printf("%zu\n", TF_TensorByteSize(result));
      fwrite(TF_TensorData(result), 1, TF_TensorByteSize(result), stdout);
      fflush(stdout);
      end = seconds_now() + strtod(argv[SECONDS], NULL);
    }
    TF_DeleteTensor(result);
  }

  printf("%g %g\n", median(times, runs), peak_megabytes());
  return 0;
}
