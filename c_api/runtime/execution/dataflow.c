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
  const Block *block;
  Activation *activation;
  Run run;               // Its stop is `failure`, and then the caller's.
  Cancellation failure;  // The first error.
  bool is_whole;         // It has all its arguments, and so has no caller to return to early.
  Task *tasks;

  Mutex mutex;  // Guards what follows, and each task's progress.
  Condition changed;
  bool *has_slot;  // For each of the block's.
  int num_running;
  bool has_news;
};

static size_t task_count(const Block *block) { return (size_t)(block->yield - block->steps); }
static size_t slot_count(const Block *block) { return (size_t)(block->end_slot - block->first_slot); }

Status *flow_new(const Block *block, Activation *activation, const Run *run, Flow **flow) {
  Flow *made = mem_zeroed(1, sizeof *made + task_count(block) * sizeof(Task) + slot_count(block));
  TRY_ALLOC(made);
  made->block = block;
  made->activation = activation;
  made->run = *run;
  made->run.stop = (Stop){&made->failure, NO_DEADLINE, &run->stop};
  made->run.state.stop = &made->run.stop;
  made->tasks = (Task *)(made + 1);
  made->has_slot = (bool *)(made->tasks + task_count(block));
  for (size_t i = 0; i < task_count(block); i++) made->tasks[i] = (Task){made, &block->steps[i]};
  *flow = made;
  return OK;
}

void flow_free(Flow *flow) {
  if (!flow) return;
  for (size_t i = 0; i < task_count(flow->block); i++) {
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

// What lies outside the block was there before it began.
static bool has_all(const Block *block, const bool *has_slot, const Slot *slots, int count) {
  for (int i = 0; i < count; i++)
    if (slots[i] >= block->first_slot && !has_slot[slots[i] - block->first_slot]) return false;
  return true;
}

static bool is_ready(const Block *block, const bool *has_slot, const Step *step) {
  return has_all(block, has_slot, step->reads, step->num_reads);
}

static void mark_outputs(const Block *block, bool *has_slot, const Step *step) {
  memset(has_slot + step->first_output - block->first_slot, true, (size_t)step->num_outputs + step->has_done);
}

Status *flow_can_reach(Flow *flow, const bool *coming, Slot slot, bool *can) {
  const Block *block = flow->block;
  LOCK(&flow->mutex);
  SCOPED(mem_free_scoped) bool *has_slot = mem_copy(flow->has_slot, slot_count(block));
  TRY_ALLOC(has_slot);
  for (int i = 0; i < block->num_arguments; i++) has_slot[i] |= coming[i];
  for (const Step *step = block->steps; step < block->yield; step++)
    if (is_ready(block, has_slot, step)) mark_outputs(block, has_slot, step);
  *can = has_all(block, has_slot, &slot, 1);
  return OK;
}

// Without the mutex.
static void perform(Task *task, Run *run) {
  Flow *flow = task->flow;
  Status *status = step_run(task->step, flow->activation, run);
  bool failed = status;
  if (failed) cancellation_fire(&flow->failure, status);
  LOCK(&flow->mutex);
  if (!failed) mark_outputs(flow->block, flow->has_slot, task->step);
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
  for (Task *task = flow->tasks; task < flow->tasks + task_count(flow->block) && !flow->failure.reason;
       task++) {
    if (task->progress != WAITING || !is_ready(flow->block, flow->has_slot, task->step)) continue;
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

Status *flow_advance(Flow *flow, const Slot *wanted, int count) {
  LOCK(&flow->mutex);
  for (;;) {
    TRY(start_ready_steps(flow));
    TRY(status_copy(flow->failure.reason));
    if (wanted && has_all(flow->block, flow->has_slot, wanted, count)) return OK;
    if (!flow->num_running && !flow->has_news) return OK;
    TRY(stop_wait(&flow->run.stop, &flow->mutex, &flow->changed, has_news, flow));
  }
}

Status *flow_run(const Block *block, Activation *activation, Run *run) {
  SCOPED(flow_free_scoped) Flow *flow = NULL;
  TRY(flow_new(block, activation, run, &flow));
  flow->is_whole = true;
  memset(flow->has_slot, true, (size_t)block->num_arguments);
  return flow_advance(flow, NULL, 0);
}
