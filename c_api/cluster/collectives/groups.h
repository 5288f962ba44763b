// Collectives between tasks: the members of each group, as the leader has listed them, and the buffers that
// wait to be pulled. An abort, a timeout or any failure ends them all for good.
#pragma once

#include "cluster/transport/server.h"
#include "core/device/collectives.h"

typedef struct Member {
  const char *name;
  uint64_t incarnation;
  const ClusterTask *task;
} Member;

// Once it is complete, it never changes, and its members are in order of rank.
typedef struct Group {
  int32_t key;
  int size, count;
  Member *members;
} Group;

typedef struct Groups {
  CollectiveTransport transport;
  Spec *spec;
  Network *network;
  const ClusterTask *leader;  // This task, if none is named. NULL if the one that is named is absent.
  Cancellation aborted;
  Mailbox buffers;

  Mutex mutex;  // Guards what follows.
  Condition changed;
  Arena arena;
  Map groups;     // By key. Only the leader has any that are not complete.
  Map instances;  // By group and instance. Only the leader has any whose source is not known.
} Groups;

MUST_USE Status *groups_new(Spec *spec, Network *network, Groups **groups);
// Fails if the task is down, does not answer in time, or has restarted since it joined a group.
MUST_USE Status *groups_check_peer(Groups *groups, const ClusterTask *task, const Stop *stop);

// One member's part in one collective.
typedef struct MemberRun {
  Groups *groups;
  const Group *group;
  const Collective *collective;
  int rank, source_rank;
  const Stop *stop;
} MemberRun;

MUST_USE Status *member_run(const MemberRun *run);  // See rings.c.
Status *handle_recv_buf(Exchange *exchange);
