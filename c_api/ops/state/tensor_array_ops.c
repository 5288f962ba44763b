// Tensor arrays and stacks: the state of loops in the older style. Each is freed with its last handle.
#include "core/device/step.h"
#include "ops/drivers/arguments.h"
#include "ops/state/elements.h"

typedef struct Gradient {
  char *source;
  struct TensorArray *array;
} Gradient;

// What is known of an element even after it has been cleared.
typedef struct ElementState {
  Shape shape;
  bool is_written, is_read, is_cleared;
} ElementState;

typedef struct TensorArray {
  Resource resource;
  DeviceStep *step;
  Mutex mutex;
  DType dtype;
  Shape element_shape;
  bool grows, clears_after_read, has_identical_shapes, is_gradient, is_closed;
  Elements elements;
  VEC(ElementState) states;
  VEC(Gradient) gradients;
  // How many pieces the last split wrote, or UNKNOWN. The array may have grown since, but the gradient of
  // that split concatenates only so many elements of the gradient array, which inherits this count.
  int64_t split_count;
} TensorArray;

static void destroy_array(Object *object) {
  TensorArray *array = (TensorArray *)object;
  elements_free(&array->elements);
  VEC_EACH (gradient, &array->gradients) {
    mem_free(gradient->source);
    object_release(gradient->array);
  }
  vec_free(&array->gradients);
  vec_free(&array->states);
  object_release(array->step);
  resource_destroy(object);
}

static const ObjectType array_type = {"tensor array", sizeof(TensorArray), destroy_array};

static Status *grow(TensorArray *array, int64_t size) {
  TRY(elements_resize(&array->elements, size));
  if (!VEC_RESERVE(&array->states, (size_t)size))
    return array->elements.count = array->states.count, out_of_memory();
  while (array->states.count < (size_t)size)
    array->states.items[array->states.count++] = (ElementState){UNKNOWN_SHAPE};
  return OK;
}

static Status *new_resource(const OpContext *ctx, const ObjectType *type, void *resource_pointer) {
  return device_resource(ctx->kernel->device, str_of(""), str_of(""), type, NULL, NULL, resource_pointer);
}

// Holds the array's mutex until the end of the scope.
#define OPEN_ARRAY(array)                           \
  TensorArray *array;                               \
  TRY(tensor_object(IN(0), &array_type, &(array))); \
  LOCK(&(array)->mutex);                            \
  TRY(check_array(ctx, array))

static Status *check_array(const OpContext *ctx, const TensorArray *array) {
  REQUIRE_OR(NOT_FOUND, !array->step->has_ended, "The TensorArray does not exist: its step has ended.");
  REQUIRE(!array->is_closed, "TensorArray has already been closed.");
  DType dtype = attr_type(ctx->attrs, attrs_find(ctx->attrs, "T") ? "T" : "dtype");
  REQUIRE(!dtype || dtype == array->dtype, "TensorArray dtype is %s but Op has dtype %s.",
          dtype_name(array->dtype), dtype_name(dtype));
  return OK;
}

static Status *shape_handle(OpContext *ctx) {
  *OUT_SHAPE(0) = SHAPE(2);
  *OUT_SHAPE(1) = SCALAR_SHAPE;
  if (IN(0)->dtype == DT_RESOURCE) return OK;
  if (ctx->output_hints)
    ctx->output_hints[0] = (Hints){.held_dtype = attr_type(ctx->attrs, "dtype"),
                                   .held_shape = *attr_shape(ctx->attrs, "element_shape")};
  return require_rank(ctx, 0, 0);
}

static Status *output_handle(OpContext *ctx, TensorArray *array) {
  *(float *)OUT(1)->data = 0;
  return copy_elements(DT_RESOURCE, OUT(0)->data, (void *[]){array, array}, 2);
}

static Status *run_new(OpContext *ctx) {
  SCOPED(object_release_scoped) TensorArray *array = NULL;
  TRY(new_resource(ctx, &array_type, &array));
  TRY(device_step(ctx->kernel->device, &array->step));
  array->dtype = attr_type(ctx->attrs, "dtype");
  array->element_shape = *attr_shape(ctx->attrs, "element_shape");
  array->grows = attr_bool(ctx->attrs, "dynamic_size");
  array->clears_after_read = attr_bool(ctx->attrs, "clear_after_read");
  array->has_identical_shapes = attr_bool(ctx->attrs, "identical_element_shapes");
  array->split_count = UNKNOWN;
  TRY(grow(array, tensor_int(IN(0), 0)));
  return output_handle(ctx, array);
}

// A third input gives axes that the gradient's elements have in front, as those of a Jacobian do.
static Status *gradient_shape(OpContext *ctx, const Shape *forward, Shape *shape) {
  *shape = SCALAR_SHAPE;
  if (ctx->num_inputs > 2) TRY(shape_from_input(ctx, 2, shape));
  return shape_extend(shape, forward, 0);
}

static Status *run_gradient(OpContext *ctx) {
  OPEN_ARRAY(forward);
  Str source = attr_str(ctx->attrs, "source");
  VEC_EACH (gradient, &forward->gradients)
    if (str_is(source, gradient->source)) return output_handle(ctx, gradient->array);
  SCOPED(object_release_scoped) TensorArray *array = NULL;
  TRY(new_resource(ctx, &array_type, &array));
  TRY(device_step(ctx->kernel->device, &array->step));
  forward->grows = false;
  array->dtype = forward->dtype;
  TRY(gradient_shape(ctx, &forward->element_shape, &array->element_shape));
  array->has_identical_shapes = forward->has_identical_shapes;
  array->split_count = forward->split_count;
  array->clears_after_read = true;
  array->is_gradient = true;
  TRY(grow(array, (int64_t)forward->elements.count));
  for (size_t i = 0; i < array->states.count; i++)
    TRY(gradient_shape(ctx, &forward->states.items[i].shape, &array->states.items[i].shape));
  SCOPED(mem_free_scoped) char *name = mem_text(source.data, source.size);
  TRY_ALLOC(name && VEC_RESERVE(&forward->gradients, forward->gradients.count + 1));
  forward->gradients.items[forward->gradients.count++] = (Gradient){TAKE(name), object_share(array)};
  return output_handle(ctx, array);
}

static Status *write_at(TensorArray *array, int64_t index, const Tensor *value) {
  if (array->grows && index >= (int64_t)array->elements.count) TRY(grow(array, index + 1));
  REQUIRE(index >= 0 && (size_t)index < array->elements.count,
          "Tried to write to index %jd but array is not resizeable and size is: %zu", index,
          array->elements.count);
  REQUIRE(
      shapes_compatible(&array->element_shape, &value->shape),
      "Could not write to TensorArray index %jd because the value shape is %s which is incompatible with the "
      "TensorArray's element shape: %s",
      index, SHAPE_TEXT(&value->shape), SHAPE_TEXT(&array->element_shape));
  ElementState *state = &array->states.items[index];
  REQUIRE(!state->is_read && (!state->is_written || array->is_gradient),
          "Could not write to TensorArray index %jd because it has already been %s.", index,
          state->is_read ? "read" : "written to");
  if (array->has_identical_shapes) array->element_shape = value->shape;
  SCOPED(tensor_release) Tensor sum = {0};
  TRY(element_add(&array->elements.items[index], value, &sum));
  SWAP(array->elements.items[index], sum);
  state->shape = value->shape;
  state->is_written = true;
  return OK;
}

// Appends the element, or zeros if it was never written.
static Status *read_at(TensorArray *array, int64_t index, Elements *into) {
  REQUIRE(index >= 0 && (size_t)index < array->elements.count,
          "Tried to read from index %jd but array size is: %zu", index, array->elements.count);
  ElementState *state = &array->states.items[index];
  Tensor *element = &array->elements.items[index];
  REQUIRE(!state->is_cleared, "Could not read index %jd twice because it was cleared after a previous read",
          index);
  if (!element->data) {
    const Shape *shape = shape_is_known(&state->shape) ? &state->shape : &array->element_shape;
    REQUIRE(shape_is_known(shape),
            "Could not read from TensorArray index %jd: it was never written, and the element "
            "shape is not fully defined: %s",
            index, SHAPE_TEXT(shape));
    TRY(tensor_zeros(element, array->dtype, shape));
  }
  TRY(elements_push(into, element));
  state->is_read = true;
  state->is_cleared = array->clears_after_read;
  if (array->clears_after_read) tensor_release(element);
  return OK;
}

// The variant is the rank of input 1.
static Status *shape_flow(OpContext *ctx) {
  *OUT_SHAPE(0) = SCALAR_SHAPE;
  TRY(require_rank(ctx, ctx->num_inputs - 1, 0));
  return ctx->op->variant == UNKNOWN ? OK : require_rank(ctx, 1, ctx->op->variant);
}

static Status *pass_flow(OpContext *ctx) {
  op_share(ctx, 0, IN(ctx->num_inputs - 1));
  return OK;
}

static Status *run_write(OpContext *ctx) {
  OPEN_ARRAY(array);
  TRY(write_at(array, tensor_int(IN(1), 0), IN(2)));
  return pass_flow(ctx);
}

static Status *run_scatter(OpContext *ctx) {
  OPEN_ARRAY(array);
  SCOPED(elements_free) Elements rows = {0};
  TRY(elements_unstack(&rows, IN(2)));
  REQUIRE((int64_t)rows.count == tensor_count(IN(1)),
          "Expected len(indices) == values.shape[0], but saw: %jd vs. %zu", tensor_count(IN(1)), rows.count);
  for (size_t i = 0; i < rows.count; i++) TRY(write_at(array, tensor_int(IN(1), (int64_t)i), &rows.items[i]));
  return pass_flow(ctx);
}

static Status *run_split(OpContext *ctx) {
  OPEN_ARRAY(array);
  SCOPED(elements_free) Elements pieces = {0};
  TRY(elements_split(&pieces, IN(1), IN(2)));
  REQUIRE(pieces.count == array->elements.count || (array->grows && pieces.count > array->elements.count),
          "TensorArray's size is not equal to the size of lengths (%zu vs. %zu)", array->elements.count,
          pieces.count);
  for (size_t i = 0; i < pieces.count; i++) TRY(write_at(array, (int64_t)i, &pieces.items[i]));
  if (!array->is_gradient) array->split_count = (int64_t)pieces.count;
  return pass_flow(ctx);
}

static Status *shape_read(OpContext *ctx) {
  *OUT_SHAPE(0) = *held_shape(ctx, 0);
  return require_rank(ctx, 1, 0);
}

static Status *run_read(OpContext *ctx) {
  OPEN_ARRAY(array);
  SCOPED(elements_free) Elements read = {0};
  TRY(read_at(array, tensor_int(IN(1), 0), &read));
  op_share(ctx, 0, read.items);
  return OK;
}

static Status *shape_gather(OpContext *ctx) {
  Shape shape = *attr_shape(ctx->attrs, "element_shape");
  TRY(require_rank(ctx, 1, 1));
  TRY(shape_merge(&shape, held_shape(ctx, 0)));
  return stacked_shape(tensor_dim(IN(1), 0), &shape, OUT_SHAPE(0));
}

static Status *run_gather(OpContext *ctx) {
  OPEN_ARRAY(array);
  TRY(shape_merge(&array->element_shape, attr_shape(ctx->attrs, "element_shape")));
  REQUIRE_OR(UNIMPLEMENTED, tensor_count(IN(1)) || shape_is_known(&array->element_shape),
             "TensorArray has size zero, but element shape %s is not fully defined.",
             SHAPE_TEXT(&array->element_shape));
  SCOPED(elements_free) Elements read = {0};
  for (int64_t i = 0; i < tensor_count(IN(1)); i++) TRY(read_at(array, tensor_int(IN(1), i), &read));
  return elements_stack(ctx, 0, read.items, read.count, array->element_shape);
}

static Status *shape_concat(OpContext *ctx) {
  *OUT_SHAPE(1) = SHAPE(UNKNOWN);
  return stacked_shape(UNKNOWN, attr_shape(ctx->attrs, "element_shape_except0"), OUT_SHAPE(0));
}

static Status *run_concat(OpContext *ctx) {
  OPEN_ARRAY(array);
  const Shape *shape = attr_shape(ctx->attrs, "element_shape_except0");
  int64_t count = (int64_t)array->elements.count;
  if (array->is_gradient && array->split_count != UNKNOWN) count = array->split_count;
  REQUIRE_OR(UNIMPLEMENTED, count || shape_is_known(shape),
             "TensorArray has size zero, but element_shape_except0 %s is not fully defined.",
             SHAPE_TEXT(shape));
  SCOPED(elements_free) Elements read = {0};
  for (int64_t i = 0; i < count; i++) TRY(read_at(array, i, &read));
  return elements_concat(ctx, &read, *shape, UNKNOWN, NULL);
}

static Status *run_size(OpContext *ctx) {
  OPEN_ARRAY(array);
  tensor_set_int(OUT(0), 0, (int64_t)array->elements.count);
  return OK;
}

static Status *run_close(OpContext *ctx) {
  OPEN_ARRAY(array);
  array->is_closed = true;
  elements_free(&array->elements);
  return OK;
}

typedef struct Stack {
  Resource resource;
  DeviceStep *step;
  Mutex mutex;
  DType dtype;
  int64_t limit;  // Negative for none.
  bool is_closed;
  Elements elements;
} Stack;

static void destroy_stack(Object *object) {
  Stack *stack = (Stack *)object;
  elements_free(&stack->elements);
  object_release(stack->step);
  resource_destroy(object);
}

static const ObjectType stack_type = {"stack", sizeof(Stack), destroy_stack};

static Status *shape_stack(OpContext *ctx) {
  *OUT_SHAPE(0) = SCALAR_SHAPE;
  return require_rank(ctx, 0, 0);
}

static Status *run_stack(OpContext *ctx) {
  SCOPED(object_release_scoped) Stack *stack = NULL;
  TRY(new_resource(ctx, &stack_type, &stack));
  TRY(device_step(ctx->kernel->device, &stack->step));
  stack->dtype = attr_type(ctx->attrs, "elem_type");
  stack->limit = tensor_int(IN(0), 0);
  return op_output_object(ctx, 0, stack);
}

static Status *shape_push(OpContext *ctx) {
  *OUT_SHAPE(0) = *IN_SHAPE(1);
  return OK;
}

static Status *shape_unknown(OpContext *ctx) { return OK; }

typedef enum StackAction { PUSH, POP, CLOSE } StackAction;

static Status *run_stack_action(OpContext *ctx) {
  Stack *stack;
  TRY(tensor_object(IN(0), &stack_type, &stack));
  LOCK(&stack->mutex);
  REQUIRE_OR(NOT_FOUND, !stack->step->has_ended, "The stack does not exist: its step has ended.");
  Elements *elements = &stack->elements;
  if (ctx->op->variant == CLOSE) return stack->is_closed = true, elements_free(elements), OK;
  REQUIRE(!stack->is_closed, "Stack has already been closed.");
  REQUIRE(OUT(0)->dtype == stack->dtype, "Must have type %s but got %s", dtype_name(stack->dtype),
          dtype_name(OUT(0)->dtype));
  if (ctx->op->variant == POP) {
    REQUIRE(elements->count, "Stack is empty when calling Pop().");
    tensor_move(OUT(0), &VEC_POP(elements));
    return OK;
  }
  REQUIRE(stack->limit < 0 || (int64_t)elements->count < stack->limit, "Stack overflowed its max_size (%jd)",
          stack->limit);
  op_share(ctx, 0, IN(1));
  return elements_push(elements, IN(1));
}

enum { OWN = OP_READS_RESOURCES | OP_OWN_OUTPUTS };

OP_FAMILY(tensor_array_ops,  //
          {"TensorArrayV3", shape_handle, run_new},
          {"TensorArrayGradV3", shape_handle, run_gradient, .flags = OP_READS_RESOURCES},
          {"TensorArrayGradWithShape", shape_handle, run_gradient, .flags = OP_READS_RESOURCES},
          {"TensorArrayWriteV3", shape_flow, run_write, .flags = OWN, .variant = 0},
          {"TensorArrayScatterV3", shape_flow, run_scatter, .flags = OWN, .variant = 1},
          {"TensorArraySplitV3", shape_flow, run_split, .flags = OWN, .variant = UNKNOWN},
          {"TensorArrayReadV3", shape_read, run_read, .flags = OWN},
          {"TensorArrayGatherV3", shape_gather, run_gather, .flags = OWN},
          {"TensorArrayConcatV3", shape_concat, run_concat, .flags = OWN},
          {"TensorArraySizeV3", shape_scalars, run_size, .flags = OP_READS_RESOURCES},
          {"TensorArrayCloseV3", shape_scalars, run_close, .flags = OP_READS_RESOURCES},
          {"StackV2", shape_stack, run_stack, .flags = OP_OWN_OUTPUTS},
          {"StackPushV2", shape_push, run_stack_action, .flags = OWN, .variant = PUSH},
          {"StackPopV2", shape_unknown, run_stack_action, .flags = OWN, .variant = POP},
          {"StackCloseV2", shape_unknown, run_stack_action, .flags = OWN, .variant = CLOSE});
