// A cancellation that clients fire, and can hang callbacks on.
#pragma once

#include "base/cancel.h"
#include "base/vec.h"

typedef struct CancelCallback {
  int64_t token;
  void (*function)(void *context);
  void *context;
} CancelCallback;

typedef enum ManagerState { MANAGER_LIVE, MANAGER_CANCELLING, MANAGER_CANCELLED } ManagerState;

typedef struct TFE_CancellationManager {
  RefCount refs;
  Cancellation cancellation;
  atomic_llong tokens;
  _Atomic ManagerState state;

  Mutex mutex;  // Guards what follows, and changes of state.
  Condition finished;
  Thread canceller;
  VEC(CancelCallback) callbacks;
} CancellationManager;

MUST_USE CancellationManager *manager_new(void);  // NULL without memory.
void manager_release(CancellationManager *manager);
void manager_cancel(CancellationManager *manager);
// Both give false once cancellation has begun.
bool manager_register(CancellationManager *manager, CancelCallback callback);
bool manager_deregister(CancellationManager *manager, int64_t token, bool waits_for_callbacks);
