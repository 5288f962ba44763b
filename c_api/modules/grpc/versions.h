// gRPC's C API, in the same form for every release since 1.30.
#pragma once

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#if __has_include(<grpc/credentials.h>)
#include <grpc/credentials.h>
#endif

#ifdef BEFORE_GRPC_1_45
// Plain text had calls of its own, and no credentials. To release NULL does nothing.
static inline grpc_channel_credentials *grpc_insecure_credentials_create(void) { return NULL; }
static inline grpc_server_credentials *grpc_insecure_server_credentials_create(void) { return NULL; }

static inline grpc_channel *grpc_channel_create(const char *target, grpc_channel_credentials *credentials,
                                                const grpc_channel_args *arguments) {
  return credentials ? grpc_secure_channel_create(credentials, target, arguments, NULL)
                     : grpc_insecure_channel_create(target, arguments, NULL);
}

static inline int grpc_server_add_http2_port(grpc_server *server, const char *address,
                                             grpc_server_credentials *credentials) {
  return credentials ? grpc_server_add_secure_http2_port(server, address, credentials)
                     : grpc_server_add_insecure_http2_port(server, address);
}
#endif
