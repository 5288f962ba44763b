// The calls that either run ops or trace them, written as a client of the eager and graph calls.
#include "api/eager/eager.h"
#include "api/graph/graph.h"

// Makes a call of the API that ends in `&outcome`, and returns its error.
#define TRY_API(call)                             \
  do {                                            \
    SCOPED(status_clear) TF_Status outcome = {0}; \
    call;                                         \
    TRY(status_take(&outcome));                   \
  } while (0)

// Has `eager`, or else the rest.
struct TF_ExecutionContext {
  RefCount refs;  // Its ops hold one.
  TFE_Context *eager;
  TF_Graph *graph;
  char *name;
  VEC(TF_Output) parameters;
};

// Has `handle`, or else the rest.
struct TF_AbstractTensor {
  TFE_TensorHandle *handle;
  Graph *graph;
  TF_Output output;
};

typedef struct TypeAttr {
  char *name;
  TF_DataType value;
} TypeAttr;

struct TF_AbstractOp {
  TF_ExecutionContext *context;
  char *type, *name;
  VEC(TypeAttr) attrs;
};

struct TF_OutputList {
  VEC(TF_AbstractTensor *) tensors;
};

DEFINE_SCOPED(TF_ExecutionContext, TF_DeleteExecutionContext)
DEFINE_SCOPED(TFE_Op, TFE_DeleteOp)

void TF_SetTracingImplementation(const char *name, TF_Status *status) {
  bool known = name && text_equal(name, "graphdef");
  report(status, known ? OK
                       : fail(INVALID_ARGUMENT, "There is no way to trace named '%s': use 'graphdef'",
                              name ? name : ""));
}

// --- Contexts ---

static Status *new_context(TFE_ContextOptions *options, const char *function_name,
                           TF_ExecutionContext **result) {
  SCOPED(TF_DeleteExecutionContext_scoped) TF_ExecutionContext *ctx = NEW(TF_ExecutionContext);
  TRY_ALLOC(ctx);
  ctx->refs = 1;
  if (function_name)
    TRY_ALLOC((ctx->graph = TF_NewGraph()) && (ctx->name = mem_strdup(function_name)));
  else
    TRY_API(ctx->eager = TFE_NewContext(options, &outcome));
  *result = TAKE(ctx);
  return OK;
}

TF_ExecutionContext *TF_NewEagerExecutionContext(TFE_ContextOptions *options, TF_Status *status) {
  TF_ExecutionContext *ctx = NULL;
  report(status, new_context(options, NULL, &ctx));
  return ctx;
}

TF_ExecutionContext *TF_CreateFunction(const char *fn_name, TF_Status *status) {
  TF_ExecutionContext *ctx = NULL;
  report(status, fn_name ? new_context(NULL, fn_name, &ctx) : fail(INVALID_ARGUMENT, "fn_name is NULL"));
  return ctx;
}

void TF_DeleteExecutionContext(TF_ExecutionContext *ctx) {
  if (!ctx || !ref_release(&ctx->refs)) return;
  TFE_DeleteContext(ctx->eager);
  TF_DeleteGraph(ctx->graph);
  mem_free(ctx->name);
  vec_free(&ctx->parameters);
  mem_free(ctx);
}

static Status *check_eager(const TF_ExecutionContext *ctx) {
  REQUIRE(ctx && ctx->eager, "This call needs an eager context");
  return OK;
}

static Status *check_tracing(const TF_ExecutionContext *ctx) {
  REQUIRE(ctx && ctx->graph, "This call needs a context from TF_CreateFunction");
  return OK;
}

TFE_Context *TF_ExecutionContextGetTFEContext(TF_ExecutionContext *ctx, TF_Status *status) {
  return report(status, check_eager(ctx)) ? ctx->eager : NULL;
}

// --- Tensors and their lists ---

static Status *new_tensor(TF_AbstractTensor value, TF_AbstractTensor **tensor) {
  TRY_ALLOC(*tensor = mem_copy(&value, sizeof value));
  if (value.graph) graph_share(value.graph);
  return OK;
}

TF_AbstractTensor *TF_CreateAbstractTensorFromEagerTensor(TFE_TensorHandle *t, TF_Status *status) {
  TF_AbstractTensor *tensor = NULL;
  report(status, t ? new_tensor((TF_AbstractTensor){t}, &tensor) : fail(INVALID_ARGUMENT, "Invalid handle"));
  return tensor;
}

void TF_DeleteAbstractTensor(TF_AbstractTensor *tensor) {
  if (!tensor) return;
  TFE_DeleteTensorHandle(tensor->handle);
  if (tensor->graph) graph_release(tensor->graph);
  mem_free(tensor);
}

// `graph` is NULL for an eager tensor.
static Status *check_tensor(const TF_AbstractTensor *tensor, const TF_Graph *graph) {
  REQUIRE_GIVEN(tensor);
  REQUIRE(tensor->graph == graph_of(graph), "Expected %s",
          graph ? "a tensor of this trace" : "an eager tensor");
  return OK;
}

TFE_TensorHandle *TF_AbstractTensorGetEagerTensor(TF_AbstractTensor *at, TF_Status *status) {
  return report(status, check_tensor(at, NULL)) ? at->handle : NULL;
}

TF_OutputList *TF_NewOutputList(void) { return NEW(TF_OutputList); }

void TF_DeleteOutputList(TF_OutputList *o) {
  if (o) vec_free(&o->tensors);
  mem_free(o);
}

int TF_OutputListNumOutputs(TF_OutputList *o) { return o ? (int)o->tensors.count : 0; }

TF_AbstractTensor *TF_OutputListGet(TF_OutputList *o, int i) {
  return i >= 0 && i < TF_OutputListNumOutputs(o) ? o->tensors.items[i] : NULL;
}

static Status *push_tensor(TF_OutputList *o, TF_AbstractTensor *tensor) {
  REQUIRE_GIVEN(o);
  TRY_ALLOC(VEC_PUSH(&o->tensors, tensor));
  return OK;
}

void TF_OutputListPushBack(TF_OutputList *o, TF_AbstractTensor *tensor, TF_Status *status) {
  report(status, push_tensor(o, tensor));
}

static Status *make_room(TF_OutputList *o, int count) {
  REQUIRE_GIVEN(o);
  REQUIRE(count >= 0, "num_outputs is negative");
  TRY_ALLOC(VEC_RESERVE(&o->tensors, (size_t)count));
  for (o->tensors.count = 0; o->tensors.count < (size_t)count;) o->tensors.items[o->tensors.count++] = NULL;
  return OK;
}

void TF_OutputListSetNumOutputs(TF_OutputList *o, int num_outputs, TF_Status *status) {
  report(status, make_room(o, num_outputs));
}

// --- Functions. A TF_AbstractFunction is a TF_Function. ---

static Status *add_parameter(TF_ExecutionContext *ctx, TF_DataType dtype, TF_Shape shape,
                             TF_AbstractTensor **tensor) {
  TRY(check_tracing(ctx));
  TRY_ALLOC(VEC_RESERVE(&ctx->parameters, ctx->parameters.count + 1));
  SCOPED(builder_free) StrBuilder name = {0};
  builder_format(&name, "parameter_%zu", ctx->parameters.count);
  TRY_ALLOC(!name.failed);
  TF_OperationDescription *desc = TF_NewOperation(ctx->graph, "Placeholder", name.data);
  TF_SetAttrType(desc, "dtype", dtype);
  TF_SetAttrShape(desc, "shape", shape.dim_sizes, shape.num_dims);
  TF_Output output = {0};
  TRY_API(output.oper = TF_FinishOperation(desc, &outcome));
  ctx->parameters.items[ctx->parameters.count++] = output;
  return new_tensor((TF_AbstractTensor){NULL, graph_of(ctx->graph), output}, tensor);
}

TF_AbstractTensor *TF_AddFunctionParameter(TF_ExecutionContext *func, TF_DataType dtype, TF_Shape shape,
                                           TF_Status *status) {
  TF_AbstractTensor *tensor = NULL;
  report(status, add_parameter(func, dtype, shape, &tensor));
  return tensor;
}

static Status *finalize(const TF_ExecutionContext *ctx, const TF_OutputList *list, TF_Function **function) {
  TRY(check_tracing(ctx));
  REQUIRE_GIVEN(list);
  SCOPED(vec_free) VEC(TF_Output) outputs = {0};
  VEC_EACH (tensor, &list->tensors) {
    TRY(check_tensor(*tensor, ctx->graph));
    TRY_ALLOC(VEC_PUSH(&outputs, (*tensor)->output));
  }
  TRY_API(*function = TF_GraphToFunction(ctx->graph, ctx->name, false, -1, NULL, (int)ctx->parameters.count,
                                         ctx->parameters.items, (int)outputs.count, outputs.items, NULL, NULL,
                                         NULL, &outcome));
  return OK;
}

TF_AbstractFunction *TF_FinalizeFunction(TF_ExecutionContext *ctx, TF_OutputList *outputs,
                                         TF_Status *status) {
  TF_Function *function = NULL;
  report(status, finalize(ctx, outputs, &function));
  TF_DeleteExecutionContext(ctx);
  return (TF_AbstractFunction *)function;
}

void TF_DeleteAbstractFunction(TF_AbstractFunction *function) { TF_DeleteFunction((TF_Function *)function); }

void TF_ExecutionContextRegisterFunction(TF_ExecutionContext *ctx, TF_AbstractFunction *function,
                                         TF_Status *status) {
  if (ctx && ctx->graph)
    TF_GraphCopyFunction(ctx->graph, (TF_Function *)function, NULL, status);
  else if (report(status, check_eager(ctx)))
    TFE_ContextAddFunction(ctx->eager, (TF_Function *)function, status);
}

// --- Ops ---

TF_AbstractOp *TF_NewAbstractOp(TF_ExecutionContext *ctx) {
  TF_AbstractOp *op = ctx ? NEW(TF_AbstractOp) : NULL;
  if (!op) return NULL;
  op->context = ctx;
  ref_acquire(&ctx->refs);
  return op;
}

static void forget_attrs(TF_AbstractOp *op) {
  VEC_EACH (attr, &op->attrs) mem_free(attr->name);
  vec_free(&op->attrs);
}

void TF_DeleteAbstractOp(TF_AbstractOp *op) {
  if (!op) return;
  forget_attrs(op);
  mem_free(op->type);
  mem_free(op->name);
  TF_DeleteExecutionContext(op->context);
  mem_free(op);
}

// An eager op may be used again as another; a traced one is described once.
static Status *set_type(TF_AbstractOp *op, const char *op_type) {
  REQUIRE_GIVEN(op);
  REQUIRE_GIVEN(op_type);
  if (op->context->eager)
    TRY_API(TFE_DeleteOp(TFE_NewOp(op->context->eager, op_type, &outcome)));
  else
    REQUIRE_OR(FAILED_PRECONDITION, !op->type, "The op already has the type %s", op->type);
  SCOPED(mem_free_scoped) char *type = mem_strdup(op_type);
  TRY_ALLOC(type);
  SWAP(op->type, type);
  forget_attrs(op);
  return OK;
}

void TF_AbstractOpSetOpType(TF_AbstractOp *op, const char *op_type, TF_Status *status) {
  report(status, set_type(op, op_type));
}

static Status *set_name(TF_AbstractOp *op, const char *op_name) {
  REQUIRE_GIVEN(op);
  REQUIRE_GIVEN(op_name);
  TRY(check_tracing(op->context));
  REQUIRE_OR(FAILED_PRECONDITION, !op->name, "The op already has the name %s", op->name);
  TRY_ALLOC(op->name = mem_strdup(op_name));
  return OK;
}

void TF_AbstractOpSetOpName(TF_AbstractOp *op, const char *op_name, TF_Status *status) {
  report(status, set_name(op, op_name));
}

static Status *set_attr(TF_AbstractOp *op, const char *attr_name, TF_DataType value) {
  REQUIRE_GIVEN(op);
  REQUIRE_GIVEN(attr_name);
  SCOPED(mem_free_scoped) char *name = mem_strdup(attr_name);
  TRY_ALLOC(name && VEC_PUSH(&op->attrs, (TypeAttr){TAKE(name), value}));
  return OK;
}

void TF_AbstractOpSetAttrType(TF_AbstractOp *op, const char *attr_name, TF_DataType value,
                              TF_Status *status) {
  report(status, set_attr(op, attr_name, value));
}

// The results of an op, until they all have their TF_AbstractTensor.
typedef VEC(TF_AbstractTensor) Results;

static void results_free(Results *results) {
  VEC_EACH (result, results) TFE_DeleteTensorHandle(result->handle);
  vec_free(results);
}

static Status *run_op(const TF_AbstractOp *op, TF_AbstractTensor *const *inputs, int num_inputs, int room,
                      Results *results) {
  SCOPED(TFE_DeleteOp_scoped) TFE_Op *eager = NULL;
  TRY_API(eager = TFE_NewOp(op->context->eager, op->type, &outcome));
  VEC_EACH (attr, &op->attrs) TFE_OpSetAttrType(eager, attr->name, attr->value);
  for (int i = 0; i < num_inputs; i++) TRY_API(TFE_OpAddInput(eager, inputs[i]->handle, &outcome));
  SCOPED(mem_free_scoped) TFE_TensorHandle **handles = NEW_ARRAY(TFE_TensorHandle *, room);
  TRY_ALLOC(handles && VEC_RESERVE(results, (size_t)room));
  TRY_API(TFE_Execute(eager, handles, &room, &outcome));
  for (int i = 0; i < room; i++) results->items[results->count++] = (TF_AbstractTensor){handles[i]};
  return OK;
}

// Numbers the name if it is taken.
static Status *free_name(TF_Graph *graph, const char *stem, StrBuilder *name) {
  builder_add_text(name, stem);
  for (int suffix = 1; !name->failed && TF_GraphOperationByName(graph, builder_text(name)); suffix++) {
    builder_truncate(name, 0);
    builder_format(name, "%s_%d", stem, suffix);
  }
  TRY_ALLOC(!name->failed);
  return OK;
}

static Status *trace_op(const TF_AbstractOp *op, TF_AbstractTensor *const *inputs, int num_inputs,
                        Results *results) {
  REQUIRE_OR(FAILED_PRECONDITION, op->name, "A traced op needs a name");
  TF_Graph *graph = op->context->graph;
  SCOPED(builder_free) StrBuilder name = {0};
  TRY(free_name(graph, op->name, &name));
  TF_OperationDescription *desc = TF_NewOperation(graph, op->type, builder_text(&name));
  VEC_EACH (attr, &op->attrs) TF_SetAttrType(desc, attr->name, attr->value);
  for (int i = 0; i < num_inputs; i++) TF_AddInput(desc, inputs[i]->output);
  TF_Operation *operation = NULL;
  TRY_API(operation = TF_FinishOperation(desc, &outcome));
  for (int i = 0; i < TF_OperationNumOutputs(operation); i++)
    TRY_ALLOC(VEC_PUSH(results, (TF_AbstractTensor){NULL, graph_of(graph), {operation, i}}));
  return OK;
}

static Status *execute(const TF_AbstractOp *op, TF_AbstractTensor *const *inputs, int num_inputs,
                       TF_OutputList *o) {
  REQUIRE_GIVEN(op);
  REQUIRE_GIVEN(o);
  REQUIRE_ARRAY(inputs, num_inputs);
  REQUIRE_OR(FAILED_PRECONDITION, op->type, "The op has no type yet");
  for (int i = 0; i < num_inputs; i++) TRY(check_tensor(inputs[i], op->context->graph));
  SCOPED(results_free) Results results = {0};
  TRY(op->context->eager ? run_op(op, inputs, num_inputs, TF_OutputListNumOutputs(o), &results)
                         : trace_op(op, inputs, num_inputs, &results));
  TRY(make_room(o, (int)results.count));
  for (size_t i = 0; i < results.count; i++) {
    Status *error = new_tensor(results.items[i], &o->tensors.items[i]);
    if (error) {
      while (i--) TF_DeleteAbstractTensor(TAKE(o->tensors.items[i]));
      return error;
    }
    results.items[i].handle = NULL;
  }
  return OK;
}

void TF_ExecuteOperation(TF_AbstractOp *op, int num_inputs, TF_AbstractTensor *const *inputs,
                         TF_OutputList *o, TF_Status *status) {
  report(status, execute(op, inputs, num_inputs, o));
}
