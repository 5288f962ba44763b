// Other forms of one constant tensor, such as its packing for a matrix product. All zeros is none.
#pragma once

#include "base/sync.h"

// Names one transformation, with all that its result depends on.
typedef struct FormKey {
  const void *kind;  // The address of anything that belongs to the transformation.
  int64_t parameters[8];
  int64_t first;  // The element of the tensor that it starts from.
} FormKey;

// Set if the form holds every element exactly. Writes `count` of them, from the `first`, in their own order.
typedef void (*Unpack)(const int64_t *parameters, const void *form, int64_t first, int64_t count, void *into);

typedef struct TensorForm {
  struct TensorForm *next;
  FormKey key;
  Unpack unpack;
  size_t optional_size;  // What it takes of the allowance below.
  _Alignas(64) char data[];
} TensorForm;

// Forms are only ever added, so they may be read without a lock.
typedef TensorForm *_Atomic Forms;

const TensorForm *forms_find(const Forms *forms, const FormKey *key);
// Its data is for the caller to fill. NULL without memory.
MUST_USE TensorForm *form_new(const FormKey *key, size_t size, bool is_optional);
// Optional forms only save a little time, so those of the whole process share a small allowance.
bool forms_allow_optional(size_t size);
// Takes the form. If another thread has added the same one meanwhile, gives that.
const TensorForm *forms_add(Forms *forms, TensorForm *form);
// Nothing may be reading them.
void forms_free(Forms *forms);
