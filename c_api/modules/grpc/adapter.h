// What the client's and the server's halves of the module share.
#pragma once

#include <pthread.h>

#include "core/module/grpc.h"
#include "modules/grpc/versions.h"

extern const ModuleHost *host;

struct RpcCall {
  grpc_call *call;
  grpc_completion_queue *queue;
  grpc_metadata_array first_metadata, last_metadata;
  bool is_server, has_sent, has_received;
  bool awaits_end;  // A batch that reports the end is in progress. Its tag is this field's address.
  int was_cancelled;
  grpc_status_code code;
  grpc_slice details;
  grpc_call_details request;
  grpc_byte_buffer *sent, *received;  // Those of the batch that sends.
  void *_Atomic abandoned_batch;      // The tag of one that a frozen peer keeps from ending, or NULL.
  RpcCall *next_abandoned;
};

RpcCall *call_new(void);  // NULL without memory.
void *zeroed(size_t size);
grpc_byte_buffer *buffer_of(const RpcMessage *message);
// Runs the operations, and tells whether they succeeded. `failure` gets the check's error, if there is
// one.
bool run_batch(RpcCall *call, const grpc_op *ops, size_t count, CancelCheck poll, Status **failure);
void await_end(RpcCall *call, const grpc_op *op);  // Starts that batch.
Status *status_of_call(const RpcCall *call);
Status *status_with_cause(const RpcCall *call, const char *address);  // For a call that went out.
Status *take_buffer(grpc_byte_buffer *buffer, StrBuilder *into);
grpc_arg integer_argument(const char *name, int value);

extern GrpcModule module;
void fill_client_half(void);
void fill_server_half(void);
