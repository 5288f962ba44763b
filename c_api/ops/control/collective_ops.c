// Reduce, gather and broadcast among a group of devices. Each member works out its own result, in order of
// device, so that all get the very same one.
#include "core/device/collectives.h"
#include "core/op/kernel.h"
#include "ops/drivers/arguments.h"
#include "ops/drivers/combine.h"

enum { MAX_GROUP_SIZE = 1 << 16, GROUP_INPUTS = 3 };

typedef enum Role { REDUCE, GATHER, SEND, RECEIVE } Role;

// The first version has attrs where the second has the inputs group_size, group_key and instance_key.
static bool has_group_inputs(const OpContext *ctx) { return !attrs_find(ctx->attrs, "group_size"); }
static int first_group_input(const OpContext *ctx) { return ctx->op->variant != RECEIVE; }

static int64_t group_setting(const OpContext *ctx, int index) {
  static const char *const names[GROUP_INPUTS] = {"group_size", "group_key", "instance_key"};
  return has_group_inputs(ctx) ? tensor_int(IN(first_group_input(ctx) + index), 0)
                               : attr_int(ctx->attrs, names[index]);
}

static Status *shape_collective(OpContext *ctx) {
  bool has_inputs = has_group_inputs(ctx);
  if (has_inputs) TRY(require_scalars(ctx, first_group_input(ctx), first_group_input(ctx) + GROUP_INPUTS));
  if (ctx->op->variant == RECEIVE) {
    *OUT_SHAPE(0) = *attr_shape(ctx->attrs, "shape");
    return has_inputs ? shape_from_input(ctx, GROUP_INPUTS, OUT_SHAPE(0)) : OK;
  }
  *OUT_SHAPE(0) = *IN_SHAPE(0);
  if (ctx->op->variant != GATHER) return OK;
  OUT_SHAPE(0)->dims[0] = UNKNOWN;
  return require_rank_between(ctx, 0, 1, MAX_RANK);
}

static Status *check_offer(const Offer *offer, DType dtype, const Shape *shape) {
  REQUIRE(offer->value.dtype == dtype && shapes_compatible(&offer->value.shape, shape),
          "Shape mismatch in a collective: %s gave %s %s, but %s %s was expected", offer->device->text,
          dtype_name(offer->value.dtype), SHAPE_TEXT(&offer->value.shape), dtype_name(dtype),
          SHAPE_TEXT(shape));
  return OK;
}

static RowLoop merge_loop(const OpContext *ctx) {
  const Attrs *attrs = ctx->attrs;
  BinaryOp op = attr_is(attrs, "merge_op", "Add")   ? BINARY_ADD
                : attr_is(attrs, "merge_op", "Mul") ? BINARY_MUL
                : attr_is(attrs, "merge_op", "Max") ? BINARY_MAX
                                                    : BINARY_MIN;
  return row_loop(op, OUT(0)->dtype);
}

static void average(DType dtype, void *total, int64_t count, double size) {
  uint16_t *halves = total;
  if (!dtype_in(dtype, HALF_TYPES)) return divide_row(dtype, total, count, size);
  for (int64_t i = 0; i < count; i++)
    halves[i] = dtype == DT_HALF ? float_to_half(half_to_float(halves[i]) / (float)size)
                                 : float_to_bfloat16(bfloat16_to_float(halves[i]) / (float)size);
}

static Status *reduce(OpContext *ctx, const Offer *offers, int size) {
  Tensor *total = OUT(0);
  memcpy(total->data, offers[0].value.data, tensor_bytes(total));
  for (int i = 1; i < size; i++)
    merge_loop(ctx)(total->data, total->data, offers[i].value.data, tensor_count(total));
  if (attr_is(ctx->attrs, "final_op", "Div")) average(total->dtype, total->data, tensor_count(total), size);
  return OK;
}

static Status *gather(OpContext *ctx, const Offer *offers, int size) {
  for (int i = 0; i < size; i++)
    memcpy(tensor_at(OUT(0), i * tensor_count(IN(0))), offers[i].value.data, tensor_bytes(IN(0)));
  return OK;
}

static Status *broadcast(OpContext *ctx, const Offer *offers, int size) {
  const Offer *source = NULL;
  for (int i = 0; i < size; i++) {
    REQUIRE_OR(INTERNAL, !source || !offers[i].value.data, "A broadcast has more than one source");
    if (offers[i].value.data) source = &offers[i];
  }
  REQUIRE_OR(INTERNAL, source, "A broadcast has no source");
  TRY(check_offer(source, OUT(0)->dtype, OUT_SHAPE(0)));
  return copy_elements(OUT(0)->dtype, OUT(0)->data, source->value.data, tensor_count(OUT(0)));
}

static Status *combine(OpContext *ctx, const Offer *offers, int size) {
  Role role = (Role)ctx->op->variant;
  if (role == SEND || role == RECEIVE) return broadcast(ctx, offers, size);
  for (int i = 0; i < size; i++) TRY(check_offer(&offers[i], IN(0)->dtype, IN_SHAPE(0)));
  return (role == REDUCE ? reduce : gather)(ctx, offers, size);
}

static Status *meet_here(OpContext *ctx, const Collective *collective, const Stop *stop) {
  static const char *const kinds[] = {"reduction", "broadcast", "gathering"};
  Offer own = {collective->device->name}, *offers = SCRATCH(Offer, collective->size);
  TRY_ALLOC(offers);
  if (collective->input) own.value = *collective->input;
  TRY(collectives_meet(ctx->run->collectives, collective->key, collective->size, kinds[collective->kind],
                       &own, stop, offers));
  Status *status = combine(ctx, offers, collective->size);
  for (int i = 0; i < collective->size; i++) tensor_release(&offers[i].value);
  return status;
}

static Status *run_collective(OpContext *ctx) {
  Role role = (Role)ctx->op->variant;
  int64_t size = group_setting(ctx, 0);
  REQUIRE(size > 0 && size <= MAX_GROUP_SIZE, "group_size must be between 1 and %d, but is %jd",
          MAX_GROUP_SIZE, size);
  if (role == GATHER) OUT_SHAPE(0)->dims[0] = dim_multiply(tensor_dim(IN(0), 0), size);
  TRY(op_alloc(ctx, 0, OUT_SHAPE(0)));
  Collective collective = {.kind = role == REDUCE   ? COLLECTIVE_REDUCE
                                   : role == GATHER ? COLLECTIVE_GATHER
                                                    : COLLECTIVE_BROADCAST,
                           .key = {(int32_t)group_setting(ctx, 1), (int32_t)group_setting(ctx, 2)},
                           .size = (int)size,
                           .device = ctx->kernel->device,
                           .input = role == RECEIVE ? NULL : IN(0),
                           .output = OUT(0),
                           .merge = role == REDUCE ? merge_loop(ctx) : NULL,
                           .finish = attr_is(ctx->attrs, "final_op", "Div") ? average : NULL};
  double timeout_ms = MIN(attr_float(ctx->attrs, "timeout_seconds") * 1000.0, (double)INT32_MAX);
  Stop stop = {NULL, deadline_after_ms(timeout_ms > 0 ? (int64_t)timeout_ms + 1 : 0), ctx->run->stop};
  SCOPED(object_release_scoped) CollectiveTransport *transport = collectives_transport(ctx->run->collectives);
  return transport ? transport->run(transport, &collective, &stop) : meet_here(ctx, &collective, &stop);
}

#define COLLECTIVE(name, role)                                                                       \
  {name, shape_collective, run_collective, .flags = OP_BLOCKS | OP_OWN_OUTPUTS | OP_READS_RESOURCES, \
   .variant = (role)}

OP_FAMILY(collective_ops,  //
          COLLECTIVE("CollectiveReduce", REDUCE), COLLECTIVE("CollectiveReduceV2", REDUCE),
          COLLECTIVE("CollectiveGather", GATHER), COLLECTIVE("CollectiveGatherV2", GATHER),
          COLLECTIVE("CollectiveBcastSend", SEND), COLLECTIVE("CollectiveBcastSendV2", SEND),
          COLLECTIVE("CollectiveBcastRecv", RECEIVE), COLLECTIVE("CollectiveBcastRecvV2", RECEIVE));
