// Queues: first in and first out, with or without padding, or in random order. The ops of version 1 pass the
// same queues along reference edges, and get no shape rule then, so every check is made in the run.
#include "ops/random/philox.h"
#include "ops/state/elements.h"

typedef enum QueueKind { FIFO, PADDING, SHUFFLING } QueueKind;

typedef struct Queue {
  Resource resource;
  QueueKind kind;
  const Attr *types, *shapes;  // There may be no shapes.
  int64_t capacity;            // Negative for no limit.
  int64_t reserve;             // How many elements stay in it until it is closed.
  int64_t seeds[2];

  Mutex mutex;
  Condition changed;
  Elements components;  // Those of each element in turn, of which the first `taken` have left.
  size_t taken;
  int64_t awaited;  // How many elements the consumers wait for: a batch may be larger than the capacity.
  Words random;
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

static Status *init_queue(void *resource, void *context) {
  Queue *queue = resource;
  Kernel *kernel = context;
  const Attrs *attrs = &kernel->attrs;
  Stream stream = {0};
  TRY(prepare_stream(kernel, &stream));
  queue->random.philox = stream.start;
  queue->seeds[0] = attr_int(attrs, "seed");
  queue->seeds[1] = attr_int(attrs, "seed2");
  queue->kind = (QueueKind)kernel->op->variant;
  queue->reserve = attr_int(attrs, "min_after_dequeue");
  queue->types = attr_share(attrs_find(attrs, "component_types"));
  queue->shapes = attr_share(attrs_find(attrs, "shapes"));
  queue->capacity = attr_int(attrs, "capacity");
  REQUIRE(!queue->shapes->count || queue->shapes->count == queue->types->count,
          "Different number of component types (%d) and shapes (%d)", queue->types->count,
          queue->shapes->count);
  REQUIRE(queue->reserve >= 0 &&
              (queue->capacity < 0 || queue->kind != SHUFFLING || queue->reserve < queue->capacity),
          "min_after_dequeue %jd must be >= 0, and below the capacity", queue->reserve);
  REQUIRE(queue->kind != PADDING || queue->shapes->count, "A padding queue needs a shape for each component");
  for (int i = 0; i < queue->shapes->count; i++) {
    const Shape *shape = &queue->shapes->shapes[i];
    REQUIRE(queue->kind == PADDING ? shape->rank != UNKNOWN : shape_is_known(shape),
            "A queue's shapes must be fully defined, or have a rank if it pads, but one is %s",
            SHAPE_TEXT(shape));
  }
  return OK;
}

static Status *prepare_queue(Kernel *kernel, void *state) {
  TRY(kernel_resource(kernel, false, &queue_type, init_queue, kernel, state));
  const Queue *queue = *(Queue **)state;
  REQUIRE(queue->kind == (QueueKind)kernel->op->variant &&
              queue->reserve == attr_int(&kernel->attrs, "min_after_dequeue") &&
              queue->capacity == attr_int(&kernel->attrs, "capacity") &&
              attr_equal(queue->types, attrs_find(&kernel->attrs, "component_types")) &&
              attr_equal(queue->shapes, attrs_find(&kernel->attrs, "shapes")),
          "Shared queue '%s' has another kind or capacity, or other types or shapes", queue->resource.name);
  int64_t seed = attr_int(&kernel->attrs, "seed");
  int64_t second = attr_int(&kernel->attrs, "seed2");
  REQUIRE((!seed && !second) || (seed == queue->seeds[0] && second == queue->seeds[1]),
          "Shared queue '%s' has random seeds (%jd, %jd) but requested seeds are (%jd, %jd).",
          queue->resource.name, queue->seeds[0], queue->seeds[1], seed, second);
  return OK;
}

// The handle of version 1 is declared as a pair of strings.
static Status *shape_queue(OpContext *ctx) {
  *OUT_SHAPE(0) = str_ends_with(str_of(ctx->op->name), "V2") ? SCALAR_SHAPE : SHAPE(2);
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
  return queue->capacity < 0 || queue_size(queue) < MAX(queue->capacity, queue->awaited + queue->reserve) ||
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
    REQUIRE(!queue->shapes->count || shapes_compatible(&shape, &queue->shapes->shapes[i - 1]),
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
  REQUIRE_OR(CANCELLED, !queue->is_closed, "Queue '%s' is closed.", queue->resource.name);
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
  const Queue *queue = demand->queue;
  return !demand->count || queue_size(queue) - queue->reserve >= demand->count || queue->is_closed;
}

// The components of the element that leaves after so many others. A shuffling queue gives from its back.
static Tensor *leaving(const Queue *queue, int64_t turn) {
  int64_t place = queue->kind == SHUFFLING ? queue_size(queue) - 1 - turn : turn;
  return queue->components.items + queue->taken + place * queue->types->count;
}

static void choose_at_random(Queue *queue, int64_t count) {
  for (int64_t turn = 0; turn < count; turn++) {
    int64_t size = queue_size(queue);
    Tensor *chosen = leaving(queue, size - 1 - next_word(&queue->random) % (size - turn));
    for (int i = 0; i < queue->types->count; i++) SWAP(chosen[i], leaving(queue, turn)[i]);
  }
}

static Status *output_padded(OpContext *ctx, int output, const Elements *column, Shape shape) {
  for (int axis = 0; axis < shape.rank; axis++) {
    shape.dims[axis] = MAX(shape.dims[axis], 0);
    VEC_EACH (row, column) shape.dims[axis] = MAX(shape.dims[axis], tensor_dim(row, axis));
  }
  TRY(shape_insert(&shape, 0, (int64_t)column->count));
  TRY(op_alloc_zeros(ctx, output, &shape));
  for (size_t row = 0; row < column->count; row++)
    TRY(copy_into_row(OUT(output), (int64_t)row, &column->items[row]));
  return OK;
}

static Status *give_elements(OpContext *ctx, const Queue *queue, int64_t count) {
  for (int i = 0; i < ctx->num_outputs; i++) {
    if (ctx->op->variant == ONE) {
      op_share(ctx, i, &leaving(queue, 0)[i]);
      continue;
    }
    SCOPED(elements_free) Elements column = {0};
    for (int64_t row = 0; row < count; row++) TRY(elements_push(&column, &leaving(queue, row)[i]));
    Shape shape = queue->shapes->shapes[i];
    TRY(queue->kind == PADDING ? output_padded(ctx, i, &column, shape)
                               : elements_stack(ctx, i, column.items, column.count, shape));
  }
  return OK;
}

static void drop_elements(Queue *queue, int64_t count) {
  Elements *components = &queue->components;
  for (int64_t i = 0; i < count * queue->types->count; i++)
    tensor_release(queue->kind == SHUFFLING ? &VEC_POP(components) : &components->items[queue->taken++]);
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
  TRY(shape_dequeue(ctx));
  Demand demand = {queue, amount == ONE ? 1 : tensor_int(IN(1), 0)};
  REQUIRE(demand.count >= 0, "DequeueManyOp requested %jd < 0 elements", demand.count);
  LOCK(&queue->mutex);
  queue->awaited += demand.count;
  condition_broadcast(&queue->changed);
  Status *status = stop_wait(ctx->run->stop, &queue->mutex, &queue->changed, may_dequeue, &demand);
  queue->awaited -= demand.count;
  TRY(status);
  int64_t count = MIN(demand.count, queue_size(queue));
  REQUIRE_OR(OUT_OF_RANGE, count == demand.count || (amount == UP_TO && count),
             "Queue '%s' is closed and has insufficient elements (requested %jd, current size %jd)",
             queue->resource.name, demand.count, count);
  if (queue->kind == SHUFFLING) choose_at_random(queue, count);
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
  TRY(op_alloc(ctx, 0, &SCALAR_SHAPE));
  LOCK(&queue->mutex);
  tensor_set_int(OUT(0), 0, OUT(0)->dtype == DT_BOOL ? queue->is_closed : queue_size(queue));
  return OK;
}

enum { READS = OP_READS_RESOURCES | OP_OWN_OUTPUTS | OP_IMPURE, WAITS = READS | OP_BLOCKS };

#define BOTH_VERSIONS(name, ...) \
  {name, __VA_ARGS__}, { name "V2", __VA_ARGS__ }
#define QUEUE(name, kind)                                                                 \
  BOTH_VERSIONS(name, shape_queue, run_queue, .flags = OP_OWN_OUTPUTS, .variant = (kind), \
                .state_size = sizeof(Queue *), .prepare = prepare_queue, .destroy = object_release_scoped)

OP_FAMILY(queue_ops,  //
          QUEUE("FIFOQueue", FIFO), QUEUE("PaddingFIFOQueue", PADDING),
          QUEUE("RandomShuffleQueue", SHUFFLING),
          BOTH_VERSIONS("QueueEnqueue", shape_scalars, run_enqueue, .flags = WAITS),
          BOTH_VERSIONS("QueueEnqueueMany", shape_scalars, run_enqueue, .flags = WAITS, .variant = true),
          BOTH_VERSIONS("QueueDequeue", shape_dequeue, run_dequeue, .flags = WAITS, .variant = ONE),
          BOTH_VERSIONS("QueueDequeueMany", shape_dequeue, run_dequeue, .flags = WAITS, .variant = MANY),
          BOTH_VERSIONS("QueueDequeueUpTo", shape_dequeue, run_dequeue, .flags = WAITS, .variant = UP_TO),
          BOTH_VERSIONS("QueueClose", shape_scalars, run_close, .flags = READS),
          BOTH_VERSIONS("QueueSize", shape_scalars, run_query, .flags = READS),
          BOTH_VERSIONS("QueueIsClosed", shape_scalars, run_query, .flags = READS));
