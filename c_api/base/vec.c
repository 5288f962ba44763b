// Grows and frees the arrays of vec.h, whatever their element type.
#include "base/vec.h"

#include "base/memory.h"

typedef VEC(void) AnyVec;

bool vec_grow(void *vec, size_t total, size_t item_size) {
  AnyVec *any = vec;
  size_t capacity = MAX(total, MAX(any->capacity * 2, 4));
  size_t size;
  void *items = CHECKED_MUL(capacity, item_size, &size) ? mem_resize(any->items, size) : NULL;
  if (!items) return false;
  any->items = items;
  any->capacity = capacity;
  return true;
}

void vec_free(void *vec) {
  AnyVec *any = vec;
  mem_free(any->items);
  *any = (AnyVec){0};
}
