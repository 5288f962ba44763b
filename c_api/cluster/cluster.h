// An eager context's view of the other tasks. A client's context has one, and so has each context that a
// worker keeps for a client, since a function that it is asked to run may reach other workers.
#pragma once

#include "cluster/transport/link.h"
#include "cluster/transport/server.h"
#include "runtime/eager/prepared.h"

typedef VEC(Link *) Links;
void links_free(Links *links);
Link *links_find(const Links *links, const char *task_name);  // Borrowed, or NULL.

// The tasks at one time. It never changes.
typedef struct View {
  Object object;
  Spec *spec;
  uint64_t context_id, id;
  Links links;  // To all tasks but this one.
} View;

MUST_USE View *view_new(Spec *spec, uint64_t context_id, uint64_t id);  // NULL without memory.

typedef struct Cluster {
  RemoteHook hook;
  bool is_remote_context;
  _Atomic int64_t num_ops;
  Mutex mutex;
  View *view;  // Or NULL.

  // A client's, under `change_mutex`. The first two change under `mutex` too.
  Mutex change_mutex;
  Server *server;
  Network *network;
  bool is_insecure;
} Cluster;

// A client numbers its ops from 1, and a worker from a random place in the upper half of what 31 bits hold.
// Stock's workers keep no more bits than that.
enum { WORKER_OP_IDS = 1 << 30 };
static inline int64_t next_op_id(Cluster *cluster) {
  int64_t count = ++cluster->num_ops;
  return cluster->is_remote_context ? WORKER_OP_IDS + count % WORKER_OP_IDS : count;
}

// Borrowed. Makes it if the context has none.
MUST_USE Status *cluster_of(Context *context, Cluster **cluster);
// Each gives a new reference, or NULL.
View *cluster_view(Context *context);
Server *cluster_server(Context *context);
// The links that the new view, which may be NULL, does not have are closed.
void cluster_set_view(Cluster *cluster, View *view);

// Where an op runs. The link is NULL for this task.
typedef struct Place {
  Link *link;
  const DeviceName *device;
} Place;

// The first device of another task that matches, or else no link.
Place view_place(const View *view, const DeviceSpec *wanted);
// Where a resource is. No device for a packed one, and for any other tensor.
MUST_USE Status *resource_home(const View *view, Handle *handle, Place *home);

// Leaves `copy` NULL unless the name is that of another task's device.
MUST_USE Status *cluster_copy(Context *context, Handle *handle, const char *device_name, Handle **copy);
MUST_USE Status *cluster_wait(Context *context);
void cluster_forget_function(Context *context, const char *name);

// See remote_ops.c and partition.c. `results` has room for the node's outputs.
MUST_USE Status *cluster_execute(RemoteHook *hook, const EagerOp *op, const Inputs *inputs, Handle **results,
                                 int *count, bool *is_done);
MUST_USE Status *execute_spanning(const View *view, const EagerOp *op, Prepared *call, const Inputs *inputs,
                                  Handle **results);

// What a node and the functions that it calls, at any depth, ask for.
typedef struct Reach {
  VEC(DeviceSpec) devices;  // One for each task that they name. They borrow from the functions.
  bool blocks;
} Reach;

MUST_USE Status *find_reach(FunctionLibrary *library, const Node *node, Reach *reach);
static inline void reach_free(Reach *reach) { vec_free(&reach->devices); }
// Whether it names a task other than the one of that link.
bool reach_leaves(const Reach *reach, const View *view, const Link *link);
// The name of the first function that the node calls, or NULL if it calls none.
const char *first_callee(const Node *node);
