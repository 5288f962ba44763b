// What the larger algorithms borrow from their caller: threads, working memory, and a place to keep
// transformed weights. Those that take a Host return false if memory runs out.
#pragma once

#include "base/macros.h"

// Names one transformation of the weights, with all that its result depends on.
typedef struct WeightsKey {
  const void *kind;
  int64_t parameters[8];
  // May be set if the transformation only reorders the `count` weights. It gives back a run of them.
  void (*unpack)(const int64_t *parameters, const void *transformed, int64_t first, int64_t count,
                 void *into);
  // May be set with `unpack`. It does the same as the fill, and gives back the weights' pages as it goes.
  void (*consume)(const int64_t *parameters, void *weights, void *into, int threads);
  int64_t count;
  bool is_optional;  // The host may decline to keep it.
} WeightsKey;
typedef void (*FillFunction)(void *context, const void *weights, void *into);

typedef struct Host {
  int threads;
  // Aligned memory that lasts until the host's own job ends; NULL on failure. For the calling thread only.
  void *(*scratch)(const struct Host *host, int64_t count, size_t size);
  // The weights as they were given, or NULL on failure. The host may have to rebuild them from a
  // transformation.
  const float *(*read)(const struct Host *host);
  // NULL unless the weights are constant. Gives `size` aligned bytes, filled on the first call for a key.
  const void *(*keep)(const struct Host *host, const WeightsKey *key, size_t size, FillFunction fill,
                      void *context);
} Host;

#define HOST_SCRATCH(host, Type, count) ((Type *)(host)->scratch(host, count, sizeof(Type)))

// Transformed weights: kept if they are constant, and otherwise made afresh.
static inline const float *host_weights(const Host *host, const WeightsKey *key, int64_t count,
                                        FillFunction fill, void *context) {
  if (host->keep) return host->keep(host, key, (size_t)count * sizeof(float), fill, context);
  float *fresh = HOST_SCRATCH(host, float, count);
  if (fresh) fill(context, host->read(host), fresh);
  return fresh;
}
