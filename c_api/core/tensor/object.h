// What the elements of resource and variant tensors point to. An element may also be NULL.
#pragma once

#include "base/sync.h"

typedef struct Object Object;
struct Tensor;

typedef struct ObjectType {
  const char *name;
  size_t size;                      // Of the struct, which begins with an Object.
  void (*destroy)(Object *object);  // Releases its fields, which may still be zero; may be NULL.
  // For variants that gradients flow through; else NULL. Each gives a new reference.
  Status *(*zeros_like)(const Object *object, Object **result);
  Status *(*add)(const Object *a, const Object *b, Object **result);
  Status *(*conjugate)(const Object *object, Object **result);
} ObjectType;

struct Object {
  const ObjectType *type;
  RefCount refs;
};

// Zeroed, with one reference. NULL without memory.
MUST_USE void *object_new(const ObjectType *type);
static inline void *object_share(void *object) {
  if (object) ref_acquire(&((Object *)object)->refs);
  return object;
}
void object_release(void *object);  // Accepts NULL.
// SCOPED(object_release_scoped) TensorList *list = object_new(&tensor_list_type);
static inline void object_release_scoped(void *pointer) { object_release(*(void **)pointer); }
