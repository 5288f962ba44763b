// The list of a tensor's other forms.
#include "core/tensor/forms.h"

#include <string.h>

#include "base/memory.h"

enum { OPTIONAL_ALLOWANCE = 16 << 20 };

static atomic_size_t optional_bytes;

bool forms_allow_optional(size_t size) { return optional_bytes + size <= OPTIONAL_ALLOWANCE; }

static void form_free(TensorForm *form) {
  optional_bytes -= form->optional_size;
  mem_free_aligned(form);
}

static const TensorForm *find_from(const TensorForm *form, const FormKey *key) {
  while (form && memcmp(&form->key, key, sizeof *key) != 0) form = form->next;
  return form;
}

const TensorForm *forms_find(const Forms *forms, const FormKey *key) { return find_from(*forms, key); }

TensorForm *form_new(const FormKey *key, size_t size, bool is_optional) {
  TensorForm *form = size < SIZE_MAX / 2 ? mem_aligned(sizeof *form + size) : NULL;
  if (!form) return NULL;
  *form = (TensorForm){.key = *key, .optional_size = is_optional ? size : 0};
  optional_bytes += form->optional_size;
  return form;
}

const TensorForm *forms_add(Forms *forms, TensorForm *form) {
  form->next = *forms;
  do {
    const TensorForm *found = find_from(form->next, &form->key);
    if (found) {
      form_free(form);
      return found;
    }
  } while (!atomic_compare_exchange_weak(forms, &form->next, form));
  return form;
}

void forms_free(Forms *forms) {
  TensorForm *form = atomic_load_explicit(forms, memory_order_relaxed);
  atomic_store_explicit(forms, NULL, memory_order_relaxed);
  for (TensorForm *next; form; form = next) {
    next = form->next;
    form_free(form);
  }
}
