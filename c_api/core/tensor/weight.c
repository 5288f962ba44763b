// Moving a weight between its plain elements and its forms.
#include "core/tensor/weight.h"

#include "base/pool.h"

// A weight that is read plain this often, as by eager ops, keeps its elements beside its forms.
enum { MOST_REBUILDS = 4, UNPACKED_PIECE = 1 << 16 };

static void destroy_weight(Object *object) {
  Weight *weight = (Weight *)object;
  tensor_release(&weight->plain);
  forms_free(&weight->forms);
  if (weight->recipe) weight->recipe->destroy(weight->recipe);
}

const ObjectType weight_type = {"weight", sizeof(Weight), destroy_weight};

Status *weight_new(const Tensor *tensor, Weight **weight) {
  Weight *made = object_new(&weight_type);
  TRY_ALLOC(made);
  made->dtype = tensor->dtype;
  made->shape = tensor->shape;
  tensor_share(&made->plain, tensor);
  *weight = made;
  return OK;
}

static const TensorForm *exact_form(const Weight *weight) {
  const TensorForm *form = weight->forms;
  while (form && !form->unpack) form = form->next;
  return form;
}

typedef struct Unpacking {
  const TensorForm *form;
  const Tensor *plain;
} Unpacking;

static void unpack_piece(void *context, int64_t begin, int64_t end, int worker) {
  const Unpacking *job = context;
  job->form->unpack(job->form->key.parameters, job->form->data, begin, end - begin,
                    tensor_at(job->plain, begin));
}

// With the mutex.
static Status *read_plain(Weight *weight, int threads, Tensor *plain) {
  const TensorForm *form = exact_form(weight);
  if (weight->plain.data) {
    tensor_share(plain, &weight->plain);
    return OK;
  }
  if (form) {
    TRY(tensor_alloc_weights(plain, weight->dtype, &weight->shape));
    parallel_pieces(threads, tensor_count(plain), UNPACKED_PIECE, unpack_piece, &(Unpacking){form, plain});
  } else {
    plain->dtype = weight->dtype;
    TRY(weight->recipe->follow(weight->recipe, threads, plain));
  }
  buffer_mark(plain->buffer, BUFFER_KEPT);
  if (weight->is_pinned) tensor_share(&weight->plain, plain);
  return OK;
}

Status *weight_read(Weight *weight, int threads, Tensor *plain) {
  LOCK(&weight->mutex);
  if (!weight->plain.data && ++weight->rebuilds == MOST_REBUILDS) weight->is_pinned = true;
  return read_plain(weight, threads, plain);
}

Status *weight_pin(Weight *weight, int threads, Tensor *plain) {
  LOCK(&weight->mutex);
  weight->is_pinned = true;
  return read_plain(weight, threads, plain);
}

// Gives either the plain elements, which then stay until a form can replace them, or that form.
static Status *find_source(Weight *weight, Tensor *plain, const TensorForm **form) {
  LOCK(&weight->mutex);
  *form = weight->plain.data ? NULL : exact_form(weight);
  if (*form) return OK;
  TRY(read_plain(weight, 1, plain));
  if (!weight->plain.data) tensor_share(&weight->plain, plain);
  return OK;
}

Status *weight_read_rows(Weight *weight, int64_t width, const int64_t *rows, int64_t count, void *into) {
  SCOPED(tensor_release) Tensor plain = {0};
  const TensorForm *form;
  TRY(find_source(weight, &plain, &form));
  size_t bytes = (size_t)width * dtype_size(weight->dtype);
  for (int64_t i = 0; i < count; i++) {
    char *row = (char *)into + (size_t)i * bytes;
    if (form)
      form->unpack(form->key.parameters, form->data, rows[i] * width, width, row);
    else
      memcpy(row, tensor_at(&plain, rows[i] * width), bytes);
  }
  return OK;
}

static Status *add_form(Weight *weight, const FormKey *key, const FormMaker *maker, int threads) {
  SCOPED(tensor_release) Tensor plain = {0};
  TRY(read_plain(weight, threads, &plain));
  TensorForm *form = form_new(key, maker->size, maker->is_optional);
  TRY_ALLOC(form);
  form->unpack = maker->unpack;
  bool is_replaced = form->unpack && !weight->is_pinned;
  if (is_replaced) tensor_release(&weight->plain);
  if (is_replaced && maker->consume && !buffer_has(plain.buffer, BUFFER_EXPOSED) &&
      buffer_claim(plain.buffer))
    maker->consume(key->parameters, plain.data, form->data, threads);
  else
    maker->fill(maker->context, tensor_at(&plain, key->first), form->data);
  forms_add(&weight->forms, form);
  return OK;
}

Status *weight_form(Weight *weight, const FormKey *key, const FormMaker *maker, int threads,
                    const void **data) {
  const TensorForm *form = forms_find(&weight->forms, key);
  if (UNLIKELY(!form)) {
    LOCK(&weight->mutex);
    if (!forms_find(&weight->forms, key)) TRY(add_form(weight, key, maker, threads));
    if (!weight->is_pinned && exact_form(weight)) tensor_release(&weight->plain);
    form = forms_find(&weight->forms, key);
  }
  *data = form->data;
  return OK;
}
