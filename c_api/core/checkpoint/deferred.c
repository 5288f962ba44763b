// A weight's recipe that reads it from a checkpoint.
#include "core/checkpoint/deferred.h"

#include <string.h>

#include "base/memory.h"

enum { FEWEST_DEFERRED = 1 << 15 };

struct SharedCheckpoint {
  Object object;
  Mutex mutex;
  Checkpoint checkpoint;
};

static void destroy_shared(Object *object) { checkpoint_close(&((SharedCheckpoint *)object)->checkpoint); }

static const ObjectType shared_type = {"checkpoint", sizeof(SharedCheckpoint), destroy_shared};

Status *shared_checkpoint_open(const char *prefix, SharedCheckpoint **shared) {
  SCOPED(object_release_scoped) SharedCheckpoint *made = object_new(&shared_type);
  TRY_ALLOC(made);
  TRY(checkpoint_open_any(&made->checkpoint, prefix));
  *shared = TAKE(made);
  return OK;
}

Status *shared_checkpoint_read(SharedCheckpoint *shared, TensorKey key, int threads, Tensor *tensor) {
  LOCK(&shared->mutex);
  return checkpoint_read(&shared->checkpoint, &key, tensor, 1, threads);
}

typedef struct StoredWeight {
  Recipe recipe;
  SharedCheckpoint *shared;
  size_t name_size;
  char name[];
} StoredWeight;

static Status *read_stored(const Recipe *recipe, int threads, Tensor *result) {
  const StoredWeight *stored = (const StoredWeight *)recipe;
  Status *status =
      shared_checkpoint_read(stored->shared, (TensorKey){{stored->name, stored->name_size}}, threads, result);
  if (!status) return OK;
  tensor_release(result);
  if (status->code == RESOURCE_EXHAUSTED) return status;
  return status_prefix(status_recode(status, DATA_LOSS),
                       "The checkpoint has been overwritten since it was loaded in int8. Load it again: ");
}

static void destroy_stored(Recipe *recipe) {
  object_release(((StoredWeight *)recipe)->shared);
  mem_free(recipe);
}

static Status *verify(SharedCheckpoint *shared, TensorKey key, DType dtype, int threads, Tensor *described,
                      bool *is_verified) {
  LOCK(&shared->mutex);
  Checkpoint *checkpoint = &shared->checkpoint;
  *is_verified = !key.slice.size && path_if_local(checkpoint->prefix) &&
                 succeeded(checkpoint_describe(checkpoint, key.name, described)) &&
                 described->dtype == dtype && tensor_count(described) >= FEWEST_DEFERRED;
  return *is_verified ? checkpoint_verify(checkpoint, key.name, threads) : OK;
}

Status *shared_checkpoint_defer(SharedCheckpoint *shared, TensorKey key, DType dtype, int threads,
                                Weight **weight) {
  SCOPED(tensor_release) Tensor tensor = {0};
  bool is_verified;
  TRY(verify(shared, key, dtype, threads, &tensor, &is_verified));
  if (!is_verified) {
    tensor = (Tensor){dtype};
    TRY(shared_checkpoint_read(shared, key, threads, &tensor));
    return weight_new(&tensor, weight);
  }
  SCOPED(mem_free_scoped) StoredWeight *stored = mem_alloc(sizeof *stored + key.name.size);
  TRY_ALLOC(stored);
  TRY(weight_new(&tensor, weight));
  *stored = (StoredWeight){{read_stored, destroy_stored}, object_share(shared), key.name.size};
  memcpy(stored->name, key.name.data, key.name.size);
  (*weight)->recipe = &TAKE(stored)->recipe;
  return OK;
}
