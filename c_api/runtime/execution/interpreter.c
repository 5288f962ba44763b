#include "runtime/execution/interpreter.h"

#include "base/stack.h"
#include "runtime/execution/dataflow.h"
#include "runtime/execution/program.h"
#include "runtime/execution/trace.h"

enum { MAX_CALL_DEPTH = 1000 };

static const Tensor no_tensor;

Status *activation_take(Block *block, Activation **activation) {
  if (LIKELY(*activation = atomic_exchange(&block->idle, NULL))) return OK;
  size_t slots = (size_t)block->num_slots * sizeof(Tensor);
  Activation *made = mem_zeroed(1, sizeof *made + slots + (size_t)block->num_inputs * sizeof(Tensor *));
  TRY_ALLOC(made);
  made->block = block;
  made->inputs = (const Tensor **)(made->slots + block->num_slots);
  VEC_EACH (item, &block->steps) {
    const Step *step = *item;
    for (int i = 0; i < step->num_inputs + step->num_guards; i++)
      made->inputs[step->first_input + i] =
          step->inputs[i] ? activation_tensor(made, step->inputs[i]) : &no_tensor;
    for (int i = 0; i < step->num_outputs; i++) made->slots[step->first_slot + i] = step->outputs[i]->tensor;
  }
  *activation = made;
  return OK;
}

static void activation_clear(Activation *activation) {
  for (int i = 0; i < activation->block->num_slots; i++) tensor_release(&activation->slots[i]);
}

void activation_free(Activation *activation) {
  if (activation) activation_clear(activation);
  mem_free(activation);
}

void activation_return(Activation *activation) {
  mem_free(atomic_exchange(&activation->block->idle, activation));
}

static void recycle(Run *run, Tensor *tensor) {
  if (tensor->buffer && run->state.workspace)
    workspace_return(run->state.workspace, tensor->buffer);
  else
    buffer_release(tensor->buffer);
  tensor->buffer = NULL;
  tensor->data = NULL;
}

// Moves or shares.
static void hand_over(Tensor *into, const Tensor *from, bool moves) {
  if (moves)
    tensor_move(into, (Tensor *)from);
  else
    tensor_share(into, from);
}

static void give_argument(Activation *activation, int index, const Tensor *from, bool moves) {
  if (activation->block->arguments[index]->uses) hand_over(&activation->slots[index], from, moves);
}

Status *result_check(int index, const Tensor *tensor) {
  REQUIRE(tensor->data, "Retval[%d] does not have value: it is on a branch that was not taken", index);
  return OK;
}

typedef struct Line {
  Step *const *loops;
  Activation *activation;
  const Run *run;
  Cancellation failure;  // The first error stops the others.
} Line;

static void run_loops(void *context, int64_t begin, int64_t end, int worker) {
  Line *line = context;
  SCOPED(run_end) Run run = {0};
  Status *status = run_branch_off(&run, line->run, &line->failure, 1 + line->loops[0]->num_companions);
  for (int64_t i = begin; !status && i < end; i++) status = step_run(line->loops[i], line->activation, &run);
  if (status) cancellation_fire(&line->failure, status);
}

static Status *run_abreast(Step *const *loops, Activation *activation, const Run *run) {
  Line line = {loops, activation, run};
  parallel_pieces(run->state.threads, 1 + loops[0]->num_companions, 1, run_loops, &line);
  Status *status = status_copy(line.failure.reason);
  cancellation_reset(&line.failure);
  return status;
}

static Status *run_in_order(Activation *activation, Run *run) {
  VEC_EACH (item, &activation->block->steps) {
    const Step *step = *item;
    if (UNLIKELY(step->num_companions))
      TRY(run_abreast(item, activation, run));
    else if (LIKELY(!step->is_companion))
      TRY(step_run(step, activation, run));
    for (int i = 0; i < step->num_releases; i++) recycle(run, &activation->slots[step->releases[i]]);
  }
  return OK;
}

// Leaves the activation empty if it succeeds, and `results` untouched if it fails.
static Status *run_block(Activation *activation, Run *run, bool allows_dead, Tensor *results) {
  const Block *block = activation->block;
  TRY(UNLIKELY(block->may_block) ? flow_run(activation, run) : run_in_order(activation, run));
  for (int i = 0; !allows_dead && i < block->num_results; i++)
    if (block->results[i] && UNLIKELY(block->results[i]->may_be_dead))
      TRY(result_check(i, activation_tensor(activation, block->results[i])));
  for (int i = 0; i < block->num_results; i++)
    if (block->results[i])
      hand_over(&results[i], activation_tensor(activation, block->results[i]), block->moves[i]);
  if (UNLIKELY(block->may_block)) activation_clear(activation);
  return OK;
}

static Status *check_shapes(const Step *step, const Tensor *outputs) {
  for (int i = 0; i < step->num_outputs; i++)
    REQUIRE(shapes_compatible(&outputs[i].shape, &step->outputs[i]->tensor.shape),
            "Output %d has shape %s, but the graph says that it has shape %s", i,
            SHAPE_TEXT(&outputs[i].shape), SHAPE_TEXT(&step->outputs[i]->tensor.shape));
  return OK;
}

// A weight that something else has packed is kept, since this step may read the original.
static void keep_originals(const Step *step) {
  for (int i = 0; i < step->num_inputs; i++) {
    Buffer *buffer = step->inputs[i]->tensor.buffer;
    if (step->inputs[i]->origin && buffer->derived) buffer_mark(buffer, BUFFER_WEIGHED);
  }
}

// A weight that the step has packed need not be held twice.
static void drop_originals(const Step *step) {
  for (int i = 0; i < step->num_inputs; i++) {
    const Value *input = step->inputs[i];
    if (input->origin && !buffer_has(input->tensor.buffer, BUFFER_WEIGHED))
      variable_hollow(input->origin, input->tensor.buffer);
  }
}

static Status *run_kernel(const Step *step, const Tensor *const *inputs, Tensor *outputs, Run *run) {
  OpContext ctx = {step->op, &step->kernel->attrs,   step->num_inputs,   step->num_outputs,           inputs,
                   outputs,  .kernel = step->kernel, .run = &run->state, .last_uses = step->last_uses};
  if (step->is_long) TRY(stop_check(&run->stop));
  if (step->rule == RULE_EACH_RUN) TRY(op_infer(&ctx));
  for (int i = 0; UNLIKELY(step->rule == RULE_SKIPPED) && i < step->num_outputs; i++)
    outputs[i].shape.rank = UNKNOWN;
  if (step->has_weights) keep_originals(step);
  TRY(op_run(&ctx));
  if (step->has_weights) drop_originals(step);
  return step->checks_shapes ? check_shapes(step, outputs) : OK;
}

Status *switch_side(const Tensor *predicate, bool *side) {
  REQUIRE(tensor_rank(predicate) == 0, "The second input must be a scalar, but it has shape %s",
          SHAPE_TEXT(&predicate->shape));
  *side = *(const uint8_t *)predicate->data;
  return OK;
}

static Status *run_switch(const Step *step, const Tensor *const *inputs, Tensor *outputs, Run *run) {
  bool side = false;
  TRY(switch_side(inputs[1], &side));
  hand_over(&outputs[side], inputs[0], step->moves[0]);
  return OK;
}

static Status *run_merge(const Step *step, const Tensor *const *inputs, Tensor *outputs, Run *run) {
  for (int i = 0; i < step->num_inputs; i++) {
    if (!inputs[i]->data) continue;
    hand_over(&outputs[0], inputs[i], step->moves[i]);
    return step->outputs[1]->uses ? tensor_from(&outputs[1], DT_INT32, &SCALAR_SHAPE, &i) : OK;
  }
  return OK;
}

Status *choose_branch(const Tensor *index, int count, int *chosen) {
  REQUIRE(tensor_rank(index) == 0, "branch_index must be scalar, but has shape %s",
          SHAPE_TEXT(&index->shape));
  int64_t wanted = tensor_int(index, 0);
  *chosen = wanted >= 0 && wanted < count ? (int)wanted : count - 1;
  return OK;
}

static Status *run_branch(const Step *step, const Tensor *const *inputs, Tensor *outputs, Run *run) {
  TRY(stack_check());
  int chosen = 0;
  if (step->num_blocks > 1 && step->chooses_by_truth) {
    bool truth = false;
    TRY(tensor_truth(inputs[step->num_inputs - 1], &truth));
    chosen = truth;
  } else if (step->num_blocks > 1) {
    TRY(choose_branch(inputs[step->num_inputs - 1], step->num_blocks, &chosen));
  }
  SCOPED(activation_free_scoped) Activation *branch = NULL;
  TRY(activation_take(&step->blocks[chosen], &branch));
  for (int i = 0; i < branch->block->num_arguments; i++) give_argument(branch, i, inputs[i], step->moves[i]);
  TRY(run_block(branch, run, false, outputs));
  activation_return(TAKE(branch));
  return OK;
}

static Status *should_go_on(Activation *condition, const Tensor *state, Run *run, bool *truth) {
  TRY(stop_check(&run->stop));
  for (int i = 0; i < condition->block->num_arguments; i++) give_argument(condition, i, &state[i], false);
  Tensor answer;
  TRY(run_block(condition, run, false, &answer));
  Status *status = tensor_truth(&answer, truth);
  recycle(run, &answer);
  return status;
}

// The outputs hold the loop's variables throughout.
static Status *run_while(const Step *step, const Tensor *const *inputs, Tensor *outputs, Run *run) {
  SCOPED(activation_free_scoped) Activation *condition = NULL;
  SCOPED(activation_free_scoped) Activation *body = NULL;
  TRY(stack_check());
  TRY(activation_take(&step->blocks[0], &condition));
  TRY(activation_take(&step->blocks[1], &body));
  for (int i = 0; i < step->num_inputs; i++) hand_over(&outputs[i], inputs[i], step->moves[i]);
  for (;;) {
    bool truth = false;
    TRY(should_go_on(condition, outputs, run, &truth));
    if (!truth) break;
    for (int i = 0; i < step->num_inputs; i++) {
      give_argument(body, i, &outputs[i], true);
      recycle(run, &outputs[i]);
    }
    TRY(run_block(body, run, false, outputs));
  }
  activation_return(TAKE(condition));
  activation_return(TAKE(body));
  return OK;
}

// Passes an iteration's results to the next or out of the loop, and tells whether there is a next.
static bool carry(const Step *step, Activation *body, Tensor *results, Tensor *outputs, Run *run) {
  bool goes_on = false;
  for (int i = 0; i < body->block->num_results; i++) {
    if (!results[i].data) continue;
    if (i < step->num_carried) {
      goes_on = true;
      give_argument(body, step->num_inputs + i, &results[i], true);
    } else {
      SWAP(outputs[i - step->num_carried], results[i]);
    }
    recycle(run, &results[i]);
  }
  return goes_on;
}

static Status *run_frame(const Step *step, const Tensor *const *inputs, Tensor *outputs, Run *run) {
  SCOPED(activation_free_scoped) Activation *body = NULL;
  SCOPED(mem_free_scoped) Tensor *results = NEW_ARRAY(Tensor, step->blocks->num_results);
  TRY_ALLOC(results);
  TRY(stack_check());
  TRY(activation_take(step->blocks, &body));
  bool is_first = true;
  do {
    TRY(stop_check(&run->stop));
    for (int i = 0; i < step->num_inputs; i++)
      if (is_first || step->repeats[i])
        give_argument(body, i, inputs[i], step->moves[i] && !step->repeats[i]);
    TRY(run_block(body, run, true, results));
    is_first = false;
  } while (carry(step, body, results, outputs, run));
  activation_return(TAKE(body));
  return OK;
}

static Status *run_call(const Step *step, const Tensor *const *inputs, Tensor *outputs, Run *run) {
  REQUIRE_OR(RESOURCE_EXHAUSTED, run->call_depth < MAX_CALL_DEPTH, "Calls are nested past the limit of %d",
             MAX_CALL_DEPTH);
  TRY(stack_check());
  TRY(stop_check(&run->stop));
  run->call_depth++;
  Status *status = program_run(step->callee, run, inputs, outputs, NULL);
  run->call_depth--;
  return status;
}

static Status *run_failure(const Step *step, const Tensor *const *inputs, Tensor *outputs, Run *run) {
  return status_copy(step->error);
}

typedef Status *(*StepRunner)(const Step *step, const Tensor *const *inputs, Tensor *outputs, Run *run);

static const StepRunner runners[] = {
    [STEP_KERNEL] = run_kernel, [STEP_SWITCH] = run_switch, [STEP_MERGE] = run_merge,
    [STEP_BRANCH] = run_branch, [STEP_WHILE] = run_while,   [STEP_FRAME] = run_frame,
    [STEP_CALL] = run_call,     [STEP_FAIL] = run_failure,
};

// An error names the innermost node alone.
static Status *blame(Status *status, const Step *step) {
  bool is_told = step->kind != STEP_KERNEL && str_ends_with(str_of(status->message), "}}]]");
  return is_told ? status : status_suffix(status, "\n\t [[{{node %s}}]]", step->name);
}

Status *step_run(const Step *step, Activation *activation, Run *run) {
  const Tensor *const *inputs = activation->inputs + step->first_input;
  Tensor *outputs = activation->slots + step->first_slot;
  for (int i = 0; UNLIKELY(step->may_be_dead) && i < step->num_guards; i++)
    if (!inputs[step->num_inputs + i]->data) return OK;
  int64_t start_ns = UNLIKELY(run->trace) ? monotonic_ns() : 0;
  Status *status = LIKELY(step->kind == STEP_KERNEL) ? run_kernel(step, inputs, outputs, run)
                                                     : runners[step->kind](step, inputs, outputs, run);
  if (UNLIKELY(status)) return blame(status, step);
  if (UNLIKELY(step->done) && (step->kind != STEP_MERGE || outputs[0].data))
    outputs[step->num_outputs].data = outputs;
  return UNLIKELY(run->trace) ? trace_step(run->trace, step, outputs, start_ns) : OK;
}

Status *plan_run(Plan *plan, Run *run, const Tensor *const *arguments, Tensor *results) {
  SCOPED(activation_free_scoped) Activation *activation = NULL;
  TRY(activation_take(&plan->main, &activation));
  for (int i = 0; i < plan->main.num_arguments; i++) give_argument(activation, i, arguments[i], false);
  TRY(run_block(activation, run, false, results));
  activation_return(TAKE(activation));
  return OK;
}
