#include "runtime/eager/cancellation_manager.h"

#include "base/memory.h"

CancellationManager *manager_new(void) {
  return mem_copy(&(CancellationManager){.refs = 1}, sizeof(CancellationManager));
}

void manager_release(CancellationManager *manager) {
  if (!ref_release(&manager->refs)) return;
  cancellation_reset(&manager->cancellation);
  vec_free(&manager->callbacks);
  mem_free(manager);
}

static bool change_state(CancellationManager *manager, ManagerState from, ManagerState to) {
  LOCK(&manager->mutex);
  if (manager->state != from) return false;
  manager->state = to;
  manager->canceller = thread_self();
  condition_broadcast(&manager->finished);
  return true;
}

void manager_cancel(CancellationManager *manager) {
  if (!change_state(manager, MANAGER_LIVE, MANAGER_CANCELLING)) return;
  // A run that this stops, or a callback, may delete the manager.
  ref_acquire(&manager->refs);
  cancellation_fire(&manager->cancellation, fail(CANCELLED, "The operation was cancelled"));
  VEC_EACH (callback, &manager->callbacks) callback->function(callback->context);
  change_state(manager, MANAGER_CANCELLING, MANAGER_CANCELLED);
  manager_release(manager);
}

static void withdraw(CancellationManager *manager, int64_t token) {
  VEC_EACH (callback, &manager->callbacks) {
    if (callback->token != token) continue;
    *callback = VEC_POP(&manager->callbacks);
    return;
  }
}

bool manager_register(CancellationManager *manager, CancelCallback callback) {
  LOCK(&manager->mutex);
  if (manager->state != MANAGER_LIVE) return false;
  withdraw(manager, callback.token);
  return VEC_PUSH(&manager->callbacks, callback);
}

bool manager_deregister(CancellationManager *manager, int64_t token, bool waits_for_callbacks) {
  LOCK(&manager->mutex);
  if (manager->state == MANAGER_LIVE) {
    withdraw(manager, token);
    return true;
  }
  while (waits_for_callbacks && manager->state == MANAGER_CANCELLING && !thread_is_self(manager->canceller))
    condition_wait(&manager->finished, &manager->mutex, NO_DEADLINE);
  return false;
}
