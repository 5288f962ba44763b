// Older releases of gRPC do not say why a connection failed. Callers must tell a task that has not started
// from a refused handshake, so this finds out.
#include <netdb.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "modules/grpc/adapter.h"

static bool accepts(const struct addrinfo *place) {
  int probe = socket(place->ai_family, SOCK_STREAM, 0);
  if (probe < 0) return false;
  struct timeval patience = {.tv_sec = 1};
  setsockopt(probe, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  bool is_connected = connect(probe, place->ai_addr, place->ai_addrlen) == 0;
  close(probe);
  return is_connected;
}

static bool is_listening(const char *address) {
  const char *colon = strrchr(address, ':');
  int bracket = *address == '[';
  char name[NI_MAXHOST];
  snprintf(name, sizeof name, "%.*s", (int)(colon - address) - 2 * bracket, address + bracket);
  struct addrinfo *places;
  if (getaddrinfo(name, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &places)) return false;
  const struct addrinfo *place = places;
  while (place && !accepts(place)) place = place->ai_next;
  bool is_found = place;
  freeaddrinfo(places);
  return is_found;
}

Status *status_with_cause(const RpcCall *call, const char *address) {
  static const char no_cause[] = "failed to connect to all addresses";
  if (call->code != GRPC_STATUS_UNAVAILABLE || grpc_slice_str_cmp(call->details, no_cause))
    return status_of_call(call);
  return host->fail(UNAVAILABLE, "%s: %s", no_cause,
                    is_listening(address) ? "the handshake failed" : "could not connect to remote host");
}
