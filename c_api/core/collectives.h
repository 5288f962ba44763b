// Where the members of collective ops meet. A meeting only trades tensors: each op works out its own result
// from all of them, so another transport need only carry these same offers.
#pragma once

#include "base/cancel.h"
#include "core/device.h"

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
