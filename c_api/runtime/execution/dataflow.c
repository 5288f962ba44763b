#include "runtime/execution/dataflow.h"

typedef enum Progress { WAITING, RUNNING, FINISHED } Progress;

typedef struct Task {
  Flow *flow;
  const Step *step;
  Progress progress;
  bool has_thread;
  Thread thread;
} Task;

struct Flow {
  Activation *activation;
  Run run;               // Its stop is `failure`, and then the caller's.
  Cancellation failure;  // The first error.
  bool is_whole;         // It has all its arguments, and so has no caller to return to early.
  Task *tasks;

  Mutex mutex;  // Guards what follows, and each task's progress.
  Condition changed;
  bool *has_slot;
  int num_running;
  bool has_news;
};

Status *flow_new(Activation *activation, const Run *run, Flow **flow) {
  const Block *block = activation->block;
  Flow *made = mem_zeroed(1, sizeof *made + block->steps.count * sizeof(Task) + (size_t)block->num_slots);
  TRY_ALLOC(made);
  made->activation = activation;
  made->run = *run;
  made->run.stop = (Stop){&made->failure, NO_DEADLINE, &run->stop};
  made->run.state.stop = &made->run.stop;
  made->tasks = (Task *)(made + 1);
  made->has_slot = (bool *)(made->tasks + block->steps.count);
  for (size_t i = 0; i < block->steps.count; i++) made->tasks[i] = (Task){made, block->steps.items[i]};
  *flow = made;
  return OK;
}

static size_t task_count(const Flow *flow) { return flow->activation->block->steps.count; }

void flow_free(Flow *flow) {
  if (!flow) return;
  for (size_t i = 0; i < task_count(flow); i++) {
    if (!flow->tasks[i].has_thread) continue;
    if (!flow->failure.reason) cancellation_fire(&flow->failure, fail(CANCELLED, "The run was abandoned"));
    thread_join(flow->tasks[i].thread);
  }
  cancellation_reset(&flow->failure);
  mem_free(flow);
}
DEFINE_SCOPED(Flow, flow_free)

void flow_give(Flow *flow, int argument, const Tensor *tensor) {
  LOCK(&flow->mutex);
  tensor_share(&flow->activation->slots[argument], tensor);
  flow->has_slot[argument] = true;
}

static bool has_all(const bool *has_slot, Value *const *values, int count) {
  for (int i = 0; i < count; i++)
    if (values[i] && values[i]->slot != NO_SLOT && !has_slot[values[i]->slot]) return false;
  return true;
}

static bool is_ready(const bool *has_slot, const Step *step) {
  return has_all(has_slot, step->inputs, step->num_inputs + step->num_guards);
}

static void mark_outputs(bool *has_slot, const Step *step) {
  memset(has_slot + step->first_slot, true, (size_t)step->num_outputs + (step->done != NULL));
}

Status *flow_can_reach(Flow *flow, const bool *coming, const Value *value, bool *can) {
  const Block *block = flow->activation->block;
  LOCK(&flow->mutex);
  SCOPED(mem_free_scoped) bool *has_slot = mem_copy(flow->has_slot, (size_t)block->num_slots);
  TRY_ALLOC(has_slot);
  for (int i = 0; i < block->num_arguments; i++) has_slot[i] |= coming[i];
  VEC_EACH (step, &block->steps)
    if (is_ready(has_slot, *step)) mark_outputs(has_slot, *step);
  *can = value->slot == NO_SLOT || has_slot[value->slot];
  return OK;
}

// Without the mutex.
static void perform(Task *task, Run *run) {
  Flow *flow = task->flow;
  Status *status = step_run(task->step, flow->activation, run);
  bool failed = status;
  if (failed) cancellation_fire(&flow->failure, status);
  LOCK(&flow->mutex);
  if (!failed) mark_outputs(flow->has_slot, task->step);
  task->progress = FINISHED;
  flow->num_running--;
  flow->has_news |= task->step->may_block;
  condition_broadcast(&flow->changed);
}

static void *perform_apart(void *argument) {
  Task *task = argument;
  const Run *shared = &task->flow->run;
  Run run = *shared;
  run.state.workspace = NULL;
  perform(task, &run);
  return NULL;
}

// These two are called with the mutex.
static void perform_here(Task *task) {
  Flow *flow = task->flow;
  Run run = flow->run;
  task->progress = RUNNING;
  flow->num_running++;
  mutex_unlock(&flow->mutex);
  perform(task, &run);
  mutex_lock(&flow->mutex);
}

static Status *start_apart(Task *task) {
  TRY(thread_start(&task->thread, 0, perform_apart, task));
  task->has_thread = true;
  task->progress = RUNNING;
  task->flow->num_running++;
  return OK;
}

// The steps are in order, so one pass starts all that can start before a blocking one ends.
static Status *start_ready_steps(Flow *flow) {
  Task *held = NULL;
  flow->has_news = false;
  for (Task *task = flow->tasks; task < flow->tasks + task_count(flow) && !flow->failure.reason; task++) {
    if (task->progress != WAITING || !is_ready(flow->has_slot, task->step)) continue;
    if (!task->step->may_block) {
      perform_here(task);
      continue;
    }
    if (held) TRY(start_apart(held));
    held = task;
  }
  if (!held || flow->failure.reason) return OK;
  if (!flow->is_whole || flow->num_running || flow->has_news) return start_apart(held);
  perform_here(held);
  return OK;
}

static bool has_news(void *flow) { return ((Flow *)flow)->has_news; }

Status *flow_advance(Flow *flow, Value *const *wanted, int count) {
  LOCK(&flow->mutex);
  for (;;) {
    TRY(start_ready_steps(flow));
    TRY(status_copy(flow->failure.reason));
    if (wanted && has_all(flow->has_slot, wanted, count)) return OK;
    if (!flow->num_running && !flow->has_news) return OK;
    TRY(stop_wait(&flow->run.stop, &flow->mutex, &flow->changed, has_news, flow));
  }
}

Status *flow_run(Activation *activation, Run *run) {
  SCOPED(flow_free_scoped) Flow *flow = NULL;
  TRY(flow_new(activation, run, &flow));
  flow->is_whole = true;
  memset(flow->has_slot, true, (size_t)activation->block->num_arguments);
  return flow_advance(flow, NULL, 0);
}
