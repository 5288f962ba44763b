// Protobuf's own limit on a message, which no writer of models exceeds.
#pragma once

#include "base/status.h"

static inline MUST_USE Status *pb_check_size(uint64_t size) {
  REQUIRE(size <= INT32_MAX, "A message of %ju bytes is past the limit of %d", size, INT32_MAX);
  return OK;
}
