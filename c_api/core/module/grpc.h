// The table of the grpc module, which adapts gRPC's core C API. It carries bytes, and every call blocks.
#pragma once

#include "core/module/module.h"

typedef struct RpcChannel RpcChannel;
typedef struct RpcCall RpcCall;
typedef struct RpcListener RpcListener;

// PEM texts for mutual TLS. With a NULL authority, all is in plain text.
typedef struct Tls {
  const char *authority, *certificate, *private_key;
} Tls;

// A message in two parts. The head is copied. The body is lent, and `release` (if set) is called once, on any
// thread, when it is no longer needed.
typedef struct RpcMessage {
  Str head, body;
  void (*release)(void *owner);
  void *owner;
} RpcMessage;

// Is asked every few hundredths of a second during a wait. Its error cancels the call, and is returned.
typedef struct CancelCheck {
  Status *(*check)(const void *context);
  const void *context;
} CancelCheck;

// A reply or a request is appended to its builder. One thread may send on a call while another receives.
typedef struct GrpcModule {
  ModuleHeader header;

  // A channel that has failed connects afresh for its next call. Its calls must be freed first.
  Status *(*channel_new)(const char *address, const Tls *tls, RpcChannel **channel);
  void (*channel_free)(RpcChannel *channel);
  Status *(*call_once)(RpcChannel *channel, const char *method, const RpcMessage *request, CancelCheck poll,
                       StrBuilder *reply);
  Status *(*stream_open)(RpcChannel *channel, const char *method, RpcCall **call);

  // False if the call has ended, which `receive` then explains. A client's end is always an error.
  bool (*send)(RpcCall *call, const RpcMessage *message, CancelCheck poll);
  Status *(*receive)(RpcCall *call, CancelCheck poll, StrBuilder *message, bool *has_ended);
  void (*cancel)(RpcCall *call);  // From any thread.
  void (*call_free)(RpcCall *call);

  // Binds the address at once, and gives its port.
  Status *(*listener_new)(const char *address, const Tls *tls, RpcListener **listener, int *port);
  void (*listener_start)(RpcListener *listener);
  // For one thread at a time. NULL once it has stopped. The method lasts as long as the call.
  RpcCall *(*accept)(RpcListener *listener, Str *method);
  bool (*is_cancelled)(RpcCall *call);
  // Ends an accepted call with a status, after a last message unless that is NULL.
  void (*finish)(RpcCall *call, const RpcMessage *message, const Status *status);
  // Gives the calls in progress a moment, and then cancels them. Free it once they are all freed.
  void (*listener_stop)(RpcListener *listener);
  void (*listener_free)(RpcListener *listener);
} GrpcModule;
