// Times a SavedModel's answers to a list of requests, on whichever library it is linked with.
//
//   time_model FOLDER THREADS SECONDS RESULTS NUM_INPUTS INPUT... OUTPUT... <requests.bin
//
// It prints an empty line as soon as it has the first answer. It then goes through the list again and again,
// and prints the mean milliseconds of a request in the median pass, the cost of new shapes, and the peak
// memory in MB. A last pass writes its results to the file RESULTS. zoo_files.py has both formats.
#define _POSIX_C_SOURCE 200809L
#include "timing.h"

enum { FOLDER = 1, THREADS, SECONDS, RESULTS, NUM_INPUTS, PORTS };
enum { MAX_RANK = 8, MAX_PORTS = 32, MAX_FEEDS = 1024, FEWEST_PASSES = 3, MOST_PASSES = 50000 };

typedef struct {
  TF_Session *session;
  TF_Status *status;
  TF_Output ports[MAX_PORTS];  // The inputs, then the outputs.
  int num_inputs, num_outputs;
  TF_Tensor *feeds[MAX_FEEDS];  // Those of each request in turn.
  size_t num_requests;
} Benchmark;

static TF_Output find_port(TF_Graph *graph, char *name) {
  char *colon = strrchr(name, ':');
  require(colon, "a tensor's name has a colon");
  *colon = '\0';
  return (TF_Output){TF_GraphOperationByName(graph, name), number(colon + 1)};
}

// Gives NULL at the end of the input.
static TF_Tensor *read_tensor(void) {
  struct {
    int64_t dtype, rank;
  } header;
  if (fread(&header, sizeof header, 1, stdin) != 1) return NULL;
  int64_t dims[MAX_RANK];
  size_t rank = (size_t)header.rank;
  require(rank <= MAX_RANK && fread(dims, sizeof *dims, rank, stdin) == rank, "cannot read a feed's shape");
  size_t bytes = TF_DataTypeSize((TF_DataType)header.dtype);
  for (size_t i = 0; i < rank; i++) bytes *= (size_t)dims[i];
  TF_Tensor *tensor = TF_AllocateTensor((TF_DataType)header.dtype, dims, (int)rank, bytes);
  require(tensor && fread(TF_TensorData(tensor), 1, bytes, stdin) == bytes, "cannot read a feed's elements");
  return tensor;
}

static void read_requests(Benchmark *b) {
  size_t count = 0;
  for (TF_Tensor *feed = read_tensor(); feed; feed = read_tensor()) {
    require(count < MAX_FEEDS, "there are too many requests");
    b->feeds[count++] = feed;
  }
  b->num_requests = count / (size_t)b->num_inputs;
  require(b->num_requests > 0, "there is no request");
}

static void write_result(const TF_Tensor *result, FILE *file) {
  uint64_t size = TF_TensorByteSize(result);
  require(fwrite(&size, sizeof size, 1, file) == 1 && fwrite(TF_TensorData(result), 1, size, file) == size,
          "cannot write a result");
}

// Runs the requests from `first` up to `end`, and gives the milliseconds that they took. `file` may be NULL.
static float run_requests(const Benchmark *b, size_t first, size_t end, FILE *file) {
  double start = seconds_now();
  for (size_t request = first; request < end; request++) {
    TF_Tensor *results[MAX_PORTS];
    TF_SessionRun(b->session, NULL, b->ports, b->feeds + request * (size_t)b->num_inputs, b->num_inputs,
                  b->ports + b->num_inputs, results, b->num_outputs, NULL, 0, NULL, b->status);
    check(b->status);
    for (int i = 0; i < b->num_outputs; i++) {
      if (file) write_result(results[i], file);
      TF_DeleteTensor(results[i]);
    }
  }
  return (float)(1e3 * (seconds_now() - start));
}

static void measure(const Benchmark *b, double seconds) {
  run_requests(b, 0, 1, NULL);
  puts("");
  fflush(stdout);
  // The first request pays for loading, so the cost of new shapes is taken over the rest.
  float rest_at_first = run_requests(b, 1, b->num_requests, NULL);

  static float wholes[MOST_PASSES], rests[MOST_PASSES];
  size_t passes = 0;
  double end = seconds_now() + seconds;
  for (; passes < FEWEST_PASSES || (passes < MOST_PASSES && seconds_now() < end); passes++) {
    wholes[passes] = run_requests(b, 0, 1, NULL);
    if (b->num_requests == 1) continue;
    rests[passes] = run_requests(b, 1, b->num_requests, NULL);
    wholes[passes] += rests[passes];
  }
  double peak = peak_megabytes();
  double new_shapes = b->num_requests == 1 ? 1 : rest_at_first / median(rests, passes);
  printf("%g %g %g\n", median(wholes, passes) / (double)b->num_requests, new_shapes, peak);
}

int main(int argc, char **argv) {
  require(argc > PORTS && argc <= PORTS + MAX_PORTS, "usage: see the top of time_model.c");
  static Benchmark b;
  b.status = TF_NewStatus();
  b.num_inputs = number(argv[NUM_INPUTS]);
  b.num_outputs = argc - PORTS - b.num_inputs;
  require(b.num_inputs > 0 && b.num_outputs > 0, "give at least one input and one output");
  read_requests(&b);

  TF_Graph *graph = TF_NewGraph();
  b.session = TF_LoadSessionFromSavedModel(options_with_threads(number(argv[THREADS]), b.status), NULL,
                                           argv[FOLDER], (const char *[]){"serve"}, 1, graph, NULL, b.status);
  check(b.status);
  for (int i = PORTS; i < argc; i++) b.ports[i - PORTS] = find_port(graph, argv[i]);
  measure(&b, strtod(argv[SECONDS], NULL));

  FILE *file = fopen(argv[RESULTS], "wb");
  require(file, "cannot open the file of results");
  run_requests(&b, 0, b.num_requests, file);
  require(fclose(file) == 0, "cannot write the results");
  return 0;
}
