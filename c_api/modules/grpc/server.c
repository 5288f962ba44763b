// Listening for calls, and ending them.
#include "modules/grpc/adapter.h"

enum { GRACE_MS = 200, LONGEST_MESSAGE = 3000 };

struct RpcListener {
  grpc_server *server;
  grpc_completion_queue *queue;
  bool is_started, is_stopping;
};

static void listener_start(RpcListener *listener) {
  grpc_server_start(listener->server);
  listener->is_started = true;
}

static void listener_stop(RpcListener *listener) {
  // A server lets go of its port only once it has been started.
  if (!listener->is_started) listener_start(listener);
  grpc_server_shutdown_and_notify(listener->server, listener->queue, listener);
  gpr_timespec deadline =
      gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_millis(GRACE_MS, GPR_TIMESPAN));
  listener->is_stopping =
      grpc_completion_queue_pluck(listener->queue, listener, deadline, NULL).type == GRPC_QUEUE_TIMEOUT;
  if (listener->is_stopping) grpc_server_cancel_all_calls(listener->server);
}

static void listener_free(RpcListener *listener) {
  if (listener->is_stopping)
    grpc_completion_queue_pluck(listener->queue, listener, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
  grpc_server_destroy(listener->server);
  grpc_completion_queue_destroy(listener->queue);
  host->mem_free(listener);
}

static grpc_server_credentials *credentials_for(const Tls *tls) {
  if (!tls->authority) return grpc_insecure_server_credentials_create();
  grpc_ssl_pem_key_cert_pair identity = {tls->private_key, tls->certificate};
  return grpc_ssl_server_credentials_create_ex(
      tls->authority, &identity, 1, GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY, NULL);
}

static Status *listener_new(const char *address, const Tls *tls, RpcListener **listener, int *port) {
  RpcListener *made = zeroed(sizeof *made);
  if (!made) return host->out_of_memory();
  grpc_arg arguments[] = {integer_argument(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, INT32_MAX),
                          integer_argument(GRPC_ARG_ALLOW_REUSEPORT, 0),
                          integer_argument(GRPC_ARG_ENABLE_CHANNELZ, 0)};
  made->server = grpc_server_create(&(grpc_channel_args){COUNT_OF(arguments), arguments}, NULL);
  made->queue = grpc_completion_queue_create_for_pluck(NULL);
  grpc_server_register_completion_queue(made->server, made->queue, NULL);
  grpc_server_credentials *credentials = credentials_for(tls);
  // TLS that could not be set up must not pass for plain text.
  *port = tls->authority && !credentials ? 0 : grpc_server_add_http2_port(made->server, address, credentials);
  grpc_server_credentials_release(credentials);
  if (*port) return *listener = made, OK;
  listener_stop(made);
  listener_free(made);
  return host->fail(
      UNKNOWN_ERROR,
      "Could not start gRPC server on %s: the port is in use, or the host is not this machine%s", address,
      tls->authority ? ", or the certificate or key is not valid" : "");
}

static RpcCall *accept_call(RpcListener *listener, Str *method) {
  RpcCall *call = call_new();
  if (!call) return NULL;
  call->is_server = true;
  if (grpc_server_request_call(listener->server, &call->call, &call->request, &call->first_metadata,
                               call->queue, listener->queue, call) != GRPC_CALL_OK ||
      !grpc_completion_queue_pluck(listener->queue, call, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL)
           .success) {
    module.call_free(call);
    return NULL;
  }
  await_end(call, &(grpc_op){GRPC_OP_RECV_CLOSE_ON_SERVER,
                             .data.recv_close_on_server.cancelled = &call->was_cancelled});
  *method = (Str){(const char *)GRPC_SLICE_START_PTR(call->request.method),
                  GRPC_SLICE_LENGTH(call->request.method)};
  return call;
}

static void finish(RpcCall *call, const RpcMessage *message, const Status *status) {
  // A peer drops a call whose trailers are too long.
  const char *text = status ? status->message : "";
  grpc_slice details = grpc_slice_from_copied_buffer(text, strnlen(text, LONGEST_MESSAGE));
  grpc_byte_buffer *buffer = message ? buffer_of(message) : NULL;
  grpc_op ops[3];
  size_t count = 0;
  if (!call->has_sent) ops[count++] = (grpc_op){GRPC_OP_SEND_INITIAL_METADATA};
  if (buffer) ops[count++] = (grpc_op){GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = buffer};
  ops[count++] = (grpc_op){
      GRPC_OP_SEND_STATUS_FROM_SERVER,
      .data.send_status_from_server = {.status = status ? (grpc_status_code)status->code : GRPC_STATUS_OK,
                                       .status_details = &details}};
  if (!run_batch(call, ops, count, (CancelCheck){0}, &(Status *){OK})) module.cancel(call);
  if (buffer) grpc_byte_buffer_destroy(buffer);
  grpc_slice_unref(details);
}

void fill_server_half(void) {
  module.listener_new = listener_new;
  module.listener_start = listener_start;
  module.accept = accept_call;
  module.finish = finish;
  module.listener_stop = listener_stop;
  module.listener_free = listener_free;
}
