// The two ends of an edge that a client has cut between tasks.
#include "core/device/rendezvous.h"
#include "core/op/kernel.h"

static Status *write_key(const OpContext *ctx, StrBuilder *key) {
  const Attrs *attrs = ctx->attrs;
  REQUIRE_OR(FAILED_PRECONDITION, ctx->run->rendezvous,
             "%s runs only in a worker, for a client that has split a function", ctx->op->name);
  builder_format(key, "%.*s;%016jx;%.*s;%.*s;0:0", STR_ARGS(attr_str(attrs, "send_device")),
                 (uint64_t)attr_int(attrs, "send_device_incarnation"),
                 STR_ARGS(attr_str(attrs, "recv_device")), STR_ARGS(attr_str(attrs, "tensor_name")));
  TRY_ALLOC(!key->failed);
  return OK;
}

static Status *run_send(OpContext *ctx) {
  SCOPED(builder_free) StrBuilder key = {0};
  TRY(write_key(ctx, &key));
  return ctx->run->rendezvous->send(ctx->run->rendezvous, builder_str(&key), IN(0));
}

static Status *run_receive(OpContext *ctx) {
  SCOPED(builder_free) StrBuilder key = {0};
  SCOPED(tensor_release) Tensor received = {0};
  const Rendezvous *rendezvous = ctx->run->rendezvous;
  TRY(write_key(ctx, &key));
  TRY(rendezvous->receive(rendezvous, builder_str(&key), attr_str(ctx->attrs, "send_device"), ctx->run->stop,
                          &received));
  if (!received.data) return OK;
  REQUIRE(received.dtype == OUT(0)->dtype, "A %s tensor was sent, but a %s one is expected",
          dtype_name(received.dtype), dtype_name(OUT(0)->dtype));
  op_share(ctx, 0, &received);
  return OK;
}

enum { SENDS = OP_DEAD_VALUES | OP_READS_RESOURCES, RECEIVES = OP_DEAD_VALUES | OP_BLOCKS | OP_OWN_OUTPUTS };

OP_FAMILY(transfer_ops,  //
          {"_Send", NULL, run_send, .flags = SENDS}, {"_HostSend", NULL, run_send, .flags = SENDS},
          {"_Recv", NULL, run_receive, .flags = RECEIVES},
          {"_HostRecv", NULL, run_receive, .flags = RECEIVES});
