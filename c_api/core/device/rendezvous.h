// Where the _Send and _Recv nodes of one step meet, across tasks. A tensor with no data is a dead value.
#pragma once

#include "base/cancel.h"
#include "core/tensor/tensor.h"

typedef struct Rendezvous {
  Status *(*send)(const struct Rendezvous *rendezvous, Str key, const Tensor *tensor);
  Status *(*receive)(const struct Rendezvous *rendezvous, Str key, Str from_device, const Stop *stop,
                     Tensor *tensor);
} Rendezvous;
