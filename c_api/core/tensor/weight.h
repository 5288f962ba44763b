// A large constant that is held once: plain, or only in the forms that kernels have made of it.
//
// Nothing points into a weight's plain elements without a reference of its own, which weight_read gives. So
// letting go of them, once a form can give them back, can never surprise a reader.
#pragma once

#include "core/tensor/forms.h"
#include "core/tensor/tensor.h"

// How to compute a weight from others.
typedef struct Recipe {
  Status *(*follow)(const struct Recipe *recipe, int threads, Tensor *result);  // `result` has its dtype.
  void (*destroy)(struct Recipe *recipe);
} Recipe;

typedef struct Weight {
  Object object;
  DType dtype;
  Shape shape;
  Recipe *recipe;  // Or NULL.
  Forms forms;

  Mutex mutex;  // Guards what follows.
  Tensor plain;
  bool is_pinned;  // The plain elements are wanted for good.
  int rebuilds;
} Weight;

extern const ObjectType weight_type;

// Shares the tensor, whose type is plain and whose elements must not change. With none, give it a recipe.
MUST_USE Status *weight_new(const Tensor *tensor, Weight **weight);
// Its plain elements, rebuilt if need be. After weight_pin, all readers share one copy.
MUST_USE Status *weight_read(Weight *weight, int threads, Tensor *plain);
MUST_USE Status *weight_pin(Weight *weight, int threads, Tensor *plain);
// Copies rows of `width` elements, without rebuilding the others. The indices have been checked.
MUST_USE Status *weight_read_rows(Weight *weight, int64_t width, const int64_t *rows, int64_t count,
                                  void *into);

typedef struct FormMaker {
  size_t size;
  void (*fill)(void *context, const void *plain, void *into);  // `plain` is the key's first element.
  void *context;
  Unpack unpack;  // Or NULL.
  // With `unpack`, it may stand in for `fill`. It destroys the plain elements, so the two are never both
  // whole.
  void (*consume)(const int64_t *parameters, void *plain, void *into, int threads);
  bool is_optional;
} FormMaker;

// The form of that key, made on the first call. It lasts as long as the weight.
MUST_USE Status *weight_form(Weight *weight, const FormKey *key, const FormMaker *maker, int threads,
                             const void **data);
