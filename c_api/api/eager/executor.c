// Executors and cancellation managers.
#include "api/eager/eager.h"
#include "cluster/cluster.h"

TFE_Executor *TFE_NewExecutor(bool is_async, bool enable_streaming_enqueue, int in_flight_nodes_limit) {
  return executor_new(is_async, in_flight_nodes_limit);
}

void TFE_DeleteExecutor(TFE_Executor *executor) { executor_release(executor); }
bool TFE_ExecutorIsAsync(TFE_Executor *executor) { return executor && executor->is_async; }

void TFE_ExecutorWaitForAllPendingNodes(TFE_Executor *executor, TF_Status *status) {
  report(status, executor ? executor_wait(executor) : fail(INVALID_ARGUMENT, "executor is NULL"));
}

void TFE_ExecutorClearError(TFE_Executor *executor) {
  if (executor) executor_clear_error(executor);
}

void TFE_ContextSetExecutorForThread(TFE_Context *ctx, TFE_Executor *executor) {
  if (ctx && executor) status_free(context_choose(ctx, executor, context_choice(ctx).policy));
}

TFE_Executor *TFE_ContextGetExecutorForThread(TFE_Context *ctx) {
  return ctx ? executor_share(context_choice(ctx).executor) : NULL;
}

void TFE_ContextAsyncWait(TFE_Context *ctx, TF_Status *status) {
  if (!context_is_given(ctx, status)) return;
  Executor *executor = context_choice(ctx).executor;
  if (report(status, executor_wait(executor)))
    report(status, cluster_wait(ctx));
  else
    executor_clear_error(executor);
}

TFE_CancellationManager *TFE_NewCancellationManager(void) { return manager_new(); }

void TFE_DeleteCancellationManager(TFE_CancellationManager *manager) {
  if (!manager) return;
  if (manager->callbacks.count) manager_cancel(manager);
  manager_release(manager);
}

void TFE_CancellationManagerStartCancel(TFE_CancellationManager *manager) {
  if (manager) manager_cancel(manager);
}

bool TFE_CancellationManagerIsCancelling(TFE_CancellationManager *manager) {
  return manager && manager->state == MANAGER_CANCELLING;
}

bool TFE_CancellationManagerIsCancelled(TFE_CancellationManager *manager) {
  return manager && manager->state == MANAGER_CANCELLED;
}

TFE_CancellationToken TFE_CancellationManagerGetToken(TFE_CancellationManager *manager) {
  return manager ? manager->tokens++ : -1;
}

bool TFE_CancellationManagerRegisterCallback(TFE_CancellationManager *manager, TFE_CancellationToken token,
                                             const TFE_CancelCallback *c_callback,
                                             const char *callback_name) {
  return manager && c_callback && c_callback->callback &&
         manager_register(manager, (CancelCallback){token, c_callback->callback, c_callback->context});
}

bool TFE_CancellationManagerDeregisterCallback(TFE_CancellationManager *manager,
                                               TFE_CancellationToken token) {
  return manager && manager_deregister(manager, token, true);
}

bool TFE_CancellationManagerTryDeregisterCallback(TFE_CancellationManager *manager,
                                                  TFE_CancellationToken token) {
  return manager && manager_deregister(manager, token, false);
}
