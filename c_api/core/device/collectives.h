// Where the members of collective ops meet. A meeting only trades tensors: each op works out its own result
// from all of them, so another transport need only carry these same offers.
#pragma once

#include "base/cancel.h"
#include "core/device/device.h"

typedef struct Collectives Collectives;

MUST_USE Collectives *collectives_new(void);
void collectives_free(Collectives *collectives);  // Accepts NULL.
// Takes `reason`, and fails every waiting and later meeting with it.
void collectives_abort(Collectives *collectives, Status *reason);

typedef struct Offer {
  const DeviceName *device;
  Tensor value;  // None from a member that only receives.
} Offer;

typedef struct MeetingKey {
  int32_t group, instance;
} MeetingKey;

// Waits until `size` members have come, and fills `all` with their offers in order of device. The caller
// releases their values. Members must agree on `kind`.
MUST_USE Status *collectives_meet(Collectives *collectives, MeetingKey key, int size, const char *kind,
                                  const Offer *own, const Stop *stop, Offer *all);

// One member's part in a collective among tasks.
typedef struct Collective {
  enum { COLLECTIVE_REDUCE, COLLECTIVE_BROADCAST, COLLECTIVE_GATHER } kind;  // Numbered as on the wire.
  MeetingKey key;
  int size;
  const Device *device;
  const Tensor *input;  // NULL for a member that only receives.
  Tensor *output;       // Allocated.
  // For a reduction. The first sets into = a op b, and the second turns a total into the result.
  void (*merge)(void *into, const void *a, const void *b, int64_t count);
  void (*finish)(DType dtype, void *total, int64_t count, double size);  // Or NULL.
} Collective;

// What carries collectives between tasks. Once there is one, every collective goes through it.
typedef struct CollectiveTransport {
  Object object;
  Status *(*run)(struct CollectiveTransport *transport, const Collective *collective, const Stop *stop);
  void (*abort)(struct CollectiveTransport *transport, const Status *reason);
} CollectiveTransport;

// Shares the transport, which may be NULL, and starts afresh after any abort.
void collectives_connect(Collectives *collectives, CollectiveTransport *transport);
CollectiveTransport *collectives_transport(Collectives *collectives);  // A new reference, or NULL.
