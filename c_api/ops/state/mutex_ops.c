// The mutexes of critical sections. One is held until the variant that locking gave is consumed or freed.
#include "core/op/kernel.h"

typedef struct SharedMutex {
  Resource resource;
  Mutex guard;
  Condition released;
  bool is_held;
} SharedMutex;

static const ObjectType mutex_type = {"mutex", sizeof(SharedMutex), resource_destroy};

typedef struct Hold {
  Object object;
  SharedMutex *_Atomic mutex;
} Hold;

static void hold_end(Object *object) {
  SharedMutex *mutex = atomic_exchange(&((Hold *)object)->mutex, NULL);
  if (!mutex) return;
  mutex_lock(&mutex->guard);
  mutex->is_held = false;
  condition_broadcast(&mutex->released);
  mutex_unlock(&mutex->guard);
  object_release(mutex);
}

static const ObjectType hold_type = {"mutex lock", sizeof(Hold), hold_end};

static Status *prepare_handle(Kernel *kernel, void *state) {
  return kernel_resource(kernel, false, &mutex_type, NULL, NULL, state);
}

// As with variables, an eager op with the anonymous name makes a new one each time.
static Status *run_handle(OpContext *ctx) {
  SCOPED(object_release_scoped) SharedMutex *own = NULL;
  if (attr_is(ctx->attrs, "shared_name", ANONYMOUS_RESOURCE))
    TRY(device_resource(ctx->kernel->device, (Str){0}, (Str){0}, &mutex_type, NULL, NULL, &own));
  return op_output_object(ctx, 0, own ? own : *(SharedMutex **)ctx->kernel->state);
}

static bool is_free(void *mutex) { return !((SharedMutex *)mutex)->is_held; }

static Status *run_lock(OpContext *ctx) {
  SharedMutex *mutex = NULL;
  TRY(tensor_object(IN(0), &mutex_type, &mutex));
  Hold *hold = object_new(&hold_type);
  TRY_ALLOC(*(Hold **)OUT(0)->data = hold);
  LOCK(&mutex->guard);
  TRY(stop_wait(ctx->run->stop, &mutex->guard, &mutex->released, is_free, mutex));
  mutex->is_held = true;
  hold->mutex = object_share(mutex);
  return OK;
}

static Status *run_consume(OpContext *ctx) {
  Hold *hold = NULL;
  TRY(require_rank(ctx, 0, 0));
  TRY(tensor_object(IN(0), &hold_type, &hold));
  hold_end(&hold->object);
  return OK;
}

OP_FAMILY(mutex_ops,  //
          {"MutexV2", shape_scalars, run_handle, .flags = OP_OWN_OUTPUTS, .state_size = sizeof(SharedMutex *),
           .prepare = prepare_handle, .destroy = object_release_scoped},
          {"MutexLock", shape_scalars, run_lock, .flags = OP_BLOCKS},
          {"ConsumeMutexLock", NULL, run_consume});
