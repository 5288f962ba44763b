// Runs eager ops, a function with a loop, a tape and an accumulator while allocations fail.
//
//   eager_faults GRAPH_DEF FUNCTION SCENARIO STRIDE
#include "faults.h"

enum { MAX_HELD = 64 };

typedef TFE_TensorHandle Handle;

static struct Held {
  TFE_ContextOptions *options;
  TFE_Context *context;
  TF_Graph *graph;
  TFE_Op *op;
  TFC_Tape *tape;
  TFC_Accumulator *accumulator;
  TF_Function *functions[MAX_HELD];
  Handle *handles[MAX_HELD];
  int count;
} held;

static char file[1 << 16];
static TF_Buffer graph_def = {file};
static const char *function_name;
static TF_Code (*scenario)(Handle *x);

static Handle *hold(Handle *handle) { return held.handles[held.count++] = handle; }

static Handle *matrix(float first) {
  float values[] = {first, 0.25f, -0.5f, 1};
  return hold(TFC_NewTensorHandleFromData(TF_FLOAT, (int64_t[]){2, 2}, 2, values, sizeof values, status));
}

static TF_Code begin(const char *name) {
  TFE_DeleteOp(held.op);
  STEP(held.op = TFE_NewOp(held.context, name, status));
  return TF_OK;
}

// The inputs end with NULL.
static TF_Code finish(Handle **result, Handle *const *inputs) {
  for (; *inputs; inputs++) STEP(TFE_OpAddInput(held.op, *inputs, status));
  Handle *output = NULL;
  STEP(TFE_Execute(held.op, &output, &(int){1}, status));
  if (result) *result = hold(output);
  return TF_OK;
}

#define FINISH(result, ...) STEP(finish(result, (Handle *[]){__VA_ARGS__, NULL}))
#define RUN(result, name, ...) \
  STEP(begin(name));           \
  FINISH(result, __VA_ARGS__)

static TF_Code look_at(Handle *handle) {
  TF_Tensor *tensor;
  STEP(tensor = TFE_TensorHandleResolve(handle, status));
  digest_tensor(tensor);
  TF_DeleteTensor(tensor);
  return TF_OK;
}

static TF_Code through_a_variable(Handle *x, Handle **variable, Handle **value) {
  STEP(begin("VarHandleOp"));
  TFE_OpSetAttrType(held.op, "dtype", TF_FLOAT);
  STEP(TFE_OpSetAttrShape(held.op, "shape", (int64_t[]){2, 2}, 2, status));
  FINISH(variable, NULL);
  RUN(NULL, "AssignVariableOp", *variable, x);
  RUN(NULL, "AssignAddVariableOp", *variable, x);
  if (held.tape) STEP(TFC_TapeWatch(held.tape, *variable, status));
  STEP(begin("ReadVariableOp"));
  TFE_OpSetAttrType(held.op, "dtype", TF_FLOAT);
  FINISH(value, *variable);
  return TF_OK;
}

static TF_Code play_ops(Handle *x) {
  Handle *variable, *y;
  STEP(through_a_variable(x, &variable, &y));
  RUN(&y, "MatMul", x, y);
  RUN(&y, "Softmax", y);
  STEP(begin("Pack"));
  STEP(TFE_OpAddInputList(held.op, (Handle *[]){x, y, x, y, x, y}, 6, status));
  FINISH(&y, NULL);
  STEP(y = hold(TFE_TensorHandleCopyToDevice(y, held.context, "CPU:1", status)));
  STEP(begin("AsString"));
  TFE_OpSetAttrInt(held.op, "width", 40);
  STEP(TFE_OpSetDevice(held.op, "/device:CPU:1", status));
  FINISH(&y, y);
  RUN(&y, "Add", y, y);
  return look_at(y);
}

static TF_Code call(Handle *x, Handle **y) {
  MADE(held.graph = TF_NewGraph());
  STEP(TF_GraphImportGraphDef(held.graph, &graph_def, NULL, status));
  STEP(TF_GraphGetFunctions(held.graph, held.functions, MAX_HELD, status));
  for (int i = 0; held.functions[i]; i++)
    STEP(TFE_ContextAddFunction(held.context, held.functions[i], status));
  RUN(y, function_name, x);
  RUN(y, function_name, *y);
  return TF_OK;
}

static TF_Code play_function(Handle *x) {
  Handle *y;
  STEP(call(x, &y));
  return look_at(y);
}

static TF_Code play_tape(Handle *x) {
  Handle *sources[2] = {x}, *gradients[2], *y;
  STEP(held.tape = TFC_NewTape(held.context, false, false, status));
  STEP(TFC_TapeBegin(held.tape, status));
  STEP(TFC_TapeWatch(held.tape, x, status));
  STEP(through_a_variable(x, &sources[1], &y));
  RUN(&y, "MatMul", x, y);
  STEP(call(y, &y));
  RUN(&y, "Mul", x, y);
  STEP(TFC_TapeEnd(held.tape, status));
  STEP(TFC_TapeGradient(held.tape, &y, 1, NULL, sources, 2, gradients, status));
  hold(gradients[0]), hold(gradients[1]);
  STEP(look_at(gradients[0]));
  return look_at(gradients[1]);
}

static TF_Code play_accumulator(Handle *x) {
  Handle *y;
  STEP(held.accumulator = TFC_NewAccumulator(held.context, status));
  STEP(y = matrix(2));
  STEP(TFC_AccumulatorWatch(held.accumulator, x, y, status));
  STEP(TFC_AccumulatorBegin(held.accumulator, status));
  RUN(&y, "MatMul", x, x);
  RUN(&y, "Tanh", y);
  STEP(y = hold(TFC_AccumulatorTangent(held.accumulator, y, status)));
  return look_at(y);
}

static TF_Code play(void) {
  Handle *x;
  MADE(held.options = TFE_NewContextOptions());
  TFC_ContextOptionsSetThreads(held.options, 1);
  TFC_ContextOptionsSetCpuDevices(held.options, 2);
  STEP(held.context = TFE_NewContext(held.options, status));
  STEP(x = matrix(0.5f));
  return scenario(x);
}

static void clean_up(void) {
  TFC_DeleteTape(held.tape);
  TFC_DeleteAccumulator(held.accumulator);
  TFE_DeleteOp(held.op);
  for (int i = 0; i < MAX_HELD; i++) {
    TFE_DeleteTensorHandle(held.handles[i]);
    TF_DeleteFunction(held.functions[i]);
  }
  TF_DeleteGraph(held.graph);
  TFE_DeleteContext(held.context);
  TFE_DeleteContextOptions(held.options);
  held = (struct Held){0};
}

int main(int argc, char **argv) {
  FILE *source = argc == 5 ? fopen(argv[1], "rb") : NULL;
  if (!source) return 2;
  graph_def.length = fread(file, 1, sizeof file, source);
  fclose(source);
  function_name = argv[2];
  TF_Code (*const scenarios[])(Handle *) = {play_ops, play_function, play_tape, play_accumulator};
  scenario = scenarios[strtol(argv[3], NULL, 10)];
  return play_with_faults(play, clean_up, argv[4]);
}
