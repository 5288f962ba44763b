// A server's side of the tensors that cross between the partitions of a function.
#pragma once

#include "cluster/transport/server.h"
#include "core/device/rendezvous.h"

typedef struct StepRendezvous {
  Rendezvous rendezvous;
  Server *server;
  const Spec *spec;
  int64_t step_id;
} StepRendezvous;

StepRendezvous step_rendezvous(Server *server, const Spec *spec, int64_t step_id);
// Drops what the step has sent and nobody has taken.
void step_clean_up(Server *server, int64_t step_id);
