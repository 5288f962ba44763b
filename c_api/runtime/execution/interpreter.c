#include "runtime/execution/interpreter.h"

#include "base/stack.h"
#include "runtime/execution/dataflow.h"
#include "runtime/execution/program.h"
#include "runtime/execution/trace.h"

enum { MAX_CALL_DEPTH = 1000 };

static void recycle(Run *run, Tensor *tensor) {
  if (tensor->buffer && run->state.workspace)
    workspace_return(run->state.workspace, tensor->buffer);
  else
    buffer_release(tensor->buffer);
  tensor->buffer = NULL;
  tensor->data = NULL;
}

static void release_after(const Step *step, Activation *activation, Run *run) {
  for (int i = 0; i < step->num_releases; i++) recycle(run, &activation->slots[step->releases[i]]);
}

// Moves or shares.
static void hand_over(Tensor *into, const Tensor *from, bool moves) {
  if (moves)
    tensor_move(into, (Tensor *)from);
  else
    tensor_share(into, from);
}

static void pass_input(const Step *step, const Activation *activation, int index, Tensor *into) {
  hand_over(into, step_inputs(activation, step)[index], step->moves[index]);
}

static void give_argument(Activation *activation, const Block *block, int index, const Tensor *from,
                          bool moves) {
  if (block->is_used[index]) hand_over(&activation->slots[block->first_slot + index], from, moves);
}

Status *result_check(int index, const Tensor *tensor) {
  REQUIRE(tensor->data, "Retval[%d] does not have value: it is on a branch that was not taken", index);
  return OK;
}

// --- Blocks ---

typedef struct Companions {
  const Step *loops;
  Activation *activation;
  const Run *run;
  Cancellation failure;  // The first error stops the others.
} Companions;

static void run_loops(void *context, int64_t begin, int64_t end, int worker) {
  Companions *all = context;
  SCOPED(run_end) Run run = {0};
  Status *status = run_branch_off(&run, all->run, &all->failure, 1 + all->loops->num_companions);
  for (int64_t i = begin; !status && i < end; i++) status = step_run(&all->loops[i], all->activation, &run);
  if (status) cancellation_fire(&all->failure, status);
}

static Status *run_concurrently(const Step *loops, Activation *activation, const Run *run) {
  Companions all = {loops, activation, run};
  parallel_pieces(run->state.threads, 1 + loops->num_companions, 1, run_loops, &all);
  Status *status = status_copy(all.failure.reason);
  cancellation_reset(&all.failure);
  return status;
}

static Status *run_in_order(const Block *block, Activation *activation, Run *run) {
  for (const Step *step = block->steps; step < block->yield; step++) {
    if (LIKELY(!step->is_companion))
      TRY(UNLIKELY(step->num_companions) ? run_concurrently(step, activation, run)
                                         : step_run(step, activation, run));
    release_after(step, activation, run);
  }
  return OK;
}

// The results are then the inputs of its yield, until end_block.
static Status *run_block(const Block *block, Activation *activation, Run *run, bool allows_dead) {
  TRY(UNLIKELY(block->may_block) ? flow_run(block, activation, run) : run_in_order(block, activation, run));
  for (int i = 0; !allows_dead && i < block->yield->num_inputs; i++)
    TRY(result_check(i, step_inputs(activation, block->yield)[i]));
  return OK;
}

// Passes on the first so many results, and leaves the block's slots empty.
static void end_block(const Block *block, Activation *activation, Run *run, Tensor *results, int count) {
  for (int i = 0; i < count; i++) pass_input(block->yield, activation, i, &results[i]);
  release_after(block->yield, activation, run);
  if (UNLIKELY(block->may_block)) activation_clear(activation, block);
}

// --- Steps ---

static Status *take_sizes(const Step *step, Activation *activation) {
  for (int i = 0; step->takes_sizes && i < step->num_outputs; i++)
    TRY(activation_take_sizes(activation, step->first_output + i));
  return OK;
}

// The output has its shape already.
static void share_part(Tensor *output, const Tensor *whole, int64_t offset) {
  ref_acquire(&whole->buffer->refs);
  output->buffer = whole->buffer;
  output->data = offset && tensor_count(output) ? tensor_at(whole, offset) : whole->data;
}

static Status *run_kernel(const Step *step, Activation *activation, Tensor *outputs, Run *run) {
  Launch launch = {.ctx = {.op = step->op,
                           .attrs = step->kernel ? &step->kernel->attrs : NULL,
                           .num_inputs = step->num_inputs,
                           .num_outputs = step->num_outputs,
                           .inputs = step_inputs(activation, step),
                           .outputs = outputs,
                           .kernel = step->kernel,
                           .run = &run->state,
                           .last_uses = step->last_uses},
                   .sizes = activation->sizes,
                   .parameters = step->parameters};
  if (step->is_long) TRY(stop_check(&run->stop));
  if (UNLIKELY(step->has_destination)) {
    launch.ctx.num_inputs--;
    launch.row_stride = activation->sizes[step->row_stride];
    share_part(outputs, launch.ctx.inputs[launch.ctx.num_inputs], activation->sizes[step->offset]);
    if (!tensor_count(outputs)) return OK;
  }
  if (step->rule == RULE_EACH_RUN) TRY(op_infer(&launch.ctx));
  for (int i = 0; UNLIKELY(step->rule == RULE_SKIPPED) && i < step->num_outputs; i++)
    outputs[i].shape.rank = UNKNOWN;
  return op_run(&launch.ctx);
}

static Status *run_view(const Step *step, Activation *activation, Tensor *outputs, Run *run) {
  share_part(outputs, step_inputs(activation, step)[0], activation->sizes[step->offset]);
  return OK;
}

static Status *run_pass(const Step *step, Activation *activation, Tensor *outputs, Run *run) {
  if (step->num_outputs) pass_input(step, activation, 0, outputs);
  return OK;
}

static Status *run_switch(const Step *step, Activation *activation, Tensor *outputs, Run *run) {
  bool side = false;
  TRY(switch_side(step_inputs(activation, step)[1], &side));
  pass_input(step, activation, 0, &outputs[side]);
  return OK;
}

static Status *run_merge(const Step *step, Activation *activation, Tensor *outputs, Run *run) {
  for (int i = 0; i < step->num_inputs; i++) {
    if (!step_inputs(activation, step)[i]->data) continue;
    pass_input(step, activation, i, outputs);
    return step->gives_index ? tensor_from(&outputs[1], DT_INT32, &SCALAR_SHAPE, &i) : OK;
  }
  return OK;
}

static Status *run_branch(const Step *step, Activation *activation, Tensor *outputs, Run *run) {
  TRY(stack_check());
  int chosen = 0;
  if (step->num_blocks > 1 && step->picks_by_truth) {
    bool truth = false;
    TRY(tensor_truth(step_inputs(activation, step)[0], &truth));
    chosen = truth;
  } else if (step->num_blocks > 1) {
    TRY(choose_branch(step_inputs(activation, step)[0], step->num_blocks, &chosen));
  }
  TRY(run_block(&step->blocks[chosen], activation, run, false));
  end_block(&step->blocks[chosen], activation, run, outputs, step->num_outputs);
  return OK;
}

static Status *should_go_on(const Block *condition, Activation *activation, const Tensor *state, Run *run,
                            bool *truth) {
  TRY(stop_check(&run->stop));
  for (int i = 0; i < condition->num_arguments; i++)
    give_argument(activation, condition, i, &state[i], false);
  TRY(run_block(condition, activation, run, false));
  TRY(tensor_truth(step_inputs(activation, condition->yield)[0], truth));
  end_block(condition, activation, run, NULL, 0);
  return OK;
}

// Moves what a loop carries into the block's last arguments.
static void give_carried(const Block *body, Activation *activation, Tensor *carried, int count, Run *run) {
  for (int i = 0; i < count; i++) {
    give_argument(activation, body, body->num_arguments - count + i, &carried[i], true);
    recycle(run, &carried[i]);
  }
}

// The outputs hold the loop's variables between iterations.
static Status *run_while(const Step *step, Activation *activation, Tensor *outputs, Run *run) {
  const Block *condition = &step->blocks[0], *body = &step->blocks[1];
  TRY(stack_check());
  for (int i = 0; i < step->num_inputs; i++) pass_input(step, activation, i, &outputs[i]);
  for (;;) {
    bool truth = false;
    TRY(take_sizes(step, activation));
    TRY(should_go_on(condition, activation, outputs, run, &truth));
    if (!truth) return OK;
    give_carried(body, activation, outputs, step->num_outputs, run);
    TRY(run_block(body, activation, run, false));
    end_block(body, activation, run, outputs, step->num_outputs);
  }
}

static Status *run_scan(const Step *step, Activation *activation, Tensor *outputs, Run *run) {
  const Block *body = step->blocks;
  OpContext stacks = {.outputs = outputs, .run = &run->state};
  TRY(stack_check());
  for (int i = 0; i < step->num_carried; i++) pass_input(step, activation, i, &outputs[i]);
  for (int i = step->num_carried; i < step->num_outputs; i++) TRY(op_alloc(&stacks, i, &outputs[i].shape));
  for (int64_t iteration = 0; iteration < activation->sizes[step->length]; iteration++) {
    TRY(stop_check(&run->stop));
    activation->sizes[step->iteration] = iteration;
    give_carried(body, activation, outputs, step->num_carried, run);
    TRY(run_block(body, activation, run, false));
    for (int i = step->num_carried; i < step->num_outputs; i++) {
      const Tensor *item = step_inputs(activation, body->yield)[i];
      memcpy(tensor_at(&outputs[i], iteration * tensor_count(item)), item->data, tensor_bytes(item));
    }
    end_block(body, activation, run, outputs, step->num_carried);
  }
  return OK;
}

// Passes an iteration's results to the next or out of the loop, and tells whether there is a next.
static bool carry(const Step *step, Activation *activation, Tensor *results, Tensor *outputs, Run *run) {
  bool goes_on = false;
  for (int i = 0; i < step->num_carried; i++) goes_on |= results[i].data != NULL;
  give_carried(step->blocks, activation, results, step->num_carried, run);
  for (int i = 0; i < step->num_outputs; i++) {
    Tensor *exit = &results[step->num_carried + i];
    if (exit->data) SWAP(outputs[i], *exit);
    recycle(run, exit);
  }
  return goes_on;
}

static Status *run_frame(const Step *step, Activation *activation, Tensor *outputs, Run *run) {
  const Block *body = step->blocks;
  SCOPED(mem_free_scoped) Tensor *results = NEW_ARRAY(Tensor, body->yield->num_inputs);
  TRY_ALLOC(results);
  TRY(stack_check());
  for (int i = 0; i < step->num_inputs; i++)
    give_argument(activation, body, i, step_inputs(activation, step)[i], step->moves[i]);
  do {
    TRY(stop_check(&run->stop));
    TRY(run_block(body, activation, run, true));
    end_block(body, activation, run, results, body->yield->num_inputs);
  } while (carry(step, activation, results, outputs, run));
  return OK;
}

static Status *run_call(const Step *step, Activation *activation, Tensor *outputs, Run *run) {
  REQUIRE_OR(RESOURCE_EXHAUSTED, run->call_depth < MAX_CALL_DEPTH, "Calls are nested past the limit of %d",
             MAX_CALL_DEPTH);
  TRY(stack_check());
  TRY(stop_check(&run->stop));
  run->call_depth++;
  Status *status = program_run(step->callee, run, step_inputs(activation, step), outputs, NULL);
  run->call_depth--;
  return status;
}

static Status *run_failure(const Step *step, Activation *activation, Tensor *outputs, Run *run) {
  return status_copy(step->error);
}

static Status *perform(const Step *step, Activation *activation, Tensor *outputs, Run *run) {
  static Status *(*const runners[])(const Step *, Activation *, Tensor *, Run *) = {
      [STEP_KERNEL] = run_kernel, [STEP_VIEW] = run_view,   [STEP_PASS] = run_pass,
      [STEP_SWITCH] = run_switch, [STEP_MERGE] = run_merge, [STEP_BRANCH] = run_branch,
      [STEP_WHILE] = run_while,   [STEP_SCAN] = run_scan,   [STEP_FRAME] = run_frame,
      [STEP_CALL] = run_call,     [STEP_FAIL] = run_failure};
  for (size_t i = 0; i < step->late_sizes.count; i++)
    size_compute(&step->late_sizes.steps[i], activation->sizes);
  for (int i = 0; step->gives_sizes && i < step->num_outputs; i++)
    TRY(activation_give_sizes(activation, step->first_output + i));
  TRY(LIKELY(step->kind == STEP_KERNEL) ? run_kernel(step, activation, outputs, run)
                                        : runners[step->kind](step, activation, outputs, run));
  return take_sizes(step, activation);
}

// An error names the innermost node alone.
static Status *blame(Status *status, const Step *step) {
  bool is_told = step->kind != STEP_KERNEL && str_ends_with(str_of(status->message), "}}]]");
  return is_told ? status : status_suffix(status, "\n\t [[{{node %s}}]]", step->name);
}

// A join also dies with its operand.
static bool is_dead(const Step *step, const Tensor *const *reads) {
  if (step->runs_if_dead) return false;
  if (step->has_predicate && !reads[step->num_inputs]->data) return true;
  return step->kind == STEP_PASS && !reads[0]->data;
}

Status *step_run(const Step *step, Activation *activation, Run *run) {
  Tensor *outputs = activation->slots + step->first_output;
  if (UNLIKELY(is_dead(step, step_inputs(activation, step)))) return OK;
  int64_t start_ns = UNLIKELY(run->trace) ? monotonic_ns() : 0;
  Status *status = perform(step, activation, outputs, run);
  if (UNLIKELY(status)) return blame(status, step);
  if (UNLIKELY(step->has_done)) outputs[step->num_outputs].data = outputs;
  return UNLIKELY(run->trace) ? trace_step(run->trace, activation->plan, step, outputs, start_ns) : OK;
}

Status *plan_run(Activation *activation, Run *run, const Tensor *const *arguments, Tensor *results) {
  const Block *main = &activation->plan->main;
  for (int i = 0; i < main->num_arguments; i++) {
    const SlotType *type = &activation->plan->types[i];
    for (int axis = 0; type->bound >> axis; axis++)
      if (type->bound >> axis & 1) activation->sizes[type->dims[axis]] = arguments[i]->shape.dims[axis];
    give_argument(activation, main, i, arguments[i], false);
  }
  TRY(run_block(main, activation, run, false));
  end_block(main, activation, run, results, main->yield->num_inputs);
  return OK;
}
