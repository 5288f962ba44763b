// The module's entry, and what a call can do on either side.
#include <grpc/byte_buffer_reader.h>

#include "modules/grpc/adapter.h"

enum { POLL_PERIOD_MS = 30, ABANDON_AFTER_MS = 200, WORTH_LENDING = 4096 };

const ModuleHost *host;

void *zeroed(size_t size) {
  void *memory = host->mem_alloc(size);
  return memory ? memset(memory, 0, size) : NULL;
}

grpc_arg integer_argument(const char *name, int value) {
  return (grpc_arg){GRPC_ARG_INTEGER, (char *)name, {.integer = value}};
}

RpcCall *call_new(void) {
  RpcCall *call = zeroed(sizeof *call);
  if (!call) return NULL;
  call->queue = grpc_completion_queue_create_for_pluck(NULL);
  grpc_metadata_array_init(&call->first_metadata);
  grpc_metadata_array_init(&call->last_metadata);
  grpc_call_details_init(&call->request);
  call->details = grpc_empty_slice();
  return call;
}

static grpc_event pluck(RpcCall *call, void *tag, gpr_timespec deadline) {
  return grpc_completion_queue_pluck(call->queue, tag, deadline, NULL);
}

static void wait_for_end(RpcCall *call) {
  if (call->awaits_end) pluck(call, &call->awaits_end, gpr_inf_future(GPR_CLOCK_MONOTONIC));
  call->awaits_end = false;
}

static void cancel(RpcCall *call) { grpc_call_cancel(call->call, NULL); }

static void destroy_call(RpcCall *call) {
  wait_for_end(call);
  if (call->sent) grpc_byte_buffer_destroy(call->sent);
  if (call->received) grpc_byte_buffer_destroy(call->received);
  if (call->call) grpc_call_unref(call->call);
  grpc_metadata_array_destroy(&call->first_metadata);
  grpc_metadata_array_destroy(&call->last_metadata);
  grpc_call_details_destroy(&call->request);
  grpc_slice_unref(call->details);
  grpc_completion_queue_destroy(call->queue);
  host->mem_free(call);
}

// Keeps `added`, which may be NULL, and destroys the abandoned calls whose batch has ended since.
static void collect_abandoned(RpcCall *added) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static RpcCall *list;
  pthread_mutex_lock(&mutex);
  if (added) {
    added->next_abandoned = list;
    list = added;
  }
  for (RpcCall **link = &list; *link;) {
    RpcCall *call = *link;
    if (pluck(call, call->abandoned_batch, gpr_inf_past(GPR_CLOCK_MONOTONIC)).type == GRPC_QUEUE_TIMEOUT) {
      link = &call->next_abandoned;
      continue;
    }
    *link = call->next_abandoned;
    destroy_call(call);
  }
  pthread_mutex_unlock(&mutex);
}

static void call_free(RpcCall *call) {
  if (call->awaits_end && !call->is_server) cancel(call);
  bool is_abandoned = call->abandoned_batch;
  if (!is_abandoned) destroy_call(call);
  collect_abandoned(is_abandoned ? call : NULL);
}

void await_end(RpcCall *call, const grpc_op *op) {
  call->awaits_end = grpc_call_start_batch(call->call, op, 1, &call->awaits_end, NULL) == GRPC_CALL_OK;
}

static bool is_cancelled(RpcCall *call) {
  if (call->awaits_end &&
      pluck(call, &call->awaits_end, gpr_inf_past(GPR_CLOCK_MONOTONIC)).type == GRPC_OP_COMPLETE)
    call->awaits_end = false;
  return !call->awaits_end && call->was_cancelled;
}

static gpr_timespec after_ms(int milliseconds) {
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_millis(milliseconds, GPR_TIMESPAN));
}

static bool sends_a_message(const grpc_op *ops, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (ops[i].op == GRPC_OP_SEND_MESSAGE) return true;
  return false;
}

bool run_batch(RpcCall *call, const grpc_op *ops, size_t count, CancelCheck poll, Status **failure) {
  bool sends = sends_a_message(ops, count);
  void *tag = sends ? (void *)&call->sent : (void *)ops;
  gpr_timespec never = gpr_inf_future(GPR_CLOCK_MONOTONIC);
  if (grpc_call_start_batch(call->call, ops, count, tag, NULL) != GRPC_CALL_OK) return false;
  while (!*failure) {
    grpc_event event = pluck(call, tag, poll.check ? after_ms(POLL_PERIOD_MS) : never);
    if (event.type != GRPC_QUEUE_TIMEOUT) return event.success;
    if (poll.check) *failure = poll.check(poll.context);
  }
  cancel(call);
  // Even a cancelled send ends only once its bytes have left, which a full socket may never allow.
  if (pluck(call, tag, sends ? after_ms(ABANDON_AFTER_MS) : never).type == GRPC_QUEUE_TIMEOUT)
    call->abandoned_batch = tag;
  return false;
}

grpc_byte_buffer *buffer_of(const RpcMessage *message) {
  Str body = message->body;
  bool lends = message->release && body.size >= WORTH_LENDING;
  grpc_slice slices[] = {
      grpc_slice_from_copied_buffer(message->head.data, message->head.size),
      lends ? grpc_slice_new_with_user_data((void *)body.data, body.size, message->release, message->owner)
            : grpc_slice_from_copied_buffer(body.data, body.size)};
  if (message->release && !lends) message->release(message->owner);
  grpc_byte_buffer *buffer = grpc_raw_byte_buffer_create(slices, body.size ? 2 : 1);
  for (size_t i = 0; i < COUNT_OF(slices); i++) grpc_slice_unref(slices[i]);
  return buffer;
}

Status *take_buffer(grpc_byte_buffer *buffer, StrBuilder *into) {
  grpc_byte_buffer_reader reader;
  char *next = host->builder_extend(into, grpc_byte_buffer_length(buffer));
  if (next && grpc_byte_buffer_reader_init(&reader, buffer)) {
    for (grpc_slice *slice; grpc_byte_buffer_reader_peek(&reader, &slice); next += GRPC_SLICE_LENGTH(*slice))
      memcpy(next, GRPC_SLICE_START_PTR(*slice), GRPC_SLICE_LENGTH(*slice));
    grpc_byte_buffer_reader_destroy(&reader);
  }
  grpc_byte_buffer_destroy(buffer);
  return next ? OK : host->out_of_memory();
}

Status *status_of_call(const RpcCall *call) {
  if (call->code == GRPC_STATUS_OK) return OK;
  Code code = call->code <= GRPC_STATUS_UNAUTHENTICATED && call->code > 0 ? (Code)call->code : UNKNOWN_ERROR;
  return host->fail(code, "%.*s", (int)GRPC_SLICE_LENGTH(call->details), GRPC_SLICE_START_PTR(call->details));
}

static bool send_message(RpcCall *call, const RpcMessage *message, CancelCheck poll) {
  if (call->abandoned_batch) return false;
  call->sent = buffer_of(message);
  grpc_op ops[] = {{GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = call->sent},
                   {GRPC_OP_SEND_INITIAL_METADATA}};
  Status *failure = OK;
  bool is_sent = run_batch(call, ops, call->has_sent ? 1 : 2, poll, &failure);
  call->has_sent = true;
  if (!call->abandoned_batch) grpc_byte_buffer_destroy(TAKE(call->sent));
  host->status_free(failure);
  return is_sent;
}

static Status *receive(RpcCall *call, CancelCheck poll, StrBuilder *message, bool *has_ended) {
  grpc_byte_buffer *buffer = NULL;
  grpc_op ops[] = {{GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &buffer},
                   {GRPC_OP_RECV_INITIAL_METADATA,
                    .data.recv_initial_metadata.recv_initial_metadata = &call->first_metadata}};
  Status *failure = OK;
  run_batch(call, ops, call->has_received || call->is_server ? 1 : 2, poll, &failure);
  call->has_received = true;
  *has_ended = !buffer || failure;
  if (!*has_ended) return take_buffer(buffer, message);
  if (buffer) grpc_byte_buffer_destroy(buffer);
  if (failure || call->is_server) return failure;
  wait_for_end(call);
  return call->code ? status_of_call(call) : host->fail(UNAVAILABLE, "The peer closed the stream");
}

GrpcModule module = {{MODULE_VERSION}, .send = send_message,   .receive = receive,
                     .cancel = cancel, .call_free = call_free, .is_cancelled = is_cancelled};

const ModuleHeader *pytfc_module_entry(const ModuleHost *given) {
  host = given;
  if (given->version != MODULE_VERSION) return NULL;
  grpc_init();
  fill_client_half();
  fill_server_half();
  return &module.header;
}
