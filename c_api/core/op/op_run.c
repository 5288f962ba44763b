// Running one kernel: its outputs, its scratch memory, and what its flags ask for.
#include "base/float_mode.h"
#include "base/stack.h"
#include "base/work.h"
#include "core/op/kernel.h"

static Buffer *take_buffer(const OpContext *ctx, size_t size, DType dtype) {
  Workspace *workspace = ctx->run->workspace;
  return workspace && dtype_is_plain(dtype) ? workspace_take(workspace, size) : buffer_new(size, dtype);
}

static void return_buffer(const OpContext *ctx, Buffer *buffer) {
  if (buffer && ctx->run->workspace)
    workspace_return(ctx->run->workspace, buffer);
  else
    buffer_release(buffer);
}

Status *op_alloc(OpContext *ctx, int output, const Shape *shape) {
  Tensor *tensor = OUT(output);
  size_t bytes = 0;
  TRY(tensor_size_for(tensor->dtype, shape, &bytes));
  Buffer *buffer = take_buffer(ctx, bytes, tensor->dtype);
  REQUIRE_OR(RESOURCE_EXHAUSTED, buffer, "Out of memory for a %s tensor of shape %s",
             dtype_name(tensor->dtype), SHAPE_TEXT(shape));
  return_buffer(ctx, tensor->buffer);
  tensor->buffer = buffer;
  tensor->data = buffer->data;
  if (shape != &tensor->shape) tensor->shape = *shape;
  return OK;
}

Status *op_alloc_zeros(OpContext *ctx, int output, const Shape *shape) {
  TRY(op_alloc(ctx, output, shape));
  memset(OUT(output)->data, 0, tensor_bytes(OUT(output)));
  return OK;
}

Status *op_output_object(OpContext *ctx, int output, void *object) {
  TRY(op_alloc(ctx, output, &SCALAR_SHAPE));
  *(Object **)OUT(output)->data = object_share(object);
  return OK;
}

void op_share(OpContext *ctx, int output, const Tensor *tensor) {
  Buffer *before = OUT(output)->buffer;
  tensor_share(OUT(output), tensor);
  return_buffer(ctx, before);
}

bool op_owns_input(const OpContext *ctx, int input) {
  return input < 64 && (ctx->last_uses >> input & 1) && IN(input)->buffer && buffer_claim(IN(input)->buffer);
}

Status *op_forward(OpContext *ctx, int input, int output) {
  if (op_owns_input(ctx, input)) {
    op_share(ctx, output, IN(input));
    return OK;
  }
  TRY(op_alloc(ctx, output, IN_SHAPE(input)));
  return copy_elements(IN(input)->dtype, OUT(output)->data, IN(input)->data, tensor_count(IN(input)));
}

void *op_scratch(OpContext *ctx, int64_t count, size_t size) {
  size_t bytes;
  Buffer *buffer =
      count >= 0 && CHECKED_MUL((size_t)count, size, &bytes) ? take_buffer(ctx, bytes, DT_INVALID) : NULL;
  if (!buffer) return NULL;
  buffer->next = ctx->scratch;
  ctx->scratch = buffer;
  return buffer->data;
}

const int64_t *op_indices(OpContext *ctx, const Tensor *tensor) {
  if (tensor->dtype == DT_INT64) return tensor->data;
  int64_t count = tensor_count(tensor), *indices = SCRATCH(int64_t, count);
  if (!indices) return NULL;
  if (tensor->dtype == DT_INT32)
    for (int64_t i = 0; i < count; i++) indices[i] = ((const int32_t *)tensor->data)[i];
  else
    for (int64_t i = 0; i < count; i++) indices[i] = tensor_int(tensor, i);
  return indices;
}

Status *op_infer(OpContext *ctx) {
  for (int i = 0; i < ctx->num_outputs; i++) OUT_SHAPE(i)->rank = UNKNOWN;
  return ctx->op->shape ? ctx->op->shape(ctx) : OK;
}

static void alias_input(OpContext *ctx, int input) {
  OUT(0)->buffer = IN(input)->buffer;
  OUT(0)->data = IN(input)->data;
  ref_acquire(&OUT(0)->buffer->refs);
}

static bool reuse_an_input(OpContext *ctx) {
  if (!dtype_is_plain(OUT(0)->dtype)) return false;
  for (int i = 0; i < ctx->num_inputs; i++) {
    if (IN(i)->dtype != OUT(0)->dtype || tensor_count(IN(i)) != shape_count(OUT_SHAPE(0)) ||
        !op_owns_input(ctx, i))
      continue;
    alias_input(ctx, i);
    return true;
  }
  return false;
}

static Status *allocate_and_run(OpContext *ctx) {
  unsigned flags = ctx->op->flags;
  if (flags & OP_OWN_OUTPUTS) return ctx->op->run(ctx);
  bool nothing_to_do = ctx->num_outputs > 0 && !(flags & OP_IMPURE);
  for (int i = 0; i < ctx->num_outputs; i++) {
    bool known = shape_is_known(OUT_SHAPE(i));
    if (known && !(i == 0 && (flags & OP_IN_PLACE) && ctx->last_uses && reuse_an_input(ctx)))
      TRY(op_alloc(ctx, i, OUT_SHAPE(i)));
    nothing_to_do &= known && tensor_count(OUT(i)) == 0;
  }
  return nothing_to_do ? OK : ctx->op->run(ctx);
}

static void widen(void *context, void *into) {
  const Tensor *tensor = context;
  const uint16_t *halves = tensor->data;
  float *floats = into;
  int64_t count = tensor_count(tensor);
  if (tensor->dtype == DT_HALF)
    for (int64_t i = 0; i < count; i++) floats[i] = half_to_float(halves[i]);
  else
    for (int64_t i = 0; i < count; i++) floats[i] = bfloat16_to_float(halves[i]);
}

static Status *narrow_output(OpContext *ctx, int output, DType dtype) {
  SCOPED(tensor_release) Tensor wide = {0};
  tensor_move(&wide, OUT(output));
  OUT(output)->dtype = dtype;
  TRY(op_alloc(ctx, output, &wide.shape));
  const float *floats = wide.data;
  uint16_t *halves = OUT(output)->data;
  int64_t count = tensor_count(&wide);
  if (dtype == DT_HALF)
    for (int64_t i = 0; i < count; i++) halves[i] = float_to_half(floats[i]);
  else
    for (int64_t i = 0; i < count; i++) halves[i] = float_to_bfloat16(floats[i]);
  return OK;
}

static Status *run_on_floats(OpContext *ctx, Tensor *wide) {
  const Tensor **inputs = SCRATCH(const Tensor *, ctx->num_inputs);
  DType *dtypes = SCRATCH(DType, ctx->num_outputs);
  TRY_ALLOC(inputs && dtypes);
  for (int i = 0; i < ctx->num_inputs; i++) {
    inputs[i] = IN(i);
    if (!dtype_in(IN(i)->dtype, HALF_TYPES)) continue;
    TRY(tensor_alloc(&wide[i], DT_FLOAT, IN_SHAPE(i)));
    widen((void *)IN(i), wide[i].data);
    inputs[i] = &wide[i];
  }
  for (int i = 0; i < ctx->num_outputs; i++) {
    dtypes[i] = OUT(i)->dtype;
    if (dtype_in(dtypes[i], HALF_TYPES)) OUT(i)->dtype = DT_FLOAT;
  }
  const Tensor *const *originals = ctx->inputs;
  ctx->inputs = inputs;
  Status *status = allocate_and_run(ctx);
  ctx->inputs = originals;
  for (int i = 0; i < ctx->num_outputs; i++) {
    if (!status && dtype_in(dtypes[i], HALF_TYPES)) status = narrow_output(ctx, i, dtypes[i]);
    OUT(i)->dtype = dtypes[i];
  }
  return status;
}

static Status *run_widened(OpContext *ctx) {
  SCOPED(mem_free_scoped) Tensor *wide = NEW_ARRAY(Tensor, ctx->num_inputs);
  TRY_ALLOC(wide);
  Status *status = run_on_floats(ctx, wide);
  for (int i = 0; i < ctx->num_inputs; i++) tensor_release(&wide[i]);
  return status;
}

static bool has_halves(const OpContext *ctx) {
  for (int i = 0; i < ctx->num_inputs; i++)
    if (dtype_in(IN(i)->dtype, HALF_TYPES)) return true;
  for (int i = 0; i < ctx->num_outputs; i++)
    if (dtype_in(OUT(i)->dtype, HALF_TYPES)) return true;
  return false;
}

static Status *run_as_flagged(OpContext *ctx) {
  return (ctx->op->flags & OP_WIDEN_HALVES) && has_halves(ctx) ? run_widened(ctx) : allocate_and_run(ctx);
}

static Status *run_confined(OpContext *ctx) {
  CONFINE(ctx->run->confinement);
  return run_as_flagged(ctx);
}

static Status *run_stoppably(OpContext *ctx) {
  KERNEL_FLOAT_MODE;
  Work work = {.stop = ctx->run->stop, .forbids_spinning = ctx->run->forbids_spinning};
  Work **slot = work_slot();
  Work *outer = *slot;
  *slot = work.stop ? &work : NULL;  // A constant that is folded without a stop must come out whole.
  Status *status = UNLIKELY(ctx->run->confinement) ? run_confined(ctx) : run_as_flagged(ctx);
  *slot = outer;
  if (LIKELY(!work.stop_reason)) return status;
  status_free(status);
  return work.stop_reason;
}

Status *op_run(OpContext *ctx) {
  if (ctx->op->flags & OP_VIEW) {
    size_t bytes = 0;
    TRY(tensor_size_for(OUT(0)->dtype, OUT_SHAPE(0), &bytes));
    REQUIRE(bytes == tensor_bytes(IN(0)), "Cannot view a tensor of shape %s as one of shape %s",
            SHAPE_TEXT(IN_SHAPE(0)), SHAPE_TEXT(OUT_SHAPE(0)));
    alias_input(ctx, 0);
    return OK;
  }
  Status *status = run_stoppably(ctx);
  while (ctx->scratch) {
    Buffer *buffer = ctx->scratch;
    ctx->scratch = buffer->next;
    return_buffer(ctx, buffer);
  }
  for (int i = 0; !status && i < ctx->num_outputs; i++)
    if (UNLIKELY(!OUT(i)->buffer) && !(ctx->op->flags & OP_DEAD_VALUES))
      status = fail(INTERNAL, "The %s kernel gave no output %d", ctx->op->name, i);
  for (int i = 0; status && i < ctx->num_outputs; i++) tensor_release(OUT(i));
  return status;
}

Status *op_evaluate(const OpKernel *op, const Attrs *attrs, const Tensor *const *inputs, int num_inputs,
                    Tensor *outputs, int num_outputs, const RunState *run) {
  TRY(stack_check());  // An op on a list evaluates itself on the elements, which may be lists.
  // Folding may come before any session has said whether the graph is trusted.
  static const Confinement no_files = {.is_on = true};
  CONFINE(&no_files);
  KERNEL_FLOAT_MODE;
  SCOPED(kernel_release_scoped) Kernel *kernel = NULL;
  TRY(kernel_new(op, op->name, attrs, NULL, &kernel));
  OpContext ctx = {.op = op,
                   .attrs = attrs,
                   .num_inputs = num_inputs,
                   .num_outputs = num_outputs,
                   .inputs = inputs,
                   .outputs = outputs,
                   .kernel = kernel,
                   .run = run ? run : &(RunState){.threads = 1}};
  TRY(op_infer(&ctx));
  return op_run(&ctx);
}
