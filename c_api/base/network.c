// Loopback addresses and free ports.
#ifdef _WIN32
#include <ws2tcpip.h>
#else
#include <arpa/inet.h>
#include <netinet/in.h>
#include <strings.h>
#include <sys/socket.h>
#include <unistd.h>
#endif

#include "base/system.h"

enum { LOOPBACK_NETWORK = 127 };

bool host_is_loopback(Str host) {
  char text[INET6_ADDRSTRLEN] = "";
  struct in_addr v4;
  struct in6_addr v6;
  if (str_starts_with(host, "[") && str_ends_with(host, "]")) host = str_slice(host, 1, host.size - 1);
  if (host.size >= sizeof text) return false;
  memcpy(text, host.data, host.size);
  if (inet_pton(AF_INET, text, &v4) == 1) return ntohl(v4.s_addr) >> 24 == LOOPBACK_NETWORK;
  if (inet_pton(AF_INET6, text, &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return strcasecmp(text, "localhost") == 0;
}

#ifdef _WIN32
typedef SOCKET Socket;
static Socket open_socket(void) {
  if (WSAStartup(MAKEWORD(2, 2), &(WSADATA){0}) != 0) return INVALID_SOCKET;
  return WSASocketW(AF_INET, SOCK_STREAM, 0, NULL, 0, WSA_FLAG_NO_HANDLE_INHERIT);
}
static void close_socket(Socket opened) { closesocket(opened); }
#else
#ifdef __APPLE__
#define SOCK_CLOEXEC 0
#endif
typedef int Socket;
static Socket open_socket(void) { return socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0); }
static void close_socket(Socket opened) { close(opened); }
#endif

int unused_port(void) {
  Socket opened = open_socket();
  if (opened == (Socket)-1) return -1;
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t size = sizeof address;
  bool bound = bind(opened, (struct sockaddr *)&address, size) == 0 &&
               getsockname(opened, (struct sockaddr *)&address, &size) == 0;
  close_socket(opened);
  return bound ? ntohs(address.sin_port) : -1;
}
