// Channels, and the calls that go out on them.
#include "modules/grpc/adapter.h"

struct RpcChannel {
  pthread_mutex_t mutex;
  grpc_channel *channel;
  grpc_channel_credentials *credentials;
  char address[];
};

static void connect_afresh(RpcChannel *channel) {
  // With a pool of its own, a new channel does not inherit the back-off of the one before.
  grpc_arg arguments[] = {integer_argument(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, INT32_MAX),
                          integer_argument(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1),
                          integer_argument(GRPC_ARG_ENABLE_HTTP_PROXY, 0),
                          integer_argument(GRPC_ARG_ENABLE_RETRIES, 0),
                          integer_argument(GRPC_ARG_MAX_METADATA_SIZE, 1 << 20),
                          integer_argument(GRPC_ARG_ENABLE_CHANNELZ, 0)};
  if (channel->channel) grpc_channel_destroy(channel->channel);
  channel->channel = grpc_channel_create(channel->address, channel->credentials,
                                         &(grpc_channel_args){COUNT_OF(arguments), arguments});
}

static Status *channel_new(const char *address, const Tls *tls, RpcChannel **channel) {
  size_t size = strlen(address) + 1;
  RpcChannel *made = zeroed(sizeof *made + size);
  if (!made) return host->out_of_memory();
  memcpy(made->address, address, size);
  grpc_ssl_pem_key_cert_pair identity = {tls->private_key, tls->certificate};
  made->credentials = tls->authority ? grpc_ssl_credentials_create(tls->authority, &identity, NULL, NULL)
                                     : grpc_insecure_credentials_create();
  connect_afresh(made);
  *channel = made;
  return OK;
}

static void channel_free(RpcChannel *channel) {
  grpc_channel_destroy(channel->channel);
  grpc_channel_credentials_release(channel->credentials);
  host->mem_free(channel);
}

// The caller holds the mutex.
static void renew_if_failed(RpcChannel *channel) {
  if (grpc_channel_check_connectivity_state(channel->channel, 0) == GRPC_CHANNEL_TRANSIENT_FAILURE)
    connect_afresh(channel);
}

static RpcCall *call_start(RpcChannel *channel, const char *method) {
  RpcCall *call = call_new();
  if (!call) return NULL;
  pthread_mutex_lock(&channel->mutex);
  renew_if_failed(channel);
  call->call = grpc_channel_create_call(channel->channel, NULL, GRPC_PROPAGATE_DEFAULTS, call->queue,
                                        grpc_slice_from_static_string(method), NULL,
                                        gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
  pthread_mutex_unlock(&channel->mutex);
  return call;
}

static grpc_op receive_status(RpcCall *call) {
  return (grpc_op){GRPC_OP_RECV_STATUS_ON_CLIENT,
                   .data.recv_status_on_client = {&call->last_metadata, &call->code, &call->details}};
}

static Status *call_once(RpcChannel *channel, const char *method, const RpcMessage *request, CancelCheck poll,
                         StrBuilder *reply) {
  RpcCall *call = call_start(channel, method);
  if (!call) return host->out_of_memory();
  call->sent = buffer_of(request);
  grpc_op ops[] = {{GRPC_OP_SEND_INITIAL_METADATA},
                   {GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = call->sent},
                   {GRPC_OP_SEND_CLOSE_FROM_CLIENT},
                   {GRPC_OP_RECV_INITIAL_METADATA,
                    .data.recv_initial_metadata.recv_initial_metadata = &call->first_metadata},
                   {GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &call->received},
                   receive_status(call)};
  Status *status = OK;
  run_batch(call, ops, COUNT_OF(ops), poll, &status);
  if (!status) status = status_with_cause(call, channel->address);
  if (!status)
    status = call->received ? take_buffer(TAKE(call->received), reply)
                            : host->fail(INTERNAL, "The peer gave no reply");
  // An older gRPC would try again by itself, and give that attempt's failure to a much later call.
  if (call->code == GRPC_STATUS_UNAVAILABLE) {
    pthread_mutex_lock(&channel->mutex);
    renew_if_failed(channel);
    pthread_mutex_unlock(&channel->mutex);
  }
  module.call_free(call);
  return status;
}

static Status *stream_open(RpcChannel *channel, const char *method, RpcCall **call) {
  *call = call_start(channel, method);
  if (!*call) return host->out_of_memory();
  grpc_op op = receive_status(*call);
  await_end(*call, &op);
  return OK;
}

void fill_client_half(void) {
  module.channel_new = channel_new;
  module.channel_free = channel_free;
  module.call_once = call_once;
  module.stream_open = stream_open;
}
