#include "ops/stablehlo/steps.h"

typedef struct StepCall {
  const OpKernel *op;
  const Attrs *attrs;
  const Tensor **inputs;
  const Attr *types;
  Tensor *outputs;
  int num_inputs;
} StepCall;

static const Attr *types_of(const FunctionRef *step) { return attr_list(&step->attrs, "_types", ATTR_TYPE); }
static const Attr *inputs_of(const FunctionRef *step) { return attr_list(&step->attrs, "_inputs", ATTR_INT); }

Status *steps_open(OpContext *ctx, const Attr *listed, Steps *steps) {
  const FunctionRef *first = listed->functions, *last = first + listed->count - 1;
  *steps = (Steps){.run = ctx->run, .argument_types = types_of(first), .results = inputs_of(last)};
  for (const FunctionRef *step = first; step < last; step++) steps->num_values += types_of(step)->count;
  TRY_ALLOC(steps->calls = SCRATCH(StepCall, listed->count));
  TRY_ALLOC(steps->values = SCRATCH(Tensor, steps->num_values));
  memset(steps->values, 0, (size_t)steps->num_values * sizeof(Tensor));
  Tensor *next = steps->values + steps->argument_types->count;
  for (const FunctionRef *step = first + 1; step < last; step++) {
    const Attr *inputs = inputs_of(step);
    StepCall *call = &steps->calls[steps->num_calls++];
    *call = (StepCall){.op = kernel_find(str_of(step->name)),
                       .attrs = &step->attrs,
                       .inputs = SCRATCH(const Tensor *, inputs->count),
                       .types = types_of(step),
                       .outputs = next,
                       .num_inputs = inputs->count};
    TRY_ALLOC(call->inputs);
    for (int i = 0; i < inputs->count; i++) call->inputs[i] = &steps->values[inputs->ints[i]];
    next += call->types->count;
  }
  return OK;
}

Status *steps_run(const Steps *steps) {
  for (const StepCall *call = steps->calls; call < steps->calls + steps->num_calls; call++) {
    for (int i = 0; i < call->types->count; i++) call->outputs[i].dtype = call->types->types[i];
    TRY(op_evaluate(call->op, call->attrs, call->inputs, call->num_inputs, call->outputs, call->types->count,
                    steps->run));
  }
  return OK;
}

void steps_clear(const Steps *steps) {
  for (int i = 0; i < steps->num_values; i++) tensor_release(&steps->values[i]);
}
