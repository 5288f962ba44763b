#include "core/tensor/object.h"

#include "base/memory.h"

void *object_new(const ObjectType *type) {
  Object *object = mem_zeroed(1, type->size);
  if (object) *object = (Object){type, 1};
  return object;
}

void object_release(void *object) {
  Object *header = object;
  if (!header || !ref_release(&header->refs)) return;
  if (header->type->destroy) header->type->destroy(header);
  mem_free(header);
}
