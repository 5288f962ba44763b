// Views that have to be made, and concatenations.
#include "compiler/kernels/kernels.h"
#include "ops/drivers/strided.h"

// Input i goes to a box within the output.
typedef struct Box {
  int rank;
  const Size *dims, *from_strides, *into_strides;
  Size from_offset, into_offset;
} Box;

static Status *run_copy(OpContext *ctx) {
  const Box *boxes = launch_of(ctx)->parameters;
  const int64_t *sizes = launch_of(ctx)->sizes;
  for (int i = 0; i < ctx->num_inputs; i++) {
    const Box *box = &boxes[i];
    int64_t dims[MAX_RANK], from_strides[MAX_RANK], into_strides[MAX_RANK];
    sizes_read(sizes, box->dims, box->rank, dims);
    sizes_read(sizes, box->from_strides, box->rank, from_strides);
    sizes_read(sizes, box->into_strides, box->rank, into_strides);
    TRY(copy_strided(ctx->run->threads, OUT(0)->dtype, dims, box->rank,
                     tensor_at(OUT(0), sizes[box->into_offset]), into_strides,
                     tensor_at(IN(i), sizes[box->from_offset]), from_strides));
  }
  return OK;
}

static void dense_dim_strides(const Dims *shape, Dim *strides) {
  for (int axis = 0; axis < shape->rank; axis++) strides[axis] = dims_product(shape, axis + 1, shape->rank);
}

typedef struct BoxDraft {
  Dims shape;
  Layout from;
  Dim from_strides[MAX_RANK], into_strides[MAX_RANK], into_offset;
} BoxDraft;

static Box add_box(Lowering *lowering, const BoxDraft *draft) {
  int rank = draft->shape.rank;
  add_input(lowering, draft->from.base);
  return (Box){.rank = rank,
               .dims = new_sizes(lowering, draft->shape.at, rank),
               .from_strides = new_sizes(lowering, draft->from_strides, rank),
               .into_strides = new_sizes(lowering, draft->into_strides, rank),
               .from_offset = add_size(lowering, draft->from.offset),
               .into_offset = add_size(lowering, draft->into_offset)};
}

// Without layouts, for sizes that are too tangled to be factored.
static void draft_lone_view(const Instr *view, BoxDraft *draft) {
  Value *x = ir_operand(view, 0);
  Dim strides[MAX_RANK];
  dense_dim_strides(x->shape, strides);
  draft->shape = *ir_result(view)->shape;
  draft->from = (Layout){.base = x};
  for (int axis = 0; axis < draft->shape.rank; axis++) {
    Dim stride = strides[view->opcode == IR_PERMUTE ? view->order_of_axes[axis] : axis];
    if (view->opcode == IR_BROADCAST && dim_is(ir_dim(x, axis), 1)) stride = DIM(0);
    if (view->opcode == IR_SLICE) {
      draft->from.offset = dim_plus(draft->from.offset, dim_times(view->slice.starts[axis], stride));
      stride = dim_times(stride, DIM(view->slice.steps[axis]));
    }
    draft->from_strides[axis] = stride;
  }
}

bool lower_view(Lowering *lowering, Instr *first, Instr *last) {
  static const OpKernel kernel = {"copy", .run = run_copy};
  BoxDraft draft = {.from = layout_of(ir_result(last))};
  // Reshaping what is made anyway costs nothing.
  bool is_made = last->opcode == IR_RESHAPE && is_value_required(lowering, ir_operand(last, 0));
  if (is_made) draft.from = (Layout){.base = ir_operand(last, 0)};
  bool is_seen_through = draft.from.base != ir_result(last);
  if (is_seen_through && layout_is_contiguous(&draft.from)) {
    lowering->step->kind = STEP_VIEW;
    lowering->step->offset = add_size(lowering, draft.from.offset);
    add_input(lowering, draft.from.base);
    return true;
  }
  if (is_seen_through) {
    draft.shape.rank = draft.from.count;
    memcpy(draft.shape.at, draft.from.sizes, sizeof draft.from.sizes);
    memcpy(draft.from_strides, draft.from.strides, sizeof draft.from.strides);
  } else {
    draft_lone_view(last, &draft);
  }
  dense_dim_strides(&draft.shape, draft.into_strides);
  Box *box = use_kernel(lowering, &kernel, sizeof *box);
  if (box) *box = add_box(lowering, &draft);
  return true;
}

bool lower_concat(Lowering *lowering, Instr *first, Instr *last) {
  static const OpKernel kernel = {"concat", .run = run_copy};
  Box *boxes = use_kernel(lowering, &kernel, (size_t)last->num_operands * sizeof *boxes);
  BoxDraft draft = {0};
  Layout whole = last->destination ? layout_of(last->destination) : layout_dense(ir_result(last));
  if (!last->destination || !layout_strides(&whole, ir_result(last)->shape, draft.into_strides))
    dense_dim_strides(ir_result(last)->shape, draft.into_strides);
  for (int i = 0; boxes && i < last->num_operands; i++) {
    Value *part = ir_operand(last, i);
    draft.shape = *part->shape;
    draft.from = layout_of(part);
    if (!layout_strides(&draft.from, part->shape, draft.from_strides)) {
      draft.from = layout_dense(part);
      dense_dim_strides(part->shape, draft.from_strides);
    }
    bool is_in_place = draft.from.base == whole.base &&
                       dim_same(draft.from.offset, dim_plus(whole.offset, draft.into_offset));
    if (!is_in_place) *boxes++ = add_box(lowering, &draft);
    draft.into_offset =
        dim_plus(draft.into_offset, dim_times(ir_dim(part, last->axis), draft.into_strides[last->axis]));
  }
  return true;
}

// Its output is allocated for it.
static Status *run_buffer(OpContext *ctx) { return OK; }

bool lower_buffer(Lowering *lowering, Instr *first, Instr *last) {
  static const OpKernel kernel = {"buffer", .run = run_buffer};
  use_kernel(lowering, &kernel, 0);
  return true;
}
