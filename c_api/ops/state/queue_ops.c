// FIFO queues.
#include "ops/state/elements.h"

typedef struct Queue {
  Resource resource;
  const Attr *types, *shapes;  // There may be no shapes.
  int64_t capacity;            // Negative for no limit.

  Mutex mutex;
  Condition changed;
  Elements components;  // Those of each element in turn, of which the first `taken` have left.
  size_t taken;
  int64_t awaited;  // How many elements the consumers wait for: a batch may be larger than the capacity.
  bool is_closed, refuses_waiting;
} Queue;

static void destroy_queue(Object *object) {
  Queue *queue = (Queue *)object;
  attr_release(queue->types);
  attr_release(queue->shapes);
  elements_free(&queue->components);
  resource_destroy(object);
}

static const ObjectType queue_type = {"queue", sizeof(Queue), destroy_queue};

static int64_t queue_size(const Queue *queue) {
  return (int64_t)(queue->components.count - queue->taken) / queue->types->count;
}

static Status *init_queue(void *resource, void *attrs) {
  Queue *queue = resource;
  queue->types = attr_share(attrs_find(attrs, "component_types"));
  queue->shapes = attr_share(attrs_find(attrs, "shapes"));
  queue->capacity = attr_int(attrs, "capacity");
  REQUIRE(!queue->shapes->count || queue->shapes->count == queue->types->count,
          "Different number of component types (%d) and shapes (%d)", queue->types->count,
          queue->shapes->count);
  for (int i = 0; i < queue->shapes->count; i++)
    REQUIRE(shape_is_known(&queue->shapes->shapes[i]), "A queue's shapes must be fully defined");
  return OK;
}

static Status *prepare_queue(Kernel *kernel, void *state) {
  TRY(kernel_resource(kernel, false, &queue_type, init_queue, &kernel->attrs, state));
  const Queue *queue = *(Queue **)state;
  REQUIRE(queue->capacity == attr_int(&kernel->attrs, "capacity") &&
              attr_equal(queue->types, attrs_find(&kernel->attrs, "component_types")) &&
              attr_equal(queue->shapes, attrs_find(&kernel->attrs, "shapes")),
          "Shared queue '%s' has another capacity, or other types or shapes", queue->resource.name);
  return OK;
}

static Status *run_queue(OpContext *ctx) { return op_output_object(ctx, 0, *(Queue **)ctx->kernel->state); }

static Status *open_queue(const OpContext *ctx, const char *types_attr, bool is_batch, Queue **queue) {
  TRY(tensor_object(IN(0), &queue_type, queue));
  REQUIRE(attr_equal((*queue)->types, attrs_find(ctx->attrs, types_attr)),
          "The components' types are not the queue's");
  REQUIRE(!is_batch || (*queue)->shapes->count, "A queue needs specified shapes to give batches");
  REQUIRE(attr_int(ctx->attrs, "timeout_ms") == -1, "Timeout not supported yet.");
  return OK;
}

static bool may_enqueue(void *context) {
  const Queue *queue = context;
  return queue->capacity < 0 || queue_size(queue) < MAX(queue->capacity, queue->awaited) ||
         queue->refuses_waiting;
}

// Gives `rows` the components, one run of `count` for each.
static Status *gather_components(const OpContext *ctx, const Queue *queue, Elements *rows, int64_t *count) {
  bool is_batch = ctx->op->variant;
  *count = is_batch ? tensor_dim(IN(1), 0) : 1;
  for (int i = 1; i < ctx->num_inputs; i++) {
    SCOPED(tensor_release) Tensor kept = {0};
    TRY(tensor_keep(&kept, IN(i)));
    TRY(is_batch ? elements_unstack(rows, &kept) : elements_push(rows, &kept));
    REQUIRE((int64_t)rows->count == *count * i,
            "All input tensors must have the same size in the 0th dimension");
    Shape shape = shape_slice(&kept.shape, is_batch, tensor_rank(&kept));
    REQUIRE(!queue->shapes->count || shape_equal(&shape, &queue->shapes->shapes[i - 1]),
            "Shape mismatch in tuple component %d. Expected %s, got %s", i - 1,
            SHAPE_TEXT(&queue->shapes->shapes[i - 1]), SHAPE_TEXT(&shape));
  }
  return OK;
}

static Status *run_enqueue(OpContext *ctx) {
  Queue *queue;
  int64_t count;
  SCOPED(elements_free) Elements rows = {0};
  TRY(open_queue(ctx, "Tcomponents", false, &queue));
  TRY(gather_components(ctx, queue, &rows, &count));
  LOCK(&queue->mutex);
  REQUIRE_OR(CANCELLED, !queue->is_closed, "FIFOQueue '%s' is closed.", queue->resource.name);
  for (int64_t row = 0; row < count; row++) {
    TRY(stop_wait(ctx->run->stop, &queue->mutex, &queue->changed, may_enqueue, queue));
    REQUIRE_OR(CANCELLED, !queue->refuses_waiting, "Enqueue operation was cancelled");
    size_t first = queue->components.count;
    TRY(elements_resize(&queue->components, (int64_t)first + queue->types->count));
    for (int i = 0; i < queue->types->count; i++)
      tensor_move(&queue->components.items[first + (size_t)i], &rows.items[i * count + row]);
    condition_broadcast(&queue->changed);
  }
  return OK;
}

typedef enum Amount { ONE, MANY, UP_TO } Amount;

typedef struct Demand {
  const Queue *queue;
  int64_t count;
} Demand;

static bool may_dequeue(void *context) {
  const Demand *demand = context;
  return queue_size(demand->queue) >= demand->count || demand->queue->is_closed;
}

static Status *give_elements(OpContext *ctx, const Queue *queue, int64_t count) {
  const Tensor *first = queue->components.items + queue->taken;
  for (int i = 0; i < ctx->num_outputs; i++) {
    if (ctx->op->variant == ONE) {
      op_share(ctx, i, &first[i]);
      continue;
    }
    SCOPED(elements_free) Elements column = {0};
    for (int64_t row = 0; row < count; row++) TRY(elements_push(&column, &first[row * ctx->num_outputs + i]));
    TRY(elements_stack(ctx, i, column.items, column.count, queue->shapes->shapes[i]));
  }
  return OK;
}

static void drop_elements(Queue *queue, int64_t count) {
  Elements *components = &queue->components;
  for (int64_t i = 0; i < count * queue->types->count; i++)
    tensor_release(&components->items[queue->taken++]);
  if (queue->taken > components->count / 2) {
    components->count -= queue->taken;
    memmove(components->items, components->items + queue->taken, components->count * sizeof(Tensor));
    queue->taken = 0;
  }
  condition_broadcast(&queue->changed);
}

static Status *shape_dequeue(OpContext *ctx) {
  return ctx->op->variant == ONE ? OK : require_rank(ctx, 1, 0);
}

static Status *run_dequeue(OpContext *ctx) {
  Amount amount = (Amount)ctx->op->variant;
  Queue *queue;
  TRY(open_queue(ctx, "component_types", amount != ONE, &queue));
  Demand demand = {queue, amount == ONE ? 1 : tensor_int(IN(1), 0)};
  REQUIRE(demand.count >= 0, "DequeueManyOp requested %ld < 0 elements", demand.count);
  LOCK(&queue->mutex);
  queue->awaited += demand.count;
  condition_broadcast(&queue->changed);
  Status *status = stop_wait(ctx->run->stop, &queue->mutex, &queue->changed, may_dequeue, &demand);
  queue->awaited -= demand.count;
  TRY(status);
  int64_t count = MIN(demand.count, queue_size(queue));
  REQUIRE_OR(OUT_OF_RANGE, count == demand.count || (amount == UP_TO && count),
             "FIFOQueue '%s' is closed and has insufficient elements (requested %ld, current size %ld)",
             queue->resource.name, demand.count, count);
  TRY(give_elements(ctx, queue, count));
  drop_elements(queue, count);
  return OK;
}

static Status *run_close(OpContext *ctx) {
  Queue *queue;
  TRY(tensor_object(IN(0), &queue_type, &queue));
  LOCK(&queue->mutex);
  queue->is_closed = true;
  queue->refuses_waiting |= attr_bool(ctx->attrs, "cancel_pending_enqueues");
  condition_broadcast(&queue->changed);
  return OK;
}

static Status *run_query(OpContext *ctx) {
  Queue *queue;
  TRY(tensor_object(IN(0), &queue_type, &queue));
  LOCK(&queue->mutex);
  tensor_set_int(OUT(0), 0, OUT(0)->dtype == DT_BOOL ? queue->is_closed : queue_size(queue));
  return OK;
}

enum { WAITS = OP_BLOCKS | OP_READS_RESOURCES | OP_OWN_OUTPUTS };

OP_FAMILY(queue_ops,  //
          {"FIFOQueueV2", shape_scalars, run_queue, .flags = OP_OWN_OUTPUTS, .state_size = sizeof(Queue *),
           .prepare = prepare_queue, .destroy = object_release_scoped},
          {"QueueEnqueueV2", shape_scalars, run_enqueue, .flags = WAITS},
          {"QueueEnqueueManyV2", shape_scalars, run_enqueue, .flags = WAITS, .variant = true},
          {"QueueDequeueV2", shape_dequeue, run_dequeue, .flags = WAITS, .variant = ONE},
          {"QueueDequeueManyV2", shape_dequeue, run_dequeue, .flags = WAITS, .variant = MANY},
          {"QueueDequeueUpToV2", shape_dequeue, run_dequeue, .flags = WAITS, .variant = UP_TO},
          {"QueueCloseV2", shape_scalars, run_close, .flags = OP_READS_RESOURCES},
          {"QueueSizeV2", shape_scalars, run_query, .flags = OP_READS_RESOURCES},
          {"QueueIsClosedV2", shape_scalars, run_query, .flags = OP_READS_RESOURCES});
