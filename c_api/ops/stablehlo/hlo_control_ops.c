// Loops and branches within the body of a reduction, scatter, sort or map. Attr "_regions" has a function for
// each region, whose own attr "_body" lists its steps.
#include "base/work.h"
#include "ops/stablehlo/steps.h"

static const Attr *regions_of(const OpContext *ctx) { return attr_list(ctx->attrs, "_regions", ATTR_FUNC); }

static Status *open_region(OpContext *ctx, int64_t index, Steps *steps) {
  return steps_open(ctx, attr_list(&regions_of(ctx)->functions[index].attrs, "_body", ATTR_FUNC), steps);
}

static Status *run_into_outputs(OpContext *ctx, const Steps *steps) {
  Status *status = steps_run(steps);
  for (int i = 0; !status && i < ctx->num_outputs; i++)
    op_share(ctx, i, &steps->values[steps->results->ints[i]]);
  steps_clear(steps);
  return status;
}

// An index out of range picks the last branch.
static Status *run_case(OpContext *ctx) {
  REQUIRE(!tensor_rank(IN(0)), "The index of a branch must be a scalar");
  int64_t index = tensor_int(IN(0), 0), last = regions_of(ctx)->count - 1;
  Steps branch;
  TRY(open_region(ctx, index < 0 || index > last ? last : index, &branch));
  for (int i = 1; i < ctx->num_inputs; i++) tensor_share(&branch.values[i - 1], IN(i));
  return run_into_outputs(ctx, &branch);
}

static void pass_outputs(const OpContext *ctx, const Steps *steps) {
  for (int i = 0; i < ctx->num_outputs; i++) tensor_share(&steps->values[i], OUT(i));
}

static Status *run_while(OpContext *ctx) {
  Steps condition, body;
  TRY(open_region(ctx, 0, &condition));
  TRY(open_region(ctx, 1, &body));
  for (int i = 0; i < ctx->num_outputs; i++) op_share(ctx, i, IN(i));
  while (!work_should_stop()) {
    bool continues = false;
    pass_outputs(ctx, &condition);
    Status *status = steps_run(&condition);
    if (!status) status = tensor_truth(&condition.values[condition.results->ints[0]], &continues);
    steps_clear(&condition);
    if (status || !continues) return status;
    pass_outputs(ctx, &body);
    TRY(run_into_outputs(ctx, &body));
  }
  return OK;
}

OP_FAMILY(hlo_control_ops,  //
          {"_HloCase", .run = run_case, .flags = OP_OWN_OUTPUTS},
          {"_HloWhile", .run = run_while, .flags = OP_OWN_OUTPUTS});
